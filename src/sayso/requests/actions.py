"""Look at actions. Agents see their own, and reviewers those of their queues."""

from typing import Annotated

from msgspec import Meta

from sayso.core.action import Action
from sayso.core.ids import NAME_LIMIT
from sayso.core.principal import Principal
from sayso.core.query import Conclusion, Order, Page
from sayso.core.status import Status
from sayso.requests.protocol import ANYONE, PEOPLE, Request

COUNT_LIMIT = 100
Moment = Annotated[str, Meta(max_length=64)]
"""An ISO date, which stands for its whole day, or an ISO time. With no offset it is in UTC."""


class WhoAmI(Request[Principal], frozen=True):
    """The caller, as the service knows them."""

    route = "GET /me"
    roles = ANYONE
    for_tenants = True


class GetAction(Request[Action], frozen=True):
    """One action, as of now."""

    route = "GET /actions/{id}"
    roles = ANYONE
    for_tenants = True
    id: str


class ListActions(Request[Page], frozen=True):
    """A page of actions. `run_id` needs `agent` too, unless an agent asks."""

    route = "GET /actions"
    roles = ANYONE
    for_tenants = True
    statuses: tuple[Status, ...] = ()
    queue: str | None = None
    agent: str | None = None
    tool: str | None = None
    run_id: str | None = None
    search: Annotated[str, Meta(max_length=200)] = ""
    """Whole words, which must all be in the action or in what the user said before it."""
    mine: bool = False
    """Only what the caller may decide."""
    order: Order = "newest"
    limit: Annotated[int, Meta(ge=1, le=1000)] = 50
    cursor: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    """These two go by when an action was proposed."""
    decided_by: Annotated[str, Meta(max_length=NAME_LIMIT)] | None = None
    """Someone who decided it, approved it with others or resolved it."""
    edited: bool | None = None
    look_ups: bool = True
    """False leaves out the calls of read-only tools."""
    version: Annotated[str, Meta(max_length=NAME_LIMIT)] | None = None
    """The agent's version. An empty one finds the actions that have none."""
    endings: tuple[Conclusion, ...] = ()
    """Calls that the rates count so. The dates and the decider are then those of that event."""
    sub_runs: bool = False
    """With `run_id`: the runs below it too, of any agent unless one is named."""
    tenant: str | None = None
    """Only this tenant's. With `run_id`, none means the run that has no tenant."""
    except_agents: tuple[str, ...] = ()
    except_runs: tuple[str, ...] = ()
    """The inbox folds a flood with these two. A run goes by its internal key."""


class ListRefusedEdits(Request[list[Action]], frozen=True):
    """The calls that wait again because the tool refused the caller's edit."""

    roles = PEOPLE
    for_tenants = True


class CountWaiting(Request[dict[str, int]], frozen=True):
    """How many actions need a person in each of the caller's queues, counted up to 100."""

    route = "GET /queues"
    roles = PEOPLE
    for_tenants = True
