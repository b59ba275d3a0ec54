"""Lists of actions. Each page walks an index, so it costs the same at any size of store."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import Any

from msgspec import json

from sayso.core.action import Action
from sayso.core.errors import StoreError, UsageError
from sayso.core.ids import action_number
from sayso.core.query import Order, Page
from sayso.core.status import Status
from sayso.store.base import Store, log
from sayso.store.rows import decoded

_SORT_COLUMNS = {"urgent": "urgency", "risk": "safety"}
_QUEUES_PER_STATEMENT = 100
STRETCHES = (500, 19_500)
"""How many actions a page sifts for what no index can find. The first stretch mostly fills it."""
Position = tuple[float, int]


@dataclass(frozen=True)
class Filter:
    statuses: Collection[Status] = ()
    queues: Collection[str] | None = None
    except_queues: Collection[str] = ()
    agent: str | None = None
    tool: str | None = None
    run_key: str | None = None
    search: str = ""
    order: Order = "newest"
    keep: Callable[[Action], bool] | None = None


def page(store: Store, where: Filter, limit: int, cursor: str | None = None) -> Page:
    """A page of a search may be short or empty and still have a next."""
    found: list[Action] = []
    after = _position(cursor)
    for stretch in STRETCHES:
        floor = _floor(store, where, after, stretch)
        for position, action in _walk(store, where, after, limit + 1, floor):
            if len(found) == limit:
                return Page(found, cursor)
            found.append(action)
            cursor = _cursor(position)
        if not floor:
            return Page(found)
        after = (0.0, floor)
    return Page(found, _cursor((0.0, floor)))


def every(store: Store, where: Filter) -> Iterator[Action]:
    return (action for _, action in _walk(store, where, None, 500))


def waiting_queues(store: Store) -> list[str]:
    """Hops from queue to queue in the index, without reading what waits in them."""
    first = "SELECT min(queue) FROM sayso_actions {} WHERE urgency IS NOT NULL"
    first = first.format(store.using("sayso_by_urgency"))
    rows = store.scan(
        f"WITH RECURSIVE hop(name) AS (SELECT ({first}) UNION ALL"
        f" SELECT ({first} AND queue > name) FROM hop WHERE name IS NOT NULL)"
        " SELECT name FROM hop WHERE name IS NOT NULL"
    )
    return [name for (name,) in rows]


def waiting_count(store: Store, queue: str, most: int) -> int:
    count: int = store.scan(
        f"SELECT count(*) FROM (SELECT 1 FROM sayso_actions {store.using('sayso_by_urgency')}"
        " WHERE queue = ? AND urgency IS NOT NULL ORDER BY urgency LIMIT ?) AS waiting",
        (queue, most),
    )[0][0]
    return count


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
        try:
            action = decoded(*row)
            found[action.id] = action
        except StoreError as error:
            log.error("%s", error)
    return found


def has_unpurged(store: Store, run_key: str, except_numbers: Collection[int]) -> bool:
    """Purges go from old to new, so looking from the newest soon finds one."""
    found = _walk(store, Filter(run_key=run_key), None, 4)
    return any(not action.purged and number not in except_numbers for (_, number), action in found)


def _cursor(position: Position) -> str:
    return f"{position[0]!r}_{position[1]}"


def _position(cursor: str | None) -> Position | None:
    if cursor is None:
        return None
    if match := re.fullmatch(r"(-?\d{1,20}(?:\.\d{1,20})?(?:e-\d\d)?)_(\d{1,19})", cursor):
        return float(match[1]), min(int(match[2]), 2**63 - 1)
    raise UsageError("That cursor did not come from this list. Start again from the first page.")


def _floor(store: Store, where: Filter, after: Position | None, stretch: int) -> int:
    """The oldest action of the stretch, or 0 for all. Only history grows without end."""
    sifts = where.search or where.queues is not None or where.except_queues
    if not sifts or where.order != "newest":
        return 0
    index = _index_for(where)
    branches: dict[str, tuple[str, Collection[Any]]] = {
        "sayso_by_run": ("run", [where.run_key]),
        "sayso_by_status": ("status", set(map(str, where.statuses))),
        "sayso_by_tool": ("tool", [where.tool]),
        "sayso_by_agent": ("agent", [where.agent]),
    }
    column, values = branches.get(index, ("1", [1]))
    sql = (
        f"SELECT id FROM sayso_actions {store.using(index)} WHERE {column} = ? AND id < ?"
        f" ORDER BY id DESC LIMIT 1 OFFSET {stretch - 1}"
    )
    start = after[1] if after else 2**63 - 1
    return max((id for value in values for (id,) in store.scan(sql, (value, start))), default=0)


def _walk(
    store: Store, where: Filter, after: Position | None, batch: int, floor: int = 0
) -> Iterator[tuple[Position, Action]]:
    words = where.search.casefold().split()
    while True:
        rows = _rows(store, where, after, batch, floor)
        for value, number, doc in rows:
            action, after = decoded(number, doc), (value, number)
            if (not words or _mentions(action, words)) and (not where.keep or where.keep(action)):
                yield after, action
        if len(rows) < batch:
            return
        batch = min(batch * 4, 1000)


def _mentions(action: Action, words: list[str]) -> bool:
    shown = (action.id, action.summary, action.tool, action.agent, action.run, action.arguments)
    text = json.encode((shown, action.reasoning, action.reason, action.decided_by)).decode()
    text = text.casefold()
    return all(json.encode(word).decode()[1:-1] in text for word in words)


def _rows(store: Store, where: Filter, after: Position | None, limit: int, floor: int) -> list[Any]:
    """One ordered branch per queue or status, each from its own index, merged."""
    tests, values = _tests(where)
    column = _SORT_COLUMNS.get(where.order)
    branches: list[tuple[str, Any]] = [("1 = ?", 1)]
    if column:
        index, order = f"sayso_by_{column}", f"{column}, id"
        queues = waiting_queues(store) if where.queues is None else where.queues
        branches = [("queue = ?", queue) for queue in set(queues) - set(where.except_queues)]
        tests.append(f"{column} IS NOT NULL")
        if after:
            tests.append(f"({column}, id) > (?, ?)")
            values += after
    else:
        index, order = _index_for(where), "id DESC"
        if index == "sayso_by_status":
            branches = [("status = ?", str(status)) for status in set(where.statuses)]
        if after:
            tests.append("id < ?")
            values.append(after[1])
        if floor:
            tests.append("id >= ?")
            values.append(floor)
    found = []
    for start in range(0, len(branches), _QUEUES_PER_STATEMENT):
        some = branches[start : start + _QUEUES_PER_STATEMENT]
        merged = " UNION ALL ".join(
            f"SELECT * FROM (SELECT {column or '0.0'} AS value, id FROM sayso_actions"
            f" {store.using(index)} WHERE {' AND '.join([test, *tests])} ORDER BY {order} LIMIT ?)"
            " AS branch"
            for test, _ in some
        )
        found += store.scan(
            "SELECT value, id, (SELECT doc FROM sayso_actions WHERE id = chosen.id)"
            f" FROM ({merged} ORDER BY {'value, id' if column else order} LIMIT ?) AS chosen",
            [*(item for _, value in some for item in (value, *values, limit)), limit],
        )
    rows = [(float(value), number, doc) for value, number, doc in found]
    return sorted(rows, reverse=not column)[:limit]


def _index_for(where: Filter) -> str:
    if where.run_key:
        return "sayso_by_run"
    if where.statuses and not (where.tool and Status.SUCCEEDED in where.statuses):
        return "sayso_by_status"
    return "sayso_by_tool" if where.tool else "sayso_by_agent" if where.agent else ""


def _tests(where: Filter) -> tuple[list[str], list[Any]]:
    tests, values = [], []
    for column, value in (("agent", where.agent), ("tool", where.tool), ("run", where.run_key)):
        if value is not None:
            tests.append(f"{column} = ?")
            values.append(value)
    for column, choices in (("status", where.statuses or None), ("queue", where.queues)):
        if choices is not None:
            tests.append(f"{column} IN ({','.join('?' * len(choices)) or 'NULL'})")
            values += map(str, choices)
    tests += ["queue <> ?"] * len(where.except_queues)
    values += where.except_queues
    # The database narrows by the ASCII parts, whose case it can fold; `_mentions` decides.
    for part in re.findall(r"[a-z0-9]+", where.search.lower())[:8]:
        tests.append("lower(doc) LIKE ?")
        values.append(f"%{part}%")
    return tests, values
