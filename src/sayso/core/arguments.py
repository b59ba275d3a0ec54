"""Read a call's arguments as plain JSON, within the limits."""

import math
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec import DecodeError, Raw, json

from sayso.core.action import Arguments

SIZE_LIMIT = 1024 * 1024
DEPTH_LIMIT = 64
NOT_JSON = "sayso/invalid_json"
"""In a loop's history, the key of an object that holds a call's unreadable arguments."""
# Apart, each begins with a fixed text, which is found many times faster than a choice.
_POINT_ZERO, _EXPONENT = re.compile(rb"\.0(?![^,}\]])"), re.compile(rb"e\+?\d+(?![^,}\]])")
Numerals = Callable[[str], Any]
_NO_OBJECT = "the arguments must be a JSON object"
_TOO_BIG = "the arguments are larger than the limit of 1 MiB"
_TOO_DEEP = f"the arguments are nested deeper than the limit of {DEPTH_LIMIT} levels"


class BadArguments(ValueError):
    """The message says what the model should fix."""


class Misfit(BadArguments):
    """A JSON Schema refuses the arguments. The tool that published it may still take them."""


class OverLimit(BadArguments):
    """The arguments are too large or too deep to store, even as a refused call."""


def parse(given: Mapping[str, Any] | str | bytes | None, numerals: Numerals = float) -> Arguments:
    """A private copy of a mapping, or the meaning of a model's JSON text.

    `numerals` reads each numeral of the text that is not an integer. With `Raw` they stay as they
    were written, and the result can be parsed again in another way.
    """
    try:
        if isinstance(given, (str, bytes)):
            if len(given) > SIZE_LIMIT:
                raise OverLimit(_TOO_BIG)
            arguments = _decoded(given, numerals) if given.strip() else {}
        elif isinstance(given, (dict, Mapping)):
            arguments = _copy(given, DEPTH_LIMIT, [SIZE_LIMIT], numerals)
        else:
            raise BadArguments(_NO_OBJECT)
        if len(json.encode(arguments)) > SIZE_LIMIT:
            raise OverLimit(_TOO_BIG)
    except RecursionError:
        raise OverLimit(_TOO_DEEP) from None
    except BadArguments:
        raise
    except (DecodeError, ValueError) as error:
        raise BadArguments(f"the arguments are not valid JSON ({error})") from None
    return arguments


def _decoded(text: str | bytes, numerals: Numerals) -> Arguments:
    """What is decoded is private and plain already, so only its depth needs a walk."""
    decoded = json.Decoder(float_hook=partial(_numeral, numerals)).decode(text)
    if type(decoded) is not dict:
        raise BadArguments(_NO_OBJECT)
    level: list[Any] = [decoded]
    for _ in range(DEPTH_LIMIT):
        level = [
            item
            for outer in level
            for item in (outer.values() if type(outer) is dict else outer)
            if type(item) is dict or type(item) is list
        ]
        if not level:
            return decoded
    raise OverLimit(_TOO_DEEP)


def _numeral(numerals: Numerals, written: str) -> Any:
    _require_finite(float(written))
    return numerals(written)


def _require_finite(number: float) -> None:
    if not math.isfinite(number):
        raise BadArguments(f"{number} is not a number that JSON allows")


def copied(parsed: Arguments) -> Arguments:
    """A private copy of arguments that have been parsed already."""
    copy: Arguments = json.decode(json.encode(parsed))
    return copy


class Written(dict[str, Any]):
    """Arguments that are parsed with `Raw` numerals. `parse_twice` does not parse them again."""

    has_numerals = False

    def __init__(self, given: Mapping[str, Any] | str | bytes | None) -> None:
        super().__init__(parse(given, self._keep))

    def _keep(self, numeral: str) -> Raw:
        self.has_numerals = True
        return Raw(numeral)


def parse_twice(given: Mapping[str, Any] | str | bytes | None) -> tuple[Arguments, Arguments]:
    """The arguments with `Raw` numerals, and with floats. Without any, the two are one object."""
    parsed = given if isinstance(given, Written) else Written(given)
    written = dict(parsed)
    # A float may be longer than its numeral, so the limits are checked again.
    return written, parse(written) if parsed.has_numerals else written


def _copy(value: Any, levels: int, room: list[int], numerals: Numerals) -> Any:
    kind = type(value)
    # Counting on the way stops a huge or self-repeating value early.
    room[0] -= len(value) + 2 if kind is str else 1
    if room[0] < 0:
        raise OverLimit(_TOO_BIG)
    if kind is str or kind is int or kind is bool or value is None:
        return value
    if kind is float or kind is Raw:
        _require_finite(float(value))
        return value if kind is float else numerals(str(value, "ascii"))
    if not levels:
        raise OverLimit(_TOO_DEEP)
    if kind is dict or isinstance(value, Mapping):
        copy, size = {}, 0
        for key, item in value.items():
            name = key if type(key) is str else str(_plain(key))
            # Most values are text or whole numbers, which are not worth a call each.
            if type(item) is str:
                size += len(item)
            elif type(item) is not int:
                item = _copy(item, levels - 1, room, numerals)
            copy[name] = item
            size += len(name) + 4
        room[0] -= size
        if room[0] < 0:
            raise OverLimit(_TOO_BIG)
        return copy
    if kind is list or kind is tuple:
        return [_copy(item, levels - 1, room, numerals) for item in value]
    return _copy(_plain(value), levels, room, numerals)


def _plain(value: Any) -> Any:
    from pydantic_core import to_jsonable_python

    if hasattr(value, "get_secret_value"):
        return value.get_secret_value()
    try:
        return to_jsonable_python(value, round_trip=True)
    except ValueError:
        raise BadArguments(f"a value of type {type(value).__name__} is not JSON") from None


def canonical(value: Any) -> bytes:
    """Equal for equal JSON: key order does not matter, and 340.0 is 340."""
    text = json.encode(value, order="sorted")
    if _POINT_ZERO.search(text) or _EXPONENT.search(text):
        return json.encode(_whole_numbers(value), order="sorted")
    return text


def _whole_numbers(value: Any) -> Any:
    kind = type(value)
    if kind is dict:
        return {key: _whole_numbers(item) for key, item in value.items()}
    if kind is list:
        return [_whole_numbers(item) for item in value]
    return int(value) if kind is float and value.is_integer() else value


def changes(before: Arguments, after: Arguments) -> dict[str, tuple[Any, Any]]:
    """The arguments that differ, each as (old, new)."""
    return {
        name: (before.get(name), after.get(name))
        for name in {**before, **after}
        if (name in before) != (name in after) or canonical(before[name]) != canonical(after[name])
    }
