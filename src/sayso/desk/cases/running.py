"""Claim, lease and finish."""

from itertools import islice
from typing import Any

from msgspec import convert, json, to_builtins
from msgspec.structs import replace

from sayso.core.action import Action, Arguments, Kind, Preview
from sayso.core.errors import Conflict, UsageError
from sayso.core.ids import run_key
from sayso.core.results import storable
from sayso.core.risk import Tier
from sayso.core.secrets import Scrubber
from sayso.core.status import Code, Status
from sayso.core.tools import Runner
from sayso.core.transitions import Move
from sayso.desk import attempts, checkpoints, claiming, editing, judging, ordering, queues, state
from sayso.desk.local import LocalDesk, answers, commits
from sayso.desk.requests.running import (
    Chores,
    Claim,
    Claimed,
    Collect,
    Discarded,
    Finish,
    GetArguments,
    ListChores,
    Renew,
)
from sayso.desk.sweeping import sweep
from sayso.desk.work import Work
from sayso.store import listing

_CHORES_LISTED = 200
# A caller that is still there should get the tool's live value and its exception.
_HEAD_START = 0.5
_CLAIM_REFUSALS = (Code.INVALID_ARGUMENTS, Code.CHECK_FAILED, Code.TARGET_CHANGED, None)


@commits(GetArguments, guess=False)
def get_arguments(work: Work, request: GetArguments) -> Arguments:
    action = work.load(request.id)
    return {**action.arguments, **work.secrets(action)}


@commits(Claim)
def claim(work: Work, request: Claim) -> Claimed:
    action = work.load(request.id)
    if request.findings.refusal not in _CLAIM_REFUSALS:
        raise UsageError(f"{request.findings.refusal} is not a reason to refuse a claim.")
    intact = action.intact and attempts.secrets_intact(work, action)
    if not action.claimable or request.digest not in (None, action.digest):
        return Claimed(action)
    if judging.pause_on(work, action.agent, action.tool):
        return Claimed(action)
    if request.probe:
        holder = ordering.obstacles(work, action).holder
        return Claimed(action, holder.id if holder else None)
    spec = request.tool or work.spec(action.spec_key)
    changed = (spec.name, spec.schema_key) != (action.tool, action.schema_key)
    if action.status is Status.UNKNOWN:
        human_only = work.rules(action.agent).for_tool(spec).tier is Tier.HUMAN_ONLY
        if not intact or changed or human_only or not spec.idempotent or request.findings.refusal:
            return Claimed(action)
    elif not intact:
        return Claimed(
            claiming.block(work, action, Code.ARGUMENTS_CHANGED, "The digest does not match.")
        )
    elif changed:
        return Claimed(
            claiming.block(work, action, Code.TOOL_CHANGED, "The tool's schema has changed.")
        )
    else:
        holder, trouble = ordering.obstacles(work, action)
        if holder:
            return Claimed(action, holder.id)
        if stopped := claiming.stopped(work, action, spec, request.findings, trouble):
            return Claimed(stopped)
    return Claimed(
        work.move(
            action,
            Move.CLAIM,
            Code.RUNNING,
            executor=request.executor,
            attempts=action.attempts + 1,
            started_at=work.now,
            deadline=work.now + request.lease,
        )
    )


@commits(Renew)
def renew(work: Work, request: Renew) -> None:
    agent, until = work.caller.name, work.now + request.lease
    for id, executor in request.actions.items():
        # Read without timers: a holder that is late but alive keeps a lease that nobody saw lapse.
        action = work.unit.action(id)
        held = (agent, Status.RUNNING, executor)
        if action and (action.agent, action.status, action.executor) == held:
            work.mark(action, deadline=until)
    for run_id, holder in request.runs.items():
        checkpoint = checkpoints.find(work, run_key(agent, run_id))
        if checkpoint and checkpoint.holder == holder:
            checkpoints.save(work, agent, replace(checkpoint, held_until=until))


@commits(Finish)
def finish(work: Work, request: Finish) -> Action:
    action = work.unit.action(request.id)
    if action is None or action.agent != work.caller.name:
        return work.load(request.id)
    if action.executor != request.executor:
        if action.attempts > 1 or action.preview:
            return action
        raise Conflict(f"{action.id} is not claimed under this executor token.")
    if action.resolved_by:
        # A person has given their account. The holder's goes beside it, for whoever looks.
        late = f"Its executor reported later that it ended as '{request.ending}'."
        if late in action.notes:
            return action
        return work.note(replace(action, notes=(*action.notes, late)), "reported", {"note": late})
    if action.status not in (Status.RUNNING, Status.UNKNOWN):
        return action

    scrubber = editing.scrubber(work, action)
    error = editing.clean(work, action, request.error or "no cause was given")
    if action.staging:
        return _staged(work, action, request, scrubber, error)
    if request.ending == "staged":
        raise UsageError(f"{action.id} was claimed to run live, so it cannot end as staged.")
    if request.ending in ("paused", "unknown"):
        if action.status is Status.UNKNOWN:
            return action
        if request.ending == "paused" and action.runner is Runner.CALLER:
            stale_at = work.now + work.rules(action.agent).stale_after
            return work.move(action, Move.PAUSE, Code.APPROVED, deadline=stale_at)
        action = replace(action, delivered=request.deliver and action.awaited)
        return work.move(action, Move.LOSE, Code.OUTCOME_UNKNOWN, deadline=None, error=error)
    if request.ending == "succeeded":
        code = Code.SUCCEEDED_WITH_EDITS if action.edited else Code.SUCCEEDED
        result = storable(request.result, scrubber)
        return work.move(
            action, Move.SUCCEED, code, result=result, error=None, delivered=request.deliver
        )
    # After a second attempt, "nothing happened" says nothing about the first.
    certain = action.read_only or (request.ending == "failed" and action.attempts == 1)
    code = Code.TOOL_FAILED if certain else Code.TOOL_MAY_HAVE_RUN
    details = {"error": error}
    return work.move(
        action, Move.FAIL, code, details=details, error=error, delivered=request.deliver
    )


def _staged(work: Work, action: Action, request: Finish, scrubber: Scrubber, error: str) -> Action:
    if request.ending != "staged" or request.preview is None:
        return work.move(action, Move.FAIL, Code.STAGING_FAILED, error=error, delivered=True)
    parts: dict[str, Any] = to_builtins(request.preview)
    preview = convert({name: storable(part, scrubber) for name, part in parts.items()}, Preview)
    rules = work.rules(action.agent)
    timeout = rules.for_tool(work.spec(action.spec_key)).timeout
    asking = queues.asking(work, rules, action.queue, timeout)
    return work.move(action, Move.STAGE, Code.STAGED, staging=False, preview=preview, **asking)


@commits(Collect)
def collect(work: Work, request: Collect) -> Action:
    return work.deliver(work.load(request.id))


@answers(ListChores)
def list_chores(desk: LocalDesk, request: ListChores) -> Chores:
    next_at, work, agent = sweep(desk), desk.scratch(), desk.caller.name

    times = [next_at]

    def for_a_worker(action: Action) -> bool:
        starts_at = (action.decided_at or action.created_at) + _HEAD_START
        if action.attended and work.now < starts_at and desk.clock is None:
            times.append(starts_at)
            return False
        return (
            action.claimable
            and action.kind is Kind.CALL
            and action.runner is Runner.WORKER
            and not judging.pause_on(work, agent, action.tool)
        )

    where = listing.Filter((Status.APPROVED, Status.UNKNOWN), agent=agent, keep=for_a_worker)
    # Oldest first, since later calls may be held by them.
    runnable = list(islice(listing.every(desk.store, where), 50 * _CHORES_LISTED))[::-1]
    leftovers = desk.store.records(state.cleanup_prefix(agent), limit=_CHORES_LISTED)
    ready = [json.decode(doc) for _, doc in desk.store.records(checkpoints.ready_prefix(agent))]
    times += [held_until for _, held_until in ready if held_until > work.now]
    return Chores(
        runnable[:_CHORES_LISTED],
        [json.decode(doc) for _, doc in leftovers],
        [run_id for run_id, held_until in ready if held_until <= work.now][:_CHORES_LISTED],
        min(filter(None, times), default=None),
    )


@commits(Discarded)
def discarded(work: Work, request: Discarded) -> None:
    action = work.load(request.id)
    key = state.cleanup_prefix(action.agent) + action.id
    if work.unit.doc(key) is not None:
        work.unit.delete(key)
