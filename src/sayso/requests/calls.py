"""An agent proposes a call."""

from typing import Annotated, Any, Self

from msgspec import Meta, Struct, field, json
from msgspec.structs import replace

from sayso.core.action import Action, Arguments, Kind, Marks, Preview, RunInfo
from sayso.core.conversation import Excerpt
from sayso.core.ids import new_token
from sayso.core.opinion import Opinion
from sayso.core.reasons import Findings, ReasonCode
from sayso.core.risk import Tier
from sayso.core.sightings import Sightings
from sayso.core.tools import ToolSpec
from sayso.requests.protocol import AGENTS, Request

Lease = Annotated[float, Meta(gt=0, le=86400)]
GUESSED_TURN = "ids."
"""Starts the key of a turn that is known only by its call ids."""
DEFAULT_LEASE = 30.0
INSIDE_LIMIT = 100


class Evidence(Struct, frozen=True, omit_defaults=True):
    """Signals that only the agent's process has."""

    confidence: float | None = None
    samples: list[list[dict[str, Any]]] | None = None
    signals: dict[str, Any] = {}
    doubts: tuple[str, ...] = ()


class Call(Struct, frozen=True, omit_defaults=True, kw_only=True):
    run: RunInfo
    call_id: str
    tool: ToolSpec
    arguments: Arguments
    unchecked: bool = False
    """The agent skipped its signals or samples, because its code takes the tool for read-only."""
    validated: bool = False
    """The agent has checked the arguments against the schema and filled its defaults."""
    as_sent: Marks = {}
    """With `validated`: where what was sent differs from `arguments`."""
    given: Any = None
    """The arguments before validation, if they differ."""
    rounded: Any = None
    """The given arguments as floats would hold them, if that loses digits.

    A store of format 1 filed the call under these, so a replay looks there too.
    """
    kind: Kind = Kind.CALL
    step_tools: tuple[ToolSpec, ...] = ()
    """For a plan: the tools that its steps name."""
    version: str | None = None
    turn: Annotated[str, Meta(pattern="^[A-Za-z0-9._-]*$", max_length=128)] = ""
    """Shared by the calls of one model turn. It tells apart turns that reuse a call id."""
    inside: Annotated[
        tuple[Annotated[str, Meta(max_length=64)], ...], Meta(max_length=INSIDE_LIMIT)
    ] = ()
    """The ids of the running actions whose tools are making this call, outermost first.

    They cannot end before this call does, so it must not wait for them. One of them may be another
    agent's, or in another store. Of calls nested deeper than the limit, the innermost are named.
    """
    summary: str | None = None
    """The sentence that reviewers read, for a tool that has no template for it."""
    preview: Preview | None = None
    """What the call will do. Send today's again with the claim."""
    reasoning: str | None = None
    conversation: Excerpt | None = None
    """What was said up to this call, for the reviewer."""
    findings: Findings = Findings()
    evidence: Evidence = Evidence()
    sightings: Sightings | None = None
    """Where paths lead. A caller that has the files sends none at first, and is told which count.

    With null, a path is judged by its text, and links are not followed.
    """


class Suspension(Struct, frozen=True, omit_defaults=True):
    state: Any
    whole_turn: bool = False
    """The state is a loop's, at this turn. It waits only for the actions that hold the turn."""
    holder: str | None = None
    """Set by a caller that goes on waiting. No worker wakes the run while its lease lasts."""


class Propose(Request[Action | None], frozen=True):
    """Store a call, or find the action that it repeats.

    With `executor`, a call that needs nobody is claimed in the same commit, and a read-only one
    gives null: run it, then send it to `/reads`.
    """

    route = "POST /actions"
    roles = AGENTS
    for_tenants = True
    call: Call
    executor: str | None = None
    lease: Lease = DEFAULT_LEASE
    checkpoint: Suspension | None = None
    wait: bool | None = False
    """Whether the caller will wait for a decision. Null: only if the action holds its turn."""


class LogRead(Request[Action], frozen=True):
    """Log a read-only call that has run."""

    route = "POST /reads"
    roles = AGENTS
    for_tenants = True
    overdraft = 30
    call: Call
    result: Any = None
    error: str | None = None
    request_id: str = field(default_factory=new_token)

    def simpler(self) -> Self | None:
        """A result of too many values is kept as its JSON text."""
        if not isinstance(self.result, list | dict):
            return None
        return replace(self, result=json.encode(self.result).decode())


class Assessment(Struct, frozen=True):
    tier: Tier
    score: float
    """From 0 to 1; higher is riskier."""
    reasons: list[str]
    code: ReasonCode
    """What kind of rule gave the tier."""
    opinion: Opinion | None = None
    """The judge's, if the policy has one for this tool."""


class Assess(Request[Assessment], frozen=True):
    """Evaluate a call without storing anything."""

    route = "POST /assessments"
    for_tenants = True
    slow = True
    roles = AGENTS
    call: Call


class CheckKey(Request[None], frozen=True):
    """Raises `MISSING_KEY` if secret arguments could not be encrypted."""

    route = "POST /key/check"
    roles = AGENTS
    for_tenants = True
    patient = False


class ListHidden(Request[dict[str, bool]], frozen=True):
    """Whether a policy hides each of these tools. It leaves out those of which no policy says."""

    route = "POST /tools/hidden"
    roles = AGENTS
    for_tenants = True
    patient = False
    tools: Annotated[tuple[str, ...], Meta(max_length=10_000)]
