"""The one sentence that says what the agent wants."""

import re
from decimal import Decimal
from itertools import chain
from typing import Any

from msgspec import json

from sayso.core.action import Action, Arguments, Kind, Marks
from sayso.core.as_sent import DEFAULT
from sayso.core.text import label, one_line, visible

# Only names and plain number formats: `str.format` would let a template reach attributes.
_FIELD = re.compile(r"([$€£]?)\{(\w+)((?:\.\w+)*)(?::(,?(?:\.\d{1,2}[f%])?))?\}")
_BEFORE_NUMBER = re.compile(r"(?<= )(?=\d)")
# What starts another command in a shell or in SQL.
JOINT = re.compile(r"([;|&⏎`\n]++|[$<>]\()")
_DOCUMENT = re.compile(r"(body|contents?|text|string|str|html|message)$", re.IGNORECASE)
_LEAST_PART = 18
# Every proposal makes its sentence, so a huge value is not searched.
_LONGEST_READ = 16_000
_VALUE_LIMIT = 120
_GIVEN_LIMIT = 500
_FIELDS_SHOWN = 3
_ZEROS_LIMIT = 1000


class Unknown(str):
    """Stands in a sentence for a value that is only bounded so far."""


def fields(template: str) -> set[str]:
    """The arguments that a `summary` template names."""
    return {match[2] for match in _FIELD.finditer(template)}


def sentence(
    tool: str, template: str | None, arguments: Arguments, marks: Marks | None = None
) -> str:
    """Fill the tool's `summary`, or make a sentence from its name and first plain arguments."""
    if template:
        return _FIELD.sub(lambda match: _fill(match, arguments), template)
    if marks:
        # A sentence has no room to mark a default, and would pass it off as the agent's wish.
        arguments = {name: v for name, v in arguments.items() if marks.get(name) != DEFAULT}
    parts = []
    for name, value in arguments.items():
        if _is_worth_naming(name, value):
            parts.append(f"{name.replace('_', ' ')[:40]} {_abridged_value(value, 60)}")
            if len(parts) == _FIELDS_SHOWN:
                break
    if parts and len(arguments) > len(parts):
        parts.append("…")
    return f"{label(tool)}: {', '.join(parts)}" if parts else label(tool)


def given_sentence(text: str) -> str:
    """A sentence that the application wrote itself."""
    text = text.encode(errors="backslashreplace").decode()
    return text if len(text) <= _GIVEN_LIMIT else abridged(text, _GIVEN_LIMIT, lead=True)


def _is_worth_naming(name: str, value: Any) -> bool:
    """Documents, tables and empty values are left to the card."""
    if type(value) is str:
        return value != "" and not ("\n" in value and _DOCUMENT.search(name))
    if type(value) is list:
        return bool(value) and not isinstance(value[0], dict | list)
    return value is not None and type(value) is not dict


def _fill(match: re.Match[str], arguments: Arguments) -> str:
    currency, name, path, number_format = match.groups()
    value = arguments.get(name)
    for step in path.split(".")[1:]:
        value = value.get(step) if isinstance(value, dict) else None
    if type(value) is Unknown:
        return f"[{_BEFORE_NUMBER.sub(currency, value)}]"
    if type(value) is Decimal:
        cents = ".2f" if currency and value.as_tuple().exponent == -1 else ""
        return currency + spoken_value(_digits(value, number_format or cents))
    if type(value) in (int, float) and -1e15 < value < 1e15:  # type: ignore[operator]
        if number_format:
            return f"{currency}{value:{number_format}}"
        if currency and isinstance(value, float) and value % 1 and round(value, 2) == value:
            return f"{currency}{value:.2f}"
    return currency + _abridged_value(value, _VALUE_LIMIT)


def _abridged_value(value: Any, limit: int) -> str:
    if type(value) is list and all(type(item) is str for item in value):
        text = ", ".join(value)
        value = text if len(text) <= limit else "; ".join(value)
    if type(value) is not str:
        return spoken_value(value, limit)
    if len(value) <= limit and "\n" not in value:
        return value
    if len(value) > _LONGEST_READ:
        return f"[{len(value):,} characters, too long to show]"
    return abridged(value, _VALUE_LIMIT if JOINT.search(value) else limit)


def headline(action: Action, limit: int = 200) -> str:
    """An action's summary as one line of at most `limit` characters."""
    if action.kind is Kind.QUESTION:
        return one_line(action.summary, limit)
    return one_line(abridged(visible(action.summary), limit, lead=True), limit)


def abridged(text: str, limit: int, *, lead: bool = False) -> str:
    """Shorten each of a text's commands, since cutting its end could leave only harmless ones.

    If they cannot all be shown, none is. With `lead`, the words before a colon then stay.
    """
    words = text.strip().replace("\n", " ⏎ ").split(None, limit)
    if len(line := " ".join(words)) <= limit:
        return line
    pieces = JOINT.split(text.strip(), limit)
    parts = [" ".join(part.split()) for part in pieces[::2]]
    joints = [re.sub("\n+", "⏎", joint) for joint in pieces[1::2]]
    room = limit - sum(len(joint) + 2 for joint in joints)
    sizes = sorted(map(len, parts))
    while sizes[1:] and sizes[0] * len(sizes) <= room:
        room -= sizes.pop(0)
    if (share := room // len(sizes)) < _LEAST_PART and joints:
        start, colon, _ = text[: limit // 2].partition(": ")
        count = len(parts) if len(joints) < limit else "many"
        is_lead = lead and colon and not JOINT.search(start)
        return f"{start + colon if is_lead else ''}[{count} parts, too long to show]"
    short = (_without_middle(part, share) for part in parts)
    return " ".join(filter(None, chain.from_iterable(zip(short, [*joints, ""], strict=True))))


def _without_middle(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    tail = limit // 3
    return f"{text[: limit - tail - 1]}…{text[len(text) - tail :]}"


def _digits(number: Decimal, number_format: str = "") -> str:
    """Written out, where `str` would give 5E+4, unless that would take a page of zeros."""
    if abs(number.adjusted()) > _ZEROS_LIMIT:
        return str(number)
    return format(number, number_format if "." in number_format else f"{number_format}f")


def spoken_value(value: Any, limit: int = _VALUE_LIMIT) -> str:
    if type(value) is str:
        text = value
    elif type(value) is Unknown:
        text = f"[{value}]"
    elif value is None:
        text = "(none)"
    elif type(value) is bool:
        text = "yes" if value else "no"
    elif type(value) is list:
        text = ", ".join(spoken_value(item, limit) for item in value[:limit])
    elif type(value) is dict:
        text = json.Encoder(decimal_format=_digits).encode(value).decode()
    elif type(value) is Decimal:
        text = _digits(value)
    else:
        text = str(value).removesuffix(".0")
    return text if len(text) <= limit else text[: limit - 1] + "…"
