"""Copy a whole store into an empty one, of either kind. The text index fills itself again."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

from sayso.core.errors import UsageError
from sayso.store.base import SqlRow, Store

# Each table's first column is its key.
TABLES = {
    "sayso_actions": "id, agent, run, status, facet, due_at, urgency, safety, doc, tenant",
    "sayso_events": "position, action, number, body, details",
    "sayso_state": "key, doc",
    "sayso_texts": "key, body",
}
_BATCH = 100


def copy(source: Store, target: Store) -> None:
    """The target gets all of the source as it was at one moment, or nothing."""
    target.aside(lambda execute: source.snapshot(partial(_fill, source, target, execute)))


def _fill(source: Store, target: Store, execute: Callable[..., Any]) -> None:
    is_postgres = not target.has_fts5
    if is_postgres:
        execute(f"LOCK TABLE {', '.join(TABLES)} IN EXCLUSIVE MODE")
    if execute("SELECT 1 FROM sayso_events LIMIT 1").fetchall():
        raise UsageError(
            f"{target.url} is in use, and a restore replaces nothing. Give a new database."
        )
    for table, columns in TABLES.items():
        execute(f"DELETE FROM {table}")
        insert = f"INSERT INTO {table} ({columns}) {'OVERRIDING SYSTEM VALUE' * is_postgres} VALUES"
        for rows in _batches(source, table, columns):
            marks = [f"({', '.join('?' * len(row))})" for row in rows]
            execute(f"{insert} {', '.join(marks)}", list(chain(*rows)))
    if is_postgres:
        sequence = "pg_get_serial_sequence('sayso_events', 'position')"
        execute(f"SELECT setval({sequence}, max(position)) FROM sayso_events")


def _batches(store: Store, table: str, columns: str) -> Iterator[list[SqlRow]]:
    key = columns.partition(",")[0]
    select, order = f"SELECT {columns} FROM {table}", f"ORDER BY {key} LIMIT {_BATCH}"
    rows = store.scan(f"{select} {order}")
    while rows:
        yield rows
        rows = store.scan(f"{select} WHERE {key} > ? {order}", (rows[-1][0],))
