"""What a person's decision does."""

from collections.abc import Callable
from typing import Any, TypeVar

from msgspec.structs import replace

from sayso.core.action import Action, Basis, Kind
from sayso.core.errors import Conflict, UsageError
from sayso.core.ids import checked_name
from sayso.core.notices import NoticeType
from sayso.core.principal import Role
from sayso.core.results import storable
from sayso.core.status import Code, Status
from sayso.core.text import not_one_of
from sayso.core.transitions import Move, next_status
from sayso.desk import editing, permissions, planning, queues
from sayso.desk.delivery import announcing
from sayso.desk.local import commits
from sayso.desk.requests.decisions import (
    Approve,
    Cancel,
    Complete,
    Extend,
    Lift,
    Promote,
    Reassign,
    Reject,
    Resolve,
)
from sayso.desk.work import Work
from sayso.policy.rulebook import DAY

Case = TypeVar("Case", bound=Callable[[Work, Action, Any], Action])
_LONGEST_EXTENSION = 30 * DAY
_PROMOTION_LIMIT = 200


def decides(request: type[Any], *, approving: bool = False) -> Callable[[Case], Case]:
    """What all decisions share: who may make them, on which revision, and only once."""

    def register(case: Case) -> Case:
        commits(request)(lambda work, sent: _decide(work, sent, case, approving))
        return case

    return register


def _decide(work: Work, request: Any, case: Callable[..., Action], approving: bool) -> Action:
    action = work.load(request.id)
    if work.caller.role is not Role.AGENT:
        permissions.require_decider(work, action, approving=approving)
    if action.last_request == request.request_id:
        return action
    if request.revision not in (None, action.revision) and not action.decided_by:
        by = f" by {action.votes[0].name}" if action.votes else ""
        raise Conflict(f"{action.id} was changed{by} after you opened it. Read it again.")
    return case(work, replace(action, last_request=request.request_id), request)


def _decided(work: Work, action: Action, reason: str | None) -> dict[str, Any]:
    return {
        "basis": Basis.PERSON,
        "decided_by": work.caller.name,
        "decided_at": work.now,
        "reason": _reason(work, action, reason),
    }


def _reason(work: Work, action: Action, reason: str | None) -> str | None:
    if not reason or not reason.strip():
        return None
    return editing.clean(work, action, reason.strip())


@decides(Approve, approving=True)
def approve(work: Work, action: Action, request: Approve) -> Action:
    next_status(action, Move.APPROVE)
    if not action.intact:
        raise Conflict(
            f"{action.id} was altered in the store, so it cannot be approved. Reject it."
        )
    changes = editing.edit(work, action, request.arguments) if request.arguments else {}
    details = {"arguments": changes["arguments"]} if changes else {}
    # An edit makes it another call, which earlier voters have not seen.
    votes = () if changes else action.votes
    if any(vote.name == work.caller.name for vote in votes):
        raise Conflict(
            f"{work.caller.name} has approved {action.id} already. It needs someone else."
        )
    rules = work.rules(action.agent)
    needed = queues.approvals(rules, changes.get("queue", action.queue))
    changes |= {"votes": (*votes, work.caller), "approvals_needed": needed}
    decided = _decided(work, action, request.reason)
    if decided["reason"]:
        details["reason"] = decided["reason"]

    if len(votes) + 1 < needed:
        action = work.move(action, Move.VOTE, details=details, **changes)
    else:
        is_plan = action.kind is Kind.PLAN
        changes["deadline"] = work.now + (DAY if is_plan else rules.stale_after)
        code = Code.PLAN_APPROVED if is_plan else Code.APPROVED
        action = work.move(action, Move.APPROVE, code, details=details, **changes, **decided)
        if is_plan:
            planning.begin(work, action)
    if action.edited:
        _object(work, action)
    return action


@decides(Reject)
def reject(work: Work, action: Action, request: Reject) -> Action:
    decided = _decided(work, action, request.reason)
    details = {"reason": decided["reason"]}
    action = work.move(action, Move.REJECT, Code.TOOL_REJECTED, details=details, **decided)
    _object(work, action)
    rejections = work.run_state(action.run_key).rejections
    count = rejections.get(action.tool, 0) + 1
    work.set_run_state(action.run_key, rejections={**rejections, action.tool: count})
    if count == work.rules(action.agent).rejection_limit:
        announcing.notify(work, action, NoticeType.REJECTION_LIMIT)
    return action


def _object(work: Work, action: Action) -> None:
    """From now on nothing relaxes the tool in this run, but a plan's own approved steps stand."""
    objections = dict(work.run_state(action.run_key).objections)
    for tool in planning.objected_tools(action) if action.kind is Kind.PLAN else [action.tool]:
        objections[tool] = {*objections.get(tool, ()), action.kind}
    work.set_run_state(action.run_key, objections=objections)


@decides(Complete, approving=True)
def complete(work: Work, action: Action, request: Complete) -> Action:
    next_status(action, Move.COMPLETE)
    result, code = (
        storable(request.result, editing.scrubber(work, action)),
        Code.COMPLETED_BY_PERSON,
    )
    if action.kind is Kind.QUESTION:
        options, code = action.arguments.get("options"), Code.ANSWERED
        if options and result not in options:
            raise UsageError(not_one_of("possible answer", result, options))
        if result in (None, ""):
            raise UsageError("A question needs an answer. To decline it, reject it.")
    decided = _decided(work, action, None)
    details = {"result": result}
    return work.move(action, Move.COMPLETE, code, details=details, result=result, **decided)


@decides(Resolve)
def resolve(work: Work, action: Action, request: Resolve) -> Action:
    by, reason = work.caller.name, _reason(work, action, request.reason)
    if action.resolved_by:
        raise Conflict(f"{action.resolved_by} already resolved {action.id} as {action.status}.")
    details = {"reason": reason}
    # A woken run has been told `unknown`, which is not this end.
    action = replace(action, delivered=False)
    if request.happened:
        result = storable(request.result, editing.scrubber(work, action))
        code = Code.CONFIRMED_BY_PERSON
        return work.move(
            action, Move.CONFIRM, code, details=details, result=result, error=None, resolved_by=by
        )
    error = f"it was interrupted, and a person found that it did not take effect. {reason or ''}"
    return work.move(
        action, Move.DISMISS, Code.TOOL_FAILED, details=details, error=error.strip(), resolved_by=by
    )


@decides(Cancel)
def cancel(work: Work, action: Action, request: Cancel) -> Action:
    by, reason = work.caller.name, _reason(work, action, request.reason)
    return work.move(
        action,
        Move.CANCEL,
        Code.CANCELLED,
        details={"reason": reason},
        decided_by=by,
        reason=reason,
        delivered=work.caller.role is Role.AGENT,
    )


@decides(Reassign)
def reassign(work: Work, action: Action, request: Reassign) -> Action:
    to = checked_name("new owner's name", request.to)
    permissions.require_known(work, work.rules(action.agent), to)
    invited = permissions.invite(work, action, (to,))
    return work.move(action, Move.REASSIGN, details={"to": to}, owner=to, invited=invited)


@decides(Extend)
def extend(work: Work, action: Action, request: Extend) -> Action:
    if not 0 < request.seconds <= _LONGEST_EXTENSION:
        raise UsageError("A deadline can be extended by up to 30 days at a time.")
    deadline = (action.deadline or work.now) + request.seconds
    return work.move(action, Move.EXTEND, details={"until": deadline}, deadline=deadline)


@decides(Lift, approving=True)
def lift(work: Work, action: Action, request: Lift) -> Action:
    rejections = work.run_state(action.run_key).rejections
    if rejections.get(action.tool, 0) < work.rules(action.agent).rejection_limit:
        raise Conflict(f"{action.tool} is not at the rejection limit in the run {action.run.id}.")
    work.set_run_state(action.run_key, rejections={**rejections, action.tool: 0})
    return work.note(action, "lifted", {})


@commits(Promote)
def promote(work: Work, request: Promote) -> list[Action]:
    actions = [work.load(id) for id in sorted(set(request.ids))[: _PROMOTION_LIMIT + 1]]
    if len({action.run_key for action in actions}) != 1 or len(actions) > _PROMOTION_LIMIT:
        raise UsageError(f"Promote 1 to {_PROMOTION_LIMIT} staged calls, all of one run.")
    promoted: list[Action] = []
    for action in actions:
        if action.last_request != request.request_id:
            if action.status is not Status.STAGED:
                raise Conflict(f"{action.id} is {action.status}, not staged. Nothing was promoted.")
            work.mark(action, after=promoted[-1].id if promoted else None)
        approval = Approve(action.id, request_id=request.request_id)
        promoted.append(_decide(work, approval, approve, approving=True))
    return promoted
