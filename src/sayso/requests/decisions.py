"""A person decides."""

from typing import Annotated, Any

from msgspec import Meta, field

from sayso.core.action import Action, Arguments
from sayso.core.ids import new_token
from sayso.requests.protocol import AGENTS, DECIDERS, Request


class Decision(Request[Action], frozen=True, kw_only=True):
    roles = DECIDERS
    revision: int | None = None
    """The revision that the person saw. The decision is refused if the action has moved on."""
    request_id: str = field(default_factory=new_token)
    """Send the same one with a retry, so that it is not taken for a second decision."""


class Approve(Decision, frozen=True):
    """Approve. `arguments` is merged over the action's own. For a plan, give all its `steps`."""

    route = "POST /actions/{id}/approve"
    for_tenants = True
    id: str
    arguments: Arguments | None = None
    reason: str | None = None


class Reject(Decision, frozen=True):
    """Refuse a call, a plan, a hand-off or a question. The model reads the reason."""

    route = "POST /actions/{id}/reject"
    for_tenants = True
    id: str
    reason: str | None = None


class Complete(Decision, frozen=True):
    """Record that a human-only action was done, or answer a question."""

    route = "POST /actions/{id}/complete"
    for_tenants = True
    id: str
    result: Any = None


class Resolve(Decision, frozen=True):
    """Say whether an `unknown` action took effect."""

    route = "POST /actions/{id}/resolve"
    for_tenants = True
    id: str
    happened: bool
    result: Any = None
    reason: str | None = None


class Cancel(Decision, frozen=True):
    """Withdraw an action that has not started. It does not count as a rejection."""

    route = "POST /actions/{id}/cancel"
    roles = DECIDERS | AGENTS
    for_tenants = True
    id: str
    reason: str | None = None


class Reassign(Decision, frozen=True):
    """Give a waiting action a new owner, who may then decide it."""

    route = "POST /actions/{id}/reassign"
    for_tenants = True
    id: str
    to: str


class Transfer(Decision, frozen=True):
    """Move a waiting action to another queue. Its votes are cleared, and its wait starts again."""

    route = "POST /actions/{id}/move"
    id: str
    queue: str


class Extend(Decision, frozen=True):
    """Move a deadline later, by up to 30 days."""

    route = "POST /actions/{id}/extend"
    for_tenants = True
    id: str
    seconds: Annotated[float, Meta(gt=0)]


class Lift(Decision, frozen=True):
    """Lift the rejection limit for this action's tool in its run."""

    route = "POST /actions/{id}/lift"
    for_tenants = True
    id: str


class Promote(Request[list[Action]], frozen=True):
    """Approve staged calls of one run together. They go live in order, until one fails."""

    route = "POST /promotions"
    roles = DECIDERS
    for_tenants = True
    ids: list[str]
    request_id: str = field(default_factory=new_token)
