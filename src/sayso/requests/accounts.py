"""The people who sign in."""

from typing import Literal

from msgspec import UNSET, Struct, UnsetType, field

from sayso.core.accounts import Absence, Account, Credential, Issued
from sayso.core.ids import new_token
from sayso.core.principal import Role
from sayso.requests.protocol import ADMINS, AUDITORS, DECIDERS, PEOPLE, Request

NameKind = Literal["deciders", "groups", "queues", "tools", "agents"]


class ListAccounts(Request[list[Account]], frozen=True):
    """Everyone, by name."""

    route = "GET /accounts"
    roles = AUDITORS


class Member(Struct, frozen=True, kw_only=True):
    """A person, from their account and from what the policies say of them."""

    name: str
    account: Account | None
    email: str | None
    slack: str | None
    groups: tuple[str, ...]
    queues: list[str]
    """The queues whose new calls they are asked about."""
    absence: Absence | None
    warnings: list[str]


class ListPeople(Request[list[Member]], frozen=True):
    """Everyone who has an account, or whom a policy names."""

    route = "GET /people"
    roles = AUDITORS


class ListNames(Request[list[str]], frozen=True):
    """The names that exist. A reviewer gets the tools and agents of their own queues."""

    route = "GET /names"
    roles = PEOPLE
    for_tenants = True
    of: NameKind
    agent: str | None = None
    """Narrows people and queues to those that this agent's calls can be given to."""
    tenant: str | None = None
    """Adds this tenant's reviewers to the deciders."""


class SetAway(Request[Absence | None], frozen=True):
    """Name a stand-in until a time, or with none, end the absence."""

    route = "POST /absences"
    roles = DECIDERS
    for_tenants = True
    stand_in: str | None = None
    until: float | None = None
    name: str | None = None
    """Who is away. By default the caller; only an admin may name someone else."""


class GetAbsences(Request[list[Absence]], frozen=True):
    """Who is away now, and who stands in for them."""

    route = "GET /absences"
    roles = PEOPLE
    for_tenants = True


class AddAccount(Request[Account], frozen=True):
    """Add a person, under the name that policies use for them."""

    route = "POST /accounts"
    roles = ADMINS
    name: str
    role: Role = Role.REVIEWER
    queues: tuple[str, ...] | None = None
    email: str | None = None
    request_id: str = field(default_factory=new_token)
    slack: str | None = None
    groups: tuple[str, ...] = ()
    tenant: str | None = None
    """Confines a reviewer to this tenant, for good."""
    sso_id: str | None = None
    """Entra's object id, or another provider's subject."""


class ChangeAccount(Request[Account], frozen=True):
    """Change the fields given. Sessions and tokens follow at once."""

    route = "POST /accounts/change"
    roles = ADMINS
    name: str
    role: Role | UnsetType = UNSET
    queues: tuple[str, ...] | UnsetType | None = UNSET
    email: str | UnsetType | None = UNSET
    slack: str | UnsetType | None = UNSET
    groups: tuple[str, ...] | UnsetType = UNSET
    sso_id: str | UnsetType | None = UNSET


class RemoveAccount(Request[bool], frozen=True):
    """Remove a person, with their sessions, tokens and grants. False if there was nobody."""

    route = "POST /accounts/remove"
    roles = ADMINS
    name: str


class CreateLink(Request[Issued], frozen=True):
    """An invitation or a password reset: `/welcome/SECRET` works once, within a week."""

    route = "POST /accounts/link"
    roles = ADMINS
    name: str


class ListSessions(Request[list[Credential]], frozen=True):
    """Where a person is signed in. Only an admin may name someone else."""

    route = "GET /sessions"
    roles = PEOPLE
    for_tenants = True
    name: str | None = None


class EndSessions(Request[None], frozen=True):
    """Sign a person out of one session, or of all. Only an admin may name someone else."""

    route = "POST /sessions/end"
    roles = PEOPLE
    for_tenants = True
    name: str | None = None
    id: str | None = None


class CheckReviewers(Request[list[str]], frozen=True):
    """Warn of names in a policy that have no account. A new one like a typo is refused."""

    route = "POST /policies/reviewers"
    roles = ADMINS
    text: str
    source: str = "policy"
