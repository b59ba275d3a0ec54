"""Every legal change of status. A move that is not in the table cannot happen.

Three rules shape it. Only a claim leads from a decision to `running`, so a tool starts once.
A final status has no way out, except a failure that the tool says may be tried again. Time
never moves an action towards running.
"""

from enum import StrEnum

from sayso.core.action import Action
from sayso.core.errors import Conflict
from sayso.core.status import UNDECIDED
from sayso.core.status import Status as S


class Move(StrEnum):
    """What happened. Its value is the type of the audit event."""

    PROPOSE = "proposed"
    STAGE = "staged"
    VOTE = "voted"
    APPROVE = "approved"
    REJECT = "rejected"
    ACCEPT = "accepted"
    DECLINE = "declined"
    COMPLETE = "completed"
    CANCEL = "cancelled"
    EXPIRE = "expired"
    ESCALATE = "escalated"
    REASSIGN = "reassigned"
    TRANSFER = "moved"
    EXTEND = "extended"
    CLEAR = "cleared"
    REFER = "referred"
    BLOCK = "blocked"
    CLAIM = "claimed"
    PAUSE = "interrupted"
    SUCCEED = "succeeded"
    FAIL = "failed"
    LOSE = "lost"
    CONFIRM = "confirmed"
    DISMISS = "dismissed"


TRANSITIONS: dict[Move, dict[S, S]] = {
    # A call that the judge sent to a person is staged while it waits.
    Move.STAGE: {S.RUNNING: S.STAGED, S.PENDING: S.STAGED},
    Move.VOTE: {S.PENDING: S.PENDING, S.STAGED: S.STAGED},
    Move.APPROVE: {S.PENDING: S.APPROVED, S.STAGED: S.APPROVED},
    Move.REJECT: dict.fromkeys(UNDECIDED, S.REJECTED),
    # The requester's answers are moves of their own, so that nothing takes them for reviews.
    Move.ACCEPT: {S.PENDING: S.APPROVED},
    Move.DECLINE: {S.PENDING: S.REJECTED},
    Move.COMPLETE: {S.HANDED_OFF: S.SUCCEEDED},
    Move.CANCEL: dict.fromkeys((*UNDECIDED, S.APPROVED), S.CANCELLED),
    Move.EXPIRE: dict.fromkeys((*UNDECIDED, S.APPROVED), S.EXPIRED),
    Move.ESCALATE: {status: status for status in UNDECIDED},
    Move.REASSIGN: {status: status for status in (*UNDECIDED, S.UNKNOWN)},
    Move.TRANSFER: {status: status for status in UNDECIDED},
    Move.EXTEND: {status: status for status in (*UNDECIDED, S.APPROVED)},
    # A call that needs nobody has waited for the judge, and may now be claimed.
    Move.CLEAR: {S.APPROVED: S.APPROVED},
    Move.REFER: {S.APPROVED: S.PENDING},
    Move.BLOCK: {S.APPROVED: S.BLOCKED},
    # Only an idempotent tool is claimed again from `unknown`, and only a `retryable` from `failed`.
    Move.CLAIM: dict.fromkeys((S.APPROVED, S.UNKNOWN, S.FAILED), S.RUNNING),
    # Only when a framework has suspended the tool on purpose, and the tool may be entered again.
    Move.PAUSE: {S.RUNNING: S.APPROVED},
    # A late result ends an `unknown`, and an approved plan ends when its last step is taken.
    Move.SUCCEED: dict.fromkeys((S.RUNNING, S.UNKNOWN, S.APPROVED), S.SUCCEEDED),
    Move.FAIL: dict.fromkeys((S.RUNNING, S.UNKNOWN), S.FAILED),
    Move.LOSE: {S.RUNNING: S.UNKNOWN},
    Move.CONFIRM: {S.UNKNOWN: S.SUCCEEDED},
    Move.DISMISS: {S.UNKNOWN: S.FAILED},
}


def next_status(action: Action, move: Move) -> S:
    status = TRANSITIONS[move].get(action.status)
    if status is None:
        raise Conflict(f"{action.id} cannot be {move}: {_standing(action)}.")
    return status


def _standing(action: Action) -> str:
    if action.status is S.HANDED_OFF:
        return "it is for a person to do, so complete it or reject it"
    if action.status is S.UNKNOWN:
        return "nobody knows whether it ran, so resolve it"
    if action.status in (S.REJECTED, S.CANCELLED):
        return f"{action.decided_by} already {action.status} it"
    if action.decided_by and action.status is not S.EXPIRED:
        return f"{action.decided_by} already decided it, and its status is {action.status}"
    return f"its status is {action.status}"
