"""The risk score: the chance that a person would edit or reject a call.

It is a logistic regression with one term for the tool and four cues, fitted to counts, so that its
size and cost do not depend on how many decisions there have been. Each term starts from a prior,
which is all that a new deployment has. No cue's weight can turn negative. A judge's opinion then
moves the result: see `judge_trust.py`.
"""

from collections.abc import Iterator
from math import ceil, log
from typing import Any, NamedTuple

from msgspec import Struct

from sayso.core.action import Arguments
from sayso.core.opinion import Opinion
from sayso.core.risk import Tier
from sayso.core.tools import ToolSpec
from sayso.service.learning.agent_signals import FAULTY, own_signals
from sayso.service.learning.argument_values import Bins, Counts, Ranges, ascending, is_number
from sayso.service.learning.judge_trust import Case, Trust
from sayso.service.learning.proportions import chance, excess, newton_step

_CONFIDENT = 0.8
_USUAL_DISSENT = 0.3
_PRIOR_WEIGHTS = (2.0, 2.0, 2.0, 0.7)
_PRIOR_BY_LEVEL = {"low": -2.5, "medium": -1.5, "high": -1.0, "critical": 0.0}
_PRIOR_BY_TIER = {Tier.AUTO: -3.0, Tier.APPROVE: -1.5, Tier.HUMAN_ONLY: 0.0, None: -1.5}
# Precisions of the priors: of a weight, of a tool about its agent's mean, and of that mean.
_WEIGHT_PULL, _TOOL_PULL, _AGENT_PULL = 1.0, 2.5, 0.3
_ROUNDS = 25
_RANGE_NEEDS = 5
# Dozens of splits are tried, so one must be far beyond chance.
SPLIT_NEEDS = 9.0
_SPLIT_PULL = 4
_JUDGES_KEPT = 4


class Cues(NamedTuple):
    """The inputs of the score. Each is in tenths, so that there are few combinations to count."""

    dissent: int = 0
    """How much more than usual the other samples disagree. It is 0 without samples."""
    unsure: int = 0
    """High confidence counts as none stated, so that claiming it gains nothing."""
    objection: int = 0
    """How far the lowest of the application's own signals is below 1."""
    beyond: int = 0
    """It is 10 if an amount lies outside the range that people have approved."""

    @property
    def key(self) -> str:
        return " ".join(map(str, self))

    @classmethod
    def read(cls, key: str) -> "Cues":
        return cls(*map(int, key.split()))


NO_CUES = Cues()
SET_APART = "apart"
"""The cell of calls that people saw only because the judge objected. They are no fair sample."""


class Judged(NamedTuple):
    """What was known of a call that had an opinion."""

    cues: Cues
    inside_split: bool
    band: float
    warned: bool

    @property
    def key(self) -> str:
        return f"{self.cues.key}/{self.inside_split:d}/{self.band:g}/{self.warned:d}"

    @classmethod
    def read(cls, key: str) -> "Judged":
        cues, inside_split, band, warned = key.split("/")
        return cls(Cues.read(cues), inside_split == "1", float(band), warned == "1")


class Split(Struct, frozen=True, omit_defaults=True):
    """The one threshold on an amount that best tells a tool's objections from its approvals."""

    argument: str
    above: float
    inside: Counts
    rest: Counts
    shifts: tuple[float, float]
    """What is added to the log-odds of a call up to the threshold, and of one above it."""

    def holds(self, arguments: Arguments) -> bool:
        value = arguments.get(self.argument)
        return is_number(value) and value > self.above  # type: ignore[operator]


class ToolModel(Struct, omit_defaults=True):
    prior: float
    offset: float = 0.0
    cells: dict[str, Counts] = {}
    """The objections and decisions for each combination of cues, by its key."""
    approvals: int = 0
    ranges: Ranges = {}
    split: Split | None = None

    @property
    def counts(self) -> Counts:
        return sum(c[0] for c in self.cells.values()), sum(c[1] for c in self.cells.values())

    def cues(self, signals: dict[str, Any], arguments: Arguments) -> Cues:
        beyond = 0
        if self.approvals >= _RANGE_NEEDS:
            for name, (low, high) in self.ranges.items():
                if is_number(value := arguments.get(name)) and not low <= value <= high:  # type: ignore[operator]
                    beyond = 10
        if not (signals or beyond):
            return NO_CUES
        dissent = 1 - signals["agreement"] - _USUAL_DISSENT if "agreement" in signals else 0
        confidence = 0 if signals.get(FAULTY) else signals.get("confidence", 1)
        unsure = ceil(max(_CONFIDENT - confidence, 0) / _CONFIDENT * 5) * 2
        objection = 1 - min(own_signals(signals).values(), default=1)
        return Cues(round(dissent * 10), unsure, round(objection * 10), beyond)

    def inside_split(self, arguments: Arguments) -> bool:
        return self.split is not None and self.split.holds(arguments)


class Model(Struct, omit_defaults=True):
    """The model of one agent. Another agent's decisions teach it nothing."""

    weights: tuple[float, ...] = _PRIOR_WEIGHTS
    tools: dict[str, ToolModel] = {}
    judges: dict[str, Trust] = {}
    """By the name of the judge's model, the latest last."""

    def tool(self, spec: ToolSpec) -> ToolModel:
        return self.tools.get(spec.name) or ToolModel(prior(spec))

    def trust(self, judge: str) -> Trust:
        return self.judges.get(judge) or Trust()

    def count_opinion(self, tool: str, judge: str, seen: Judged, *, objected: bool) -> None:
        trust = self.judges[judge] = self.judges.pop(judge, Trust())
        trust.count(tool, seen.key, objected=objected)
        if len(self.judges) > _JUDGES_KEPT:
            del self.judges[next(iter(self.judges))]

    def score(
        self, tool: ToolModel, cues: Cues, inside_split: bool, opinion: Opinion | None = None
    ) -> float:
        odds = self._odds(tool, cues, inside_split)
        if opinion is not None and opinion.wrong is not None:
            odds = self.trust(opinion.model).odds(odds, opinion.wrong)
        return int(chance(odds) * 1e5) / 1e5

    def _odds(self, tool: ToolModel, cues: Cues, inside_split: bool) -> float:
        odds = tool.prior + tool.offset
        if cues is not NO_CUES:
            odds += _dot(self.weights, cues)
        if tool.split:
            odds += tool.split.shifts[inside_split]
        return odds

    def fit(self) -> None:
        """Find the most probable terms by Newton's method, one term at a time."""
        tools = [tool for tool in self.tools.values() if tool.cells]
        cells = [
            [(Cues.read(key), *c) for key, c in tool.cells.items() if key != SET_APART]
            for tool in tools
        ]
        used = [i for i in range(len(NO_CUES)) if any(c[0][i] for own in cells for c in own)]
        weights, offsets, mean = list(_PRIOR_WEIGHTS), [0.0] * len(tools), 0.0

        def residuals(index: int) -> Iterator[tuple[Cues, float, float]]:
            for cues, objections, decisions in cells[index]:
                p = chance(tools[index].prior + offsets[index] + _dot(weights, cues))
                yield cues, objections - decisions * p, decisions * p * (1 - p)

        for _ in range(_ROUNDS):
            for index, offset in enumerate(offsets):
                terms = [(1.0, gap, spread) for _, gap, spread in residuals(index)]
                offsets[index] += newton_step(terms, offset - mean, _TOOL_PULL)
            mean = _TOOL_PULL * sum(offsets) / (_TOOL_PULL * len(tools) + _AGENT_PULL)
            for cue in used:
                every = (found for index in range(len(tools)) for found in residuals(index))
                terms = [(cues[cue] / 10, gap, spread) for cues, gap, spread in every]
                step = newton_step(terms, weights[cue] - _PRIOR_WEIGHTS[cue], _WEIGHT_PULL)
                weights[cue] = max(weights[cue] + step, 0)
        self.weights = tuple(round(weight, 4) for weight in weights)
        for tool, offset in zip(tools, offsets, strict=True):
            tool.offset = round(offset, 4)
        for trust in self.judges.values():
            trust.fit(self._cases(trust))

    def _cases(self, trust: Trust) -> Iterator[Case]:
        for name, cells in trust.cells.items():
            for key, counts in cells.items():
                seen = Judged.read(key)
                own_odds = self._odds(self.tools[name], seen.cues, seen.inside_split)
                yield Case(own_odds, seen.band, seen.warned, *counts)


def prior(spec: ToolSpec) -> float:
    """The log-odds of an objection, going only by what the tool declares."""
    if spec.risk is not None:
        return _PRIOR_BY_LEVEL[spec.risk.level]
    return -4.0 if spec.read_only else _PRIOR_BY_TIER[spec.tier]


def _dot(weights: tuple[float, ...] | list[float], cues: Cues) -> float:
    a, b, c, d = weights
    return (a * cues[0] + b * cues[1] + c * cues[2] + d * cues[3]) / 10


def best_split(bins: Bins, total: Counts) -> Split | None:
    best, found = SPLIT_NEEDS, None
    for argument, above, inside in _candidates(bins):
        rest = total[0] - inside[0], total[1] - inside[1]
        # Halving leaves a band that is no longer used with nothing but rounding errors.
        if min(inside[1], rest[1]) < 1:
            continue
        if (strength := max(excess(*inside, *rest), excess(*rest, *inside))) > best:
            shifts = _shift(rest, total), _shift(inside, total)
            best, found = strength, Split(argument, above, inside, rest, shifts)
    return found


def _candidates(bins: Bins) -> Iterator[tuple[str, float, Counts]]:
    for argument, by_bin in bins.items():
        objections = decisions = 0.0
        for edge, counts in reversed(ascending(by_bin)):
            if decisions:
                yield argument, edge, (objections, decisions)
            objections, decisions = objections + counts[0], decisions + counts[1]


def _shift(side: Counts, total: Counts) -> float:
    overall = total[0] / total[1]
    share = (side[0] + _SPLIT_PULL * overall) / (side[1] + _SPLIT_PULL)
    return round(log(share / (1 - share)) - log(overall / (1 - overall)), 4)


def scope_of(agent: str, tenant: str | None) -> str:
    """Whose history a call belongs to. Each tenant teaches an agent's model apart."""
    return agent if tenant is None else f"{agent}\n{tenant}"
