"""What one command writes, and what must still be true for it to be written."""

from typing import Any

from msgspec import Struct

ABSENT = 0
DEPLOYMENT = 0
"""Stands where an action's number would, in events that belong to no action."""


class Changes(Struct, array_like=True):
    token: int
    """Stamped on each row written. Random, so a row deleted and made again never matches."""
    record_guards: dict[str, int] = {}
    action_guards: dict[int, int] = {}
    inserts: list[tuple[Any, ...]] = []
    updates: list[tuple[Any, ...]] = []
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
