"""The shape of a policy file."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from sayso.core.durations import seconds
from sayso.core.risk import Tier
from sayso.core.tools import Approver, Denial

Length = str | float
"""Seconds, or text such as "15m". `sayso.core.durations.seconds` reads it."""
Share = Annotated[float, Meta(ge=0, le=1)]
Count = Annotated[int, Meta(ge=1)]
DEFAULT_QUEUE = "default"
EVERYONE = "*"
GROUP = "group:"
"""In a queue, a name that starts with this stands for the members of a group."""
SLACK_ID = r"[UW][A-Z0-9]+"
MAIL_ADDRESS = r"[^\s@<>,;:\"()]+@[^\s@<>,;:\"()]+"


def is_file_name(guidance: str) -> bool:
    """Whether a `guidance` names a file, and is not the text itself."""
    is_line = "\n" not in guidance and "://" not in guidance
    return is_line and guidance.lower().endswith((".md", ".markdown", ".txt", ".rst"))


class Section(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    pass


class Route(Section, frozen=True):
    condition: str = field(name="if")
    queue: str


Example = str | dict[str, Any]
"""A call's arguments. Text stands for the one argument that the tool's conditions read."""


class ExampleRun(Section, frozen=True):
    id: str = "example"
    on_behalf_of: str | None = None
    tenant: str | None = None
    metadata: dict[str, Any] = {}


class Examples(Section, frozen=True):
    """Calls, each under the verdict that it has to get."""

    auto: tuple[Example, ...] = ()
    approve: tuple[Example, ...] = ()
    human_only: tuple[Example, ...] = ()
    deny: tuple[Example, ...] = ()
    queue: str | None = None
    """Where those that go to a person have to wait."""
    run: ExampleRun = field(default_factory=ExampleRun)
    signals: dict[str, Any] = {}
    now: Annotated[datetime, Meta(tz=True)] | None = None


class ToolRule(Section, frozen=True):
    tier: Tier | None = None
    read_only: bool | None = None
    summary: str | None = None
    guidance: str | None = None
    auto_if: str | None = None
    routine_commands: tuple[str, ...] | None = None
    """What `is_routine` accepts besides the commands that only read."""
    human_only_if: str | None = None
    deny_if: str | tuple[Denial, ...] | None = None
    hidden: bool | None = None
    approver: Approver | None = None
    queue: str | None = None
    route: tuple[Route, ...] | None = None
    timeout: Length | None = None
    min_confidence: Share | None = None
    min_agreement: Share | None = None
    review_riskiest: Share | None = None
    spot_check: Share | None = None
    judge: bool | None = None
    examples: Examples | tuple[Examples, ...] | None = None


class Escalation(Section, frozen=True):
    after: Length
    to: tuple[str, ...] = ()
    notify: tuple[str, ...] = ()


class OnCall(Section, frozen=True):
    """A PagerDuty schedule whose on-call person owns the queue. `owner` is the fallback."""

    schedule: str
    token_env: str = "PAGERDUTY_TOKEN"
    url: str = "https://api.pagerduty.com"


class Queue(Section, frozen=True):
    owner: str
    on_call: OnCall | None = None
    reviewers: tuple[str, ...] = ()
    notify: tuple[str, ...] = ()
    timeout: Length | None = None
    escalate: tuple[Escalation, ...] = ()
    approvals: Count = 1
    self_approval: bool = True
    """Whether the person that a run acts on behalf of may approve its calls."""
    holding_message: str | None = None
    hold_after: Length | None = None

    @property
    def channels(self) -> set[str]:
        return {*self.notify, *(name for step in self.escalate for name in step.notify)}

    @property
    def named(self) -> tuple[str, ...]:
        """The people and groups that it names."""
        return (self.owner, *self.reviewers, *(to for step in self.escalate for to in step.to))


class Person(Section, frozen=True):
    """How channels reach and recognise a reviewer."""

    email: str | None = None
    slack: str | None = None
    pagerduty: str | None = None
    groups: tuple[str, ...] = ()


class Budget(Section, frozen=True):
    tools: tuple[str, ...]
    limit: Annotated[float, Meta(ge=0)]
    sum: str | None = None
    """The argument to add up. Without it, calls are counted."""
    per: str | None = None
    """"run", "agent", or "args.NAME" for each value of an argument. Without it, one for all."""
    window: Length | None = None
    overflow: Literal["human_only", "approve"] = "human_only"


class Program(Section, frozen=True):
    """How a program is used when it only reads. docs/reference/commands.md explains each key."""

    flags: str = ""
    operands: str = ""
    operands_with: dict[str, str] = {}
    style: Literal["mixed", "ordered", "words", "none"] = "mixed"
    reads: bool = True
    shows: bool = True
    inert: bool = False
    suggest: bool = True
    follows: str = ""
    lists: str = ""
    plain: str = ""
    filters: str | None = None
    feeds: Literal["input", "found"] | None = None


class Settings(Section, frozen=True):
    timeout: Length | None = None
    stale_after: Length | None = None
    rejection_limit: Count | None = None
    open_limit: Count | None = None
    min_confidence: Share | None = None
    min_agreement: Share | None = None
    retention: Length | None = None
    inbox_url: str | None = None
    guidance: str | None = None


class Judge(Section, frozen=True):
    """A second model that reads each call with side effects."""

    url: str
    """The base of an OpenAI-compatible API."""
    model: str
    key_env: str | None = None
    timeout: Length = 30
    concurrency: Annotated[int, Meta(ge=1, le=256)] = 8
    """Requests at once, from each process."""
    max_prompt: Annotated[int, Meta(ge=4000, le=4_000_000)] = 100_000
    """In characters."""
    options: dict[str, Any] = {}
    """More parameters for each request, such as `reasoning_effort`."""

    @property
    def seconds(self) -> float:
        return seconds(self.timeout)


class Policy(Section, frozen=True):
    settings: Settings = Settings()
    tools: dict[str, ToolRule] = {}
    queues: dict[str, Queue] = {}
    people: dict[str, Person] = {}
    channels: dict[str, dict[str, Any]] = {}
    """Each has a `kind`, whose module checks the other keys."""
    budgets: dict[str, Budget] = {}
    judge: Judge | None = None
    programs: dict[str, Program] = {}
    documents: dict[str, str] = {}
    """The text of each file that a `guidance` names. The loader adds it to what it reads."""


class PolicyVersion(Struct, frozen=True, omit_defaults=True):
    number: int
    agent: str | None
    """The one agent that it holds for. None is the operator's, which holds for all and wins."""
    text: str
    policy: Policy
    applied_by: str
    applied_at: float
    restores: int | None = None
    request_id: str | None = None
