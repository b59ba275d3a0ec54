"""Read arguments as amounts, identifiers and choices, knowing nothing of the tool."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from decimal import Decimal
from functools import lru_cache
from math import inf
from typing import Any

from sayso.core.action import Arguments
from sayso.core.ids import key_of
from sayso.core.schema_types import alternatives
from sayso.core.secrets import MASK
from sayso.core.tools import ToolSpec

NAME_LIMIT = 64
_CHOICES_LIMIT = 32
_IDENTIFYING_NAME = re.compile(r"(?i:(?:^|[_.-])(?:id|uuid|number)s?$)|[a-z](?:Id|ID)s?$")
_IDENTIFYING_TEXT = re.compile(r"(?=\S*[\d@/_.#-])\S{3,200}")
_STEPS = (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8)
_EDGES = [0.0, *(float(f"{step}e{power}") for power in range(-2, 12) for step in _STEPS), inf]

Ranges = dict[str, tuple[float, float]]
Choices = dict[str, dict[str, Any]]
"""For each argument with a fixed set of values, those values under their marks."""


def with_numbers(spec: ToolSpec, arguments: Arguments) -> Arguments:
    """Stored arguments as all learning reads them: a `Decimal`, stored as text, is a number."""
    exact = spec.with_decimals(arguments)
    return arguments if exact is arguments else _as_floats(exact)


def _as_floats(value: Any) -> Any:
    if type(value) is dict:
        return {name: _as_floats(item) for name, item in value.items()}
    if type(value) is list:
        return [_as_floats(item) for item in value]
    return float(value) if type(value) is Decimal else value


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value with its dotted path. The items of a list share the list's path."""
    if type(value) is dict:
        for name, item in value.items():
            yield from leaves(item, f"{path}.{name}"[: NAME_LIMIT + 1] if path else name)
    elif type(value) is list:
        for item in value:
            yield from leaves(item, path)
    else:
        yield path[:NAME_LIMIT], value


def is_number(value: Any) -> bool:
    return type(value) is int or type(value) is float


@lru_cache(maxsize=1024)
def _identifies(path: str) -> bool:
    return _IDENTIFYING_NAME.search(path) is not None


def amounts(arguments: Arguments) -> Iterator[tuple[str, float]]:
    return ((p, value) for p, value in leaves(arguments) if is_number(value) and not _identifies(p))


def identifiers(arguments: Arguments, choices: Choices) -> Iterator[tuple[str, str]]:
    """Values that name a thing: an id, an address, a path."""
    for path, value in leaves(arguments):
        if type(value) is int and _identifies(path):
            yield path, str(value)
        elif (
            type(value) is str
            and 0 < len(value) <= 200
            and MASK not in value
            and path not in choices
            and (_identifies(path) or _IDENTIFYING_TEXT.fullmatch(value))
        ):
            yield path, value


def mark(value: Any) -> str:
    """A short digest that stands for a choice in the counts, which hold no values."""
    return "#" + key_of(repr(value))[:8]


def choices_in(schema: dict[str, Any]) -> Choices:
    properties = schema.get("properties")
    found = {
        name: {mark(option): option for option in _options(part, schema)}
        for name, part in (properties.items() if isinstance(properties, dict) else ())
    }
    return {name: marks for name, marks in found.items() if 1 < len(marks) <= _CHOICES_LIMIT}


def _options(part: Any, schema: dict[str, Any]) -> Iterator[str | bool]:
    for form in alternatives(part, schema):
        if form.get("type") == "boolean":
            yield from (True, False)
        elif isinstance(form.get("enum"), list):
            yield from (option for option in form["enum"] if type(option) is str)


def bins(arguments: Arguments, choices: Choices) -> dict[str, str]:
    """Each top-level choice as its mark, and each amount as the next round number up."""
    found = {}
    for name, value in arguments.items():
        if len(name) > NAME_LIMIT:
            continue
        if is_number(value) and value >= 0 and not _identifies(name):
            found[name] = f"{_EDGES[bisect_left(_EDGES, value)]:g}"
        elif name in choices and (marked := mark(value)) in choices[name]:
            found[name] = marked
    return found


Counts = tuple[float, float]
"""(objections, decisions). An objection is an edit or a rejection."""
Bins = dict[str, dict[str, Counts]]
_ARGUMENTS_TALLIED = 16


def add_counts(tally: dict[str, Counts], key: str, counts: Counts) -> None:
    objections, decisions = tally.get(key, (0, 0))
    tally[key] = objections + counts[0], decisions + counts[1]


def halved(tally: dict[str, Counts]) -> dict[str, Counts]:
    """Halving now and then lets the score follow an agent or a judge that changes."""
    return {key: (objections / 2, total / 2) for key, (objections, total) in tally.items()}


def add_to_bin(tally: Bins, name: str, bin: str, counts: Counts) -> None:
    if name in tally or len(tally) < _ARGUMENTS_TALLIED:
        add_counts(tally.setdefault(name, {}), bin, counts)


def ascending(by_bin: dict[str, Counts]) -> list[tuple[float, Counts]]:
    """An argument's amount bins, by their upper edges."""
    return sorted((float(bin), counts) for bin, counts in by_bin.items() if bin[0] != "#")
