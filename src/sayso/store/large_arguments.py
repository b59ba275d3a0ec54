"""Large arguments are stored once, apart from the action's row, which every step rewrites.

A reader selects `DOC` in place of `doc`, and so gets both in one consistent read. The row's digest
binds the arguments, so a command guards only the row.
"""

from msgspec.structs import replace

from sayso.core.action import Action
from sayso.store.rows import LARGE, SEPARATOR, Changes, encode

DOC = (
    f"doc || coalesce('{SEPARATOR}' || "
    "(SELECT body FROM sayso_texts WHERE key = sayso_actions.id || '/arguments'), '')"
)


def set_apart(changes: Changes, number: int, action: Action, before: Action | None) -> Action:
    """What goes into the row. `before` is the action as it was read, if it was stored apart."""
    emptied = replace(action, arguments={}, proposed=None)
    if before and _has_same_arguments(action, before):
        return emptied
    key, body = f"{number}/arguments", encode((action.arguments, action.proposed)).decode()
    is_large = len(body) > LARGE
    if before:
        changes.rewrites[key] = body if is_large else None
    elif is_large:
        changes.texts[key] = body
    return emptied if is_large else action


def _has_same_arguments(action: Action, before: Action) -> bool:
    """This goes by identity, since comparing them would take as long as writing them."""
    is_untouched = action.arguments is before.arguments and action.proposed is before.proposed
    return is_untouched and action.digest == before.digest
