"""Accounts and credentials, as they are listed."""

import re
from enum import StrEnum

from msgspec import Struct

from sayso.core.principal import Role

SECRET = re.compile(r"sayso_([0-9a-f]{16})_[0-9a-f]{40}")


class Account(Struct, frozen=True, omit_defaults=True, kw_only=True):
    id: str
    """New each time a name is added, so that nothing of a removed account comes back to life."""
    name: str
    role: Role
    created_at: float
    queues: tuple[str, ...] | None = None
    """The queues that a reviewer is limited to. Null leaves it to the policy."""
    email: str | None = None
    """Where mail goes. Single sign-on finds the account by it, the first time."""
    slack: str | None = None
    """Their member id in Slack."""
    groups: tuple[str, ...] = ()
    has_password: bool = False
    subject: str | None = None
    """A digest of the issuer and subject that single sign-on has tied it to."""
    signed_in_at: float | None = None
    generation: int = 0
    """Sessions and links of an earlier generation have ended."""
    request_id: str | None = None
    tenant: str | None = None
    """The one tenant whose calls a reviewer sees. It never changes."""
    sso_id: str | None = None
    """Their id at the provider. If it is set, single sign-on goes by it and not by the address."""
    follows_groups: bool = False
    """The provider's groups gave its rights, so its tokens need a recent sign-in."""
    suspended: bool = False
    """The provider's groups gave it no role. It can do nothing until it signs in again."""


class Absence(Struct, frozen=True):
    """Until it ends, the stand-in is told what the person is told, and may decide it."""

    name: str
    stand_in: str
    until: float


class Use(StrEnum):
    TOKEN = "token"
    SESSION = "session"
    LINK = "link"


class Credential(Struct, frozen=True, omit_defaults=True, kw_only=True):
    id: str
    use: Use
    name: str
    role: Role
    created_at: float
    created_by: str
    account: str | None = None
    """The id of a person's account. Agents have none."""
    generation: int = 0
    expires_at: float | None = None
    revoked_at: float | None = None
    label: str | None = None
    """What a token is for, or a session's browser."""
    tenant: str | None = None


class Issued(Struct, frozen=True):
    credential: Credential
    secret: str
    """Shown this once: only its hash is stored."""
    server: str | None = None
    """For a link: where people reach the inbox, if that is known."""
    warning: str | None = None

    @property
    def path(self) -> str:
        """Where on a server a link leads."""
        return f"/welcome/{self.secret}"


def id_in(text: str) -> str:
    """A credential's id, given that or the whole secret."""
    shape = SECRET.fullmatch(text)
    return shape[1] if shape else text
