"""The larger part of what is learned about a tool, which most proposals need not read."""

from collections import Counter
from typing import Any

from msgspec import Struct

from sayso.core.action import Arguments
from sayso.core.opinion import Opinion
from sayso.service.learning import argument_values, precedents
from sayso.service.learning.argument_values import Bins, Choices, halved
from sayso.service.learning.risk_model import SET_APART, Cues, Model, ToolModel, best_split

_MEMORY = 2000
_PATTERNS_KEPT = 500
_CALLS_RANKED = 200
RANKING_NEEDS = 30


class Experience(Struct, omit_defaults=True):
    bins: Bins = {}
    patterns: dict[str, int] = {}
    """Approvals by pattern, the latest last."""
    calls: list[tuple[str, bool]] = []
    """The cues of the latest calls that were decided or ran, and their sides of the split."""
    judged: list[tuple[str, bool, str, float]] = []
    """The same for the latest that had an opinion, with its model and its figure."""

    def saw(
        self,
        tool: ToolModel,
        signals: dict[str, Any],
        arguments: Arguments,
        opinion: Opinion | None = None,
    ) -> None:
        call = tool.cues(signals, arguments).key, tool.inside_split(arguments)
        self.calls.append(call)
        if opinion and opinion.wrong is not None:
            self.judged.append((*call, opinion.model, opinion.wrong))
        del self.calls[:-_CALLS_RANKED], self.judged[:-_CALLS_RANKED]

    def decided(
        self,
        tool: ToolModel,
        signals: dict[str, Any],
        proposed: Arguments,
        *,
        objected: bool,
        apart: bool = False,
    ) -> None:
        cell = SET_APART if apart else tool.cues(signals, proposed).key
        argument_values.add_counts(tool.cells, cell, (objected, 1))
        for name, bin in argument_values.bins(proposed, {}).items():
            argument_values.add_to_bin(self.bins, name, bin, (objected, 1))
        if tool.counts[1] > _MEMORY:
            tool.cells = halved(tool.cells)
            self.bins = {name: halved(by_bin) for name, by_bin in self.bins.items()}

    def approved(self, tool: ToolModel, arguments: Arguments, choices: Choices) -> None:
        tool.approvals += 1
        precedents.widen(tool.ranges, arguments)
        pattern = precedents.pattern(arguments, choices)
        self.patterns[pattern] = self.patterns.pop(pattern, 0) + 1
        if len(self.patterns) > _PATTERNS_KEPT:
            del self.patterns[next(iter(self.patterns))]

    def resplit(self, tool: ToolModel) -> None:
        tool.split = best_split(self.bins, tool.counts)

    def share_riskier(
        self, model: Model, tool: ToolModel, score: float, draw: float, judge: str | None = None
    ) -> float:
        """The share of the latest calls that score higher. `draw`, from 0 to 1, breaks ties.

        A score with an opinion of the model `judge` is ranked among that model's others, and a
        score with none among scores with none. With too few of them, it is taken for the riskiest.
        """
        alike: Counter[tuple[str, bool, Opinion | None]] = Counter(
            ((cues, side, None) for cues, side in self.calls)
            if judge is None
            else ((c, s, Opinion(model=by, wrong=w)) for c, s, by, w in self.judged if by == judge)
        )
        if alike.total() < RANKING_NEEDS:
            return 0.0
        riskier = 0.0
        for (cues, side, opinion), count in alike.items():
            other = model.score(tool, Cues.read(cues), side, opinion)
            riskier += count * (draw if other == score else other > score)
        return riskier / alike.total()
