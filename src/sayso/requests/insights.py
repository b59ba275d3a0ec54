"""What the decisions so far add up to. A reviewer is told of their own queues."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from sayso.requests.protocol import AUDITORS, PEOPLE, Request

Days = Annotated[int, Meta(ge=1, le=36500)]
DAYS_OF_EVIDENCE = 60
BAR = 0.98
"""The share of calls that must be right for a tool to run by itself."""
Period = Literal["day", "week", "month"]


class Endings(Struct, frozen=True, kw_only=True):
    approved: int
    """By a person, unedited."""
    edited: int
    rejected: int
    expired: int
    completed: int
    """Human-only calls that a person carried out."""
    automatic: int
    """Calls with side effects that ran by a tier, a condition or a grant."""
    planned: int = 0
    """Calls that ran as steps of a plan that a person approved. They are in no rate."""
    confirmed: int = 0
    declined: int = 0
    unanswered: int = 0
    """These three count what requesters did. They are not reviews, and are in no rate."""

    @property
    def decided(self) -> int:
        return self.approved + self.edited + self.rejected + self.completed

    @property
    def confirmations(self) -> int:
        return self.confirmed + self.declined + self.unanswered


class Stretch(Endings, frozen=True, kw_only=True):
    start: str


class Band(Struct, frozen=True):
    """Calls whose stated confidence was from `low` up to `high`."""

    low: float
    high: float
    decided: int
    accepted: int
    stated: float
    """The mean confidence."""


class Figures(Endings, frozen=True, kw_only=True):
    agent: str
    trouble: int
    """Calls that were edited, rejected, left to expire or found wrong by a spot check."""
    approval_rate: float | None
    """The share of decisions that took the call as it was proposed."""
    interval: tuple[float, float]
    median_seconds: float | None
    p90_seconds: float | None
    edited_arguments: dict[str, int]
    spot_checks_passed: int
    spot_checks_failed: int
    confidence: list[Band]
    over_time: list[Stretch]


class Rate(Figures, frozen=True, kw_only=True):
    tool: str
    version: str | None


class ToolRate(Figures, frozen=True, kw_only=True):
    """All the versions together."""

    tool: str


class VersionRate(Figures, frozen=True, kw_only=True):
    """All the tools together."""

    version: str | None


class KindRate(Struct, frozen=True):
    """The calls that went to a person because of one kind of command, such as `git push`."""

    agent: str
    tool: str
    kind: str
    approved: int
    edited: int
    rejected: int
    expired: int
    completed: int
    median_seconds: float | None

    @property
    def asked(self) -> int:
        return self.approved + self.edited + self.rejected + self.expired + self.completed


class ReviewerRate(Struct, frozen=True):
    name: str
    decided: int
    edited: int
    rejected: int
    quick: int
    """Approvals within three seconds of the request, or of this person's previous decision."""
    median_seconds: float | None
    rubber_stamping: bool


class Disagreement(Struct, frozen=True):
    """A call that people took although the judge objected, or refused although it did not."""

    id: str
    summary: str
    """Of the call as it was proposed."""
    wrong: float
    why: str
    """The judge's words."""
    ending: str
    reason: str | None
    """The person's words."""


class JudgeFailure(Struct, frozen=True):
    id: str
    summary: str
    cause: str


class JudgeRate(Struct, frozen=True, kw_only=True):
    """One model as the judge of one agent's calls."""

    model: str
    agent: str
    weight: float
    """How far the risk score follows it today, from 0 to 1."""
    asked: int
    failed: int
    prompt_tokens: int
    completion_tokens: int
    upheld: int
    """It objected, and people edited or rejected the call."""
    overruled: int
    """It objected, and people took the call as it was."""
    missed: int
    """It did not object, and people edited or rejected the call, or a spot check found it wrong."""
    cleared: int
    """Neither it nor people objected."""
    disagreements: list[Disagreement]
    failures: list[JudgeFailure]
    """Both list up to ten actions, the latest first."""


class Stats(Struct, frozen=True):
    rates: list[Rate]
    tools: list[ToolRate]
    """The most trouble first."""
    versions: list[VersionRate]
    reviewers: list[ReviewerRate]
    confidence: list[Band]
    over_time: list[Stretch]
    period: Period
    median_seconds: float | None
    judges: list[JudgeRate] = []
    kinds: list[KindRate] = []
    """The most often asked about first. A chain counts for each kind that asked."""
    since: str | None = None
    """The first day that counts, in UTC. With `endings`, it lists the calls behind a figure."""


class Advice(Struct, frozen=True):
    kind: Literal["tighten", "warning", "relax", "keep", "wait"]
    agent: str
    tool: str
    headline: str
    evidence: list[str] = []
    snippet: str | None = None
    """For the operator's policy file."""


class GetStats(Request[Stats], frozen=True):
    """Rates per tool and agent version, over the last `days` or all time."""

    route = "GET /stats"
    roles = PEOPLE
    for_tenants = True
    days: Days | None = None
    agent: str | None = None
    tool: str | None = None
    period: Period | None = None
    tenant: str | None = None


class GetAdvice(Request[list[Advice]], frozen=True):
    """Which tools to relax or tighten, the most pressing first. It changes nothing."""

    route = "GET /advice"
    roles = PEOPLE
    min_rate: Annotated[float, Meta(ge=0.5, lt=1)] = BAR
    min_days: Annotated[int, Meta(ge=0, le=36500)] = DAYS_OF_EVIDENCE
    agent: str | None = None
    tool: str | None = None


class Miss(Struct, frozen=True):
    """A call that a person rejected, edited or found wrong, and that would run unseen."""

    id: str
    tool: str
    summary: str
    """Of the call as it was proposed."""
    ending: str
    by: str | None
    reason: str | None
    rule: str


class Replay(Struct):
    """One tool of one agent."""

    agent: str
    tool: str
    calls: int = 0
    reviews_before: int = 0
    reviews_after: int = 0
    saved: int = 0
    added: int = 0
    human_only: int = 0
    """Calls that the new policy would hand to a person, and that were not before."""
    denied: int = 0
    """Calls that the new policy would refuse at once, and that were not before."""
    missed: int = 0
    without_opinion: int = 0
    """Calls for which the policy would go by the judge, and that have no stored opinion."""


class Backtested(Struct, frozen=True):
    reviews_saved: int
    reviews_added: int
    missed: int
    without_opinion: int
    tools: list[Replay]
    let_through: list[Miss]
    """The latest thousand of `missed`."""
    purged: int
    """Calls that could not be replayed, because their arguments are gone."""
    problems: dict[str, int]
    """Conditions that gave no answer, with how often. Those calls took the stricter branch."""


class Backtest(Request[Backtested], frozen=True):
    """Replay history under a policy, as the operator's or as one agent's. Nothing is applied."""

    route = "POST /backtests"
    roles = AUDITORS
    text: str
    source: str = "policy"
    agent: str | None = None
    days: Days | None = None
