"""Tokens for agents, scripts and the command line."""

from typing import Annotated

from msgspec import Meta, field

from sayso.core.accounts import Credential, Issued
from sayso.core.ids import new_token
from sayso.core.principal import Role
from sayso.requests.protocol import ADMINS, AUDITORS, Request


class CreateToken(Request[Issued], frozen=True):
    """A token for an agent or a person. A reviewer or auditor with no account gets one."""

    route = "POST /tokens"
    roles = ADMINS
    name: str
    role: Role
    label: str | None = None
    seconds: Annotated[float, Meta(gt=0, le=4e9)] | None = None
    """How long it lasts. By default, until it is revoked."""
    request_id: str = field(default_factory=new_token)
    """A retry with the same one replaces the token whose secret never arrived."""
    tenant: str | None = None
    """Confines an agent, an app or a new reviewer. An account's own tenant always holds."""


class ListTokens(Request[list[Credential]], frozen=True):
    """The tokens that work, oldest first."""

    route = "GET /tokens"
    roles = AUDITORS


class RevokeToken(Request[Credential], frozen=True):
    """End a token now."""

    route = "POST /tokens/{id}/revoke"
    roles = ADMINS
    id: str
