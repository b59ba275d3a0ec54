"""The action: the one durable record of a tool call. Times are seconds since the epoch."""

from enum import StrEnum
from typing import Any

from msgspec import Struct, json

from sayso.core.ids import digest, run_key
from sayso.core.principal import Principal
from sayso.core.risk import Risk, Tier
from sayso.core.status import FINAL, Code, Status
from sayso.core.tools import Runner

Arguments = dict[str, Any]
# A call that keeps killing its worker ends up with a person.
_IDEMPOTENT_ATTEMPTS = 3


class Kind(StrEnum):
    CALL = "call"
    QUESTION = "question"
    PLAN = "plan"


class Basis(StrEnum):
    """What let an action through, or decided against it."""

    AUTO = "auto"
    CONDITION = "auto_if"
    GRANT = "grant"
    PLAN = "plan"
    LOW_RISK = "low_risk"
    PERSON = "person"


class RunInfo(Struct, frozen=True, omit_defaults=True):
    id: str
    on_behalf_of: str | None = None
    link: str | None = None
    metadata: dict[str, Any] = {}
    parents: tuple[str, ...] = ()
    """The ids of the runs above this one, outermost first."""

    @property
    def lineage(self) -> tuple[str, ...]:
        return (*self.parents, self.id)


class Reservation(Struct, frozen=True):
    """A share of a budget, held until it is known that the call did not run."""

    key: str
    bucket: str
    amount: str


class Preview(Struct, frozen=True, omit_defaults=True):
    """What a call did to its staging target."""

    result: Any = None
    diff: str | None = None
    before: Any = None
    after: Any = None
    target: str | None = None
    """The fingerprint that the live target must still have at promotion."""
    handle: Any = None
    """Whatever the stager needs to clean up."""


class Action(Struct, frozen=True, omit_defaults=True, kw_only=True):
    id: str
    status: Status
    code: Code
    revision: int
    """Rises when what a reviewer decides on changes. A decision can be bound to it."""

    agent: str
    version: str | None
    run: RunInfo
    call_id: str
    tool: str
    arguments: Arguments
    """What runs, with secrets masked."""
    summary: str
    created_at: float
    kind: Kind = Kind.CALL
    proposed: Arguments | None = None
    """What the agent asked for, if a reviewer edited it."""
    reasoning: str | None = None
    conversation: str | None = None
    turn: str | None = None
    twins: tuple[str, ...] = ()
    """The latest earlier actions of the run with the same tool and arguments."""

    # Why it is here.
    tier: Tier
    rule: str
    notes: tuple[str, ...] = ()
    """What a reviewer should know: a failed condition, an earlier rejection, a refused edit."""
    risk: Risk | None = None
    read_only: bool = False
    idempotent: bool = False
    holds_turn: bool = True
    policy_version: int | None = None
    agent_policy_version: int | None = None
    score: float | None = None
    signals: dict[str, Any] = {}
    plan: str | None = None
    off_plan: bool = False
    preview: Preview | None = None

    # Who decides, and by when.
    queue: str
    owner: str | None = None
    invited: tuple[str, ...] = ()
    """People brought in by an escalation or a reassignment."""
    approvals_needed: int = 1
    notifies: bool = False
    """Its queue has a channel."""
    asked_at: float | None = None
    deadline: float | None = None
    """When the present status lapses: the wait for a decision, an approval or a lease."""
    escalations: int = 0
    escalates_at: float | None = None
    holding_message: str | None = None
    hold_after: float | None = None
    on_timeout: str | None = None

    # The decision.
    basis: Basis | None = None
    votes: tuple[Principal, ...] = ()
    decided_by: str | None = None
    decided_at: float | None = None
    reason: str | None = None

    # The execution.
    runner: Runner = Runner.WORKER
    attended: bool = False
    """Its caller meant to wait, so workers leave it a head start."""
    after: str | None = None
    """An action that must succeed first: the previous step of a plan or a promotion."""
    staging: bool = False
    executor: str | None = None
    attempts: int = 0
    started_at: float | None = None
    finished_at: float | None = None
    result: Any = None
    error: str | None = None
    resolved_by: str | None = None
    """Who said what became of an `unknown`."""
    delivered: bool = False
    """The agent has been given the final outcome."""

    # Bookkeeping.
    spec_key: str
    schema_key: str
    salt: str
    digest: str
    secret_digest: str | None = None
    reservations: tuple[Reservation, ...] = ()
    awaited: bool = False
    purged: bool = False
    last_request: str | None = None
    event_count: int = 0
    event_head: str = ""

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def run_key(self) -> str:
        return run_key(self.agent, self.run.id)

    @property
    def edited(self) -> bool:
        return self.proposed is not None

    @property
    def reversible(self) -> bool:
        return self.read_only or (self.risk is not None and self.risk.reversible)

    @property
    def settled(self) -> bool:
        """Whether the agent has its answer, so that waiting longer would gain nothing."""
        return (
            self.status in FINAL or self.status is Status.UNKNOWN or self.code is Code.PLAN_APPROVED
        )

    @property
    def undelivered(self) -> bool:
        """It has an answer for the agent, which the agent has not been given.

        `unknown` is one only to a suspended run, which would otherwise be woken for it.
        """
        answered = self.awaited if self.status is Status.UNKNOWN else self.settled
        return answered and not self.delivered

    @property
    def claimable(self) -> bool:
        if self.status is Status.UNKNOWN:
            return self.idempotent and self.attempts < _IDEMPOTENT_ATTEMPTS
        return self.code is Code.APPROVED

    @property
    def due_at(self) -> float | None:
        """When time alone next changes it."""
        if self.deadline is not None and self.escalates_at is not None:
            return min(self.escalates_at, self.deadline)
        return self.deadline

    @property
    def result_digest(self) -> str:
        return digest(json.encode((self.salt, self.result)))[:32]

    @property
    def intact(self) -> bool:
        return self.digest == call_digest(self.salt, self.tool, self.arguments, self.secret_digest)


def call_digest(salt: str, tool: str, arguments: Arguments, secret_digest: str | None) -> str:
    return digest(json.encode((salt, tool, arguments, secret_digest), order="sorted"))
