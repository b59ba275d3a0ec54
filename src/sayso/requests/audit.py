"""The audit log, and its upkeep."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from sayso.core.action import Arguments
from sayso.core.events import LoggedEvent, Seal
from sayso.requests.actions import Moment
from sayso.requests.protocol import ADMINS, AUDITORS, Request

LogPosition = Annotated[int, Meta(ge=0, le=2**62)]


class Entry(LoggedEvent, frozen=True):
    """An event with its call. A change to the deployment has none."""

    time: str
    """In ISO 8601 and UTC."""
    agent: str | None = None
    run: str | None = None
    tool: str | None = None
    arguments: Arguments | None = None
    """As they stood after this event. Null once purged, or if they were not asked for."""
    tenant: str | UnsetType = UNSET


class ListEvents(Request[list[Entry]], frozen=True):
    """A stretch of the log. Page on with the last position as `after`, or as `before`."""

    route = "GET /audit"
    roles = AUDITORS
    after: LogPosition = 0
    before: LogPosition | None = None
    newest_first: bool = False
    limit: Annotated[int, Meta(ge=1, le=5000)] = 500
    since: Moment | None = None
    until: Moment | None = None
    arguments: bool = True
    """False leaves them out, with every detail that could quote them."""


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


class Erased(Struct):
    """With no runs, accounts or tokens, nothing matched."""

    runs: int
    actions: int = 0
    subjects: int = 0
    """How many different people the runs acted for."""
    cancelled: int = 0
    accounts: int = 0
    tokens: int = 0
    """An erased tenant's accounts and tokens are removed."""
    unsettled: list[str] = []
    """Actions that are running or `unknown`, which nothing can cancel. They are erased as well."""
    undiscarded: list[str] = []
    """Staged actions whose copies no worker has discarded. Those are outside the store."""
    mentions: list[str] = []
    """The first twenty actions of other runs that hold the id. They are left as they are."""

    @property
    def matched(self) -> bool:
        return bool(self.runs or self.accounts or self.tokens)


class Erase(Request[Erased], frozen=True):
    """Cancel and erase the runs of a subject, one run, or a tenant's runs, with their sub-runs."""

    route = "POST /erase"
    roles = ADMINS
    subject: str | None = None
    """A run's `on_behalf_of`."""
    run_id: str | None = None
    tenant: str | None = None
    """Beside a subject or a run it says whose that is."""
    agent: str | None = None
    """Whose run it is, if two agents have that run id."""
    dry_run: bool = False
    no_tenant: bool = False
    """Only among the runs that are no tenant's."""
