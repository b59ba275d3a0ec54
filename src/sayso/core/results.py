"""Turn whatever a tool returned into JSON that can be stored. This never fails a call."""

from collections.abc import Iterator
from copy import copy
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

from msgspec import json, structs

from sayso.core.action import Preview
from sayso.core.secrets import Scrubber
from sayso.core.text import clip

STORED_LIMIT = 8 * 1024 * 1024
_LIST_ITERATOR: type[Any] = type(iter([]))


class TypedResult(NamedTuple):
    """What an adapter has stored: a result as JSON, and its `Action.result_types`."""

    value: Any
    types: Any


def storable(value: Any, scrubber: Scrubber, limit: int = STORED_LIMIT) -> Any:
    if value is None or type(value) is bool:
        return value
    if type(value) is str:
        return clip(scrubber.text(value), limit)
    from pydantic_core import to_json

    try:
        encoded = to_json(_sparing_iterators(value), fallback=repr, inf_nan_mode="strings")
        if len(encoded) <= limit:
            return scrubber.value(json.decode(encoded))
        text = encoded.decode()
    except Exception:
        text = _described(value)
    return clip(scrubber.text(text), limit)


def storable_preview(preview: Preview, scrubber: Scrubber) -> Preview:
    parts = structs.asdict(preview)
    return Preview(**{name: storable(part, scrubber) for name, part in parts.items()})


def was_cut(stored: Any) -> bool:
    """Whether a stored result fills the limit, apart from the room for the mark of its cut."""
    return isinstance(stored, str) and len(stored.encode()) > STORED_LIMIT - 64


def _sparing_iterators(value: Any) -> Any:
    """Storing a file or a cursor would use it up, and the caller has yet to read it."""
    try:
        json.encode(value)  # the quick way to learn that it holds none
    except (TypeError, ValueError):
        return _without_iterators(value)
    return value


def _without_iterators(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_iterators(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_iterators(item) for item in value]
    if is_dataclass(value) and not hasattr(value, "__pydantic_serializer__"):
        return {f.name: _without_iterators(getattr(value, f.name)) for f in fields(value)}
    if type(value) is _LIST_ITERATOR:
        return _without_iterators(list(copy(value)))
    return _described(value) if isinstance(value, Iterator) else value


def _described(value: Any) -> str:
    try:
        return repr(value)
    except Exception:
        return f"<a {type(value).__name__} that cannot be shown>"


def as_text(result: Any) -> str:
    return result if isinstance(result, str) else json.encode(result).decode()
