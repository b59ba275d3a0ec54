"""Check and write one command's changes in SQLite."""

import sqlite3
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from sayso.store.migrations import FORMAT, too_new
from sayso.store.rows import DEPLOYMENT, NULL, Changes, Key

_GUARDS_PER_STATEMENT = 128
_NEWER_FORMAT = f"SELECT version FROM sayso_format WHERE version > {FORMAT}"
_BROKEN = {
    int: "SELECT 0 WHERE (SELECT doc FROM sayso_actions WHERE id = ?) IS NOT ?",
    str: "SELECT 0 WHERE (SELECT doc FROM sayso_state WHERE key = ?) IS NOT ?",
}
_ACTION = """
    INSERT INTO sayso_actions (id, agent, run, status, facet, due_at, urgency, safety, tenant, doc)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE SET
        status = excluded.status, facet = excluded.facet, due_at = excluded.due_at,
        urgency = excluded.urgency, safety = excluded.safety, tenant = excluded.tenant,
        doc = excluded.doc"""
_EVENT = "INSERT INTO sayso_events (action, number, body, details) VALUES (?, ?, ?, ?)"
_BLANK = f"UPDATE sayso_events SET details = NULL WHERE action = {DEPLOYMENT} AND number = ?"


def apply(db: sqlite3.Cursor, changes: Changes) -> bool:
    """Call inside a write transaction. Returns False, and writes nothing, if a guard fails."""
    if not holds(db.execute, changes.guards):
        return False
    for row in changes.actions:
        db.execute(_ACTION, row)
    for event in changes.events:
        db.execute(_EVENT, event)
    for key, doc in changes.records.items():
        if doc is None:
            db.execute("DELETE FROM sayso_state WHERE key = ?", (key,))
        else:
            db.execute("REPLACE INTO sayso_state VALUES (?, ?)", (key, doc))
    if changes.texts:
        db.executemany("INSERT OR IGNORE INTO sayso_texts VALUES (?, ?)", changes.texts.items())
    for key, body in changes.rewrites.items():
        if body is None:
            db.execute("DELETE FROM sayso_texts WHERE key = ?", (key,))
        else:
            db.execute("UPDATE sayso_texts SET body = ? WHERE key = ?", (body, key))
    for number in changes.purges:
        db.execute("UPDATE sayso_events SET details = NULL WHERE action = ?", (number,))
    for number in changes.blanks:
        db.execute(_BLANK, (number,))
    return True


def holds(run: Callable[..., Iterable[Any]], guards: dict[Key, str | None]) -> bool:
    """Whether these rows are as they were read. Raises if a newer sayso has upgraded the store."""
    if len(guards) > _GUARDS_PER_STATEMENT:
        pairs = list(guards.items())
        return holds(run, dict(pairs[::2])) and holds(run, dict(pairs[1::2]))
    values: list[Any] = []
    for key, doc in guards.items():
        values += key, NULL if doc is None else doc
    for (newer_format,) in run(_statement(*map(type, guards)), values):
        if newer_format:
            raise too_new("The database", newer_format)
        return False
    return True


@lru_cache(maxsize=512)
def _statement(*kinds: type) -> str:
    """One statement for all guards, which gives a row only if something is amiss."""
    return " UNION ALL ".join([_NEWER_FORMAT, *(_BROKEN[kind] for kind in kinds)])
