"""What a person's decision does."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from sayso.core.action import Action, Basis, Kind
from sayso.core.errors import Conflict, Forbidden, MissingKey, UsageError
from sayso.core.ids import action_number, checked_name
from sayso.core.notices import NoticeType
from sayso.core.principal import Principal, Role
from sayso.core.results import storable
from sayso.core.status import Code, Status
from sayso.core.text import not_one_of
from sayso.core.transitions import Move, next_status
from sayso.policy.evaluate import evaluate
from sayso.policy.rulebook import DAY, Rulebook
from sayso.requests.decisions import (
    Approve,
    Cancel,
    Complete,
    Extend,
    Lift,
    Promote,
    Reassign,
    Reject,
    Resolve,
    Transfer,
)
from sayso.service.accounts import directories, permissions
from sayso.service.actions import call_facts, edits, lifecycle, objections, transfers
from sayso.service.delivery import announcements
from sayso.service.engine.commands import Handlers, command
from sayso.service.engine.context import CommandContext
from sayso.service.plans import progress

Decide = Callable[[CommandContext, Action, Any], Action]
_LONGEST_EXTENSION = 30 * DAY
_PROMOTION_LIMIT = 200
_DID_NOT_HAPPEN = "it was interrupted, and a person found that it did not take effect."


def decision(decide: Decide, *, approving: bool = False) -> Callable[[CommandContext, Any], Action]:
    """Add what all decisions share: who may make them, on which revision, and only once."""

    def handle(ctx: CommandContext, request: Any) -> Action:
        action = lifecycle.load(ctx, request.id)
        if ctx.caller.role is not Role.AGENT:
            permissions.require_decider(ctx, action, approving=approving)
        if action.last_request == request.request_id:
            return action
        if action.awaits_requester and not isinstance(request, Cancel | Extend | Lift):
            raise Forbidden(
                f"{action.id} waits for {action.run.on_behalf_of} to confirm it, and nobody can "
                "answer in their place. Their app passes their answer on with `acting_for`. Staff "
                "can cancel it."
            )
        if request.revision not in (None, action.revision) and not action.decided_by:
            by = f" by {action.votes[0].name}" if action.votes else ""
            raise Conflict(f"{action.id} was changed{by} after you opened it. Read it again.")
        return decide(ctx, replace(action, last_request=request.request_id), request)

    return handle


def _decided(ctx: CommandContext, reason: str | None) -> dict[str, Any]:
    by = ctx.caller.name
    return {"basis": Basis.PERSON, "decided_by": by, "decided_at": ctx.now, "reason": reason}


def _reason(ctx: CommandContext, action: Action, reason: str | None) -> str | None:
    return edits.clean(ctx, action, reason.strip()) if reason and reason.strip() else None


def approve(ctx: CommandContext, action: Action, request: Approve) -> Action:
    next_status(action, Move.APPROVE)
    if not action.intact:
        raise Conflict(
            f"{action.id} was altered in the store, so it cannot be approved. Reject it."
        )
    changes = edits.edit(ctx, action, request.arguments) if request.arguments else {}
    details = {"arguments": changes["arguments"]} if changes else {}
    if changes.get("as_sent"):
        details["as_sent"] = changes["as_sent"]
    # An edit makes it another call, which earlier voters have not seen.
    votes = permissions.valid_votes(ctx, action) if action.votes and not changes else ()
    if votes and any(vote.name.casefold() == ctx.caller.name.casefold() for vote in votes):
        raise Conflict(
            f"{ctx.caller.name} has approved {action.id} already. It needs someone else."
        )
    rules = ctx.rules_for(action)
    approved = replace(action, **changes) if changes else action
    permissions.require_approver(ctx, approved)
    cast = (*votes, ctx.caller)
    if votes and permissions.valid_votes(ctx, replace(action, votes=cast)) != cast:
        raise Conflict(
            f"{ctx.caller.name} and an earlier approver of {action.id} act in the same place, as "
            "one stands in for the other. It needs someone else."
        )
    needed = rules.approvals(approved.queues)
    changes |= {"votes": cast, "approvals_needed": needed, "refused_edit": None}
    if reason := _reason(ctx, action, request.reason):
        details["reason"] = reason
    # An earlier approver's note lasts as long as their vote.
    notes = dict.fromkeys(filter(None, (action.reason if votes else None, reason)))
    changes["reason"] = _reason(ctx, action, "\n".join(notes))

    if len(votes) + 1 < needed:
        action = lifecycle.move(ctx, action, Move.VOTE, details=details, **changes)
    else:
        is_plan = action.kind is Kind.PLAN
        changes |= _decided(ctx, changes["reason"])
        changes["deadline"] = ctx.now + (DAY if is_plan else rules.stale_after)
        code = Code.PLAN_APPROVED if is_plan else Code.APPROVED
        action = lifecycle.move(ctx, action, Move.APPROVE, code, details=details, **changes)
        action = progress.begin(ctx, action) if is_plan else _ask_requester(ctx, action, rules)
    if action.edited:
        objections.note(ctx, action)
    return action


def _ask_requester(ctx: CommandContext, action: Action, rules: Rulebook) -> Action:
    """The claim would ask them too, but only once a process comes to run the call."""
    spec = ctx.spec(action.spec_key)
    if (policy := rules.for_tool(spec)).confirms:
        try:
            facts = call_facts.of_action(ctx, rules, action, spec, approvers={})
        except MissingKey:
            return action
        if evaluate(facts).unconfirmed:
            return lifecycle.put_to_requester(ctx, action, rules, policy.timeout)
    return action


def reject(ctx: CommandContext, action: Action, request: Reject) -> Action:
    decided = _decided(ctx, _reason(ctx, action, request.reason))
    details = {"reason": decided["reason"]}
    action = lifecycle.move(
        ctx, action, Move.REJECT, Code.TOOL_REJECTED, details=details, **decided
    )
    objections.note(ctx, action)
    if objections.count_rejection(ctx, action):
        announcements.notify(ctx, action, NoticeType.REJECTION_LIMIT)
    return action


def complete(ctx: CommandContext, action: Action, request: Complete) -> Action:
    next_status(action, Move.COMPLETE)
    permissions.require_approver(ctx, action)
    result, code = storable(request.result, edits.scrubber(ctx, action)), Code.COMPLETED_BY_PERSON
    if action.kind is Kind.QUESTION:
        options, code = action.arguments.get("options"), Code.ANSWERED
        if options and result not in options:
            raise UsageError(not_one_of("possible answer", result, options))
        if result in (None, ""):
            raise UsageError("A question needs an answer. To decline it, reject it.")
    decided = _decided(ctx, None)
    details = {"result": result}
    return lifecycle.move(
        ctx, action, Move.COMPLETE, code, details=details, result=result, **decided
    )


def resolve(ctx: CommandContext, action: Action, request: Resolve) -> Action:
    if action.resolved_by:
        raise Conflict(f"{action.resolved_by} already resolved {action.id} as {action.status}.")
    reason = _reason(ctx, action, request.reason)
    if request.happened:
        move, code = Move.CONFIRM, Code.CONFIRMED_BY_PERSON
        ending = {"result": storable(request.result, edits.scrubber(ctx, action)), "error": None}
    else:
        move, code = Move.DISMISS, Code.TOOL_FAILED
        ending = {"error": f"{_DID_NOT_HAPPEN} {reason or ''}".strip()}
    # A run that was told `unknown` has yet to hear how the call really ended.
    ending |= {"resolved_by": ctx.caller.name, "delivered": False}
    return lifecycle.move(ctx, action, move, code, details={"reason": reason}, **ending)


def cancel(ctx: CommandContext, action: Action, request: Cancel) -> Action:
    if action.retryable:
        return ctx.note(lifecycle.end_retries(ctx, action), "retries_ended", {})
    details: dict[str, Any] = {"reason": _reason(ctx, action, request.reason)}
    changes = {**details, "decided_by": ctx.caller.name, "delivered": ctx.caller.role is Role.AGENT}
    return lifecycle.move(ctx, action, Move.CANCEL, Code.CANCELLED, details=details, **changes)


def reassign(ctx: CommandContext, action: Action, request: Reassign) -> Action:
    rules, given = ctx.rules_for(action), checked_name("new owner's name", request.to)
    directory = directories.under(ctx, rules)
    to = directories.decider(directory, given)
    if directory.tenant(to) not in (None, action.run.tenant):
        raise UsageError(f"{to} decides only for the tenant '{directory.tenant(to)}'.")
    if permissions.barring_queue(ctx, Principal(to, Role.REVIEWER), action):
        raise UsageError(f"{to} may not approve a run on behalf of {action.run.on_behalf_of}.")
    changes = permissions.assign(ctx, action, to)
    return lifecycle.move(ctx, action, Move.REASSIGN, details={"to": to}, **changes)


def transfer(ctx: CommandContext, request: Transfer) -> Action:
    """A retry is answered first, because whoever moved an action may no longer see it."""
    action = ctx.action(request.id)
    if action and action.last_request == request.request_id:
        last = ctx.store.chain(action_number(action.id))[-1].event
        if (last.type, last.actor) == (Move.TRANSFER, ctx.caller.name):
            return action
    return decision(transfers.transfer, approving=True)(ctx, request)


def extend(ctx: CommandContext, action: Action, request: Extend) -> Action:
    if not 0 < request.seconds <= _LONGEST_EXTENSION:
        raise UsageError("A deadline can be extended by up to 30 days at a time.")
    deadline = (action.deadline or ctx.now) + request.seconds
    return lifecycle.move(ctx, action, Move.EXTEND, details={"until": deadline}, deadline=deadline)


def lift(ctx: CommandContext, action: Action, request: Lift) -> Action:
    if not objections.at_limit(ctx, action):
        raise Conflict(f"{action.tool} is not at the rejection limit in the run {action.run.id}.")
    objections.lift(ctx, action)
    return ctx.note(action, "lifted", {})


def promote(ctx: CommandContext, request: Promote) -> list[Action]:
    actions = [lifecycle.load(ctx, id) for id in sorted(set(request.ids))[: _PROMOTION_LIMIT + 1]]
    if len({action.run_key for action in actions}) != 1 or len(actions) > _PROMOTION_LIMIT:
        raise UsageError(f"Promote 1 to {_PROMOTION_LIMIT} staged calls, all of one run.")
    promoted: list[Action] = []
    for action in actions:
        if action.last_request != request.request_id:
            if action.status is not Status.STAGED:
                raise Conflict(f"{action.id} is {action.status}, not staged. Nothing was promoted.")
            ctx.mark(action, after=promoted[-1].id if promoted else None)
        approval = Approve(action.id, request_id=request.request_id)
        promoted.append(decision(approve, approving=True)(ctx, approval))
    return promoted


HANDLERS: Handlers = {
    Approve: command(decision(approve, approving=True), guess=True),
    Reject: command(decision(reject), guess=True),
    Complete: command(decision(complete, approving=True)),
    Resolve: command(decision(resolve)),
    Cancel: command(decision(cancel)),
    Reassign: command(decision(reassign, approving=True)),
    Transfer: command(transfer),
    Extend: command(decision(extend)),
    Lift: command(decision(lift, approving=True)),
    Promote: command(promote),
}
