"""A notification in the outbox: what happened to which action, for one channel."""

from enum import StrEnum

from msgspec import Struct


class NoticeType(StrEnum):
    WAITING = "action.waiting"
    ESCALATED = "action.escalated"
    REASSIGNED = "action.reassigned"
    CHANGED = "action.changed"
    """It still waits, after a vote, an edit, an opinion, an extension or a change of queue."""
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
    TEST = "test"

    @property
    def asks(self) -> bool:
        """Whether it is a request, which stands until a person or a deadline settles it."""
        return self.name in ("WAITING", "ESCALATED", "REASSIGNED", "UNKNOWN")

    @property
    def revises(self) -> bool:
        """Whether it makes earlier requests about the action out of date."""
        return self.name in ("CHANGED", "DECIDED", "EXPIRED", "REASSIGNED")

    @property
    def is_news(self) -> bool:
        """Whether a person should get a new message for it."""
        return self.name not in ("CHANGED", "DECIDED")


class Notice(Struct, frozen=True, omit_defaults=True):
    id: str
    type: NoticeType
    channel: str
    agent: str
    """Whose rules define the channel."""
    queue: str
    to: tuple[str, ...]
    at: float
    actions: tuple[str, ...] = ()
    """Several once a burst has been combined, and none in an alert."""
    text: str | None = None
    revised: bool = False
    """The earlier requests have been brought up to date."""
    begun: bool = False
    """Its contents are fixed, and it may have been sent."""
    failures: int = 0
    tenant: str | None = None
    """That of all its actions. A digest never mixes two."""
    reached: tuple[str, ...] = ()
    """The recipients that have it already, while it is tried again for the others."""


class Dropped(Struct, frozen=True):
    """A notification that was given up."""

    at: float
    type: NoticeType
    action: str | None
    error: str


class Trial(Struct, frozen=True):
    """How a test of a channel or a schedule went."""

    what: str
    """Such as "channel ops"."""
    ok: bool
    detail: str
