"""Store a result as plain JSON and its types, so that a replay gives what the tool returned.

The types are a tree beside the JSON. A node is None where JSON says all, and otherwise a class's
name, followed by the nodes of its parts if it has any. So no result can pose as another type.
"""

import math
import sys
from base64 import b64decode, b64encode
from dataclasses import fields, is_dataclass
from functools import lru_cache, reduce
from typing import Any

from msgspec import json
from pydantic import BaseModel, TypeAdapter
from pydantic.dataclasses import is_pydantic_dataclass

from sayso.core.results import STORED_LIMIT, TypedResult

_BASE64, TOO_LARGE = "base64", "too large"
_NOT_KEPT = "It ran before. Its result was too large to store, so it cannot be shown again."


def typed(value: Any, holders: tuple[type[BaseModel], ...] = ()) -> TypedResult:
    """`holders` are models whose fields may hold anything, and so are stored one by one."""
    try:
        plain, types = _split(value, holders)
        if types is None and isinstance(plain, str):
            # A framework that has no JSON for an object gives the model its text.
            return TypedResult(str(value), None)
        return TypedResult(plain, TOO_LARGE if len(json.encode(plain)) > STORED_LIMIT else types)
    except Exception:
        # The tool has run, so nothing here may fail its call. The store describes what it can.
        return TypedResult(value, None)


def _split(value: Any, holders: tuple[type[BaseModel], ...]) -> tuple[Any, Any]:
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value, None
    name = f"{kind.__module__}:{kind.__qualname__}"
    if kind is float:
        return str(value), [name]
    if kind is bytes:
        try:
            return value.decode(), [name]  # Secrets are masked only in text.
        except UnicodeDecodeError:
            return b64encode(value).decode(), _BASE64
    if isinstance(value, list | tuple | set | frozenset):
        parts = [_split(item, holders) for item in value]
        types = [types for _, types in parts]
        return [plain for plain, _ in parts], [name, types] if kind is not list or any(
            types
        ) else None
    if issubclass(kind, (dict, *holders)):
        entries = dict(value)
    elif is_dataclass(kind) and not is_pydantic_dataclass(kind):
        entries = {field.name: getattr(value, field.name) for field in fields(kind)}
    else:
        try:
            # A model's own serializer leaves out or masks what must not be shown.
            return _dump(kind, value), [name]
        except Exception:
            return repr(value), None
    plain, types, key_types = {}, [], []
    for key, item in entries.items():
        key, key_type = _split(key, holders)
        is_text = isinstance(key, str)
        plain[key if is_text else json.encode(key).decode()], item_type = _split(item, holders)
        types.append(item_type)
        key_types.append(None if is_text and not key_type else [is_text, key_type])
    return plain, [name, types, key_types] if kind is not dict or any(types + key_types) else None


def rebuilt(plain: Any, types: Any) -> Any:
    """A part stays plain JSON if this process lacks its class, or that class now refuses it."""
    if types is None:
        return plain
    if types == TOO_LARGE:
        return _NOT_KEPT
    try:
        if types == _BASE64:
            return b64decode(plain, validate=True)
        name, *parts = types
        if not parts:
            return _leaf(_loaded_class(name), plain)
        if isinstance(plain, list):
            plain = [rebuilt(*pair) for pair in zip(plain, parts[0], strict=True)]
        else:
            plain = {
                _key(key, key_type): rebuilt(item, item_type)
                for (key, item), item_type, key_type in zip(plain.items(), *parts, strict=True)
            }
        return _holding(_loaded_class(name), plain)
    except Exception:
        return plain


def _key(text: str, types: Any) -> Any:
    if types is None:
        return text
    is_text, key_type = types
    return rebuilt(text if is_text else json.decode(text), key_type)


def _loaded_class(name: str) -> Any:
    """Nothing is imported on the store's word."""
    module, path = name.split(":")
    return reduce(getattr, path.split("."), sys.modules[module])


def _leaf(kind: Any, plain: Any) -> Any:
    value = _adapter(kind).validate_json(json.encode(plain))
    # A validator that changes the value once more would change what the model reads.
    return value if kind is float or _dump(kind, value) == plain else plain


def _holding(kind: Any, parts: Any) -> Any:
    if issubclass(kind, BaseModel):
        return kind.model_construct(**parts)
    if is_dataclass(kind):
        value: Any = object.__new__(kind)  # type: ignore[arg-type]
        for name, part in parts.items():
            object.__setattr__(value, name, part)
        return value
    if issubclass(kind, tuple) and hasattr(kind, "_make"):
        return kind._make(parts)
    return kind(parts) if issubclass(kind, list | tuple | set | frozenset | dict) else parts


def _dump(kind: Any, value: Any) -> Any:
    return _adapter(kind).dump_python(value, mode="json", by_alias=True)


@lru_cache(1024)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
