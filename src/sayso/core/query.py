"""The orders of a list of actions, and one page of it."""

from typing import Literal

from msgspec import Struct

from sayso.core.action import Action

Order = Literal["newest", "urgent", "risk"]
"""The last two list only the actions that need a person."""


class Page(Struct, frozen=True):
    actions: list[Action]
    next: str | None = None
    """The cursor of the following page."""
