"""Propose an action, and follow it until it settles or the caller's time is up."""

import time
from contextlib import closing
from functools import partial

from sayso.agent import execution, handover
from sayso.agent.base import BaseRun, OnHold
from sayso.agent.flows import Flow, invoke
from sayso.agent.prepared_calls import Prepared
from sayso.agent.results import restored
from sayso.agent.sightings import asking
from sayso.agent.store_watch import FOREVER
from sayso.agent.tool import Tool
from sayso.agent.tracing import traced
from sayso.core.action import Action
from sayso.core.errors import UsageError
from sayso.core.ids import new_token
from sayso.core.outcome import Outcome
from sayso.core.status import FINAL, Code, Status
from sayso.requests.actions import GetAction
from sayso.requests.calls import Propose, Suspension
from sayso.requests.execution import Collect

RAN = (Code.SUCCEEDED, Code.SUCCEEDED_WITH_EDITS)
Proposed = tuple[Outcome, Tool | None]


def until(wait: float | None) -> float | None:
    """The moment, on the steady clock, at which a `wait` ends."""
    if wait is None:
        return None
    if isinstance(wait, bool) or not isinstance(wait, (int, float)) or not wait >= 0:
        raise UsageError(f"`wait` is a number of seconds, zero or more, not {wait!r}.")
    return time.monotonic() + wait


@traced("sayso.propose")
def propose(
    run: BaseRun,
    prepared: Prepared,
    wait: bool | None,
    checkpoint: Suspension | None,
    earlier: list[Proposed] | None = None,
) -> Flow[Outcome]:
    """Store the call, and run it at once if it needs nobody. `earlier` are its turn's calls."""
    gate, tool = run.gate, prepared.tool
    executor = new_token() if tool and tool.call else None
    action = asking(
        partial(handover.current.get().ask, gate.service),
        Propose(prepared.call, executor, gate.leases.length, checkpoint, wait),
    )
    if earlier and action is None:
        # A read sees the effects of the calls before it, as it would with no judge.
        yield from run_judged(run, earlier)
    outcome = (yield from execution.read(run, prepared)) if action is None else None
    if prepared.sent and not (action and action.purged):
        prepared.transcript.sent = prepared.sent
    if action is None:
        assert outcome
        return outcome
    if tool and executor and action.status is Status.RUNNING and action.executor == executor:
        outcome = yield from execution.execute(run, action, tool, prepared.reading, deliver=True)
        action = outcome.action
        if action.code is Code.STAGING_FAILED:
            yield from execution.discard(run, action, tool)
    gate.notices.announce(action)
    return outcome or outcome_of(action, tool)


def judged(run: BaseRun, action: Action, tool: Tool | None) -> Flow[Action]:
    """The action once the judge has had its time. A `wait` limits only the wait for people."""
    if action.awaits_opinion:
        with closing(run.gate.watch()) as watch:
            while action.awaits_opinion:
                action = yield from watch.next_state(action.id, FOREVER, action.due_at)
        if tool and tool.stager and action.stageable:
            action = yield from execution.stage(run, action, tool)
        run.gate.notices.announce(action)
    return action


def run_judged(run: BaseRun, turn: list[Proposed]) -> Flow[None]:
    """Run the calls that would have run by now but for the judge, and update their outcomes."""
    delayed = False
    for index, (outcome, tool) in enumerate(turn):
        delayed |= outcome.action.awaits_opinion
        if delayed and outcome.status is Status.APPROVED and outcome.exception is None:
            action = yield from judged(run, outcome.action, tool)
            outcome = yield from follow(run, action, tool, 0)
            if outcome.status is Status.RUNNING:
                # A worker was quicker.
                outcome = yield from follow(run, outcome.action, tool, FOREVER)
            turn[index] = outcome, tool


@traced("sayso.wait")
def follow(
    run: BaseRun,
    action: Action,
    tool: Tool | None,
    ends: float,
    on_hold: OnHold | None = None,
) -> Flow[Outcome]:
    """Run the action once it is approved, if this process can."""
    gate, id, watch = run.gate, action.id, None
    try:
        while True:
            held_by = None
            if tool and tool.call and action.claimable:
                found = yield from execution.claim_and_run(run, action, tool, deliver=True)
                changed = found.action.revision != action.revision
                action = found.action
                if isinstance(found, Outcome):
                    if action.staged and action.status in FINAL:
                        yield from execution.discard(run, action, tool)
                    gate.notices.announce(action)
                    return found
                held_by = found.held_by
                if changed and action.claimable:
                    continue
                if held_by and (yield from _run_earlier(run, held_by)):
                    continue
            gate.notices.announce(action)
            if action.settled:
                return (yield from _collect(run, action, tool))
            if time.monotonic() >= ends:
                return outcome_of(action, tool)

            hold_at = _hold_at(action) if on_hold else None
            if on_hold and hold_at is not None and hold_at <= gate.service.now():
                yield from invoke(partial(on_hold, action.holding_message or ""))
                on_hold = hold_at = None
            held_until, watch = None, watch or gate.watch()
            if held_by:
                watch.add(held_by)
                held_until = gate.service.ask(GetAction(held_by)).due_at
            due_at = min(filter(None, (action.due_at, hold_at, held_until)), default=None)
            del action  # Thousands may wait, and each would keep its arguments in memory.
            action = yield from watch.next_state(id, ends, due_at)
    finally:
        if watch:
            watch.close()


def _hold_at(action: Action) -> float | None:
    """When the customer is due the holding message."""
    if action.status in (Status.PENDING, Status.HANDED_OFF) and action.asked_at is not None:
        return action.asked_at + (action.hold_after or 0)
    return None


def _run_earlier(later: BaseRun, id: str) -> Flow[bool]:
    """Run the approved calls that a call has to follow, since they may have no caller left.

    Returns whether they have all settled.
    """
    gate, chain = later.gate, [id]
    while chain:
        earlier = gate.service.ask(GetAction(chain[-1]))
        if not earlier.settled:
            tool = gate.tool_for(earlier)
            if not (earlier.claimable and tool and tool.call):
                return False
            run = later.again(earlier.run)
            run.framework = None  # That is the later call's.
            found = yield from execution.claim_and_run(run, earlier, tool, deliver=False)
            gate.notices.announce(found.action)
            if not isinstance(found, Outcome) and found.held_by:
                chain.append(found.held_by)
                continue
            if not found.action.settled:
                return False
        chain.pop()
    return True


def _collect(run: BaseRun, action: Action, tool: Tool | None) -> Flow[Outcome]:
    if action.undelivered:
        action = handover.current.get().ask(run.gate.service, Collect(action.id))
        if tool and (action.staged or action.staging) and action.status in FINAL:
            yield from execution.discard(run, action, tool)
    return outcome_of(action, tool)


def outcome_of(action: Action, tool: Tool | None) -> Outcome:
    if action.code in RAN and tool and tool.signature:
        return Outcome(action, restored(action, tool.signature))
    if action.status is Status.STAGED and action.preview:
        return Outcome(action, action.preview.result)
    return Outcome(action, action.result)
