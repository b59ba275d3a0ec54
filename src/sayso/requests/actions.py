"""Look at actions. Agents see their own, and reviewers those of their queues."""

from typing import Annotated

from msgspec import Meta

from sayso.core.action import Action
from sayso.core.principal import Principal
from sayso.core.query import Order, Page
from sayso.core.status import Status
from sayso.requests.protocol import ANYONE, PEOPLE, Request

COUNT_LIMIT = 100


class WhoAmI(Request[Principal], frozen=True):
    """The caller, as the service knows them."""

    route = "GET /me"
    roles = ANYONE


class GetAction(Request[Action], frozen=True):
    """One action, as of now."""

    route = "GET /actions/{id}"
    roles = ANYONE
    id: str


class ListActions(Request[Page], frozen=True):
    """A page of actions. `run_id` needs `agent` too, unless an agent asks."""

    route = "GET /actions"
    roles = ANYONE
    statuses: tuple[Status, ...] = ()
    queue: str | None = None
    agent: str | None = None
    tool: str | None = None
    run_id: str | None = None
    search: Annotated[str, Meta(max_length=200)] = ""
    mine: bool = False
    """Only what the caller may decide."""
    order: Order = "newest"
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    cursor: str | None = None


class CountWaiting(Request[dict[str, int]], frozen=True):
    """How many actions need a person in each of the caller's queues, counted up to 100."""

    route = "GET /queues"
    roles = PEOPLE
