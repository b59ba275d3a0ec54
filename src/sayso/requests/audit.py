"""The audit log, and its upkeep."""

from typing import Annotated

from msgspec import Meta, Struct

from sayso.core.events import LoggedEvent, Seal
from sayso.requests.protocol import ADMINS, AUDITORS, Request

LogPosition = Annotated[int, Meta(ge=0, le=2**62)]


class ListEvents(Request[list[LoggedEvent]], frozen=True):
    """A stretch of the log. Page on with the last position as `after`, or as `before`."""

    route = "GET /audit"
    roles = AUDITORS
    after: LogPosition = 0
    before: LogPosition | None = None
    newest_first: bool = False
    limit: Annotated[int, Meta(ge=1, le=5000)] = 500


class Verification(Struct, frozen=True):
    events: int
    actions: int
    purged: int
    problems: list[str]
    """The first hundred. Empty when the log is whole."""
    seal: Seal | None
    """Keep its hash outside the database, to give as `anchor` later."""


class VerifyLog(Request[Verification], frozen=True):
    """Check every chain, every seal, and that each action agrees with its last event."""

    route = "POST /audit/verify"
    roles = AUDITORS
    anchor: str | None = None
    """The hash of an earlier seal, which must still be in the log."""


class Purge(Request[int], frozen=True):
    """Erase the content of actions that ended this long ago. Replies with how many."""

    route = "POST /purge"
    roles = ADMINS
    older_than: Annotated[float, Meta(gt=0)]
    dry_run: bool = False
