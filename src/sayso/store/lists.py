"""Lists of actions. Each page walks an index, so it costs the same at any size of store.

A list takes several statements, so it reads one snapshot. Otherwise an action that changed its
status between two of them would be missed, or found twice.
"""

import re
from collections.abc import Callable, Collection, Iterator, Set
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from msgspec import DecodeError, Struct, json

from sayso.core.action import Action
from sayso.core.errors import UsageError
from sayso.core.events import Event
from sayso.core.ids import action_id, action_number
from sayso.core.query import Order, Page
from sayso.core.status import NEEDS_PERSON, OPEN, Status
from sayso.store import facets, text_index
from sayso.store.base import Store
from sayso.store.facets import Facet
from sayso.store.large_arguments import DOC
from sayso.store.rows import decoded, skipping_damage
from sayso.store.text_index import EVERY_NUMBER, Bounds, Terms, tag

_SORT_COLUMNS = {"urgent": "urgency", "risk": "safety"}
_BRANCHES_PER_STATEMENT = 100
_MANY_MATCHES = 5000
_TRIED_PER_MATCH = 4
_decode_event = json.Decoder(Event).decode
_SortKey = tuple[float, int]
Branch = tuple[str, Any]
"""A test with one parameter, which an index can follow in order."""


class Filter(Struct, frozen=True):
    statuses: Collection[Status] = ()
    queues: Collection[str] | None = None
    except_queues: Set[str] = frozenset()
    except_agents: Collection[str] = ()
    agent: str | None = None
    tool: str | None = None
    run_key: str | None = None
    tenant: str | None = None
    """None leaves out no tenant."""
    naming: str | None = None
    """A whole string in the action's JSON. It spares `keep` the others, and needs no index."""
    terms: Terms | None = None
    """Narrows by the text index, which may let through more: `keep` has the last word."""
    numbers: Bounds = EVERY_NUMBER
    order: Order = "newest"
    keep: Callable[[Action], bool] | None = None

    @property
    def is_narrow(self) -> bool:
        """Whether it leaves out some facets."""
        named = self.statuses or self.except_queues or self.agent or self.tool or self.tenant
        return bool(named or self.except_agents) or self.queues is not None

    def allows(self, what: Action | Facet) -> bool:
        return (
            (not self.statuses or what.status in self.statuses)
            and (self.queues is None or what.queue in self.queues)
            and what.queue not in self.except_queues
            and what.agent not in self.except_agents
            and self.agent in (None, what.agent)
            and (self.tool is None or what.tool in (self.tool, ""))
        )


def page(store: Store, where: Filter, limit: int, cursor: str | None = None) -> Page:
    return store.snapshot(partial(_page, store, where, limit, cursor))


def _page(store: Store, where: Filter, limit: int, cursor: str | None) -> Page:
    found: list[Action] = []
    for position, action in _walk(store, where, _position(cursor), limit + 1):
        if len(found) == limit:
            return Page(found, cursor)
        found.append(action)
        cursor = _cursor(position)
    return Page(found)


def every(store: Store, where: Filter, most: int = 2**31) -> list[Action]:
    def read() -> list[Action]:
        found = _walk(store, where, None, min(most, 500))
        return [action for _, action in islice(found, most)]

    return store.snapshot(read)


def waiting_counts(store: Store, most: int, tenant: str | None = None) -> dict[str, int]:
    """How many actions need a person in each queue, counted up to `most`."""
    return store.snapshot(partial(_waiting_counts, store, most, tenant))


def _waiting_counts(store: Store, most: int, tenant: str | None) -> dict[str, int]:
    counts: dict[str, int] = {}
    index, test = "sayso_by_urgency", "urgency IS NOT NULL ORDER BY urgency"
    if tenant:
        index, test = "sayso_by_tenant", "tenant = ? AND urgency IS NOT NULL"
    for facet in facets.present(store, waiting=True, tenant=tenant):
        if room := most - counts.setdefault(facet.queue, 0):
            counts[facet.queue] += store.scan(
                f"SELECT count(*) FROM (SELECT 1 FROM sayso_actions {store.using(index)}"
                f" WHERE facet = ? AND {test} LIMIT ?) AS waiting",
                (facet.stored, *([tenant] if tenant else []), room),
            )[0][0]
    return {queue: count for queue, count in sorted(counts.items()) if count}


def open_in_run(store: Store, run_key: str, now: float) -> tuple[int, list[str]]:
    """How many are certainly open, and the ids of those that a due timer may have ended."""
    rows = store.scan(
        f"SELECT id, due_at FROM sayso_actions {store.using('sayso_by_run')}"
        f" WHERE run = ? AND status IN ({_marks(OPEN)})",
        (run_key, *map(str, OPEN)),
    )
    late = [action_id(number) for number, at in rows if at is not None and at <= now]
    return len(rows) - len(late), late


def due(store: Store, limit: int) -> list[tuple[int, float]]:
    """The (number, time) of the actions whose timers come next."""
    sql = "SELECT id, due_at FROM sayso_actions WHERE due_at IS NOT NULL ORDER BY due_at LIMIT ?"
    return store.scan(sql, (limit,))


def oldest(store: Store, after: int, limit: int, agent: str | None = None) -> list[Action]:
    test, values = ("AND agent = ?", [agent]) if agent else ("", [])
    sql = f"SELECT id, {DOC} FROM sayso_actions WHERE id > ? {test} ORDER BY id LIMIT ?"
    return [decoded(*row) for row in store.scan(sql, (after, *values, limit))]


def of_runs(store: Store, run_keys: Collection[str]) -> list[Action]:
    """The actions of up to 2,000 runs, oldest first."""
    table = f"sayso_actions {store.using('sayso_by_run')}"
    sql = f"SELECT id, {DOC} FROM {table} WHERE run IN ({_marks(run_keys)})"
    return [decoded(*row) for row in sorted(store.scan(sql, list(run_keys)))]


def by_id(store: Store, ids: Collection[str]) -> dict[str, Action]:
    """Up to 2,000 actions as they are stored. One that is gone or damaged is left out."""
    sql = f"SELECT id, {DOC} FROM sayso_actions WHERE id IN ({_marks(ids)})"
    found = {}
    for row in store.scan(sql, [action_number(id) for id in ids]):
        with skipping_damage():
            found[action_id(row[0])] = decoded(*row)
    return found


def chains(store: Store, ids: Collection[str]) -> dict[str | None, list[Event]]:
    """The events of up to 2,000 actions, without their details. A damaged one is left out."""
    sql = f"SELECT body FROM sayso_events WHERE action IN ({_marks(ids)}) ORDER BY action, number"
    found: dict[str | None, list[Event]] = {id: [] for id in ids}
    for (body,) in store.scan(sql, [action_number(id) for id in ids]):
        with suppress(DecodeError, KeyError):
            event = _decode_event(body)
            found[event.action].append(event)
    return found


def _cursor(position: _SortKey) -> str:
    return f"{position[0]!r}_{position[1]}"


def _position(cursor: str | None) -> _SortKey | None:
    if cursor is None:
        return None
    if match := re.fullmatch(r"(-?\d{1,20}(?:\.\d{1,20})?(?:e-\d\d)?)_(\d{1,19})", cursor):
        return float(match[1]), min(int(match[2]), 2**63 - 1)
    raise UsageError("That cursor did not come from this list. Start again from the first page.")


def _walk(
    store: Store, where: Filter, after: _SortKey | None, batch: int
) -> Iterator[tuple[_SortKey, Action]]:
    # A run is short, and has an index of its own.
    source = _Matches if where.terms and not where.run_key else _Branches
    read = source(store, where).rows
    while True:
        rows = read(after, batch)
        for value, number, doc in rows:
            action, after = decoded(number, doc), (value, number)
            is_within = where.tenant in (None, action.run.tenant)
            if is_within and where.allows(action) and (not where.keep or where.keep(action)):
                yield after, action
        if len(rows) < batch:
            return
        batch = min(batch * 4, 1000)


def facet_tags(action: Action) -> list[str]:
    """With these in its entry, the text index can apply the rest of a filter too."""
    tags = [tag(name, str(getattr(action, name))) for name in Facet._fields]
    return [*tags, tag("tenant", action.run.tenant)] if action.run.tenant else tags


class _Matches:
    """What the text index finds."""

    def __init__(self, store: Store, where: Filter) -> None:
        assert where.terms
        self._store, self._where, self._numbers = store, where, where.numbers
        self._column = _SORT_COLUMNS.get(where.order)
        choices = {
            "status": where.statuses or (NEEDS_PERSON if self._column else None),
            "queue": where.queues,
            "agent": where.agent and [where.agent],
            "tool": where.tool and [where.tool],
            "tenant": where.tenant and [where.tenant],
        }
        groups = [
            [tag(name, str(value)) for value in values] or [tag("nothing")]
            for name, values in choices.items()
            if values is not None
        ]
        barred = [tag("queue", name) for name in where.except_queues]
        self._terms = Terms([*where.terms.needed, *groups], barred)

    def rows(self, after: _SortKey | None, limit: int) -> list[Any]:
        store, column, (low, high) = self._store, self._column, self._numbers
        if column:
            sql, query = text_index.matching(store, self._terms)
            if len(first := self._first_of_many(sql, query, after, limit)) == limit:
                return first
            return store.scan(
                f"SELECT value, id, (SELECT {DOC} FROM sayso_actions WHERE id = chosen.id) FROM"
                f" (SELECT {column} AS value, id FROM sayso_actions {store.using('')}"
                f" WHERE id IN ({sql}) AND id BETWEEN ? AND ? AND ({column}, id) > (?, ?)"
                " ORDER BY value, id LIMIT ?) AS chosen ORDER BY value, id",
                (query, low, high, *(after or (-1.0, 0)), limit),
            )
        high = min(high, after[1] - 1) if after else high
        ids = text_index.newest(store, self._terms, (low, high), limit)
        sql = f"SELECT id, {DOC} FROM sayso_actions WHERE id IN ({_marks(ids)}) ORDER BY id DESC"
        return [(0.0, *row) for row in store.scan(sql, ids)]

    def _first_of_many(self, sql: str, query: str, after: _SortKey | None, limit: int) -> list[Any]:
        """Sorting all the matches of a common word is slow, and the first in line fill a page."""
        scan = self._store.scan
        if not scan(f"{sql} LIMIT 1 OFFSET {_MANY_MATCHES}", (query,)):
            return []
        first = _Branches(self._store, self._where).rows(after, limit * _TRIED_PER_MATCH)
        ids = [number for _, number, _ in first]
        found = {id for (id,) in scan(f"{sql} AND id IN ({_marks(ids)})", (query, *ids))}
        return [row for row in first if row[1] in found][:limit]


def _marks(values: Collection[Any]) -> str:
    return ",".join("?" * len(values)) or "NULL"


class _Branches:
    """Ordered branches of one index, which together hold all that a filter allows."""

    def __init__(self, store: Store, where: Filter) -> None:
        self._store = store
        self._column = _SORT_COLUMNS.get(where.order)
        self._tests: list[str] = [f"{self._column} IS NOT NULL"] if self._column else []
        self._values: list[Any] = []
        index = ""
        self._branches: list[Branch] = [("1 = ?", 1)]
        if where.run_key:
            index, self._branches = "sayso_by_run", [("run = ?", where.run_key)]
            if where.statuses:
                self._tests.append(f"status IN ({_marks(where.statuses)})")
                self._values += map(str, where.statuses)
        elif self._column or where.is_narrow:
            index = f"sayso_by_{self._column or 'facet'}"
            if tenant := where.tenant:
                index = "sayso_by_tenant"
                self._tests.append("tenant = ?")
                self._values.append(tenant)
            waiting = bool(self._column)
            present = facets.present(store, where.statuses, waiting=waiting, tenant=tenant)
            self._branches = [
                ("facet = ?", facet.stored) for facet in present if where.allows(facet)
            ]
        self._table = f"sayso_actions {store.using(index)}"
        if where.naming is not None:
            self._tests.append(f"replace({DOC}, ?, '') <> {DOC}")
            self._values.append(json.encode(where.naming).decode())
        if where.numbers != EVERY_NUMBER:
            self._tests.append("id BETWEEN ? AND ?")
            self._values += where.numbers

    def rows(self, after: _SortKey | None, limit: int) -> list[Any]:
        column, tests, values = self._column, [*self._tests], [*self._values]
        order = f"{column}, id" if column else "id DESC"
        if after:
            tests.append(f"({column}, id) > (?, ?)" if column else "id < ?")
            values += after if column else after[1:]
        found = []
        for start in range(0, len(self._branches), _BRANCHES_PER_STATEMENT):
            some = self._branches[start : start + _BRANCHES_PER_STATEMENT]
            merged = " UNION ALL ".join(
                f"SELECT * FROM (SELECT {column or '0.0'} AS value, id FROM {self._table}"
                f" WHERE {' AND '.join([test, *tests])} ORDER BY {order} LIMIT ?) AS branch"
                for test, _ in some
            )
            found += self._store.scan(
                f"SELECT value, id, (SELECT {DOC} FROM sayso_actions WHERE id = chosen.id)"
                f" FROM ({merged} ORDER BY {'value, id' if column else order} LIMIT ?) AS chosen",
                [*(item for _, value in some for item in (value, *values, limit)), limit],
            )
        rows = [(float(value), number, doc) for value, number, doc in found]
        return sorted(rows, reverse=not column)[:limit]
