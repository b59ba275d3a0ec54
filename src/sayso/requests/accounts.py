"""The people who sign in."""

from msgspec import UNSET, UnsetType, field

from sayso.core.accounts import Account, Credential, Issued
from sayso.core.ids import new_token
from sayso.core.principal import Role
from sayso.requests.protocol import ADMINS, AUDITORS, PEOPLE, Request


class ListAccounts(Request[list[Account]], frozen=True):
    """Everyone, by name."""

    route = "GET /accounts"
    roles = AUDITORS


class AddAccount(Request[Account], frozen=True):
    """Add a person, under the name that policies use for them."""

    route = "POST /accounts"
    roles = ADMINS
    name: str
    role: Role = Role.REVIEWER
    queues: tuple[str, ...] | None = None
    email: str | None = None
    request_id: str = field(default_factory=new_token)


class ChangeAccount(Request[Account], frozen=True):
    """Change the fields given. Sessions and tokens follow at once."""

    route = "POST /accounts/change"
    roles = ADMINS
    name: str
    role: Role | UnsetType = UNSET
    queues: tuple[str, ...] | UnsetType | None = UNSET
    email: str | UnsetType | None = UNSET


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
    name: str | None = None


class EndSessions(Request[None], frozen=True):
    """Sign a person out of one session, or of all. Only an admin may name someone else."""

    route = "POST /sessions/end"
    roles = PEOPLE
    name: str | None = None
    id: str | None = None


class CheckReviewers(Request[list[str]], frozen=True):
    """Warn of names in a policy that have no account. What looks like a typo is refused."""

    route = "POST /policies/reviewers"
    roles = ADMINS
    text: str
    source: str = "policy"
