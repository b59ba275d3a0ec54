"""What one command writes, and what must still be true for it to be written."""

from typing import Any

from msgspec import Struct

Key = str | int
"""A record's key, or an action's number."""
DEPLOYMENT = 0
"""Stands where an action's number would, in events that belong to no action."""


class Changes(Struct):
    guards: dict[Key, str | None] = {}
    """The JSON that the command read, or None where it found nothing.

    Comparing content, and not a version, also notices a row that was changed by hand.
    """
    actions: list[tuple[Any, ...]] = []
    """Whole rows, each beginning with its number and ending with its JSON."""
    events: list[tuple[int, int, str, str]] = []
    records: dict[str, str | None] = {}
    """None deletes."""
    texts: dict[str, str] = {}
    """Written only if absent."""
    rewrites: dict[str, str | None] = {}
    """Texts to replace, or with None to delete."""
    purges: list[int] = []
    """Actions whose events lose their details."""
    synced: bool = True
    erases: bool = False
    """It removes something private, of which no old copy should stay in a journal."""
