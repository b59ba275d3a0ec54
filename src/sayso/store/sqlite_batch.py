"""Write a batch of changes to SQLite, with one statement per table.

Each statement gives up the GIL, and under load must queue for it behind every busy thread.
"""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from itertools import chain, compress
from typing import Any

from sayso.store.migrations import FORMAT, too_new
from sayso.store.rows import Changes, Key

Guard = tuple[Key, str | None]
_ROWS_PER_STATEMENT = 128
_GUARDS = {
    int: "(SELECT doc FROM sayso_actions WHERE id = ?) IS NOT ?",
    str: "(SELECT doc FROM sayso_state WHERE key = ?) IS NOT ?",
}
_ACTIONS = """
    INSERT INTO sayso_actions VALUES {} ON CONFLICT (id) DO UPDATE SET
        status = excluded.status, facet = excluded.facet, due_at = excluded.due_at,
        urgency = excluded.urgency, safety = excluded.safety, doc = excluded.doc"""
_EVENTS = "INSERT INTO sayso_events (action, number, body, details) VALUES {}"
_RECORDS = "REPLACE INTO sayso_state VALUES {}"
_TEXTS = "INSERT OR IGNORE INTO sayso_texts VALUES {}"


def apply(db: sqlite3.Cursor, batch: list[Changes]) -> list[bool]:
    """Call inside a write transaction. Says of each change whether its guards held."""
    if len(batch) == 1:
        merged = batch[0]
        if broken(db.execute, list(merged.guards.items())):
            return [False]
        written = [True]
    else:
        guards = {guard for changes in batch for guard in changes.guards.items()}
        merged, written = _merge(batch, broken(db.execute, sorted(guards, key=_is_record)))
    _insert(db, _ACTIONS, merged.actions)
    _insert(db, _EVENTS, merged.events)
    if merged.records:
        _insert(db, _RECORDS, [row for row in merged.records.items() if row[1] is not None])
        for key, doc in merged.records.items():
            if doc is None:
                db.execute("DELETE FROM sayso_state WHERE key = ?", (key,))
    if merged.texts:
        _insert(db, _TEXTS, list(merged.texts.items()))
    for key, body in merged.rewrites.items():
        if body is None:
            db.execute("DELETE FROM sayso_texts WHERE key = ?", (key,))
        else:
            db.execute("UPDATE sayso_texts SET body = ? WHERE key = ?", (body, key))
    for number in merged.purges:
        db.execute("UPDATE sayso_events SET details = NULL WHERE action = ?", (number,))
    return written


def _is_record(guard: Guard) -> bool:
    """Sorted by this, most batches can use a statement that has been compiled before."""
    return type(guard[0]) is str


def _merge(batch: list[Changes], stale: list[Guard]) -> tuple[Changes, list[bool]]:
    """As if one after the other: a change is also held against those before it in the batch."""
    merged, written, failed = Changes(), [], set(stale)
    latest: dict[Any, str | None] = {}
    for changes in batch:
        holds = all(
            latest[key] == doc if key in latest else (key, doc) not in failed
            for key, doc in changes.guards.items()
        )
        written.append(holds)
        if holds:
            latest |= {row[0]: row[-1] for row in changes.actions} | changes.records
            merged.actions += changes.actions
            merged.events += changes.events
            merged.records |= changes.records
            merged.texts |= changes.texts
            merged.rewrites |= changes.rewrites
            merged.purges += changes.purges
    return merged, written


def broken(run: Callable[[str, Sequence[Any]], Iterable[Any]], guards: list[Guard]) -> list[Guard]:
    if len(guards) > _ROWS_PER_STATEMENT:
        half = len(guards) // 2
        return broken(run, guards[:half]) + broken(run, guards[half:])
    kinds: tuple[type, ...] = tuple([type(key) for key, _ in guards])
    ((format, *differs),) = run(_guard_statement(kinds), sum(guards, ()))
    if format > FORMAT:
        raise too_new("The database", format)
    return list(compress(guards, differs))


def _insert(db: sqlite3.Cursor, template: str, rows: Sequence[tuple[Any, ...]]) -> None:
    if len(rows) > _ROWS_PER_STATEMENT:
        _insert(db, template, rows[: len(rows) // 2])
        _insert(db, template, rows[len(rows) // 2 :])
    elif rows:
        values = rows[0] if len(rows) == 1 else [*chain(*rows)]
        db.execute(_statement(template, len(rows), len(rows[0])), values)


@lru_cache(maxsize=4 * _ROWS_PER_STATEMENT)
def _guard_statement(kinds: tuple[type, ...]) -> str:
    """It reads the format too, so that no process writes to a store that has been upgraded."""
    return ", ".join(
        ["SELECT (SELECT max(version) FROM sayso_format)", *map(_GUARDS.__getitem__, kinds)]
    )


@lru_cache(maxsize=4 * _ROWS_PER_STATEMENT)
def _statement(template: str, rows: int, columns: int) -> str:
    return template.format(",".join([f"({','.join('?' * columns)})"] * rows))
