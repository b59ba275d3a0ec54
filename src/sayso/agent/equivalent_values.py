"""A reviewer may spell a value differently from the tool's types, and mean the same."""

from datetime import datetime
from decimal import Decimal
from typing import Any


def means_the_same(stored: Any, read_as: Any) -> bool:
    """Equal, but for a `Decimal` typed as a number, and the many ways to write one time."""
    if isinstance(stored, dict) and isinstance(read_as, dict):
        return stored.keys() == read_as.keys() and all(
            means_the_same(item, read_as[name]) for name, item in stored.items()
        )
    if isinstance(stored, list) and isinstance(read_as, list):
        return len(stored) == len(read_as) and all(map(means_the_same, stored, read_as))
    if stored == read_as or type(read_as) is not str:
        return bool(stored == read_as)
    try:
        if type(stored) in (int, float):
            return Decimal(str(stored)) == Decimal(read_as)
        typed, read = datetime.fromisoformat(stored), datetime.fromisoformat(read_as)
    except (ArithmeticError, TypeError, ValueError):
        return False
    return typed.isoformat() == read.isoformat()
