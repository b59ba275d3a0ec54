"""The form behind each button, and the values that a submitted one holds."""

import re
from typing import Any

from sayso.cards.card import Card, Offer
from sayso.cards.editable import Editable, changed, faults_in
from sayso.cards.shown_values import labels
from sayso.core.action import Action, Arguments
from sayso.core.errors import EditRefused, UsageError
from sayso.core.text import one_line
from sayso.notify.slack.blocks import (
    LABELS,
    Block,
    binding,
    described,
    plain,
    rich,
    section,
    words,
)

REASON = "reason"
RESULT = "result"
_INPUT_LIMIT = 3000
_OPTION_LIMIT = 75
_OPTIONS_LIMIT = 100
Values = dict[str, str]
"""What was typed or chosen, by the id of its block."""


class BadField(UsageError):
    def __init__(self, block: str, cause: str) -> None:
        super().__init__(cause)
        self.block = block


def form(offer: Offer, card: Card) -> dict[str, Any]:
    if offer is Offer.EDIT:
        names = labels(argument.name for argument in _editable(card).values())
        inputs = [
            _input(block, names[argument.name], _untrimmable(argument.text))
            for block, argument in _editable(card).items()
        ]
        inputs.append(_input(REASON, "Reason, for the agent"))
    elif offer is Offer.ANSWER:
        inputs = [_answer(card.action)]
    elif offer in (Offer.COMPLETE, Offer.HAPPENED):
        inputs = [_input(RESULT, "Result, for the agent")]
    else:
        inputs = [_input(REASON, "Reason, for the agent")]
    return {
        **_modal(LABELS[offer], described(card), *inputs),
        "submit": plain(LABELS[offer]),
        "callback_id": offer,
        "private_metadata": binding(card),
    }


def refusal(cause: str, values: Values | None = None) -> dict[str, Any]:
    """It takes the place of a form, so it repeats what that held."""
    held = [rich(section(words(text))) for text in (values or {}).values() if text]
    lead = [words("\nYour form held:", bold=True)] if held else []
    return _modal("Nothing was decided", rich(section(words(one_line(cause, 1000)), *lead)), *held)


def _modal(title: str, *blocks: Block) -> dict[str, Any]:
    return {"type": "modal", "title": plain(title), "close": plain("Close"), "blocks": blocks}


def _input(block: str, label: str, initial: str = "") -> Block:
    element = {"type": "plain_text_input", "action_id": "value", "max_length": _INPUT_LIMIT}
    element["multiline"] = block in (REASON, RESULT) or "\n" in initial or len(initial) > 80
    return {
        "type": "input",
        "block_id": block,
        "label": plain(one_line(label) or "(no name)"),
        "optional": True,
        "element": element | ({"initial_value": initial} if initial else {}),
    }


def _answer(action: Action) -> Block:
    block, options = _input(RESULT, "Answer") | {"optional": False}, _options(action)
    if options:
        choices = [{"text": plain(text), "value": str(n)} for n, text in enumerate(options)]
        block["element"] = {"type": "static_select", "action_id": "value", "options": choices}
    return block


def _options(action: Action) -> list[str]:
    """A question's choices, if a menu can show them exactly. Otherwise the answer is typed."""
    options = list(action.arguments.get("options") or ())
    fit = all(isinstance(o, str) and o and one_line(o, _OPTION_LIMIT) == o for o in options)
    return options if fit and len(options) <= _OPTIONS_LIMIT else []


def answer(action: Action, values: Values) -> str:
    given = values.get(RESULT, "")
    return {str(n): text for n, text in enumerate(_options(action))}.get(given, given)


def _untrimmable(text: str) -> str:
    """Slack trims what is typed, so white space at either end is spelt out."""
    return re.sub(r"\A\s|\s\Z", lambda space: f"⟨U+{ord(space[0]):04X}⟩", text)


def _editable(card: Card) -> dict[str, Editable]:
    """The arguments that the form can hold, by the id of their block."""
    call = Editable.call(card.action, card.tool)
    return {
        f"argument-{place}": argument
        for place, argument in enumerate(map(call.member, call.value))
        if not argument.is_locked and len(_untrimmable(argument.text)) <= _INPUT_LIMIT
    }


def edits(card: Card, values: Values) -> Arguments:
    """The arguments that were changed, with their new values."""
    old, new = card.action.arguments, dict(card.action.arguments)
    for block, argument in _editable(card).items():
        try:
            if block in values:
                new[argument.name] = argument.read(values[block])
        except EditRefused as error:
            raise BadField(block, str(error)) from None
    return changed(old, new)


def blame(card: Card, values: Values, cause: str) -> str:
    """The block under which to show why the service refused a form."""
    edited = {path[0] for path, _ in faults_in(cause)} & {*card.action.arguments}
    edited = edited or {*edits(card, values)}
    blocks = (block for block, argument in _editable(card).items() if argument.name in edited)
    return next(blocks, RESULT if RESULT in values else REASON)
