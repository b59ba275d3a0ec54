"""What a timeline says of one action, in the inbox and in the terminal."""

from sayso.cards.shown_values import Field, Shown, argument_fields, as_line, decoded, shown
from sayso.cards.status_words import reads_as_error
from sayso.core.action import Action
from sayso.core.results import as_text
from sayso.core.status import Status
from sayso.core.text import one_line

_LARGEST_RESULT = 20_000


def is_routine(action: Action) -> bool:
    """Whether it is a look-up that went well and that nobody was asked about."""
    went_well = action.status is Status.SUCCEEDED and not reads_as_error(action.result)
    return action.read_only and went_well and action.decided_by is None


def edits(action: Action) -> list[Field]:
    return [field for field in argument_fields(action) if field.was] if action.edited else []


def result(action: Action) -> Shown | None:
    """None if there is none, or if only its card has room for it."""
    if action.result is None or len(as_text(action.result)) > _LARGEST_RESULT:
        return None
    return decoded(action.result) if isinstance(action.result, str) else shown(action.result)


def result_line(action: Action, limit: int) -> str:
    value = result(action)
    return one_line(as_line(value) if value else as_text(action.result), limit)
