"""What a timeline says of one action, in the inbox and in the terminal."""

from collections.abc import Iterator

from msgspec.structs import replace

from sayso.cards.shown_values import (
    Field,
    Shown,
    argument_fields,
    as_line,
    decoded,
    plan_steps,
    shown,
)
from sayso.cards.status_words import reads_as_error
from sayso.core.action import Action, Kind
from sayso.core.results import as_text
from sayso.core.status import Status
from sayso.core.text import one_line

_LARGEST_RESULT = 20_000


def is_routine(action: Action) -> bool:
    """Whether it is a look-up that went well and that nobody was asked about."""
    went_well = action.status is Status.SUCCEEDED and not reads_as_error(action.result)
    return action.read_only and went_well and action.decided_by is None


def edits(action: Action) -> list[Field]:
    if not action.edited:
        return []
    found = _of_steps(action) if action.kind is Kind.PLAN else argument_fields(action)
    return [field for field in found if field.was]


def _of_steps(plan: Action) -> Iterator[Field]:
    for step in plan_steps(plan):
        name = f"Step {step.number}"
        if step.struck:
            yield Field(name, Shown("empty", "struck out"), Shown("text", step.sentence))
        else:
            yield from (replace(field, label=f"{name}: {field.label}") for field in step.fields)


def result(action: Action) -> Shown | None:
    """None if there is none, or if only its card has room for it."""
    if action.result is None or len(as_text(action.result)) > _LARGEST_RESULT:
        return None
    return decoded(action.result) if isinstance(action.result, str) else shown(action.result)


def result_line(action: Action, limit: int) -> str:
    value = result(action)
    return one_line(as_line(value) if value else as_text(action.result), limit)
