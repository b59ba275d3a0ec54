"""Read and move an action. Every read fires its due timers, so deadlines need no daemon."""

from typing import Any

from msgspec.structs import replace

from sayso.core.action import Action, Kind
from sayso.core.ids import key_of, no_such_action
from sayso.core.principal import SYSTEM
from sayso.core.status import FINAL, UNDECIDED, Code, Status
from sayso.core.transitions import Move, next_status
from sayso.policy.rulebook import Rulebook
from sayso.service.accounts import permissions
from sayso.service.actions import call_order, checkpoints, queues
from sayso.service.controls import budgets
from sayso.service.delivery import announcements
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.service.plans import step_calls


def find(ctx: CommandContext, id: str) -> Action | None:
    """An action as of now: whatever timers were due have fired."""
    action = ctx.action(id)
    if action is None:
        return None
    if action.deadline is not None and action.deadline <= ctx.now:
        return _lapse(ctx, action)
    while action.escalates_at is not None and action.escalates_at <= ctx.now:
        action = _escalate(ctx, action)
    return action


def load(ctx: CommandContext, id: str) -> Action:
    """An action that the caller may see."""
    action = find(ctx, id)
    if action is None or not permissions.may_see(ctx, action):
        raise no_such_action(id)
    return action


def move(
    ctx: CommandContext,
    action: Action,
    how: Move,
    code: Code | None = None,
    *,
    actor: str | None = None,
    details: dict[str, Any] | None = None,
    **changes: Any,
) -> Action:
    """Change an action's status, along with the fields in `changes`."""
    status = changes["status"] = next_status(action, how)
    changes["code"] = code or action.code
    if status not in UNDECIDED:
        changes["escalates_at"] = None
    if action.passed_over and status is not Status.APPROVED:
        changes["passed_over"] = None
    if status in FINAL:
        changes = {"deadline": None, "finished_at": ctx.now} | changes
    return record(ctx, action, replace(action, **changes), how, details or {}, actor)


def record(
    ctx: CommandContext,
    before: Action | None,
    action: Action,
    how: Move,
    details: dict[str, Any],
    actor: str | None = None,
) -> Action:
    """Store a new or moved action, with its audit event and all that follows, in one commit."""
    if action.purged:
        # It was erased while it ran, so only the way that it ended is kept.
        action, details = replace(action, result=None, result_types=None, error=None), {}
    details["code"] = action.code
    if action.result is not None:
        details["result_digest"] = action.result_digest
    action = ctx.note(action, how, details, actor)
    if action.status in FINAL:
        if ids := ctx.store.opened.get(action.run_key):
            ids.discard(action.id)
        if not action.retryable:
            _let_go(ctx, action)
        if (action.staging or action.staged) and not action.purged:
            ctx.put(cleanup_key(action), action.id)
    if action.plan:
        step_calls.follow(ctx, action)
    if action.awaited and checkpoints.is_ready(action):
        checkpoints.settle(ctx, action)
    announcements.announce(ctx, before, action, how)
    return action


def put_to_requester(
    ctx: CommandContext, action: Action, rules: Rulebook, timeout: float | None
) -> Action:
    """Staff have approved it. Their votes stay, and are counted again at the claim."""
    changes = queues.asking_requester(ctx, rules, timeout)
    changes["revision"] = action.revision + 1
    changes |= dict.fromkeys(("basis", "decided_by", "decided_at"))
    details = {"cause": "The person that the run acts for has yet to confirm it."}
    return move(ctx, action, Move.REFER, Code.APPROVAL_PENDING, details=details, **changes)


def _let_go(ctx: CommandContext, action: Action) -> None:
    """Give up what was kept for a call that will not run again."""
    if action.secret_digest:
        ctx.delete(records.SECRETS.key(action.id))
        ctx.changes.erases = True
    if action.reservations and not action.may_have_run:
        budgets.release(ctx, action.reservations)


def end_retries(ctx: CommandContext, action: Action) -> Action:
    """Make a failure final, if it could still be tried again."""
    if action.status is not Status.FAILED or action.deadline is None:
        return action
    _let_go(ctx, action)
    return ctx.mark(action, deadline=None)


def cleanup_key(action: Action) -> str:
    """A tenant's keys begin alike, so that its worker can list them alone."""
    tenant = key_of(action.run.tenant) if action.run.tenant else ""
    return records.CLEANUP.key(key_of(action.agent), tenant + action.id)


def _lapse(ctx: CommandContext, action: Action) -> Action:
    if action.status is Status.FAILED:
        return end_retries(ctx, action)
    if action.status is Status.RUNNING:
        if action.staging:
            error = "the process that was staging it stopped"
            return move(ctx, action, Move.FAIL, Code.STAGING_FAILED, actor=SYSTEM.name, error=error)
        return move(ctx, action, Move.LOSE, Code.OUTCOME_UNKNOWN, actor=SYSTEM.name, deadline=None)
    if action.status is not Status.APPROVED:
        return move(ctx, action, Move.EXPIRE, Code.APPROVAL_TIMEOUT, actor=SYSTEM.name)
    if action.awaits_opinion:
        from sayso.service.judge import jobs

        late, code = jobs.lapsed(ctx, action), Code.APPROVAL_PENDING
        details = {"cause": late["rule"], "opinion": late["opinion"]}
        return move(ctx, action, Move.REFER, code, actor=SYSTEM.name, details=details, **late)
    if action.kind is Kind.CALL and (earlier := call_order.obstacles(ctx, action, find).holder):
        # It has had no chance to run, so it cannot go stale until the call before it is over.
        deadline = (earlier.deadline or ctx.now) + ctx.rules_for(action).stale_after
        return ctx.mark(action, deadline=deadline)
    if checkpoints.holds_back(ctx, action):
        return ctx.mark(action, deadline=ctx.now + ctx.rules_for(action).stale_after)
    if cause := action.passed_over:
        code, details = Code.TOOL_CHANGED, {"cause": cause}
        return move(ctx, action, Move.BLOCK, code, actor=SYSTEM.name, details=details, error=cause)
    return move(ctx, action, Move.EXPIRE, Code.APPROVAL_STALE, actor=SYSTEM.name)


def _escalate(ctx: CommandContext, action: Action) -> Action:
    queue, step = ctx.rules_for(action).queues.get(action.queue), action.escalations
    if queue is None or step >= len(queue.escalate):
        return ctx.mark(action, escalates_at=None)
    return move(
        ctx,
        action,
        Move.ESCALATE,
        actor=SYSTEM.name,
        details={"to": queue.escalate[step].to, "step": step + 1},
        invited=permissions.invite(ctx, action, queue.escalate[step].to),
        escalations=step + 1,
        escalates_at=queues.escalation_time(queue, action.asked_at or ctx.now, step + 1),
    )
