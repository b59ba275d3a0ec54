"""An action's facet: its status, queue, agent and tool, as one indexed value.

A store has few distinct facets, however many actions. A list picks those that its filters allow,
and merges their stretches of the index.
"""

from collections.abc import Collection
from typing import NamedTuple

from sayso.core.status import NEEDS_PERSON
from sayso.store.base import Store
from sayso.store.rows import SEPARATOR


class Facet(NamedTuple):
    status: str
    queue: str
    agent: str
    tool: str
    """Empty for a tool that does not exist: a model can invent any number of those."""

    @property
    def stored(self) -> str:
        return SEPARATOR.join(self)


def present(
    store: Store,
    statuses: Collection[str] = (),
    *,
    waiting: bool = False,
    tenant: str | None = None,
) -> list[Facet]:
    """The facets in use. It hops from one to the next in an index, and reads no action."""
    index, test = (
        ("sayso_by_urgency", "urgency IS NOT NULL") if waiting else ("sayso_by_facet", "1=1")
    )
    whose = [] if tenant is None else [tenant]
    if whose:
        index, test = "sayso_by_tenant", "tenant = ?"
        if waiting and not (statuses := NEEDS_PERSON.intersection(statuses or NEEDS_PERSON)):
            return []
    first = f"SELECT min(facet) FROM sayso_actions {store.using(index)} WHERE {test}"
    spans = [(f"{status}{SEPARATOR}", f"{status} ") for status in set(statuses)] or [("", "~")]
    starts = f"SELECT ({first} AND facet > ? AND facet < ?), CAST(? AS TEXT) UNION ALL " * len(
        spans
    )
    rows = store.scan(
        f"WITH RECURSIVE hop(name, stop) AS ({starts}"
        f"SELECT ({first} AND facet > name AND facet < stop), stop FROM hop WHERE name IS NOT NULL)"
        " SELECT name FROM hop WHERE name IS NOT NULL",
        [*(value for start, stop in spans for value in (*whose, start, stop, stop)), *whose],
    )
    return [Facet(*name.split(SEPARATOR, 3)) for (name,) in rows]
