"""Lengths of time, as people write and read them."""

import re
from datetime import timedelta

from sayso.core.errors import UsageError

Duration = float | timedelta | str

_UNITS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_PART = re.compile(r"(\d+(?:\.\d+)?) ?([dhms]) ?")
_LONGEST = 100 * 365 * 86400


def seconds(duration: Duration) -> float:
    """Read seconds, a `timedelta`, or text such as "15m" or "1h30m"."""
    length = 0.0
    if isinstance(duration, timedelta):
        length = duration.total_seconds()
    elif isinstance(duration, str):
        if not _PART.sub("", duration.strip()):
            length = sum(float(count) * _UNITS[unit] for count, unit in _PART.findall(duration))
    elif isinstance(duration, int | float) and not isinstance(duration, bool):
        length = duration
    if not 0 < length <= _LONGEST:
        raise UsageError(f'{duration!r} is not a length of time: write "90s", "15m", "2h" or "1d"')
    return float(length)


def spoken(length: float) -> str:
    """The two largest units: "29m 58s", "1h", "2d 3h"."""
    rest = max(round(length), 0)
    parts: list[str] = []
    for unit, size in _UNITS.items():
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip() or "0s"
