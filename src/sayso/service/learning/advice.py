"""Advice on one tool's tier, with its evidence. Only a person applies it."""

import glob
import re
from collections.abc import Iterator
from math import floor
from typing import NamedTuple

from msgspec import json
from msgspec.structs import replace

from sayso.core.risk import Tier
from sayso.core.schema_types import ITEM
from sayso.core.sentence import spoken_value
from sayso.core.text import percent
from sayso.policy import call_parts
from sayso.policy.rulebook import DAY, ToolPolicy
from sayso.requests.insights import Advice
from sayso.service.learning import judge_rates, rates
from sayso.service.learning.argument_values import Bins, Choices, Counts, add_to_bin, ascending
from sayso.service.learning.drift import DriftDetector
from sayso.service.learning.proportions import Z_95, excess, interval
from sayso.service.learning.rates import Day
from sayso.service.learning.risk_model import SPLIT_NEEDS, best_split

SPOT_CHECK = 0.05
"""The share of a relaxed tool's calls that is looked at afterwards, unless a policy says."""
_AMPLE = 1000
_KINDS_TOLD = 3
_PLAIN_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)


class Subject(NamedTuple):
    agent: str
    tool: str
    policy: ToolPolicy
    shared_auto_if: str | None
    """The operator's `auto_if`, which also holds for other agents' tools of this name."""
    choices: Choices
    watch: DriftDetector
    days: list[Day]


class Slice(NamedTuple):
    argument: str | None
    words: str
    condition: str | None
    counts: Counts
    lowest: float
    days: int


class Cluster(NamedTuple):
    argument: str
    words: str
    counts: Counts


class Judge(NamedTuple):
    model: str
    bands: dict[str, Counts]
    days: list[Day]

    def below(self, limit: float) -> Counts:
        bands = [counts for edge, counts in ascending(self.bands) if edge <= limit]
        return sum(counts[0] for counts in bands), sum(counts[1] for counts in bands)


def advise(subject: Subject, now: float, bar: float, days_needed: int) -> list[Advice]:
    agent, tool, policy, watch = subject.agent, subject.tool, subject.policy, subject.watch
    found = [
        Advice("warning", agent, tool, alarm.text, [f"As of {rates.date_of(alarm.at // DAY)}."])
        for alarm in watch.standing(now)
    ]
    if policy.tier is Tier.HUMAN_ONLY:
        return found
    if failing := watch.failing(now, bar):
        return [_tighten(subject, failing), *found]
    # Staff's approvals do not show that the requester need not be asked.
    if found or policy.tier is Tier.AUTO or policy.confirms:
        return found
    if policy.parses and (parsed := call_parts.sources(policy.conditions)):
        return _on_commands(subject, parsed, rates.day_number(now), bar, days_needed)
    return _on_relaxing(subject, rates.day_number(now), bar, days_needed)


def _tighten(subject: Subject, evidence: str) -> Advice:
    agent, tool, policy = subject.agent, subject.tool, subject.policy
    if policy.tier is Tier.AUTO:
        lines = ['tier = "approve"']
    else:
        relaxed = policy.code_may_relax or policy.auto_if not in (None, "false")
        lines = ['auto_if = "false"'] if relaxed else []
        lines += [] if policy.review_riskiest in (None, 1) else ["review_riskiest = 1.0"]
    if not lines:
        return Advice("keep", agent, tool, "Keep asking a person.", [evidence])
    return Advice("tighten", agent, tool, "Ask a person again.", [evidence], _table(tool, lines))


def _on_relaxing(subject: Subject, today: int, bar: float, days_needed: int) -> list[Advice]:
    agent, tool, days = subject.agent, subject.tool, _recent(subject.days, days_needed)
    counts = sum(day.approvable[0] for day in days), sum(day.approvable[1] for day in days)
    whole = _slice(None, "every call", None, counts, days, Z_95)
    if _condition(subject, whole) is None:
        return []
    if days and days[-1].number < today - max(days_needed, 30):
        stale = f"Its last decision was {today - days[-1].number} days ago."
        return [Advice("wait", agent, tool, "Not enough decisions yet.", [stale])]
    bins = _binned(days)
    judge = _judge(subject.policy, days)
    parts = (whole, *_slices(subject, days, bins, judge, bar))
    on_judge = [*_on_trusting(judge)]
    fitting = [part for part in parts if _meets(part, bar, days_needed)]
    # A good overall rate must not hide a small kind of call that people refuse.
    cluster = _cluster(subject, bins, counts, bar)
    avoiding = [part for part in fitting if cluster and part.argument == cluster.argument]
    best = max(avoiding or fitting, key=lambda part: part.counts[1], default=None)
    if best is None:
        if interval(counts[1] - counts[0], counts[1])[1] < bar and counts[1] >= 20:
            return [
                Advice("keep", agent, tool, "Keep asking a person.", [_evidence(whole), *on_judge])
            ]
        needs = f"Advice needs a lower bound of {percent(bar)} over at least {days_needed} days."
        evidence = [_evidence(whole), needs, *on_judge] if days else [needs]
        return [Advice("wait", agent, tool, "Not enough decisions yet.", evidence)]
    condition = _condition(subject, best)
    if condition is None:
        return []
    share = subject.policy.spot_check
    lines = [f"auto_if = {_toml(condition)}", f"spot_check = {share or SPOT_CHECK}"]
    evidence = [_evidence(best), *_caveats(days, best, whole), *on_judge]
    if cluster and not avoiding:
        objections, decisions = cluster.counts
        evidence.append(
            f"Take care: people edited or rejected {objections:,.0f} of the {decisions:,.0f} "
            f"calls with {cluster.argument} {cluster.words}."
        )
    return [
        Advice(
            "relax", agent, tool, f"Let {best.words} run by itself.", evidence, _table(tool, lines)
        )
    ]


def _on_commands(
    subject: Subject,
    parsed: tuple[call_parts.Source, ...],
    today: int,
    bar: float,
    days_needed: int,
) -> list[Advice]:
    """However well a shell has done, that speaks only for the commands that people have seen."""
    from statistics import NormalDist

    agent, tool, policy = subject.agent, subject.tool, subject.policy
    by_entry: dict[str, list[Day]] = {}
    for day in subject.days:
        for entry in day.entries:
            by_entry.setdefault(entry, []).append(replace(day, approvable=day.entries[entry]))
    z, parts = NormalDist().inv_cdf(1 - 0.025 / max(len(by_entry), 1)), []
    for entry, days in by_entry.items():
        is_fresh = days[-1].number >= today - max(days_needed, 30)
        if is_fresh and not _is_allowed(entry, parsed, policy):
            own = _recent(days, days_needed)
            counts = sum(day.approvable[0] for day in own), sum(day.approvable[1] for day in own)
            parts.append(_slice(None, f"`{entry.removesuffix(' *')}`", entry, counts, own, z))
    parts.sort(key=lambda part: (-part.counts[1], part.words))
    fitting = [part for part in parts if _meets(part, bar, days_needed)]
    evidence = [f"{part.words}: {_evidence(part)}" for part in fitting or parts[:_KINDS_TOLD]]
    if not fitting:
        needs = f"Advice needs a lower bound of {percent(bar)} over at least {days_needed} days."
        waiting = "No command has enough approvals yet."
        return [Advice("wait", agent, tool, waiting, [*evidence, needs])] if parts else []
    entries, lines = [str(part.condition) for part in fitting], []
    if not (parsed[0].is_sql or "is_routine" in (policy.auto_if or "")):
        evidence.append("With `is_routine`, commands that only read run by themselves too.")
    if parsed[0].is_sql or "is_routine" not in (policy.auto_if or ""):
        rule = fitting[0]._replace(condition=_allowing(entries, parsed))
        lines += [f"auto_if = {_toml(text)}" for text in [_condition(subject, rule)] if text]
    if not parsed[0].is_sql:
        listed = ", ".join(map(_cel, (*policy.routine_commands, *entries)))
        lines.append(f"routine_commands = [{listed}]")
        evidence.append(f"In the operator's policy, the line holds for every agent's {tool}.")
    lines.append(f"spot_check = {policy.spot_check or SPOT_CHECK}")
    evidence += _caveats(_recent(subject.days, days_needed), fitting[0], fitting[0])
    headline = f"Allow {', '.join(part.words for part in fitting)}."
    return [Advice("relax", agent, tool, headline, evidence, _table(tool, lines))]


def _is_allowed(entry: str, parsed: tuple[call_parts.Source, ...], policy: ToolPolicy) -> bool:
    if parsed[0].is_sql:
        return _statement(entry) in (policy.auto_if or "")
    return entry in policy.routine_commands and "is_routine" in (policy.auto_if or "")


def _statement(entry: str) -> str:
    kind, *tables = entry.split()
    where = " && s.has_where" if kind in ("update", "delete") else ""
    return f"s.kind == {_cel(kind)} && s.tables == [{', '.join(map(_cel, tables))}]{where}"


def _allowing(entries: list[str], parsed: tuple[call_parts.Source, ...]) -> str:
    """A condition on each parsed argument that a call has."""
    tests, statements = [], " || ".join(map(_statement, entries))
    for field, is_sql, dialect in parsed:
        whole, is_list, rest = str(field).partition(ITEM)
        text = f"each{rest}" if is_list else whole
        test = f"is_routine({text})"
        if is_sql:
            given = f"{text}, {_cel(dialect)}" if dialect else text
            test = f"sql({given}).all(s, s.reads || s.plain && ({statements}))"
        test = f"{whole}.all(each, {test})" if is_list else test
        tests.append(f"(!has({whole}) || {test})" if parsed[1:] else test)
    return " && ".join(tests)


def _recent(days: list[Day], days_needed: int) -> list[Day]:
    """The latest days that span the period and hold ample decisions, whatever those were."""
    decided, kept, count = [day for day in days if day.approvable[1]], list[Day](), 0.0
    for day in reversed(decided):
        ample = count >= _AMPLE and kept[0].number - kept[-1].number + 1 >= days_needed
        if ample and day.number != kept[-1].number:
            break
        kept.append(day)
        count += day.approvable[1]
    return kept[::-1]


def _meets(part: Slice, bar: float, days_needed: int) -> bool:
    return part.counts[1] > 0 and part.lowest >= bar and part.days >= days_needed


def _slice(
    argument: str | None,
    words: str,
    condition: str | None,
    counts: Counts,
    days: list[Day],
    z: float,
) -> Slice:
    span = days[-1].number - days[0].number + 1 if days else 0
    return Slice(
        argument, words, condition, counts, interval(counts[1] - counts[0], counts[1], z)[0], span
    )


def _binned(days: list[Day]) -> Bins:
    bins: Bins = {}
    for day in days:
        for name, by_bin in day.bins.items():
            for bin, counts in by_bin.items():
                add_to_bin(bins, name, bin, counts)
    return bins


def _cluster(subject: Subject, bins: Bins, total: Counts, bar: float) -> Cluster | None:
    """The calls that draw far more objections than the rest, and clearly miss the bar."""
    kinds = [
        Cluster(name, spoken_value(value), bins[name][bin])
        for name in bins
        for bin, value in subject.choices.get(name, {}).items()
        if bin in bins[name]
    ]
    if split := best_split(bins, total):
        limit = spoken_value(split.above)
        kinds.append(Cluster(split.argument, f"above {limit}", split.inside))
        kinds.append(Cluster(split.argument, f"up to {limit}", split.rest))

    def strength(kind: Cluster) -> float:
        objections, decisions = kind.counts
        if interval(decisions - objections, decisions)[1] >= bar:
            return 0
        return excess(objections, decisions, total[0] - objections, total[1] - decisions)

    return max((kind for kind in kinds if strength(kind) > SPLIT_NEEDS), key=strength, default=None)


def _judge(policy: ToolPolicy, days: list[Day]) -> Judge | None:
    """The decided opinions of the policy's model. Those of an earlier one say nothing of it."""
    if policy.judge is None:
        return None
    model = policy.judge.model
    own = [day for day in days if model in day.judges and day.judges[model].bands]
    bands = judge_rates.total(day.judges[model] for day in own).bands
    return Judge(model, bands, own) if own else None


def _on_trusting(judge: Judge | None) -> Iterator[str]:
    """What trusting the judge would have saved and missed, at a strict limit and the loosest."""
    if judge is None:
        return
    objections, decisions = judge.below(1.0)
    for limit in (0.1, judge_rates.LIMITS[-1]):
        missed, saved = judge.below(limit)
        if saved > (0 if limit == 0.1 else judge.below(0.1)[1]):
            yield (
                f"Trusting {judge.model} below {percent(limit)} would have saved {saved:,.0f} of "
                f"{decisions:,.0f} reviews, and missed {missed:,.0f} of {objections:,.0f} edits "
                "and rejections."
            )


def _slices(
    subject: Subject, days: list[Day], bins: Bins, judge: Judge | None, bar: float
) -> Iterator[Slice]:
    from statistics import NormalDist

    # The more slices are tried, the surer each must be.
    tried = sum(len(subject.choices.get(name, "1")) for name in bins) + bool(judge)
    z = NormalDist().inv_cdf(1 - 0.025 / max(tried, 1))
    if judge:
        yield from _judge_slices(judge, bar, z)
    for name, by_bin in bins.items():
        argument = f"args.{name}" if _PLAIN_NAME.fullmatch(name) else f"args[{_cel(name)}]"
        for bin, value in subject.choices.get(name, {}).items():
            own = [day for day in days if bin in day.bins.get(name, ())]
            words = f"a call with {name} {spoken_value(value)}"
            condition = f"{argument} == {_cel(value)}"
            yield _slice(name, words, condition, by_bin.get(bin, (0, 0)), own, z)
        for edge, counts in _sound_limits(by_bin, bar):
            own = [d for d in days if any(e <= edge for e, _ in ascending(d.bins.get(name, {})))]
            limit = spoken_value(edge)
            condition = f"{argument} >= 0 && {argument} <= {limit}"
            yield _slice(name, f"a call with {name} up to {limit}", condition, counts, own, z)


def _judge_slices(judge: Judge, bar: float, z: float) -> Iterator[Slice]:
    for limit, counts in _sound_limits(judge.bands, bar):
        if limit in judge_rates.LIMITS:
            own = [d for d in judge.days if ascending(d.judges[judge.model].bands)[0][0] <= limit]
            words = f"a call that the judge puts below {percent(limit)}"
            condition = f"has(signals.judge) && signals.judge < {limit}"
            yield _slice(None, words, condition, counts, own, z)


def _sound_limits(by_bin: dict[str, Counts], bar: float) -> Iterator[tuple[float, Counts]]:
    """Limits up to which every band of amounts does well, so good bands hide no bad one."""
    objections = decisions = 0.0
    for edge, (objected, decided) in ascending(by_bin):
        if edge == float("inf") or interval(decided - objected, decided, 3.0)[1] < bar - 0.05:
            return
        objections, decisions = objections + objected, decisions + decided
        if decided >= 10 and 1 - objected / decided >= bar:
            yield edge, (objections, decisions)


def _condition(subject: Subject, part: Slice) -> str | None:
    """An `auto_if`, which unlike a tier can never relax what is human-only. None if it is in force.

    It names the agent, because the evidence says nothing of another agent's tool of this name.
    """
    agent, current = f"agent == {_cel(subject.agent)}", subject.policy.auto_if
    advised = f"{agent} && {part.condition}" if part.condition else agent
    if current in (None, "false"):
        return advised
    if current == advised or f"({advised})" in str(current):
        return None
    kept = current if current == subject.shared_auto_if else f"{agent} && ({current})"
    return f"({kept}) || ({advised})"


def _evidence(part: Slice) -> str:
    objections, decisions = part.counts
    return (
        f"People approved {decisions - objections:,.0f} of {decisions:,.0f} unedited over "
        f"{part.days} day{'s' * (part.days != 1)}: {percent(1 - objections / decisions)}, "
        f"with a lower bound of {floor(part.lowest * 1000) / 10:g}%."
    )


def _caveats(days: list[Day], part: Slice, whole: Slice) -> Iterator[str]:
    if part is not whole:
        objections, rest = whole.counts[0] - part.counts[0], whole.counts[1] - part.counts[1]
        yield (
            f"That is {percent(part.counts[1] / whole.counts[1])} of its reviews. "
            f"Of the other {rest:,.0f}, people edited or rejected {objections:,.0f}."
        )
    if len(versions := list(dict.fromkeys(day.version for day in days))) > 1:
        own = sum(day.approvable[1] for day in days if day.version == versions[-1])
        yield f"The newest version, {versions[-1]}, has {own:,.0f} of the tool's decisions."
    tally = rates.total(days)
    if tally.quick > tally["approved"] / 4:
        yield (
            f"Take care: {percent(tally.quick / tally['approved'])} of the approvals took under "
            f"{rates.QUICK:.0f} seconds, so the calls may not have been read."
        )


def _table(tool: str, lines: list[str]) -> str:
    name = tool if _PLAIN_NAME.fullmatch(tool) else _toml(glob.escape(tool))
    return "\n".join([f"[tools.{name}]", *lines])


def _cel(value: str | bool) -> str:
    return json.encode(value).decode()


def _toml(text: str) -> str:
    if "'" not in text and text.isprintable():
        return f"'{text}'"
    return json.encode(text).decode().replace("\x7f", "\\u007f")
