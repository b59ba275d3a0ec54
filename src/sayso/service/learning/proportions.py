"""Statistics of counts."""

from math import exp, log, sqrt

Z_95 = 1.959964


def interval(count: float, total: float, z: float = Z_95) -> tuple[float, float]:
    """Wilson's interval for a share. It stays honest at 0 of n and at n of n."""
    if not total:
        return 0.0, 1.0
    centre, width = count + z * z / 2, z * sqrt(count * (total - count) / total + z * z / 4)
    return max((centre - width) / (total + z * z), 0), min((centre + width) / (total + z * z), 1)


def excess(count: float, total: float, other_count: float, other_total: float) -> float:
    """The log-likelihood ratio for the first share being the higher one, or 0 if it is not."""
    if count * other_total <= other_count * total:
        return 0.0
    together = _fit(count + other_count, total + other_total)
    return _fit(count, total) + _fit(other_count, other_total) - together


def chance(odds: float) -> float:
    """The probability that has these log-odds."""
    return 1 / (1 + exp(-odds))


def newton_step(terms: list[tuple[float, float, float]], from_prior: float, pull: float) -> float:
    """How far to move one term of a logistic regression. `terms` are (input, error, variance)."""
    slope = sum(x * gap for x, gap, _ in terms) - pull * from_prior
    curve = sum(x * x * spread for x, _, spread in terms) + pull
    return max(min(slope / curve, 1), -1)


def _fit(count: float, total: float) -> float:
    return sum(part * log(part / total) for part in (count, total - count) if part > 0)
