"""A notification in the outbox: what happened to which action, for one channel."""

from enum import StrEnum

from msgspec import Struct


class NoticeType(StrEnum):
    WAITING = "action.waiting"
    ESCALATED = "action.escalated"
    REASSIGNED = "action.reassigned"
    DECIDED = "action.decided"
    """It no longer needs a person: approved, rejected, completed, cancelled or resolved."""
    EXPIRED = "action.expired"
    STALE = "action.stale"
    UNKNOWN = "action.unknown"
    FINISHED = "action.finished"
    """A low-impact irreversible call ran."""
    BLOCKED = "action.blocked"
    """An approved call was stopped before it started."""
    REJECTION_LIMIT = "run.rejection_limit"
    ALERT = "alert"
    """About no single action, such as a rising rejection rate. It has `text`."""


class Notice(Struct, frozen=True, omit_defaults=True):
    id: str
    type: NoticeType
    channel: str
    agent: str
    """Whose rules define the channel."""
    queue: str
    to: tuple[str, ...]
    at: float
    action: str | None = None
    text: str | None = None
