"""The orders of a list of actions, and one page of it."""

from collections.abc import Iterable
from typing import Literal, get_args

from msgspec import Struct

from sayso.core.action import Action
from sayso.core.errors import UsageError
from sayso.core.text import not_one_of

Order = Literal["newest", "urgent", "risk"]
"""The last two list only the actions that need a person."""
Conclusion = Literal[
    "approved",
    "edited",
    "rejected",
    "completed",
    "expired",
    "automatic",
    "planned",
    "confirmed",
    "declined",
    "unanswered",
    "spot_passed",
    "spot_failed",
]
"""What the rates count a call as."""


def conclusions(given: Iterable[str]) -> tuple[Conclusion, ...]:
    """Read names that commas may join."""
    known: dict[str, Conclusion] = {name: name for name in get_args(Conclusion)}
    names = [name.strip() for some in given for name in some.split(",")]
    for name in set(names) - known.keys():
        raise UsageError(not_one_of("way to end", name, known))
    return tuple(known[name] for name in names)


class Page(Struct, frozen=True):
    actions: list[Action]
    next: str | None = None
    """The cursor of the following page."""
