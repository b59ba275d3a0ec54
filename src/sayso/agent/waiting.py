"""Propose an action, and follow it until it settles or the caller's time is up."""

import math
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from sayso.agent import execution
from sayso.agent.flows import Bell, Flow, invoke
from sayso.agent.prepared_calls import Prepared
from sayso.agent.tool import Tool
from sayso.agent.tracing import traced
from sayso.core.action import Action
from sayso.core.clock import ManualClock
from sayso.core.errors import StoreUnavailable, UsageError
from sayso.core.ids import new_token
from sayso.core.outcome import Outcome
from sayso.core.status import FINAL, Code, Status
from sayso.requests.actions import GetAction
from sayso.requests.calls import Propose, Suspension
from sayso.requests.execution import Collect

if TYPE_CHECKING:
    from sayso.agent.gate import Gate
    from sayso.agent.run import Run

_OUTAGE_PATIENCE = 300.0
_RAN = (Code.SUCCEEDED, Code.SUCCEEDED_WITH_EDITS)


def until(wait: float | None) -> float | None:
    """The moment, on the steady clock, at which a `wait` ends."""
    if wait is None:
        return None
    if isinstance(wait, bool) or not isinstance(wait, int | float) or not wait >= 0:
        raise UsageError(f"`wait` is a number of seconds, zero or more, not {wait!r}.")
    return time.monotonic() + wait


@traced("sayso.propose")
def propose(
    run: "Run", prepared: Prepared, wait: bool | None, checkpoint: Suspension | None
) -> Flow[Outcome]:
    """Store the call, and run it at once if it needs nobody."""
    gate, tool = run.gate, prepared.tool
    executor = new_token() if tool and tool.signature else None
    action = gate.service.ask(
        Propose(prepared.call, executor, gate.leases.length, checkpoint, wait)
    )
    outcome = (yield from execution.read(run, prepared)) if action is None else None
    if prepared.sent:
        prepared.transcript.sent = prepared.sent
    if action is None:
        assert outcome
        return outcome
    if tool and executor and action.status is Status.RUNNING and action.executor == executor:
        outcome = yield from execution.execute(run, action, tool, prepared.values, deliver=True)
        action = outcome.action
        if action.code is Code.STAGING_FAILED:
            yield from execution.discard(run, action, tool)
    gate.attention.notice(action)
    return outcome or outcome_of(action, tool)


@traced("sayso.wait")
def follow(
    run: "Run",
    action: Action,
    tool: Tool | None,
    ends: float,
    on_hold: Callable[[str], Any] | None = None,
) -> Flow[Outcome]:
    """Run the action once it is approved, if this process can."""
    gate, id = run.gate, action.id
    watch: StoreBell | None = None
    try:
        while True:
            held_by = None
            if tool and tool.signature and action.claimable:
                found = yield from execution.claim_and_run(run, action, tool, deliver=True)
                changed = found.action.revision != action.revision
                action = found.action
                if isinstance(found, Outcome):
                    if action.preview and action.status in FINAL:
                        yield from execution.discard(run, action, tool)
                    gate.attention.notice(action)
                    return found
                held_by = found.held_by
                if (changed and action.claimable) or (
                    held_by and (yield from _clear(gate, held_by))
                ):
                    continue
            gate.attention.notice(action)
            if action.settled:
                return (yield from _collect(run, action, tool))
            if time.monotonic() >= ends:
                return outcome_of(action, tool)

            now = gate.service.now()
            hold_at = _hold_at(action) if on_hold else None
            if on_hold and hold_at is not None and hold_at <= now:
                yield from invoke(partial(on_hold, action.holding_message or ""))
                on_hold = hold_at = None
            watch = watch or StoreBell(gate)
            # A change between the last look and a new subscription would be missed: look again.
            if not watch.add(id, held_by):
                held_until = gate.service.ask(GetAction(held_by)).due_at if held_by else None
                times = filter(None, (action.due_at, hold_at, held_until))
                watch.within(ends - time.monotonic(), min(times, default=FOREVER) - now)
                del action, times  # thousands may wait, and each would keep its arguments alive
                yield watch
            action = yield from _look(gate, id, watch, ends)
    finally:
        if watch:
            watch.close()


def _hold_at(action: Action) -> float | None:
    if action.status in (Status.PENDING, Status.HANDED_OFF) and action.asked_at is not None:
        return action.asked_at + (action.hold_after or 0)
    return None


def _look(gate: "Gate", id: str, watch: "StoreBell", ends: float) -> Flow[Action]:
    """A wait of half an hour should outlast a restart of the database."""
    give_up = min(ends, time.monotonic() + _OUTAGE_PATIENCE)
    while True:
        watch.rung = False
        try:
            return gate.service.ask(GetAction(id))
        except StoreUnavailable:
            if time.monotonic() >= give_up:
                raise
        yield watch.within(1)


def _clear(gate: "Gate", id: str) -> Flow[bool]:
    """Run an approved call that stands in the way, since nobody else may. True if it moved on."""
    chain = [id]
    while chain:
        earlier = gate.service.ask(GetAction(chain[-1]))
        if not earlier.settled:
            tool = gate.tool_for(earlier)
            if not (earlier.claimable and tool and tool.signature):
                return False
            run = gate.run_of(earlier)
            found = yield from execution.claim_and_run(run, earlier, tool, deliver=False)
            gate.attention.notice(found.action)
            if not isinstance(found, Outcome) and found.held_by:
                chain.append(found.held_by)
                continue
            if not found.action.settled:
                return False
        chain.pop()
    return True


def _collect(run: "Run", action: Action, tool: Tool | None) -> Flow[Outcome]:
    if action.undelivered:
        action = run.gate.service.ask(Collect(action.id))
        if tool and (action.preview or action.staging) and action.status in FINAL:
            yield from execution.discard(run, action, tool)
    return outcome_of(action, tool)


def outcome_of(action: Action, tool: Tool | None) -> Outcome:
    if action.code in _RAN and tool and tool.signature:
        return Outcome(action, tool.signature.rebuild(action.result))
    if action.status is Status.STAGED and action.preview:
        return Outcome(action, action.preview.result)
    return Outcome(action, action.result)


class StoreBell(Bell):
    """A bell that the store rings, and a test's clock."""

    __slots__ = ("_gate", "_ids")

    def __init__(self, gate: "Gate") -> None:
        super().__init__()
        self._gate = gate
        self._ids: tuple[str | None, ...] = ()
        if isinstance(gate.clock, ManualClock):
            gate.clock.watchers.add(None, self)

    def add(self, *ids: str | None) -> bool:
        """True if any of the actions is new to it."""
        new = [id for id in ids if id and id not in self._ids]
        for id in new:
            self._listen(id)
        return bool(new)

    def add_all(self) -> None:
        self._listen(None)

    def _listen(self, id: str | None) -> None:
        self._ids += (id,)
        self._gate.service.watch(id, self)

    def close(self) -> None:
        for id in self._ids:
            self._gate.service.unwatch(id, self)
        if isinstance(self._gate.clock, ManualClock):
            self._gate.clock.watchers.remove(None, self)


FOREVER = math.inf
