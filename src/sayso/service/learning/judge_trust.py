"""How far the score follows one model of judge, learned from what people decided.

In log-odds, the score moves a share of the way from what it would be without the judge to the
judge's own figure. At a share of 0 the opinion counts for nothing.
"""

from collections.abc import Iterable
from math import dist, log
from typing import NamedTuple

from msgspec import Struct

from sayso.service.learning.argument_values import Counts, add_counts, halved
from sayso.service.learning.proportions import chance, newton_step

_PRIOR_SHARE = 0.9
# Precisions of the priors: of the share, of the shift, and of the nudge.
_SHARE_PULL, _SHIFT_PULL, _NUDGE_PULL = 8.0, 2.0, 0.1
_ROUNDS = 200
_SETTLED = 0.001
_MEMORY = 500
# A judge that says 0 or 1 is taken to mean this close to it.
_NEVER_SURE = 0.005


class Case(NamedTuple):
    """Decided calls that looked alike to the score and to the judge."""

    own_odds: float
    judged_odds: float
    warned: bool
    """The card showed the judge's objection."""
    objections: float
    decisions: float


class Trust(Struct, omit_defaults=True):
    share: float = _PRIOR_SHARE
    shift: float = 0.0
    """Corrects a judge that is too gloomy or too trusting throughout."""
    cells: dict[str, dict[str, Counts]] = {}
    """For each tool, the objections and decisions by the key of what was known of the call."""

    @property
    def decisions(self) -> float:
        return sum(counts[1] for cells in self.cells.values() for counts in cells.values())

    def count(self, tool: str, key: str, *, objected: bool) -> None:
        add_counts(self.cells.setdefault(tool, {}), key, (objected, 1))
        if self.decisions > 2 * _MEMORY:
            self.cells = {name: halved(cells) for name, cells in self.cells.items()}

    def odds(self, own_odds: float, wrong: float) -> float:
        return own_odds + self.share * (log_odds(wrong) - own_odds) + self.shift

    def fit(self, cases: Iterable[Case]) -> None:
        """Find the most probable terms by Newton's method, one term at a time.

        People follow an objection on the card partly because it is there. A third term, the nudge,
        takes the credit for that and is then thrown away. It cannot be negative, so overruling an
        objection counts against the judge in full.
        """
        rows = [((c.judged_odds - c.own_odds, 1.0, float(c.warned)), c) for c in cases]
        priors, pulls = (_PRIOR_SHARE, 0.0, 0.0), (_SHARE_PULL, _SHIFT_PULL, _NUDGE_PULL)
        limits, terms = ((0.0, 1.0), (-5.0, 5.0), (0.0, 10.0)), [0.0, 0.0, 0.0]
        for _ in range(_ROUNDS):
            before = list(terms)
            for index, (low, high) in enumerate(limits):
                (share, shift, nudge), residuals = terms, []
                for inputs, case in rows:
                    p = chance(case.own_odds + share * inputs[0] + shift + nudge * inputs[2])
                    expected = case.decisions * p
                    residuals.append(
                        (inputs[index], case.objections - expected, expected * (1 - p))
                    )
                step = newton_step(residuals, terms[index] - priors[index], pulls[index])
                terms[index] = min(max(terms[index] + step, low), high)
            if dist(before, terms) < _SETTLED:
                break
        self.share, self.shift = round(terms[0], 4), round(terms[1], 4)


def log_odds(wrong: float) -> float:
    return log((wrong + _NEVER_SURE) / (1 - wrong + _NEVER_SURE))


def band(wrong: float) -> float:
    """The log-odds to the nearest half, so that there are few kinds of opinion to count."""
    return round(log_odds(wrong) * 2) / 2
