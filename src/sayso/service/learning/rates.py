"""Counts of decisions, by day. They outlive a purge, so of a call they hold at most its kind."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from datetime import date, timedelta
from typing import Any

from msgspec import Struct

from sayso.core.parts import Part, decided
from sayso.core.query import Conclusion
from sayso.policy.rulebook import DAY
from sayso.requests.insights import (
    Band,
    Endings,
    KindRate,
    Period,
    Rate,
    ReviewerRate,
    Stats,
    Stretch,
    ToolRate,
    VersionRate,
)
from sayso.service.learning.argument_values import NAME_LIMIT, Bins, Counts, add_counts, add_to_bin
from sayso.service.learning.judge_rates import JudgeTally
from sayso.service.learning.proportions import interval

QUICK = 3.0
"""Nobody can read a card in fewer seconds than this."""
_STAMPING_NEEDS = 20
_NAMES_KEPT = 64
_KINDS_KEPT = 256
_BANDS = (0.5, 0.7, 0.8, 0.9, 0.95, 1.0)
_WAITS = [round(1.25**step, 1) for step in range(70)]
_EPOCH = date(1970, 1, 1)


class Tally(Struct, omit_defaults=True):
    endings: dict[str, int] = {}
    waits: dict[int, int] = {}
    """Decisions by how long they took, in steps that each grow by a quarter."""
    quick: int = 0

    def __getitem__(self, ending: Conclusion) -> int:
        return self.endings.get(ending, 0)

    @property
    def objections(self) -> int:
        return self["edited"] + self["rejected"]

    @property
    def decided(self) -> int:
        return self["approved"] + self["completed"] + self.objections

    def count(self, ending: Conclusion, wait: float | None = None, *, quick: bool = False) -> None:
        _add(self.endings, {ending: 1})
        if wait is not None:
            _add(self.waits, {min(bisect_left(_WAITS, wait), len(_WAITS) - 1): 1})
        self.quick += quick and ending == "approved"

    def absorb(self, other: "Tally") -> None:
        _add(self.endings, other.endings)
        _add(self.waits, other.waits)
        self.quick += other.quick

    def wait(self, share: float) -> float | None:
        """The seconds within which this share of decisions was made."""
        left = share * sum(self.waits.values())
        for step in sorted(self.waits):
            if (left := left - self.waits[step]) <= 0:
                return _WAITS[step]
        return None


class Day(Struct, omit_defaults=True):
    """One tool of one agent version in one queue of one tenant, on one day (UTC)."""

    number: int
    agent: str
    tool: str
    version: str | None
    queue: str
    opened_at: float
    tally: Tally
    reviewers: dict[str, Tally] = {}
    edits: dict[str, int] = {}
    confidence: dict[str, Counts] = {}
    stated: dict[str, float] = {}
    """The sum of the confidences in each band."""
    approvable: Counts = (0, 0)
    """Decisions on calls that were not human-only: the evidence for advice."""
    bins: Bins = {}
    kinds: dict[str, Tally] = {}
    """Where the tool's rules parse its calls: by each kind that asked for a person."""
    entries: dict[str, Counts] = {}
    """The evidence for allowing each command, such as `npm test *`."""
    judges: dict[str, JudgeTally] = {}
    tenant: str | None = None
    """By the name of the judge's model."""

    def judge(self, model: str) -> JudgeTally:
        return self.judges.setdefault(model, JudgeTally())

    def count_edits(self, names: Iterable[str]) -> None:
        for name in names:
            if name[:NAME_LIMIT] in self.edits or len(self.edits) < _NAMES_KEPT:
                _add(self.edits, {name[:NAME_LIMIT]: 1})

    def count_kinds(self, parts: Sequence[Part], ending: Conclusion, wait: float | None) -> None:
        about = [part for part in decided(parts) if part.text]
        for kind in dict.fromkeys(part.kind for part in about):
            if kind in self.kinds or len(self.kinds) < _KINDS_KEPT:
                self.kinds.setdefault(kind, Tally()).count(ending, wait)
        entries = {part.allowed_by for part in about if part.allowed_by and part.kind in self.kinds}
        for entry in entries if ending in ("approved", "edited", "rejected") else ():
            add_counts(self.entries, entry, (ending != "approved", 1))

    def count_confidence(self, confidence: float, *, objected: bool) -> None:
        band = str(next((edge for edge in _BANDS if confidence < edge), 1.0))
        add_counts(self.confidence, band, (objected, 1))
        _add(self.stated, {band: confidence})

    def count_evidence(self, bins: dict[str, str], *, objected: bool) -> None:
        self.approvable = self.approvable[0] + objected, self.approvable[1] + 1
        for name, bin in bins.items():
            add_to_bin(self.bins, name, bin, (objected, 1))


def day_number(at: float) -> int:
    return int(at // DAY)


def date_of(number: float) -> date:
    return _EPOCH + timedelta(number)


def summarise(days: list[Day], period: Period | None = None) -> Stats:
    """`days` are in order. Without a period, one is chosen that gives a readable chart."""
    span = days[-1].number - days[0].number if days else 0
    period = period or ("day" if span <= 45 else "week" if span <= 370 else "month")
    by_version = _grouped(days, lambda day: (day.agent, day.tool, day.version))
    # A stable sort leaves each tool's versions in the order in which they appeared.
    groups = sorted(by_version.values(), key=lambda own: (own[0].agent, own[0].tool))
    people: dict[str, Tally] = {}
    for day in days:
        for name, tally in day.reviewers.items():
            people.setdefault(name, Tally()).absorb(tally)
    tools = [
        ToolRate(agent=agent, tool=tool, **_figures(own, period))
        for (agent, tool), own in _grouped(days, lambda day: (day.agent, day.tool)).items()
    ]
    versions = [
        VersionRate(agent=agent, version=version, **_figures(own, period))
        for (agent, version), own in _grouped(days, lambda day: (day.agent, day.version)).items()
    ]
    return Stats(
        rates=[_rate(own, period) for own in groups],
        tools=sorted(tools, key=lambda one: (-one.trouble, one.agent, one.tool)),
        versions=sorted(versions, key=lambda one: one.agent),
        kinds=_kinds(days),
        reviewers=[_reviewer(name, people[name]) for name in sorted(people)],
        confidence=_bands(days),
        over_time=_over_time(days, period),
        period=period,
        median_seconds=total(days).wait(0.5),
    )


def total(days: Iterable[Day]) -> Tally:
    tally = Tally()
    for day in days:
        tally.absorb(day.tally)
    return tally


def _kinds(days: list[Day]) -> list[KindRate]:
    tallies: dict[tuple[str, str, str], Tally] = {}
    for day in days:
        for kind, tally in day.kinds.items():
            tallies.setdefault((day.agent, day.tool, kind), Tally()).absorb(tally)
    found = [
        KindRate(
            *key,
            own["approved"],
            own["edited"],
            own["rejected"],
            own["expired"],
            own["completed"],
            own.wait(0.5),
        )
        for key, own in sorted(tallies.items())
    ]
    return sorted(found, key=lambda rate: -rate.asked)


def _rate(days: list[Day], period: Period) -> Rate:
    first = days[0]
    return Rate(tool=first.tool, agent=first.agent, version=first.version, **_figures(days, period))


def _figures(days: list[Day], period: Period) -> dict[str, Any]:
    tally, edits = total(days), dict[str, int]()
    for day in days:
        _add(edits, day.edits)
    accepted = tally.decided - tally.objections
    low, high = interval(accepted, tally.decided)
    return dict(
        **_endings(tally),
        trouble=tally.objections + tally["expired"] + tally["spot_failed"],
        approval_rate=round(accepted / tally.decided, 6) if tally.decided else None,
        interval=(round(low, 6), round(high, 6)),
        median_seconds=tally.wait(0.5),
        p90_seconds=tally.wait(0.9),
        edited_arguments=dict(sorted(edits.items(), key=lambda edit: -edit[1])),
        spot_checks_passed=tally["spot_passed"],
        spot_checks_failed=tally["spot_failed"],
        confidence=_bands(days),
        over_time=_over_time(days, period),
    )


def _endings(tally: Tally) -> dict[str, int]:
    return {name: tally.endings.get(name, 0) for name in Endings.__struct_fields__}


def _reviewer(name: str, tally: Tally) -> ReviewerRate:
    stamping = (
        tally.decided >= _STAMPING_NEEDS
        and tally.quick >= tally.decided / 2
        and tally.objections <= tally.decided / 20
    )
    edited, rejected = tally["edited"], tally["rejected"]
    return ReviewerRate(
        name, tally.decided, edited, rejected, tally.quick, tally.wait(0.5), stamping
    )


def _bands(days: list[Day]) -> list[Band]:
    counts: dict[str, Counts] = {}
    stated: dict[str, float] = {}
    for day in days:
        _add(stated, day.stated)
        for band, own in day.confidence.items():
            add_counts(counts, band, own)
    bands = []
    for low, high in zip((0.0, *_BANDS), _BANDS, strict=False):
        if str(high) in counts:
            objections, decided = map(int, counts[str(high)])
            mean = round(stated[str(high)] / decided, 4)
            bands.append(Band(low, high, decided, decided - objections, mean))
    return bands


def _over_time(days: list[Day], period: Period) -> list[Stretch]:
    stretches = _grouped(days, lambda day: start_of(date_of(day.number), period))
    return [Stretch(start=str(start), **_endings(total(own))) for start, own in stretches.items()]


def start_of(day: date, period: Period) -> date:
    if period == "month":
        return day.replace(day=1)
    return day - timedelta(day.weekday()) if period == "week" else day


def _grouped(days: list[Day], key: Callable[[Day], Any]) -> dict[Any, list[Day]]:
    groups: dict[Any, list[Day]] = {}
    for day in days:
        groups.setdefault(key(day), []).append(day)
    return groups


def _add(counts: dict[Any, Any], more: dict[Any, Any]) -> None:
    for key, count in more.items():
        counts[key] = counts.get(key, 0) + count
