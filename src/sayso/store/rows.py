"""An action as a row: its JSON, and the columns that lists and timers search."""

from typing import Any

from msgspec import DecodeError, json

from sayso.core.action import Action
from sayso.core.errors import StoreError
from sayso.core.ids import action_id
from sayso.core.status import NEEDS_PERSON
from sayso.store import facets

_decode = json.Decoder(Action).decode


def row(number: int, action: Action, doc: str) -> tuple[Any, ...]:
    """`urgency` and `safety` are the inbox's two orders. Both ascend, and skip what is decided."""
    urgency = safety = None
    if action.status in NEEDS_PERSON:
        urgency, safety = action.deadline or 0.0, 1.0 - (action.score or 0.0)
    fixed = number, action.agent, action.run_key
    return (*fixed, str(action.status), facets.of(action), action.due_at, urgency, safety, doc)


def decoded(number: int, doc: str) -> Action:
    try:
        return _decode(doc)
    except DecodeError as error:
        raise StoreError(
            f"The stored action {action_id(number)} is damaged ({error}). "
            "Run `sayso audit verify`, and restore a backup."
        ) from None
