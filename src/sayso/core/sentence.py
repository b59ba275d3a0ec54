"""The one sentence that says what the agent wants."""

import re
from decimal import Decimal
from typing import Any

from msgspec import json

from sayso.core.action import Arguments, Marks
from sayso.core.as_sent import DEFAULT, inner
from sayso.core.text import label

# Only names and plain number formats: `str.format` would let a template reach attributes.
_FIELD = re.compile(r"([$€£]?)\{(\w+)((?:\.\w+)*)(?::(,?(?:\.\d{1,2}[f%])?))?\}")
_BEFORE_NUMBER = re.compile(r"(?<= )(?=\d)")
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
    # A sentence has no room to mark a default, and would pass it off as the agent's wish.
    arguments = {name: v for name, v in arguments.items() if inner(marks, name) != DEFAULT}
    parts = []
    for name, value in arguments.items():
        if value not in (None, "", []) and _is_plain(value):
            parts.append(f"{name.replace('_', ' ')[:40]} {spoken_value(value, 60)}")
            if len(parts) == _FIELDS_SHOWN:
                break
    if parts and len(arguments) > len(parts):
        parts.append("…")
    return f"{label(tool)}: {', '.join(parts)}" if parts else label(tool)


def given_sentence(text: str) -> str:
    """A sentence that the application wrote itself."""
    return text if len(text) <= _GIVEN_LIMIT else text[: _GIVEN_LIMIT - 1] + "…"


def _is_plain(value: Any) -> bool:
    if type(value) is list:
        return not isinstance(value[0], dict | list)
    return type(value) is not dict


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
    return currency + spoken_value(value)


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
