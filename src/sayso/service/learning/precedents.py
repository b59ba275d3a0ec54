"""Structural facts: how a call compares with those that people approved, and with what was said."""

import re
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from sayso.core.action import Arguments
from sayso.core.conversation import ChatMessage
from sayso.core.ids import key_of
from sayso.service.learning.argument_values import (
    Choices,
    Ranges,
    amounts,
    bins,
    identifiers,
    leaves,
)

VALUES_CHECKED = 50
_RANGES_KEPT = 32
_LARGEST = 1e300
_DOWN, _UP = Context(3, ROUND_FLOOR), Context(3, ROUND_CEILING)
_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+(?:\.\d+)?")
_KINDS = {int: "number", float: "number", str: "text", bool: "flag"}


def pattern(arguments: Arguments, choices: Choices) -> str:
    """The same for calls that give the same kinds of arguments and make the same choices."""
    shape = {f"{path} {_KINDS[type(v)]}" for path, v in leaves(arguments) if v is not None}
    chosen = {f"{name} {bin}" for name, bin in bins(arguments, choices).items() if name in choices}
    return key_of(*sorted(shape | chosen))[:12]


def widen(ranges: Ranges, arguments: Arguments) -> None:
    """Take in an approved call. Bounds are rounded outward to three digits, as they outlive it."""
    for path, value in amounts(arguments):
        low, high = ranges.get(path, (_LARGEST, -_LARGEST))
        if not low <= value <= high and (path in ranges or len(ranges) < _RANGES_KEPT):
            text = repr(max(min(value, _LARGEST), -_LARGEST))
            down, up = float(_DOWN.create_decimal(text)), float(_UP.create_decimal(text))
            ranges[path] = min(low, down), max(high, up)


def outside(ranges: Ranges, arguments: Arguments) -> dict[str, float]:
    """The amounts beyond what people have approved, or for which they have approved none."""
    return {
        path: value
        for path, value in amounts(arguments)
        if path not in ranges or not ranges[path][0] <= value <= ranges[path][1]
    }


def resources(arguments: Arguments, choices: Choices) -> list[tuple[str, str]]:
    """The call's distinct identifiers. One more than can be checked is kept, to show excess."""
    found: dict[tuple[str, str], None] = {}
    for pair in identifiers(arguments, choices):
        found[pair] = None
        if len(found) > VALUES_CHECKED:
            break
    return list(found)


def unmentioned(
    arguments: Arguments, named: list[tuple[str, str]], conversation: list[ChatMessage]
) -> list[tuple[str, str | float]]:
    """Identifiers and amounts that nobody but the model wrote."""
    text = "\n".join(m.text for m in conversation if m.role != "assistant").casefold()
    missing: list[tuple[str, str | float]] = [
        (path, value) for path, value in named if not _occurs(value.casefold(), text)
    ]
    # 0 and 1 are usually said in words, or not at all.
    if numbers := [(path, value) for path, value in amounts(arguments) if value not in (0, 1)]:
        said = {float(match[0].replace(",", "")) for match in _NUMBER.finditer(text)}
        missing += [(path, value) for path, value in numbers if abs(value) not in said]
    return missing


def _occurs(value: str, text: str) -> bool:
    """As a whole word: order 123 is not in "order 1234". A leading # is often left out."""
    word = re.escape(value.removeprefix("#") or value)
    # Looking behind after the word, not before it, keeps the fast search for a literal.
    return re.search(rf"{word}(?![^\W_])(?<![^\W_]{word})", text) is not None
