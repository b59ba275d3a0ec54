"""An agent runs what was approved, at most once."""

from typing import Annotated, Any, Literal, Self

from msgspec import Meta, Struct, json
from msgspec.structs import replace

from sayso.core.action import Action, Arguments, Preview
from sayso.core.reasons import Findings
from sayso.core.tools import ToolSpec
from sayso.requests.calls import DEFAULT_LEASE, Lease
from sayso.requests.protocol import AGENTS, ALWAYS, Request

Ending = Literal[
    "succeeded", "failed", "try_again", "may_have_run", "unknown", "staged", "paused", "unstarted"
]
OFFER_INTERVAL = 60.0


class Claimed(Struct, frozen=True, omit_defaults=True):
    action: Action
    """It is `running` under your executor token if you won. Its `arguments` are only for show."""
    held_by: str | None = None
    """An earlier action that has to settle first."""
    unfit: bool = False
    """The claim's `tool` cannot run the call, which is left to another process."""


class GetArguments(Request[Arguments], frozen=True):
    """What to send to the tool: the agent's arguments with their secrets and a reviewer's edit."""

    route = "GET /actions/{id}/arguments"
    roles = AGENTS
    for_tenants = True
    id: str
    as_judged: bool = False
    """Give the action's `arguments` instead, with their secrets and defaults."""


class Claim(Request[Claimed], frozen=True):
    """Take the one right to run an approved action. `executor` is a fresh random token."""

    route = "POST /actions/{id}/claim"
    roles = AGENTS
    for_tenants = True
    id: str
    executor: Annotated[str, Meta(min_length=1)]
    lease: Lease = DEFAULT_LEASE
    tool: ToolSpec | None = None
    """The tool as it is now. It runs the call only if the arguments mean the same to it."""
    digest: str | None = None
    """The digest of the action that `findings` are about."""
    findings: Findings = Findings()
    probe: bool = False
    """Only ask whether an earlier action holds it, and whether `tool` can run it."""
    preview: Preview | None = None
    """Today's preview. An approved call that had one does not run without it, or if it differs."""
    unedited_preview: Preview | None = None
    """After an edit: today's preview of the `proposed` arguments. It can spare a second review."""
    summary: str | None = None
    """The sentence for the arguments as a reviewer has edited them."""
    version: str | None = None
    """The agent's version in the claiming process."""


class Renew(Request[None], frozen=True):
    """Extend leases: action ids, and ids of runs being woken, each with its holder's token."""

    route = "POST /leases"
    roles = AGENTS
    for_tenants = True
    overdraft = ALWAYS
    actions: dict[str, str] = {}
    runs: dict[str, str] = {}
    lease: Lease = DEFAULT_LEASE
    tenant: str | None = None
    """Whose the `runs` are."""


class Finish(Request[Action], frozen=True):
    """Record how a claimed call ended. `failed` and `try_again` promise that nothing happened.

    `unstarted` gives the claim back, and promises that the tool was never called.
    """

    route = "POST /actions/{id}/finish"
    roles = AGENTS
    for_tenants = True
    overdraft = ALWAYS
    id: str
    executor: str
    ending: Ending
    result: Any = None
    error: str | None = None
    preview: Preview | None = None
    deliver: bool = True
    """False from a worker: the model has not heard of this yet."""
    result_types: Any = None

    def simpler(self) -> Self | None:
        """A result of too many values is kept as its JSON text."""
        if not isinstance(self.result, list | dict):
            return None
        return replace(self, result=json.encode(self.result).decode(), result_types=None)


class Stage(Request[Action], frozen=True):
    """Give the staged effect of a shadow call that the judge has sent to a person.

    Unless the reply is `staged`, somebody has acted on the call meanwhile: discard the staging.
    """

    route = "POST /actions/{id}/stage"
    roles = AGENTS
    for_tenants = True
    id: str
    preview: Preview


class Collect(Request[Action], frozen=True):
    """Say that the model has a final outcome, so that the same call counts as new again."""

    route = "POST /actions/{id}/collect"
    roles = AGENTS
    for_tenants = True
    overdraft = ALWAYS
    id: str
    heard: bool = True
    """False takes that back, when the outcome was lost on its way to the model."""


class Chores(Struct, frozen=True):
    runnable: list[Action]
    to_discard: list[str]
    """Staged actions that have ended, whose staging target can be cleaned up."""
    to_wake: list[str]
    """Ids of suspended runs that wait for nothing any more."""
    next_at: float | None
    """When time alone may bring more."""
    tenants_to_wake: dict[str, list[str]] = {}
    """More such ids, by tenant. A tenant's own token finds its runs in `to_wake`."""


class ListChores(Request[Chores], frozen=True):
    """What a worker of this agent could do now."""

    route = "GET /chores"
    roles = AGENTS
    for_tenants = True


class OfferTools(Request[None], frozen=True):
    """A worker says each minute which tools it has, so that a card can warn of a changed one."""

    route = "POST /tools/offered"
    roles = AGENTS
    for_tenants = True
    tools: tuple[ToolSpec, ...]


class Discarded(Request[None], frozen=True):
    """Say that a staged action's leftovers are gone."""

    route = "POST /actions/{id}/discarded"
    roles = AGENTS
    for_tenants = True
    id: str
