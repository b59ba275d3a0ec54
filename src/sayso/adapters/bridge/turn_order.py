"""Frameworks start a turn's calls all at once, in any order. Here they get back in line.

Each call is proposed by its own hook, after the one before it. So the service sees the model's
order, and never a call that a guardrail or a middleware has stopped.
"""

import threading
import time
from collections import OrderedDict
from contextlib import closing

from sayso.adapters.bridge.calls import FrameworkCall
from sayso.agent.flows import Bell, Flow
from sayso.agent.gate import Gate
from sayso.agent.store_watch import FOREVER
from sayso.core.action import Action
from sayso.core.conversation import ToolCall
from sayso.core.ids import key_of
from sayso.core.status import OPEN, UNDECIDED, Status
from sayso.requests.actions import ListActions

GRACE = 2.0
"""Seconds after which a framework that has not come for a call is not going to."""
_GLANCE = 0.05
_REMEMBERED = 16_384
_LISTED = 1000
_UNDER_WAY = (Status.APPROVED, Status.RUNNING)


class Place:
    """One call's place in its turn."""

    __slots__ = ("bells", "came", "hooks", "proposed", "queued")

    def __init__(self) -> None:
        self.came = self.proposed = False
        self.queued: str | None = None
        """The action that one hook proposed, for a later hook to run."""
        self.hooks: list[FrameworkCall] = []
        """Those that are at work on it in this process."""
        self.bells: list[Bell] = []

    def enter(self, call: FrameworkCall) -> None:
        self.came = True
        self.hooks.append(call)

    def leave(self, call: FrameworkCall) -> None:
        self.hooks.remove(call)
        self.let_the_next_go()

    def let_the_next_go(self) -> None:
        self.proposed = True
        for bell in self.bells.copy():
            bell()

    def vacated(self) -> Flow[None]:
        bell = Bell()
        self.bells.append(bell)
        try:
            while True:
                bell.rung = False
                if not self.hooks:
                    return
                yield bell
        finally:
            self.bells.remove(bell)


class TurnOrder:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._places: OrderedDict[tuple[str, str, str], Place] = OrderedDict()
        self._lock = threading.Lock()
        self.attended: list[str] = []
        """The actions whose hooks are waiting in this process."""

    def place(self, call: FrameworkCall, id: str) -> Place:
        if not call.turn:
            return Place()
        with self._lock:
            place = self._places.setdefault((call.run.id, call.turn, id), Place())
            if len(self._places) > _REMEMBERED:
                self._places.popitem(last=False)
            return place

    def wait_to_propose(self, call: FrameworkCall) -> Flow[list[ToolCall]]:
        """Returns the earlier calls of its turn that the framework never brought."""
        missing, give_up = [], time.monotonic() + GRACE
        for earlier in reversed(call.earlier):
            place, bell = self.place(call, earlier.id), Bell()
            place.bells.append(bell)
            try:
                if not place.proposed:
                    yield bell.within(_GLANCE)
                # A resumed turn was put in order by the process that began it.
                if not (place.came or place.proposed) and self.stored(call, call.id, earlier.id):
                    break
                while not place.proposed and (place.came or time.monotonic() < give_up):
                    yield bell.within(None if place.came else give_up - time.monotonic())
            finally:
                place.bells.remove(bell)
            if place.proposed:
                break
            missing.append(earlier)
        return missing

    def stored(self, call: FrameworkCall, *ids: str) -> bool:
        """Whether any of these calls of its turn has been proposed, in whichever process."""
        turn = key_of(call.turn)
        return any(
            action.turn == turn and action.call_id in ids for action in self.actions(call.run.id)
        )

    def actions(self, run_id: str, *statuses: Status) -> list[Action]:
        """The run's latest actions, newest first."""
        return self._gate.service.ask(ListActions(statuses, run_id=run_id, limit=_LISTED)).actions

    def wait_to_run(self, call: FrameworkCall, action: Action, ends: float) -> Flow[Action | None]:
        """Returns the earlier call of its turn that still holds it, if waiting does not help."""
        if action.read_only or not action.turn:
            return None
        # One by one, so that the end of a call does not wake all the rest of a long turn.
        places = {earlier.id: self.place(call, earlier.id) for earlier in reversed(call.earlier)}
        awaited = {id for id, place in places.items() if place.hooks}
        for place in places.values():
            yield from place.vacated()
        while head := self._head(action):
            if head.status is Status.APPROVED and head.attempts and head.call_id in awaited:
                return head  # its framework has suspended it
            if head.status in UNDECIDED:
                until = ends
            else:
                until = FOREVER if head.status is Status.RUNNING else time.monotonic() + GRACE
            now = yield from self.next_status(head, until)
            if (head.status, now.status) == (Status.RUNNING, Status.APPROVED):
                return now
            comes = head.status is Status.APPROVED and head.id in self.attended
            if now.status is head.status and not comes:
                return now
        return None

    def _head(self, action: Action) -> Action | None:
        for other in reversed(self.actions(action.run.id, *OPEN)):
            holds = not other.settled and (other.holds_turn or other.status in _UNDER_WAY)
            if holds and other.turn == action.turn and other.id < action.id:
                return other
        return None

    def next_status(self, action: Action, until: float) -> Flow[Action]:
        """The action once its status has changed, or as it is when the time is up."""
        status = action.status
        with closing(self._gate.watch()) as watch:
            while action.status is status and time.monotonic() < until:
                action = yield from watch.next_state(action.id, until, action.due_at)
        return action
