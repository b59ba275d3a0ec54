"""After the claim: leases, results, and what is left for a worker to do."""

from typing import Any

from msgspec.structs import replace

from sayso.core.action import Action, Kind, Preview
from sayso.core.errors import Conflict, UsageError
from sayso.core.ids import ACTION_ID, key_of, run_key
from sayso.core.results import storable, storable_preview
from sayso.core.status import Code, Status
from sayso.core.tools import Runner
from sayso.core.transitions import Move
from sayso.requests.execution import (
    Chores,
    Collect,
    Discarded,
    Finish,
    ListChores,
    OfferTools,
    Renew,
    Stage,
)
from sayso.service.accounts import permissions
from sayso.service.actions import checkpoints, edits, lifecycle, queues, releases
from sayso.service.actions.checkpoints import ReadyRun
from sayso.service.actions.sweeper import sweep
from sayso.service.engine import records
from sayso.service.engine.commands import Engine, Handlers, command
from sayso.service.engine.context import CommandContext
from sayso.store import lists

_CHORES_LISTED = 200
# Workers wait this long, so that a caller who is still there gets the tool's value or exception.
_HEAD_START = 0.5


def renew(ctx: CommandContext, request: Renew) -> None:
    agent, until = ctx.caller.name, ctx.now + request.lease
    for id, executor in request.actions.items():
        # No timer is fired, so a holder that is late but alive keeps a lease that nobody saw lapse.
        action = ctx.action(id)
        is_held = action and (action.status, action.executor) == (Status.RUNNING, executor)
        if action and is_held and permissions.may_see(ctx, action):
            ctx.mark(action, deadline=until)
    for run_id, holder in request.runs.items():
        checkpoint = checkpoints.find(ctx, run_key(agent, run_id, request.tenant))
        if checkpoint and checkpoint.holder == holder:
            checkpoints.save(ctx, agent, replace(checkpoint, held_until=until))


def finish(ctx: CommandContext, request: Finish) -> Action:
    action = ctx.action(request.id)
    if action is None or not permissions.may_see(ctx, action):
        return lifecycle.load(ctx, request.id)
    if action.executor != request.executor:
        if action.attempts > 1 or action.staged:
            return action
        raise Conflict(f"{action.id} is not claimed under this executor token.")
    if action.resolved_by:
        # A person has said what happened, so the executor's late report is only kept as a note.
        late = f"Its executor reported later that it ended as '{request.ending}'."
        if late in action.notes:
            return action
        return ctx.note(replace(action, notes=(*action.notes, late)), "reported", {"note": late})
    if action.status not in (Status.RUNNING, Status.UNKNOWN):
        return action
    if action.purged and request.ending in ("paused", "unstarted", "staged"):
        # Its arguments were erased while it ran, so it cannot wait for another turn.
        request = replace(request, ending="unknown")

    scrubber = edits.scrubber(ctx, action)
    if request.ending == "succeeded" and not action.staging:
        code = Code.SUCCEEDED_WITH_EDITS if action.edited else Code.SUCCEEDED
        ended = {"result": storable(request.result, scrubber), "result_types": request.result_types}
        return lifecycle.move(
            ctx, action, Move.SUCCEED, code, error=None, delivered=request.deliver, **ended
        )
    error = edits.clean(ctx, action, request.error or "no cause was given")
    if action.staging:
        return _staged(ctx, action, request, error)
    if request.ending == "staged":
        raise UsageError(f"{action.id} was claimed to run live, so it cannot end as staged.")
    if request.ending == "unstarted" and (action.status, action.attempts) == (Status.RUNNING, 1):
        return _unclaim(ctx, action)
    if request.ending in ("paused", "unknown", "unstarted"):
        if action.status is Status.UNKNOWN:
            return action
        if request.ending == "paused" and action.runner is not Runner.HOST:
            # No worker may take it up, since only its framework has what it stopped for.
            action = replace(action, runner=Runner.CALLER)
            stale_at = ctx.now + ctx.rules_for(action).stale_after
            return lifecycle.move(ctx, action, Move.PAUSE, Code.APPROVED, deadline=stale_at)
        action = replace(action, delivered=request.deliver and action.awaited)
        return lifecycle.move(
            ctx, action, Move.LOSE, Code.OUTCOME_UNKNOWN, deadline=None, error=error
        )
    # "Nothing happened" says nothing about an earlier attempt that may have had its effect.
    is_only_attempt = action.attempts == action.harmless_attempts + 1
    certain = action.read_only or (request.ending != "may_have_run" and is_only_attempt)
    code = Code.TOOL_FAILED if certain else Code.TOOL_MAY_HAVE_RUN
    details = {"error": error}
    ended = {"error": error, "result": storable(request.result, scrubber)}
    raised = request.ending == "may_have_run" and request.result is None
    is_safe = request.ending == "try_again" or (raised and action.idempotent)
    if is_safe and not (action.read_only or action.purged):
        stale_at = action.allowed_at + ctx.rules_for(action).stale_after
        ended["deadline"] = stale_at if stale_at > ctx.now else None
    return lifecycle.move(
        ctx, action, Move.FAIL, code, details=details, delivered=request.deliver, **ended
    )


def _unclaim(ctx: CommandContext, action: Action) -> Action:
    # A call that never had to wait is run by a retry or not at all, since its caller gave it up.
    never_waited = action.started_at == action.created_at and action.decided_at is None
    if never_waited and action.runner is Runner.WORKER:
        action = replace(action, runner=Runner.CALLER)
    stale_at = ctx.now + ctx.rules_for(action).stale_after
    unclaimed: dict[str, Any] = {"deadline": stale_at, "attempts": 0, "started_at": None}
    return lifecycle.move(ctx, action, Move.PAUSE, Code.APPROVED, **unclaimed)


def _staged(ctx: CommandContext, action: Action, request: Finish, error: str) -> Action:
    if request.ending != "staged" or request.preview is None:
        return lifecycle.move(
            ctx, action, Move.FAIL, Code.STAGING_FAILED, error=error, delivered=True
        )
    rules = ctx.rules_for(action)
    timeout = rules.for_tool(ctx.spec(action.spec_key)).timeout
    asking = queues.asking(ctx, rules, action.queues, timeout)
    return _with_effect(ctx, action, request.preview, asking | edits.opinion_for(ctx, action, {}))


def stage(ctx: CommandContext, request: Stage) -> Action:
    action = lifecycle.load(ctx, request.id)
    if not (action.stageable and ctx.spec(action.spec_key).shadow):
        return action
    # The agent goes on, and whoever has the card open has yet to see the effect.
    changes = {"holds_turn": False, "attended": False, "revision": action.revision + 1}
    return _with_effect(ctx, action, request.preview, changes)


def _with_effect(
    ctx: CommandContext, action: Action, given: Preview, changes: dict[str, Any]
) -> Action:
    preview = storable_preview(given, edits.scrubber(ctx, action))
    preview = replace(preview, builds_on=_base(ctx, action, given.builds_on))
    return lifecycle.move(
        ctx, action, Move.STAGE, Code.STAGED, staging=False, staged=True, preview=preview, **changes
    )


def _base(ctx: CommandContext, action: Action, id: str | None) -> str | None:
    """A call can build only on an earlier staged call of its run, so none waits in a circle."""
    base = ctx.action(id) if id and ACTION_ID.fullmatch(id) and id < action.id else None
    return id if base and base.run_key == action.run_key and (base.staged or base.staging) else None


def collect(ctx: CommandContext, request: Collect) -> Action:
    action = lifecycle.load(ctx, request.id)
    return ctx.deliver(action) if request.heard else ctx.mark(action, delivered=False)


def list_chores(engine: Engine, request: ListChores) -> Chores:
    next_at, ctx, agent = sweep(engine), engine.scratch(), engine.caller.name

    tenant, times = engine.caller.tenant, [next_at]

    def for_a_worker(action: Action) -> bool:
        starts_at = action.allowed_at + _HEAD_START
        if action.attended and ctx.now < starts_at and engine.clock is None:
            times.append(starts_at)
            return False
        return (
            action.claimable
            and action.kind is Kind.CALL
            and action.runner is Runner.WORKER
            and not ctx.controls.pause_on(agent, action.tool, action.run.tenant)
        )

    where = lists.Filter(
        (Status.APPROVED, Status.UNKNOWN), agent=agent, tenant=tenant, keep=for_a_worker
    )
    # The oldest come first, because later calls may be waiting for them.
    runnable = lists.every(engine.store, where, 50 * _CHORES_LISTED)[::-1]
    runnable.sort(key=lambda action: action.passed_over is not None)
    prefix = records.CLEANUP.prefix(key_of(agent)) + (key_of(tenant) if tenant else "")
    leftovers = ctx.store.get_all(prefix, str, limit=_CHORES_LISTED)
    every = ctx.store.get_all(records.READY_RUN.prefix(key_of(agent)), ReadyRun).values()
    ready = [run for run in every if engine.caller.reaches(run.tenant)]
    times += [run.held_until for run in ready if run.held_until > ctx.now]
    to_wake: dict[str | None, list[str]] = {}
    for run in [run for run in ready if run.held_until <= ctx.now][:_CHORES_LISTED]:
        to_wake.setdefault(run.tenant, []).append(run.id)
    return Chores(
        runnable[:_CHORES_LISTED],
        list(leftovers.values()),
        to_wake.pop(tenant, []),
        min(filter(None, times), default=None),
        {whose: ids for whose, ids in to_wake.items() if whose},
    )


def discarded(ctx: CommandContext, request: Discarded) -> None:
    action = lifecycle.load(ctx, request.id)
    key = lifecycle.cleanup_key(action)
    if ctx.doc(key) is not None:
        ctx.delete(key)


HANDLERS: Handlers = {
    Renew: command(renew, guess=True),
    Finish: command(finish, guess=True),
    Stage: command(stage),
    Collect: command(collect, guess=True),
    ListChores: list_chores,
    OfferTools: command(releases.offer_tools),
    Discarded: command(discarded),
}
