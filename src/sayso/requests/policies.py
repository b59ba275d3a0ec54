"""Policy versions."""

from msgspec import field

from sayso.core.ids import new_token
from sayso.policy.model import PolicyVersion
from sayso.requests.protocol import ADMINS, AGENTS, PEOPLE, Request


class ApplyPolicy(Request[PolicyVersion], frozen=True):
    """Store a policy file's text as the next version. The text in force is not stored again."""

    route = "POST /policies"
    roles = ADMINS
    text: str
    source: str = "policy"
    """The file's name, for error messages."""
    agent: str | None = None
    at_start: bool = False
    """A process is starting with this file, which must not undo a rollback unless it changed."""
    check_secrets: bool = True
    """Whether the answering process must have the channels' secrets."""
    written_at: float | None = None
    """With `at_start`, when the file last changed. An old file does not undo a later version."""


class AdoptPolicy(Request[None], frozen=True):
    """A gate's own policy file. It needs the database itself: an agent's token is refused."""

    route = "POST /policies/own"
    roles = AGENTS
    text: str
    source: str = "policy"


class RollBack(Request[PolicyVersion], frozen=True):
    """Put an earlier version in force again, as a new one. By default, the operator's previous."""

    route = "POST /policies/rollback"
    roles = ADMINS
    number: int | None = None
    agent: str | None = None
    request_id: str = field(default_factory=new_token)


class PoliciesInForce(Request[list[PolicyVersion]], frozen=True):
    """The operator's policy, then each agent's own."""

    route = "GET /policies/current"
    roles = PEOPLE


class PolicyHistory(Request[list[PolicyVersion]], frozen=True):
    """Every version, oldest first."""

    route = "GET /policies"
    roles = PEOPLE
