"""Pauses and grants."""

from typing import Annotated

from msgspec import Meta, Struct, field

from sayso.core.controls import Grant, Pause
from sayso.core.ids import new_token
from sayso.requests.protocol import DECIDERS, PEOPLE, Request


class SetPause(Request[Pause], frozen=True):
    """Stop one tool, one agent, or with neither, everything. Approved calls are held."""

    route = "POST /pause"
    roles = DECIDERS
    for_tenants = True
    tool: str | None = None
    agent: str | None = None
    reason: str | None = None
    tenant: str | None = None
    """Stop only this tenant's runs."""


class Unpause(Request[list[Pause]], frozen=True):
    """End one person's pause of exactly this tool and agent, and list all that remain."""

    route = "POST /unpause"
    roles = DECIDERS
    for_tenants = True
    tool: str | None = None
    agent: str | None = None
    by: str | None = None
    """Whose pause it is. By default the caller's own; only an admin may name someone else."""
    tenant: str | None = None


class GiveGrant(Request[Grant], frozen=True):
    """Let a tool run without asking: in one run (for a day at most by default), or for a time."""

    route = "POST /grants"
    roles = DECIDERS
    for_tenants = True
    agent: str
    tool: str
    run_id: str | None = None
    seconds: Annotated[float, Meta(gt=0)] | None = None
    condition: str | None = None
    reason: str | None = None
    request_id: str = field(default_factory=new_token)
    like: str | None = None
    """The action whose tool is meant, where MCP servers share a name."""
    commands: Annotated[tuple[str, ...], Meta(max_length=50)] = ()
    """Where the tool's rules parse its calls: cover only these, such as "npm test *"."""
    tenant: str | None = None
    """Cover only this tenant's runs."""


class RevokeGrant(Request[None], frozen=True):
    """End a grant now."""

    route = "POST /grants/{id}/revoke"
    roles = DECIDERS
    for_tenants = True
    id: str


class Brakes(Struct, frozen=True):
    pauses: list[Pause]
    grants: list[Grant]


class ListBrakes(Request[Brakes], frozen=True):
    """The pauses and grants in force. A reviewer gets their own grants and their queues'."""

    route = "GET /brakes"
    roles = PEOPLE
    for_tenants = True
    grants: bool = True
    """False leaves the grants out, which is quicker."""
