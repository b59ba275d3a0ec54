"""What the decisions so far add up to. A reviewer is told of their own queues."""

from typing import Annotated

from msgspec import Meta, Struct

from sayso.desk.protocol import AUDITORS, PEOPLE, Request
from sayso.insights.advice import Advice
from sayso.insights.drift import BAR
from sayso.insights.rates import Period, Stats

Days = Annotated[int, Meta(ge=1, le=36500)]
DAYS_OF_EVIDENCE = 60


class GetStats(Request[Stats], frozen=True):
    """Rates per tool and agent version, over the last `days` or all time."""

    route = "GET /stats"
    roles = PEOPLE
    days: Days | None = None
    agent: str | None = None
    tool: str | None = None
    period: Period | None = None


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
    missed: int = 0


class Backtested(Struct, frozen=True):
    reviews_saved: int
    reviews_added: int
    missed: int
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
