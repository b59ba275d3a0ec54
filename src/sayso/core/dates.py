"""Stretches of time, from the dates and times that people write."""

from datetime import UTC, date, datetime
from typing import NamedTuple

from sayso.core.errors import UsageError

_DAY = 86400
_FAR = 2.0**40


class Span(NamedTuple):
    start: float = -_FAR
    end: float = _FAR
    """The first moment that is outside it."""

    def holds(self, at: float) -> bool:
        return self.start <= at < self.end


ALWAYS = Span()


def span(since: str | None, until: str | None) -> Span:
    """A date stands for its whole day. A date or time with no offset is in UTC."""
    start = _moment("since", since, 0) if since else ALWAYS.start
    end = _moment("until", until, _DAY) if until else ALWAYS.end
    if start >= end:
        raise UsageError(f"`since` ({since}) has to come before `until` ({until}).")
    return Span(start, end)


def _moment(name: str, text: str, into_day: float) -> float:
    try:
        moment = datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise UsageError(
            f"`{name}` is a date or a time, such as 2027-01-31, 2027-01-31T14:30 or "
            f"2027-01-31T14:30+01:00, and not {text!r:.60}."
        ) from None
    at = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    try:
        date.fromisoformat(text.strip().upper())
    except ValueError:
        return at
    return at + into_day


def iso(at: float) -> str:
    return datetime.fromtimestamp(at, UTC).isoformat(timespec="milliseconds")
