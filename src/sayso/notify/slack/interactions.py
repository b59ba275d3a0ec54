"""What Slack sends when someone presses a button or submits a form."""

from typing import Any

from msgspec import Struct, ValidationError, convert

from sayso.core.errors import UsageError
from sayso.notify.slack.blocks import Verb
from sayso.notify.slack.forms import Values


class Click(Struct, frozen=True):
    user: str
    verb: Verb
    action: str
    revision: int
    attempts: int
    trigger: str
    """Slack makes a new one for each interaction."""
    values: Values | None
    """None for a button."""


class _Named(Struct):
    id: str


class _Element(Struct):
    action_id: str = ""
    value: str | None = None
    selected_option: "_Element | None" = None


class _State(Struct):
    values: dict[str, dict[str, _Element]] = {}


class _View(Struct):
    callback_id: str
    private_metadata: str
    state: _State


class _Payload(Struct):
    user: _Named
    trigger_id: str
    actions: list[_Element] = []
    view: _View | None = None


def read(payload: Any) -> Click | None:
    """None for what needs no answer, such as a press of a link."""
    kind = payload.get("type") if isinstance(payload, dict) else None
    if kind not in ("block_actions", "view_submission"):
        return None
    try:
        sent, values = convert(payload, _Payload), None
        if kind == "view_submission" and sent.view:
            verb, binding = sent.view.callback_id, sent.view.private_metadata
            values = {
                block: (element.selected_option or element).value or ""
                for block, elements in sent.view.state.values.items()
                for element in elements.values()
            }
        else:
            verb, binding = sent.actions[0].action_id, sent.actions[0].value or ""
        if verb not in list(Verb):
            return None
        action, revision, attempts = binding.split()
        numbers = int(revision), int(attempts)
        return Click(sent.user.id, Verb(verb), action, *numbers, sent.trigger_id, values)
    except (ValidationError, ValueError, IndexError):
        raise UsageError("This is not an interaction with a message from sayso.") from None
