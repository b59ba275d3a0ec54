"""The form behind each button, and the values that a submitted one holds."""

from typing import Any

from msgspec import DecodeError, json

from sayso.cards.shown_values import labels
from sayso.core.action import Action, Arguments
from sayso.core.errors import UsageError
from sayso.core.secrets import MASK
from sayso.core.text import one_line, visible
from sayso.notify.slack.blocks import (
    LABELS,
    Block,
    Verb,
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


def form(verb: Verb, action: Action) -> dict[str, Any]:
    if verb is Verb.EDIT:
        names = labels(action.arguments)
        inputs = [
            _input(block, names[name], _as_typed(action.arguments[name]))
            for block, name in _editable(action).items()
        ]
        inputs.append(_input(REASON, "Reason, for the agent"))
    elif verb is Verb.ANSWER:
        inputs = [_answer(action)]
    elif verb in (Verb.COMPLETE, Verb.HAPPENED):
        inputs = [_input(RESULT, "Result, for the agent")]
    else:
        inputs = [_input(REASON, "Reason, for the agent")]
    return {
        **_modal(LABELS[verb], described(action), *inputs),
        "submit": plain(LABELS[verb]),
        "callback_id": verb,
        "private_metadata": binding(action),
    }


def refusal(cause: str) -> dict[str, Any]:
    return _modal("Nothing was decided", rich(section(words(one_line(cause, 1000)))))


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


def _as_typed(value: Any) -> str:
    return value if isinstance(value, str) else json.encode(value).decode()


def _editable(action: Action) -> dict[str, str]:
    """Argument names by block id. A text box cannot be trusted to keep invisible characters."""
    return {
        f"argument-{place}": name
        for place, (name, value) in enumerate(action.arguments.items())
        if MASK not in (text := _as_typed(value))
        and len(text) <= _INPUT_LIMIT
        and visible(text) == text
    }


def edits(action: Action, values: Values) -> Arguments:
    """Only what was changed. Slack trims what is typed, which is no edit."""
    changed = {}
    for block, name in _editable(action).items():
        old, typed = action.arguments[name], values.get(block)
        if typed is None or typed.strip() == _as_typed(old).strip():
            continue
        try:
            changed[name] = typed if isinstance(old, str) else json.decode(typed or "null")
        except (DecodeError, RecursionError):
            if old is not None:
                wanted = "a number" if type(old) in (int, float) else "JSON, as it was before"
                raise BadField(block, f"This must be {wanted}.") from None
            changed[name] = typed
    return changed


def blame(action: Action, values: Values) -> str:
    """The block under which to show why the service refused a form."""
    edited = edits(action, values)
    blocks = (block for block, name in _editable(action).items() if name in edited)
    return next(blocks, RESULT if RESULT in values else REASON)
