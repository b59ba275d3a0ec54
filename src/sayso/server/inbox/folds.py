"""Fold the calls of an agent or run that fills a page, so that the others stay in sight."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from sayso.core.action import Action
from sayso.core.query import Page

_FLOOD = 15
_KEPT = 3
_MOST_FOLDS = 5


class Fold(NamedTuple):
    agent: str
    run: str | None
    """None if all the agent's runs are folded."""


def folded(read: Callable[..., Page]) -> tuple[Page, dict[str, Fold]]:
    """The page, and each fold by the id of the row that it follows."""
    page = read()
    rows, folds = page.actions, dict[str, Fold]()
    without: dict[str, tuple[str, ...]] = {"except_agents": (), "except_runs": ()}
    while page.next and len(folds) < _MOST_FOLDS:
        floods = _floods(page.actions)
        for field, (name, _) in floods.items():
            wider = without | {field: (*without[field], name)}
            if (rest := read(**wider)).actions:
                break
        else:
            break  # Nothing is buried.
        flood = floods[field][1]
        page, without, hidden = rest, wider, {action.id for action in flood[_KEPT:]}
        last = flood[_KEPT - 1]
        folds[last.id] = Fold(last.agent, last.run.id if field == "except_runs" else None)
        # What the new page adds comes later in the order than all that was listed.
        rows = [*{one.id: one for one in (*rows, *rest.actions) if one.id not in hidden}.values()]
    return Page(rows, page.next), folds


def _floods(actions: list[Action]) -> dict[str, tuple[str, list[Action]]]:
    """A run comes before its agent, so that the agent's other runs stay in sight if they can."""
    found = {}
    for field, names in (
        ("except_runs", [action.run_key for action in actions]),
        ("except_agents", [action.agent for action in actions]),
    ):
        name, count = Counter(names).most_common(1)[0]
        if count > _FLOOD:
            found[field] = name, [a for a, n in zip(actions, names, strict=True) if n == name]
    return found
