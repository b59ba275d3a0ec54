"""The one interface between what users import and where actions live."""

from collections.abc import Callable
from typing import ClassVar, Generic, Protocol, Self, TypeVar

from msgspec import Struct

from sayso.core.action import Action
from sayso.core.principal import Role
from sayso.core.watchers import Listener

Reply = TypeVar("Reply")
Clock = Callable[[], float]

AGENTS = frozenset({Role.AGENT})
APPS = frozenset({Role.APP})
ADMINS = frozenset({Role.ADMIN})
DECIDERS = ADMINS | {Role.REVIEWER}
AUDITORS = ADMINS | {Role.AUDITOR}
PEOPLE = DECIDERS | AUDITORS
ANYONE = PEOPLE | AGENTS
ALWAYS = float("inf")
"""The overdraft of a request that keeps a lease or ends work, which no limit may hold up."""


class Request(Struct, Generic[Reply], frozen=True, omit_defaults=True):
    """A question or a command. Sending one again after a lost reply does no harm."""

    route: ClassVar[str]
    """Its method and path in the JSON API. `{id}` stands for the field of that name."""
    roles: ClassVar[frozenset[Role]]
    for_tenants: ClassVar[bool] = False
    """Its handler keeps to the caller's tenant. Any other request is refused to a tenant's own."""
    slow: ClassVar[bool] = False
    """Its answer may wait for a model."""
    patient: ClassVar[bool] = True
    """It is sent again for as long as a server may take to restart."""
    overdraft: ClassVar[float] = 0
    """How many seconds' worth a token may be past its limits, and still send it."""

    def simpler(self) -> Self | None:
        """What to send instead, if a server refuses this as too large."""
        return None


class Service(Protocol):
    """Acts for one principal, on a database or through a server."""

    url: str
    """Names the store from any directory, with no password or token in it."""

    def ask(self, request: Request[Reply]) -> Reply: ...

    def recall(self, action_id: str) -> Action | None:
        """An agent's action as this process last saw it, if that is at hand. It may be stale."""

    def now(self) -> float:
        """The store's time, against which deadlines are set."""

    def watch(self, action_id: str | None, listener: Listener) -> None:
        """Call back when one action, or with None any, may have changed."""

    def unwatch(self, action_id: str | None, listener: Listener) -> None: ...

    def start_background(self) -> None:
        """Run timers and deliver notifications in the background, unless a server does."""
