"""Test your own agent's approvals, with a scripted reviewer and a clock that you move."""

import contextlib
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

from sayso.agent.gate import Gate
from sayso.core.action import Action
from sayso.core.clock import ManualClock as Clock
from sayso.core.errors import Conflict
from sayso.core.status import Status
from sayso.review.reviewer import Reviewer

__all__ = [
    "Clock",
    "ScriptedReviewer",
    "approve",
    "complete",
    "confirm",
    "decline",
    "ignore",
    "reject",
    "sandbox",
]

Decision = Callable[[Reviewer, Action], object]
Script = Mapping[str, Decision | Sequence[Decision]]


def approve(**edits: Any) -> Decision:
    return lambda reviewer, action: reviewer.approve(action.id, edits or None)


def reject(reason: str | None = None) -> Decision:
    return lambda reviewer, action: reviewer.reject(action.id, reason)


def confirm() -> Decision:
    """Say yes as the customer."""
    return lambda app, action: app.approve(action.id, acting_for=action.run.on_behalf_of or "")


def decline(reason: str | None = None) -> Decision:
    """Say no as the customer."""
    return lambda app, action: app.reject(
        action.id, reason, acting_for=action.run.on_behalf_of or ""
    )


def complete(result: Any = None) -> Decision:
    """Finish a hand-off, or answer a question."""
    return lambda reviewer, action: reviewer.complete(action.id, result)


def ignore() -> Decision:
    """Leave it waiting, to expire when the clock is advanced."""
    return lambda reviewer, action: None


@contextlib.contextmanager
def sandbox(gate: Gate) -> Iterator[Clock]:
    """Point a gate at an empty temporary store, under a clock that stands still."""
    url, token, earlier_clock, clock = gate.url, gate.token, gate.clock, Clock()
    with tempfile.TemporaryDirectory() as folder:
        gate.redirect(f"{folder}/sayso.db", clock=clock)
        try:
            gate.service.now()  # creates the store, which a reviewer would not
            yield clock
        finally:
            gate.redirect(url, token=token, clock=earlier_clock)


class ScriptedReviewer:
    """Decides a gate's calls as they come, while its `with` block lasts.

    The script maps a tool's name, or "*", to a decision for every call or a list with one for each.
    A call that the script does not cover is cancelled, and fails the test when the block ends.
    """

    def __init__(
        self, gate: Gate, script: Script, *, name: str = "scripted", token: str | None = None
    ) -> None:
        self.seen: list[Action] = []
        """Each action that was put to the reviewer, as it was then."""
        self.reviewer = Reviewer(name, url=gate.url, token=token, clock=gate.clock)
        self._gate = gate
        self._script = {tool: d if callable(d) else list(d) for tool, d in script.items()}
        self._handled: set[tuple[str, int, Status]] = set()
        self._faults: list[Exception] = []
        self._stopping = False

    def __enter__(self) -> Self:
        self._watch = self._gate.watch()
        self._watch.add(None)
        self._thread = threading.Thread(target=self._review, name="sayso-scripted", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping = True
        self._watch()
        self._thread.join()
        if self._faults:
            raise self._faults[0]

    def _review(self) -> None:
        with contextlib.closing(self._watch) as watch:
            while True:
                watch.rung = False
                last_look = self._stopping
                try:
                    self._decide_new_calls()
                except Exception as fault:
                    self._faults.append(fault)
                if last_look:
                    return
                watch.within(1).sleep()

    def _decide_new_calls(self) -> None:
        # No inbox lists the calls that wait for a customer.
        asked = (one for one in self.reviewer.actions(Status.PENDING) if one.awaits_requester)
        for action in sorted([*self.reviewer.pending(), *asked], key=lambda action: action.id):
            state = (action.id, action.revision, action.status)
            if action.agent == self._gate.name and state not in self._handled:
                self._handled.add(state)
                self._decide(action)

    def _decide(self, action: Action) -> None:
        self.seen.append(action)
        planned = self._script.get(action.tool, self._script.get("*"))
        try:
            if not planned:
                raise AssertionError(f"The script has no decision for: {action.summary}")
            (planned if callable(planned) else planned.pop(0))(self.reviewer, action)
        except Exception as fault:
            self._faults.append(fault)
            # The agent may be waiting for this very call, and the test would hang.
            with contextlib.suppress(Conflict):
                self.reviewer.cancel(action.id, str(fault))
