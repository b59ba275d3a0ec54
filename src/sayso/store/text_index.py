"""The database's own text index of actions: FTS5 on SQLite, and GIN on PostgreSQL.

It holds short hashes and no text, so both databases agree on what a word is, and a look-up gives
only candidates. It follows the audit log in transactions of its own, which no command waits for.
"""

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from functools import lru_cache, partial
from typing import Any, NamedTuple
from zlib import crc32

from sayso.core.dates import Span
from sayso.core.ids import key_of
from sayso.store.base import SqlRow, Store
from sayso.store.migrations import stored_format

Execute = Callable[..., Any]
Bounds = tuple[int, int]
"""The lowest and the highest number, both included."""
EVERY_NUMBER = (0, 2**63 - 1)
_HOUR = 3600
_EVENTS_PER_PART = 1000
"""A busy hour is kept in parts, so that a span which begins in it need not sift all of it."""
_ROWS_PER_STATEMENT = 400
_NEWEST = 2000
_PAGES_PER_MERGE = 500
_WIDEN = """
    INSERT INTO sayso_hours AS old VALUES (?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (kind, hour, part) DO UPDATE SET
        low = {0}(old.low, excluded.low), high = {1}(old.high, excluded.high),
        earliest = {0}(old.earliest, excluded.earliest),
        latest = {1}(old.latest, excluded.latest)"""


class Terms(NamedTuple):
    """An entry matches if it has one term of each group in `needed`, and none of `barred`."""

    needed: list[Collection[str]]
    barred: Collection[str] = ()


def terms_of(words: Iterable[str]) -> list[str]:
    return [f"{crc32(word.encode()):08x}" for word in words]


@lru_cache(maxsize=4096)
def tag(name: str, value: str = "") -> str:
    """The term for a fact about an action. It is longer than a word's, so it equals none."""
    return key_of(name, value)[:14]


def position(store: Store) -> int:
    """The last event that the index has taken in."""
    found: int = store.scan("SELECT position FROM sayso_indexed")[0][0]
    return found


def advance(
    store: Store,
    stretch: Bounds,
    entries: Mapping[int, list[str]],
    times: Mapping[str, Iterable[tuple[int, float]]],
    settled: Iterable[tuple[str, str]],
) -> None:
    """Move from one position to another, unless someone else has moved on from the first.

    `times` has the (number, time) of actions and of events. The `settled` records are deleted.
    """
    id, value = ("rowid", "?") if store.has_fts5 else ("id", "CAST(? AS tsvector)")
    rows = [(number, " ".join(terms)) for number, terms in sorted(entries.items())]
    part = stretch[0] // _EVENTS_PER_PART
    hours = [row for kind, timed in times.items() for row in _hours(kind, part, timed)]

    def write(execute: Execute) -> None:
        stored_format(execute, store.url)
        moved = execute("UPDATE sayso_indexed SET position = ? WHERE position = ?", stretch[::-1])
        if not moved.rowcount:
            return
        for start in range(0, len(rows), _ROWS_PER_STATEMENT):
            some = rows[start : start + _ROWS_PER_STATEMENT]
            marks, pairs = ",".join("?" * len(some)), ",".join([f"(?, {value})"] * len(some))
            execute(f"DELETE FROM sayso_terms WHERE {id} IN ({marks})", [row[0] for row in some])
            execute(
                f"INSERT INTO sayso_terms ({id}, terms) VALUES {pairs}",
                [item for row in some for item in row],
            )
        ends = ("min", "max") if store.has_fts5 else ("least", "greatest")
        for row in hours:
            execute(_WIDEN.format(*ends), row)
        for record in settled:
            execute("DELETE FROM sayso_state WHERE key = ? AND doc = ?", record)

    store.aside(write)


def _hours(kind: str, part: int, timed: Iterable[tuple[int, float]]) -> Iterator[SqlRow]:
    by_hour: dict[int, list[tuple[int, float]]] = {}
    for number, at in timed:
        by_hour.setdefault(int(at // _HOUR), []).append((number, at))
    for hour, some in by_hour.items():
        numbers, times = zip(*some, strict=True)
        yield kind, hour, part, min(numbers), max(numbers), min(times), max(times)


def bounds(store: Store, kind: str, span: Span) -> Bounds:
    """The numbers between which a span's actions or events all lie, even if a clock went back."""
    [(low, high)] = store.scan(
        "SELECT min(low), max(high) FROM sayso_hours"
        " WHERE kind = ? AND hour BETWEEN ? AND ? AND latest >= ? AND earliest < ?",
        (kind, int(span.start // _HOUR), int(span.end // _HOUR), *span),
    )
    return (1, 0) if low is None else (low, high)


def matching(store: Store, terms: Terms) -> tuple[str, str]:
    """A SELECT of the ids that match, and its one parameter."""
    if store.has_fts5:
        sql = "SELECT rowid AS id FROM sayso_terms WHERE sayso_terms MATCH ?"
        either, both, without = " OR ", " AND ", " NOT "
    else:
        sql = "SELECT id FROM sayso_terms WHERE terms @@ CAST(? AS tsquery)"
        either, both, without = "|", "&", "&!"
    needed = both.join(f"({either.join(group)})" for group in terms.needed)
    return sql, without.join([f"({needed})", *terms.barred])


def newest(store: Store, terms: Terms, within: Bounds, limit: int) -> list[int]:
    sql, query = matching(store, terms)
    if store.has_fts5:
        sql += " AND rowid BETWEEN ? AND ? ORDER BY rowid DESC LIMIT ?"
        return [id for (id,) in store.scan(sql, (query, *within, limit))]
    # GIN has no order, so it must read all the matches. Reading as many of the newest entries costs
    # no more, and ends as soon as the page is full.
    [(plans,)] = store.scan(f"EXPLAIN (FORMAT JSON) {sql}", (query,))
    window = max(int(plans[0]["Plan"]["Plan Rows"]), _NEWEST)
    rows = store.scan(
        "SELECT id FROM (SELECT id, terms FROM sayso_terms WHERE id BETWEEN ? AND ?"
        f" ORDER BY id DESC LIMIT {window}) AS newest"
        " WHERE terms @@ CAST(? AS tsquery) ORDER BY id DESC LIMIT ?",
        (*within, query, limit),
    )
    if len(rows) < limit:
        # The sum keeps the planner from walking the whole table by id in search of a rare word.
        sql += " AND id BETWEEN ? AND ? ORDER BY id + 0 DESC LIMIT ?"
        rows = store.scan(sql, (query, *within, limit))
    return [id for (id,) in rows]


def compact(store: Store) -> None:
    """Drop the terms of replaced entries, which FTS5 only marks. PostgreSQL's vacuum does this."""

    def merge(pages: int, execute: Execute) -> bool:
        [(before,)] = execute("SELECT total_changes()")
        execute("INSERT INTO sayso_terms (sayso_terms, rank) VALUES ('merge', ?)", (pages,))
        [(after,)] = execute("SELECT total_changes()")
        return bool(after - before > 1)

    # The first step is negative, which takes in every segment.
    pages = -_PAGES_PER_MERGE
    while store.has_fts5 and store.aside(partial(merge, pages)):
        pages = _PAGES_PER_MERGE
        # SQLite's lock has no queue, so other processes get to commit only in a gap.
        time.sleep(0.02)
