"""The action: the one durable record of a tool call. Times are seconds since the epoch."""

from enum import StrEnum
from typing import Any, Literal

from msgspec import Struct, json

from sayso.core.ids import digest, run_key
from sayso.core.opinion import Opinion
from sayso.core.parts import Part
from sayso.core.principal import Principal
from sayso.core.reasons import NOTHING_FOUND, Findings, ReasonCode
from sayso.core.risk import Risk, Tier
from sayso.core.sightings import Sightings
from sayso.core.status import FINAL, Code, Status
from sayso.core.tools import Runner

Arguments = dict[str, Any]
Marks = dict[str, Any]
"""Where what was sent differs from the arguments: see `core/as_sent.py`."""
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
    REQUESTER = "requester"


class RunInfo(Struct, frozen=True, omit_defaults=True):
    id: str
    on_behalf_of: str | None = None
    link: str | None = None
    metadata: dict[str, Any] = {}
    parents: tuple[str, ...] = ()
    """The ids of the runs above this one, outermost first."""
    tenant: str | None = None
    """The customer organisation that it belongs to. A run with none is no tenant's."""
    has_deps: bool = False
    """It was given `deps` of its own, which are not stored, so the gate's will not do."""

    def serves(self, other: "RunInfo") -> bool:
        """Whether its context suits `other`: it is the same run, and not for someone else."""
        people = {self.on_behalf_of, other.on_behalf_of} - {None}
        return (self.id, self.tenant) == (other.id, other.tenant) and len(people) < 2

    def key(self, agent: str) -> str:
        return run_key(agent, self.id, self.tenant)

    def keys(self, agent: str) -> list[str]:
        """Its own key, after those of the runs above it."""
        return [run_key(agent, id, self.tenant) for id in self.lineage]

    @property
    def lineage(self) -> tuple[str, ...]:
        return (*self.parents, self.id)

    def is_within(self, run_id: str, tenant: str | None) -> bool:
        """Whether this is that run, or one below it."""
        return self.tenant == tenant and run_id in self.lineage


class Reservation(Struct, frozen=True):
    """A share of a budget, held until it is known that the call did not run."""

    key: str
    bucket: str
    amount: str
    total: str
    """What the budget came to with this share. Both are exact fractions."""
    limit: float = 0
    """The budget's limit at that time."""


class Preview(Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What a call will do, as the application sees it."""

    facts: Any = None
    """What the application knows of the things that the call acts on."""
    before: Any = None
    after: Any = None
    """JSON to compare, such as a record or a list of rows."""
    diff: str | None = None
    """A unified diff."""
    error: str | None = None
    """Why there is no preview."""
    target: str | None = None
    """A fingerprint of the live target. It is compared before the call runs, if there is one."""
    result: Any = None
    """What a staged call gave the agent."""
    handle: Any = None
    """Whatever a stager needs to clean up."""
    builds_on: str | None = None
    """The id of the run's earlier staged call whose result this one was staged on."""


class StepCall(Struct, frozen=True, omit_defaults=True):
    """An approved step of a plan, and the call that took it, if one has."""

    number: int
    action: str | None = None
    status: Status | None = None
    code: Code | None = None
    returned_error: bool = False
    """It succeeded with a result that reads as an error."""


SHOWN_PARTS = ("facts", "before", "after", "diff")


class RefusedEdit(Struct, frozen=True, omit_defaults=True):
    """An approved edit that the agent's own code refused. It is kept so that it can be mended."""

    by: str
    cause: str
    arguments: Arguments
    as_sent: Marks | None = None
    reason: str | None = None


class Action(Struct, frozen=True, omit_defaults=True, kw_only=True):
    id: str
    """Ids sort by the time of the proposal, on the store's clock."""
    status: Status
    """Where it stands. It changes only by the table of transitions."""
    code: Code
    """Says more exactly than `status` what happened."""
    revision: int
    """Rises when what a reviewer decides on changes. A decision can be bound to it."""

    # The call.
    agent: str
    """The name of the gate that proposed it."""
    version: str | None
    """The agent's version, by which rates are kept."""
    run: RunInfo
    """The conversation or job that it belongs to."""
    call_id: str
    """The model's id for the call. Proposing it again under this id finds this action."""
    tool: str
    """The tool's name."""
    arguments: Arguments
    """The values that the tool will have: with defaults and edits, and with secrets masked."""
    summary: str
    """The sentence that reviewers read."""
    created_at: float
    """When it was proposed."""
    kind: Kind = Kind.CALL
    """A tool call, a question for a person, or a plan of several calls."""
    proposed: Arguments | None = None
    """What the agent asked for, if a reviewer edited it."""
    as_sent: Marks | None = None
    """Marks the defaults in `arguments`, and what was sent in another form. Format 1 has none."""
    proposed_as_sent: Marks | None = None
    """The same for `proposed`."""
    refused_edit: RefusedEdit | None = None
    """The edit that was undone, until the call is approved again. It never runs from here."""
    reasoning: str | None = None
    """Why the model says that it makes the call."""
    conversation: str | None = None
    """The key under which the conversation up to this call is stored."""
    turn: str | None = None
    """Shared by the calls of one model reply, which run in their order."""
    inside: tuple[str, ...] = ()
    """The running actions whose tools made this call, outermost first."""
    twins: tuple[str, ...] = ()
    """The latest earlier actions of the run with the same tool and arguments."""

    # Why it is here.
    tier: Tier
    """The tier that this call was given, after every rule."""
    rule: str
    """The reason for that tier, in words."""
    rule_code: ReasonCode | None = None
    """The kind of that reason. An action from format 1 has none."""
    notes: tuple[str, ...] = ()
    """What a reviewer should know: a failed condition, an earlier rejection, a refused edit."""
    findings: Findings = NOTHING_FOUND
    """What the tool's own Python said of the proposal, kept for backtests."""
    parts: tuple[Part, ...] = ()
    """The commands or statements as proposed, if rules parse them and it did not run by itself."""
    sightings: Sightings | None = None
    """If its paths were examined: those that are not what their text says."""
    risk: Risk | None = None
    """The risk that the tool declares."""
    read_only: bool = False
    """The tool has no effects, so a failure changed nothing."""
    idempotent: bool = False
    """The tool may run again after a crash."""
    holds_turn: bool = True
    """The agent waits for it, and later calls of its turn wait behind it."""
    policy_version: int | None = None
    """The version of the operator's policy that judged it."""
    agent_policy_version: int | None = None
    """The version of the agent's own policy that judged it."""
    score: float | None = None
    """The estimated chance, from 0 to 1, that a person edits or rejects it."""
    signals: dict[str, Any] = {}
    """What conditions read as `signals`."""
    opinion: Opinion | None = None
    """What the judge thinks of the present arguments."""
    proposed_opinion: Opinion | None = None
    """What it thought of `proposed`."""
    opinion_due: float | None = None
    """Set while the judge is being asked: when its answer is late."""
    plan: str | None = None
    """The approved plan that its run was following."""
    off_plan: bool = False
    """It is not that plan's next step."""
    step_calls: tuple[StepCall, ...] = ()
    """Of an approved plan: how far each step has come, but for look-ups. Format 1 has none."""
    preview: Preview | None = None
    """What it will do, from the tool's `preview` or from staging it."""
    preview_of: str | None = None
    """The `digest` of the arguments that were previewed, once an edit has changed them."""
    staged: bool = False
    """It has run against a staging target, in shadow mode."""

    # Who decides, and by when.
    approver: Literal["requester"] | None = None
    """Set if it was last put to the person that its run acts for, and not to its queue."""
    queue: str
    """Where it waits. The queue says who may decide it."""
    other_queues: tuple[str, ...] = ()
    """Queues whose routing condition failed. An approver has to review these too."""
    moved_from: str | None = None
    """The rules' queue, if a person moved it. That one is then the first of `other_queues`."""
    owner: str | None = None
    """Who answers for it: the queue's owner, whoever was on call, or an assignee."""
    invited: tuple[str, ...] = ()
    """People brought in by an escalation or a reassignment."""
    assignees: tuple[str, ...] = ()
    """Those of them to whom it was reassigned, who may decide whatever the queue lists."""
    approvals_needed: int = 1
    """How many different people have to approve it."""
    notifies: bool = False
    """Its queue has a channel."""
    asked_at: float | None = None
    """When it was last put before a person."""
    deadline: float | None = None
    """When the present status lapses: the wait for a decision, an approval, a lease or a retry."""
    escalations: int = 0
    """How many of its queue's escalations have happened."""
    escalates_at: float | None = None
    """When the next escalation is due."""
    holding_message: str | None = None
    """What the agent tells its user while it waits."""
    hold_after: float | None = None
    """The seconds that a waiting call lets pass before it gives that message."""
    on_timeout: str | None = None
    """What the model is told to do if nobody decides."""

    # The decision.
    basis: Basis | None = None
    """What let it through, or decided against it."""
    votes: tuple[Principal, ...] = ()
    """The people who have approved the present arguments."""
    confirmed: str | None = None
    """The `digest` that the requester said yes to."""
    decided_by: str | None = None
    """Who decided or cancelled it, or who gave the grant or approved the plan."""
    decided_at: float | None = None
    """When a person decided it."""
    reason: str | None = None
    """The words of those who decided, which the model reads."""

    # The execution.
    runner: Runner = Runner.WORKER
    """Which kind of process is able to run the tool."""
    attended: bool = False
    """Its caller meant to wait, so workers leave it a head start."""
    after: str | None = None
    """An action that must succeed first: the previous step of a plan or a promotion."""
    staging: bool = False
    """It is claimed to run against a staging target, and not live."""
    executor: str | None = None
    """The token of the latest claim. Only its holder can record the result."""
    attempts: int = 0
    """How often it has been claimed to run live."""
    harmless_attempts: int = 0
    """How many of the earlier ones ended with the tool's word that nothing happened."""
    started_at: float | None = None
    """When it was last claimed."""
    finished_at: float | None = None
    """When it reached a final status."""
    result: Any = None
    """What the tool returned or a person recorded, as JSON."""
    result_types: Any = None
    """The types that JSON cannot tell, with which an adapter rebuilds the result on a replay."""
    error: str | None = None
    """Why it failed, or why it was refused."""
    resolved_by: str | None = None
    """Who said what became of an `unknown`."""
    found_wrong_by: str | None = None
    """Who found in a spot check that it should not have run."""
    delivered: bool = False
    """The agent has been given the final outcome, so an identical call counts as a new one."""

    # Bookkeeping.
    spec_key: str
    """The key under which the tool's description is stored."""
    schema_key: str
    """A digest of the tool's schema. A tool with another has to show that it means the same."""
    passed_over: str | None = None
    """Why a process could not run the approved call, and left it to another."""
    salt: str
    """Makes the digests unguessable. A purge erases it."""
    digest: str
    """Binds the tool and the arguments to the decision. It is checked at the claim."""
    secret_digest: str | None = None
    """Binds the secret arguments, which are stored apart."""
    reservations: tuple[Reservation, ...] = ()
    """Its shares of budgets."""
    awaited: bool = False
    """A suspended run waits for it."""
    purged: bool = False
    """Its arguments, conversation and result have been erased."""
    erased_run: str | None = None
    """The key of its run, once the ids that the key was made of have been erased too."""
    last_request: str | None = None
    """The id of the latest decision, so that a retry is not taken for a second one."""
    event_count: int = 0
    """The number of events in its audit chain."""
    event_head: str = ""
    """The hash of the last of them."""

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def run_key(self) -> str:
        return self.erased_run or run_key(self.agent, self.run.id, self.run.tenant)

    @property
    def edited(self) -> bool:
        return self.proposed is not None

    @property
    def edited_since_preview(self) -> bool:
        return self.preview_of not in (None, self.digest)

    @property
    def builds_on(self) -> str | None:
        return self.preview.builds_on if self.staged and self.preview else None

    @property
    def has_begun(self) -> bool:
        """Of a plan: whether a step has been called."""
        return any(call.action for call in self.step_calls)

    @property
    def approvers(self) -> str:
        """Who approved it, for a sentence."""
        return " and ".join(vote.name for vote in self.votes) or self.decided_by or ""

    @property
    def as_proposed(self) -> Arguments:
        return self.arguments if self.proposed is None else self.proposed

    @property
    def first_opinion(self) -> Opinion | None:
        """What the judge thought of the call as the agent proposed it."""
        return self.opinion if self.proposed is None else self.proposed_opinion

    @property
    def queues(self) -> tuple[str, ...]:
        return (self.queue, *self.other_queues)

    @property
    def may_have_run(self) -> bool:
        """Whether it has ended, and had or may have had its effect."""
        return self.status is Status.SUCCEEDED or self.code is Code.TOOL_MAY_HAVE_RUN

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

        `unknown` counts as an answer only for a suspended run, which is woken to hear it.
        """
        answered = self.awaited if self.status is Status.UNKNOWN else self.settled
        return answered and not self.delivered

    @property
    def claimable(self) -> bool:
        if self.idempotent and self.status is Status.UNKNOWN:
            return self.attempts < _IDEMPOTENT_ATTEMPTS
        return self.code is Code.APPROVED or self.retryable

    @property
    def retryable(self) -> bool:
        """It failed, and its approval is still good for another try."""
        return self.status is Status.FAILED and self.deadline is not None and not self.purged

    @property
    def stageable(self) -> bool:
        """Whether it waits for people as proposed, with no vote given and no run suspended."""
        is_touched = self.staged or self.edited or self.votes or self.awaited or self.approver
        return self.status is Status.PENDING and not is_touched

    @property
    def awaits_requester(self) -> bool:
        return self.approver is not None and self.status is Status.PENDING

    @property
    def went_unanswered(self) -> bool:
        """Whether it expired while it waited for the requester."""
        return self.approver is not None and self.code is Code.APPROVAL_TIMEOUT

    @property
    def awaits_opinion(self) -> bool:
        """Whether it runs by itself, unless the judge objects, fails or is late."""
        return self.code is Code.OPINION_PENDING

    @property
    def allowed_at(self) -> float:
        """Of an approved call: since when it may run."""
        return self.decided_at or (self.opinion and self.opinion.at) or self.created_at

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
        bound = self.arguments, self.secret_digest, self.as_sent
        return self.digest == call_digest(self.salt, self.tool, *bound)


def call_digest(
    salt: str, tool: str, arguments: Arguments, secret_digest: str | None, as_sent: Marks | None
) -> str:
    bound = (salt, tool, arguments, secret_digest)
    return digest(json.encode((*bound, as_sent) if as_sent else bound, order="sorted"))
