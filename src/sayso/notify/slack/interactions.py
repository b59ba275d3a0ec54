"""What Slack sends when someone presses a button or submits a form."""

from typing import Any

from msgspec import Struct, ValidationError, convert

from sayso.cards.card import Offer
from sayso.core.errors import UsageError
from sayso.notify.slack.blocks import LABELS
from sayso.notify.slack.forms import Values


class Click(Struct, frozen=True):
    user: str
    offer: Offer
    action: str
    revision: int
    attempts: int
    warnings: str
    """A digest of the warnings that the person saw."""
    trigger: str
    """Slack makes a new one for each interaction."""
    values: Values | None
    """What a submitted form holds. It is None for a press of a button."""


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
    """Returns None for what needs no answer, such as a press of a link."""
    kind = payload.get("type") if isinstance(payload, dict) else None
    if kind not in ("block_actions", "view_submission"):
        return None
    try:
        sent, values = convert(payload, _Payload), None
        if kind == "view_submission" and sent.view:
            offer, binding = sent.view.callback_id, sent.view.private_metadata
            values = {
                block: (element.selected_option or element).value or ""
                for block, elements in sent.view.state.values.items()
                for element in elements.values()
            }
        else:
            offer, binding = sent.actions[0].action_id, sent.actions[0].value or ""
        if offer not in LABELS:
            return None
        # A button that version 0.1.0 posted has no digest of warnings.
        action, revision, attempts, *warnings = binding.split()
        shown = action, int(revision), int(attempts), "".join(warnings)
        return Click(sent.user.id, Offer(offer), *shown, sent.trigger_id, values)
    except (ValidationError, ValueError, IndexError):
        raise UsageError("This is not an interaction with a message from sayso.") from None
