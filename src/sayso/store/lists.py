"""Lists of actions. Each page walks an index, so it costs the same at any size of store.

A list takes several statements, so it reads one snapshot. Otherwise an action that changed its
status between two of them would be missed, or found twice.
"""

import re
from collections.abc import Callable, Collection, Iterator, Set
from functools import partial
from itertools import islice
from typing import Any

from msgspec import Struct, json

from sayso.core.action import Action
from sayso.core.errors import UsageError
from sayso.core.ids import action_id, action_number
from sayso.core.query import Order, Page
from sayso.core.status import Status
from sayso.store import facets
from sayso.store.base import Store
from sayso.store.facets import Facet
from sayso.store.rows import decoded, skipping_damage

_SORT_COLUMNS = {"urgent": "urgency", "risk": "safety"}
_BRANCHES_PER_STATEMENT = 100
STRETCHES = (500, 19_500)
"""No index can find words, so a search sifts this many actions, and then this many more."""
_SortKey = tuple[float, int]
Branch = tuple[str, Any]
"""A test with one parameter, which an index can follow in order."""


class Filter(Struct, frozen=True):
    statuses: Collection[Status] = ()
    queues: Collection[str] | None = None
    except_queues: Set[str] = frozenset()
    agent: str | None = None
    tool: str | None = None
    run_key: str | None = None
    search: str = ""
    order: Order = "newest"
    keep: Callable[[Action], bool] | None = None

    def allows(self, what: Action | Facet) -> bool:
        return (
            (not self.statuses or what.status in self.statuses)
            and (self.queues is None or what.queue in self.queues)
            and what.queue not in self.except_queues
            and self.agent in (None, what.agent)
            and (self.tool is None or what.tool in (self.tool, ""))
        )


def page(store: Store, where: Filter, limit: int, cursor: str | None = None) -> Page:
    """A page of a search may be short or empty and still have a next."""
    return store.snapshot(partial(_page, store, where, limit, cursor))


def _page(store: Store, where: Filter, limit: int, cursor: str | None) -> Page:
    found: list[Action] = []
    after, source = _position(cursor), _Branches(store, where)
    for stretch in STRETCHES:
        floor = source.floor(after, stretch)
        for position, action in source.walk(after, limit + 1, floor):
            if len(found) == limit:
                return Page(found, cursor)
            found.append(action)
            cursor = _cursor(position)
        if not floor:
            return Page(found)
        after = (0.0, floor)
    return Page(found, _cursor((0.0, floor)))


def every(store: Store, where: Filter, most: int = 2**31) -> list[Action]:
    def read() -> list[Action]:
        found = _Branches(store, where).walk(None, min(most, 500))
        return [action for _, action in islice(found, most)]

    return store.snapshot(read)


def waiting_counts(store: Store, most: int) -> dict[str, int]:
    """How many actions need a person in each queue, counted up to `most`."""
    return store.snapshot(partial(_waiting_counts, store, most))


def _waiting_counts(store: Store, most: int) -> dict[str, int]:
    counts: dict[str, int] = {}
    table = f"sayso_actions {store.using('sayso_by_urgency')}"
    for facet in facets.present(store, waiting=True):
        if room := most - counts.setdefault(facet.queue, 0):
            counts[facet.queue] += store.scan(
                f"SELECT count(*) FROM (SELECT 1 FROM {table}"
                " WHERE facet = ? AND urgency IS NOT NULL ORDER BY urgency LIMIT ?) AS waiting",
                (facet.stored, room),
            )[0][0]
    return dict(sorted(counts.items()))


def due(store: Store, limit: int) -> list[tuple[int, float]]:
    """The (number, time) of the actions whose timers come next."""
    sql = "SELECT id, due_at FROM sayso_actions WHERE due_at IS NOT NULL ORDER BY due_at LIMIT ?"
    return store.scan(sql, (limit,))


def oldest(store: Store, after: int, limit: int, agent: str | None = None) -> list[Action]:
    test, values = ("AND agent = ?", [agent]) if agent else ("", [])
    sql = f"SELECT id, doc FROM sayso_actions WHERE id > ? {test} ORDER BY id LIMIT ?"
    return [decoded(*row) for row in store.scan(sql, (after, *values, limit))]


def by_id(store: Store, ids: Collection[str]) -> dict[str, Action]:
    """Up to 2,000 actions as they are stored. One that is gone or damaged is left out."""
    sql = f"SELECT id, doc FROM sayso_actions WHERE id IN ({','.join('?' * len(ids)) or 'NULL'})"
    found = {}
    for row in store.scan(sql, [action_number(id) for id in ids]):
        with skipping_damage():
            found[action_id(row[0])] = decoded(*row)
    return found


def _cursor(position: _SortKey) -> str:
    return f"{position[0]!r}_{position[1]}"


def _position(cursor: str | None) -> _SortKey | None:
    if cursor is None:
        return None
    if match := re.fullmatch(r"(-?\d{1,20}(?:\.\d{1,20})?(?:e-\d\d)?)_(\d{1,19})", cursor):
        return float(match[1]), min(int(match[2]), 2**63 - 1)
    raise UsageError("That cursor did not come from this list. Start again from the first page.")


class _Branches:
    """Ordered branches of one index, which together hold all that a filter allows."""

    def __init__(self, store: Store, where: Filter) -> None:
        self._store, self._where = store, where
        self._column = _SORT_COLUMNS.get(where.order)
        self._tests: list[str] = [f"{self._column} IS NOT NULL"] if self._column else []
        self._values: list[Any] = []
        index = ""
        self._branches: list[Branch] = [("1 = ?", 1)]
        if where.run_key:
            index, self._branches = "sayso_by_run", [("run = ?", where.run_key)]
            if where.statuses:
                self._tests.append(f"status IN ({','.join('?' * len(where.statuses))})")
                self._values += map(str, where.statuses)
        elif self._column or where != Filter(search=where.search, keep=where.keep):
            index = f"sayso_by_{self._column or 'facet'}"
            present = facets.present(store, where.statuses, waiting=bool(self._column))
            self._branches = [
                ("facet = ?", facet.stored) for facet in present if where.allows(facet)
            ]
        self._table = f"sayso_actions {store.using(index)}"
        # The database narrows by the ASCII parts, whose case it can fold; `_mentions` decides.
        for part in re.findall(r"[a-z0-9]+", where.search.lower())[:8]:
            self._tests.append("lower(doc) LIKE ?")
            self._values.append(f"%{part}%")

    def floor(self, after: _SortKey | None, stretch: int) -> int:
        """The oldest action that a search sifts now, or 0 if it need not stop before the end."""
        if not self._where.search or self._column:
            return 0
        start, share = after[1] if after else 2**63 - 1, stretch // max(len(self._branches), 1)
        sql = (
            f"SELECT id FROM {self._table} WHERE {{}} AND id < ? ORDER BY id DESC LIMIT 1 OFFSET ?"
        )
        ends = (
            self._store.scan(sql.format(test), (value, start, max(share - 1, 0)))
            for test, value in self._branches
        )
        return max((id for end in ends for (id,) in end), default=0)

    def walk(
        self, after: _SortKey | None, batch: int, floor: int = 0
    ) -> Iterator[tuple[_SortKey, Action]]:
        where, words = self._where, self._where.search.casefold().split()
        while True:
            rows = self._rows(after, batch, floor)
            for value, number, doc in rows:
                action, after = decoded(number, doc), (value, number)
                wanted = where.allows(action) and (not words or _mentions(action, words))
                if wanted and (not where.keep or where.keep(action)):
                    yield after, action
            if len(rows) < batch:
                return
            batch = min(batch * 4, 1000)

    def _rows(self, after: _SortKey | None, limit: int, floor: int) -> list[Any]:
        column, tests, values = self._column, [*self._tests], [*self._values]
        order = f"{column}, id" if column else "id DESC"
        if after:
            tests.append(f"({column}, id) > (?, ?)" if column else "id < ?")
            values += after if column else after[1:]
        if floor:
            tests.append("id >= ?")
            values.append(floor)
        found = []
        for start in range(0, len(self._branches), _BRANCHES_PER_STATEMENT):
            some = self._branches[start : start + _BRANCHES_PER_STATEMENT]
            merged = " UNION ALL ".join(
                f"SELECT * FROM (SELECT {column or '0.0'} AS value, id FROM {self._table}"
                f" WHERE {' AND '.join([test, *tests])} ORDER BY {order} LIMIT ?) AS branch"
                for test, _ in some
            )
            found += self._store.scan(
                "SELECT value, id, (SELECT doc FROM sayso_actions WHERE id = chosen.id)"
                f" FROM ({merged} ORDER BY {'value, id' if column else order} LIMIT ?) AS chosen",
                [*(item for _, value in some for item in (value, *values, limit)), limit],
            )
        rows = [(float(value), number, doc) for value, number, doc in found]
        return sorted(rows, reverse=not column)[:limit]


def _mentions(action: Action, words: list[str]) -> bool:
    shown = (action.id, action.summary, action.tool, action.agent, action.run, action.arguments)
    text = json.encode((shown, action.reasoning, action.reason, action.decided_by)).decode()
    text = text.casefold()
    return all(json.encode(word).decode()[1:-1] in text for word in words)
