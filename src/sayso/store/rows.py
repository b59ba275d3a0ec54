"""An action as a row: its JSON, and the columns that lists and timers search."""

from typing import Any

from msgspec import DecodeError, json

from sayso.core.action import Action
from sayso.core.errors import StoreError
from sayso.core.ids import action_id
from sayso.core.status import NEEDS_PERSON

_decode = json.Decoder(Action).decode


def changing_columns(action: Action, doc: str) -> tuple[Any, ...]:
    """status, queue, due_at, urgency, safety, doc. Both orders ascend and skip decided actions."""
    if action.status in NEEDS_PERSON:
        return (action.status.value, action.queue, action.due_at, *sort_values(action), doc)
    return (action.status.value, action.queue, action.due_at, None, None, doc)


def sort_values(action: Action) -> tuple[float, float]:
    return action.deadline or 0.0, 1.0 - (action.score or 0.0)


def decoded(number: int, doc: str) -> Action:
    try:
        return _decode(doc)
    except DecodeError as error:
        raise StoreError(
            f"The stored action {action_id(number)} is damaged ({error}). "
            "Run `sayso audit verify`, and restore a backup."
        ) from None
