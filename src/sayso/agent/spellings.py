"""One value can be written in several ways. Money keeps the digits that it was written with.

JSON parsers read `19.90` as a float, which drops the zero and any digit after the seventeenth. So
the agent reads each such numeral as `Raw` text first, and passes that text to a `Decimal`.
"""

import re
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

from msgspec import Raw

_NUMERAL = re.compile(r"-?\d+(\.\d+)?(E[-+]\d+)?")
_MOST_ZEROS = 100


def plain_digits(number: Decimal) -> str:
    """`50000` and not `5E+4`, unless that would take a page of zeros."""
    return format(number, "f") if abs(number.adjusted()) <= _MOST_ZEROS else str(number)


def with_written_decimals(written: Any, stored: Any) -> Any:
    """The written arguments, with a numeral as text wherever validation stored it as a decimal."""
    if isinstance(written, dict) and isinstance(stored, dict):
        return {key: with_written_decimals(item, stored.get(key)) for key, item in written.items()}
    if isinstance(written, list) and isinstance(stored, list) and stored:
        # A set may have fewer items than were written, and all of its items have one type.
        pairs = ((item, stored[min(n, len(stored) - 1)]) for n, item in enumerate(written))
        return [with_written_decimals(*pair) for pair in pairs]
    if isinstance(written, Raw) and isinstance(stored, str) and _NUMERAL.fullmatch(stored):
        return bytes(written).decode()
    return written


def float_if_exact(numeral: str) -> float | str:
    """A numeral stays text if a float would change its value."""
    with suppress(ArithmeticError):
        if Decimal(repr(float(numeral))) == Decimal(numeral):
            return float(numeral)
    return numeral


def means_the_same(stored: Any, read_as: Any) -> bool:
    """Whether the tool's types changed no more than the spelling of decimals and times.

    A reviewer types a decimal as a number, and an older store may hold one with an exponent.
    A list or a table that a reviewer left blank may come back empty: no schema has that default.
    """
    if isinstance(stored, dict) and isinstance(read_as, dict):
        return all(
            means_the_same(stored[name], item) if name in stored else item in ([], {})
            for name, item in read_as.items()
        ) and (stored.keys() <= read_as.keys())
    if isinstance(stored, list) and isinstance(read_as, list):
        return len(stored) == len(read_as) and all(map(means_the_same, stored, read_as))
    if stored == read_as or type(read_as) is not str:
        return bool(stored == read_as)
    try:
        if type(stored) in (int, float) or (_NUMERAL.fullmatch(stored) and "E" in stored):
            return Decimal(str(stored)) == Decimal(read_as)
        typed, read = datetime.fromisoformat(stored), datetime.fromisoformat(read_as)
    except (ArithmeticError, TypeError, ValueError):
        return False
    return typed.isoformat() == read.isoformat()


def altered(stored: Any, read_as: Any) -> list[str]:
    """The path to the first value that does not mean the same."""
    if type(stored) is type(read_as) is list and len(stored) == len(read_as):
        stored, read_as = dict(enumerate(stored)), dict(enumerate(read_as))
    if type(stored) is type(read_as) is dict:
        for name in stored | read_as:
            old, new = ({name: form[name]} if name in form else {} for form in (stored, read_as))
            if not means_the_same(old, new):
                return [str(name), *altered(old.get(name), new.get(name))]
    return []


def with_shown_values(sent: Any, shown: Any, read_as: Any) -> Any:
    """What was sent, with the value that was shown wherever the tool now reads another."""
    forms = (sent, shown, read_as)
    if all(isinstance(form, dict) for form in forms):
        return sent | {
            name: with_shown_values(sent.get(name), item, read_as.get(name))
            for name, item in shown.items()
            if not means_the_same(item, read_as.get(name))
        }
    if all(isinstance(form, list) and len(form) == len(shown) for form in (shown, sent, read_as)):
        return list(map(with_shown_values, *forms))
    return sent if means_the_same(shown, read_as) else shown
