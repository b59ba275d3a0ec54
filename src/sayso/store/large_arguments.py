"""Large arguments are stored once, apart from the action's row, which every step rewrites.

A reader selects `DOC` in place of `doc`, and so gets both in one consistent read. The row's digest
binds the arguments, so a command guards only the row.
"""

from typing import Any

from msgspec.structs import replace

from sayso.core.action import Action
from sayso.store.rows import LARGE, SEPARATOR, Changes, encode

DOC = (
    f"doc || coalesce('{SEPARATOR}' || "
    "(SELECT body FROM sayso_texts WHERE key = sayso_actions.id || '/arguments'), '')"
)


def set_apart(changes: Changes, number: int, action: Action, before: Action | None) -> Action:
    """What goes into the row. `before` is the action as it was read, if it was stored apart."""
    key, both = f"{number}/arguments", (action.arguments, action.proposed)
    if not (before and before.digest == action.digest and _are_those_of(before, *both)):
        body = encode(both).decode()
        if len(body) <= LARGE:
            if before:
                changes.rewrites[key] = None
            return action
        if before:
            changes.rewrites[key] = body
        else:
            changes.texts[key] = body
    return replace(action, arguments={}, proposed=None)


def _are_those_of(action: Action, arguments: Any, proposed: Any) -> bool:
    return action.arguments is arguments and action.proposed is proposed
