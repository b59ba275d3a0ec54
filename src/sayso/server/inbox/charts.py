"""The geometry of the stats page. Lengths are percentages, so that text keeps its size."""

from collections.abc import Sequence
from datetime import date, timedelta
from math import ceil
from typing import NamedTuple

from sayso.requests.insights import Figures, Period, Stretch
from sayso.service.learning.rates import start_of

STACKED = ("approved", "edited", "rejected", "expired")
_STRIDES = {"day": 1, "week": 7, "month": 31}
_MOST_COLUMNS = 120
_FILLED = 0.72


class Bar(NamedTuple):
    kind: str
    y: float
    height: float


class Column(NamedTuple):
    x: float
    width: float
    title: str
    bars: list[Bar]


class Chart(NamedTuple):
    columns: list[Column]
    top: int
    """The value at the top of the scale. It is even, so that the middle line is whole too."""
    first: str
    last: str


def timeline(stretches: list[Stretch], period: Period) -> list[str]:
    """The start of every period from the first to the last, so that a quiet one leaves a gap."""
    day, starts = date.fromisoformat(stretches[0].start), list[str]()
    while str(day) <= stretches[-1].start:
        starts.append(str(day))
        day = start_of(day + timedelta(_STRIDES[period]), period)
    return starts[-_MOST_COLUMNS:]


def counts(stretches: list[Stretch], starts: list[str]) -> Chart:
    return _chart(
        stretches, starts, {s.start: {k: getattr(s, k) for k in STACKED} for s in stretches}
    )


def trends(rates: Sequence[Figures], starts: list[str]) -> list[Chart]:
    """A chart for each rate, all on one scale, so that rows can be compared."""
    top = max(objections(rate.over_time, starts).top for rate in rates)
    return [objections(rate.over_time, starts, top) for rate in rates]


def objections(stretches: list[Stretch], starts: list[str], least: int = 10) -> Chart:
    """Edits and rejections, as percentages of each period's decisions."""
    shares = {
        s.start: {"edited": 100 * s.edited / s.decided, "rejected": 100 * s.rejected / s.decided}
        for s in stretches
        if s.decided
    }
    return _chart(stretches, starts, shares, least)


def _chart(
    stretches: list[Stretch], starts: list[str], values: dict[str, dict[str, float]], least: int = 2
) -> Chart:
    top = _round_up(max([least, *(sum(values.get(start, {}).values()) for start in starts)]))
    slot, columns = 100 / max(len(starts), 7), []
    margin = (100 - slot * len(starts)) / 2 + slot * (1 - _FILLED) / 2
    for stretch in stretches:
        if stretch.start in values and stretch.start in starts:
            y, bars = 100.0, []
            for kind, value in values[stretch.start].items():
                if height := 100 * value / top:
                    y -= height
                    bars.append(Bar(kind, round(y, 2), round(height, 2)))
            told = ", ".join(f"{getattr(stretch, kind):,} {kind}" for kind in STACKED)
            x = round(margin + starts.index(stretch.start) * slot, 2)
            columns.append(Column(x, round(slot * _FILLED, 2), f"{stretch.start}: {told}", bars))
    return Chart(columns, top, starts[0], starts[-1])


def _round_up(value: float) -> int:
    unit: int = max(10 ** (len(str(ceil(value))) - 1) // 5, 2)
    return ceil(round(value, 6) / unit) * unit
