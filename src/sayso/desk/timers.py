"""What time does to an action. Any read fires these, so deadlines need no daemon."""

from typing import TYPE_CHECKING

from sayso.core.action import Action, Kind
from sayso.core.principal import SYSTEM
from sayso.core.status import Code, Status
from sayso.core.transitions import Move
from sayso.desk import ordering, permissions, queues

if TYPE_CHECKING:
    from sayso.desk.work import Work


def fire(work: "Work", action: Action) -> Action:
    if action.deadline is not None and action.deadline <= work.now:
        return _lapse(work, action)
    while action.escalates_at is not None and action.escalates_at <= work.now:
        action = _escalate(work, action)
    return action


def _lapse(work: "Work", action: Action) -> Action:
    if action.status is Status.RUNNING:
        if action.staging:
            error = "the process that was staging it stopped"
            return work.move(action, Move.FAIL, Code.STAGING_FAILED, actor=SYSTEM.name, error=error)
        return work.move(action, Move.LOSE, Code.OUTCOME_UNKNOWN, actor=SYSTEM.name, deadline=None)
    if action.status is not Status.APPROVED:
        return work.move(action, Move.EXPIRE, Code.APPROVAL_TIMEOUT, actor=SYSTEM.name)
    if action.kind is Kind.CALL and (earlier := ordering.obstacles(work, action).holder):
        # It has had no chance to run, so its hour starts when the call before it is over.
        deadline = (earlier.deadline or work.now) + work.rules(action.agent).stale_after
        return work.mark(action, deadline=deadline)
    return work.move(action, Move.EXPIRE, Code.APPROVAL_STALE, actor=SYSTEM.name)


def _escalate(work: "Work", action: Action) -> Action:
    queue, step = work.rules(action.agent).queues.get(action.queue), action.escalations
    if queue is None or step >= len(queue.escalate):
        return work.mark(action, escalates_at=None)
    return work.move(
        action,
        Move.ESCALATE,
        actor=SYSTEM.name,
        details={"to": queue.escalate[step].to, "step": step + 1},
        invited=permissions.invite(work, action, queue.escalate[step].to),
        escalations=step + 1,
        escalates_at=queues.escalation_time(queue, action.asked_at or work.now, step + 1),
    )
