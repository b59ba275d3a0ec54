"""Frameworks start a turn's calls all at once, in any order. This restores the model's order.

Each call is proposed by its own hook, after the one before it. So the service sees the model's
order, and never a call that a guardrail or a middleware has stopped.
"""

import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from contextlib import closing
from typing import Self

from sayso.adapters.bridge.calls import FrameworkCall
from sayso.agent.flows import Bell, Flow
from sayso.agent.gate import Gate
from sayso.agent.store_watch import FOREVER
from sayso.core.action import Action, RunInfo
from sayso.core.conversation import ToolCall
from sayso.core.ids import key_of
from sayso.core.status import OPEN, UNDECIDED, Status
from sayso.requests.actions import ListActions

GRACE = 2.0
"""Seconds after which a framework that has not come for a call is not going to."""
_SHORT_WAIT = 0.05
_REMEMBERED = 16_384
_LISTED = 1000
_UNDER_WAY = (Status.APPROVED, Status.RUNNING)


class CallProgress:
    """How far one call of a turn has come in this process. The calls after it wait on this."""

    __slots__ = ("arrived", "bells", "failed_reads", "hooks", "proposed", "queued", "stored")

    def __init__(self) -> None:
        self.arrived = self.proposed = self.stored = False
        self.failed_reads = 0
        self.queued: str | None = None
        """The action that one hook proposed, for a later hook to run."""
        self.hooks: list[FrameworkCall] = []
        """The framework's hooks that are handling the call now."""
        self.bells: list[Bell] = []

    def enter(self, call: FrameworkCall) -> None:
        self.arrived = True
        self.hooks.append(call)

    def leave(self, call: FrameworkCall) -> None:
        self.hooks.remove(call)
        self.mark_proposed()

    def mark_proposed(self) -> None:
        self.proposed = True
        for bell in self.bells.copy():
            bell()

    def wait_until(self, done: Callable[[Self], bool], ends: float = FOREVER) -> Flow[None]:
        self.bells.append(bell := Bell())
        try:
            while not done(self) and time.monotonic() < ends:
                yield bell.within(ends - time.monotonic())
                bell.rung = False
        finally:
            self.bells.remove(bell)


class TurnOrder:
    def __init__(self, gate: Gate) -> None:
        self._gate = gate
        self._progress: OrderedDict[tuple[str | None, ...], CallProgress] = OrderedDict()
        self._lock = threading.Lock()
        self.attended: list[str] = []
        """The actions whose hooks are waiting in this process."""

    def progress_of(self, call: FrameworkCall, id: str) -> CallProgress:
        if not call.turn:
            return CallProgress()
        with self._lock:
            progress = self._progress.setdefault((*call.run.key, call.turn, id), CallProgress())
            if len(self._progress) > _REMEMBERED:
                self._progress.popitem(last=False)
            return progress

    def wait_to_propose(self, call: FrameworkCall) -> Flow[list[ToolCall]]:
        """Returns the earlier calls of its turn that the framework never brought."""
        missing, give_up = [], time.monotonic() + GRACE
        for earlier in reversed(call.earlier):
            progress = self.progress_of(call, earlier.id)
            yield from progress.wait_until(lambda it: it.proposed, time.monotonic() + _SHORT_WAIT)
            # A resumed turn was put in order by the process that began it.
            if not progress.arrived and self.stored(call, call.id, earlier.id):
                break
            yield from progress.wait_until(lambda it: it.proposed, give_up)
            if progress.arrived:
                yield from progress.wait_until(lambda it: it.proposed)
                break
            missing.append(earlier)
        return missing

    def stored(self, call: FrameworkCall, *ids: str) -> bool:
        """Whether any of these calls of its turn has been proposed, in whichever process."""
        turn = key_of(call.turn)
        return any(
            action.turn == turn and action.call_id in ids for action in self.actions(call.run.info)
        )

    def in_another_run(self, call: FrameworkCall) -> Action | None:
        """The call's action, if another run has it and has not heard how it ended."""

        def is_it(action: Action) -> bool:
            # A resumed OpenAI run has no conversation yet, and so no turn.
            return action.call_id == call.id and (not call.turn or action.turn == key_of(call.turn))

        if any(map(is_it, self.actions(call.run.info))):
            return None
        # An open action may be older than the tool's latest ones.
        for statuses in (tuple(OPEN), ()):
            listed = ListActions(statuses, tool=call.tool.name, limit=_LISTED, look_ups=False)
            for action in self._gate.service.ask(listed).actions:
                if is_it(action) and not action.delivered:
                    return action
        return None

    def actions(self, run: RunInfo, *statuses: Status) -> list[Action]:
        """The run's latest actions, newest first."""
        listed = ListActions(statuses, run_id=run.id, limit=_LISTED, tenant=run.tenant)
        return self._gate.service.ask(listed).actions

    def wait_to_run(self, call: FrameworkCall, action: Action, ends: float) -> Flow[Action | None]:
        """Returns the earlier call of its turn that still holds it, if waiting does not help."""
        if action.read_only or not action.turn:
            return None
        # Waiting for the nearest call first means that each end wakes one waiter, and not all.
        before = {other.id: self.progress_of(call, other.id) for other in reversed(call.earlier)}
        awaited = {id for id, progress in before.items() if progress.hooks}
        for progress in before.values():
            yield from progress.wait_until(lambda it: not it.hooks)
        while holder := self._first_unsettled(action):
            if holder.status is Status.APPROVED and holder.attempts and holder.call_id in awaited:
                return holder  # Its framework has suspended it.
            if holder.status in UNDECIDED:
                until = ends
            else:
                until = FOREVER if holder.status is Status.RUNNING else time.monotonic() + GRACE
            now = yield from self.next_status(holder, until)
            if (holder.status, now.status) == (Status.RUNNING, Status.APPROVED):
                return now
            about_to_run = holder.status is Status.APPROVED and holder.id in self.attended
            if now.status is holder.status and not about_to_run:
                return now
        return None

    def _first_unsettled(self, action: Action) -> Action | None:
        for other in reversed(self.actions(action.run, *OPEN)):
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
