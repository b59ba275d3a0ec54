"""Store a result as plain JSON and its types, so that a replay gives what the tool returned.

The types are a tree beside the JSON. A node is None where JSON says all, and otherwise a class's
name. After it may come the nodes of its parts; or "whole" and the node of the one value that it is
made from; or "unset" and the fields that its models never set. No result can pose as another type.
"""

import io
import math
import sys
from base64 import b64decode, b64encode
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import lru_cache, reduce
from typing import Any

from msgspec import json
from pydantic import BaseModel, TypeAdapter
from pydantic.dataclasses import is_pydantic_dataclass
from pydantic_core import to_json

from sayso.core.results import STORED_LIMIT, TypedResult
from sayso.core.secrets import NO_SECRETS, Scrubber

_BASE64, _WHOLE, _UNSET, TOO_LARGE = "base64", "whole", "unset", "too large"
_BUFFERS = (bytearray, memoryview, io.BytesIO, io.StringIO)
_NOT_KEPT = "It ran before. Its result was too large to store, so it cannot be shown again."


def typed(
    value: Any, holders: tuple[type[BaseModel], ...] = (), hide: Scrubber = NO_SECRETS
) -> TypedResult:
    """`holders` are models whose fields may hold anything, and so are stored one by one."""
    try:
        plain, types = _split(value, holders, hide)
        if types is None and isinstance(plain, str):
            # A framework that has no JSON for an object gives the model its text.
            return TypedResult(str(value), None)
        return TypedResult(plain, TOO_LARGE if len(json.encode(plain)) > STORED_LIMIT else types)
    except Exception:
        # The tool has run, so nothing here may fail its call. The store describes what it can.
        return TypedResult(value, None)


def _split(value: Any, holders: tuple[type[BaseModel], ...], hide: Scrubber) -> tuple[Any, Any]:
    kind = type(value)
    if value is None or kind in (str, int, bool) or (kind is float and math.isfinite(value)):
        return value, None
    name = f"{kind.__module__}:{kind.__qualname__}"
    if kind is float:
        return to_json(value).decode(), [name]
    if kind is bytes:
        try:
            return value.decode(), [name]  # Secrets are masked only in text.
        except UnicodeDecodeError:
            text = value.decode(errors="replace")
            if hide.text(text) != text:
                return text, ["builtins:str"]  # Base64 would keep the secret from being masked.
            return b64encode(value).decode(), _BASE64
    if kind in _BUFFERS:
        held = value.getvalue() if isinstance(value, io.BytesIO | io.StringIO) else bytes(value)
        plain, types = _split(held, (), hide)
        return plain, [name, _WHOLE, types]
    if isinstance(value, list | tuple | set | frozenset):
        parts = [_split(item, holders, hide) for item in value]
        types = [types for _, types in parts]
        return [plain for plain, _ in parts], [name, types] if kind is not list or any(
            types
        ) else None
    if issubclass(kind, (dict, *holders)):
        entries = dict(value)
    elif is_dataclass(kind) and not is_pydantic_dataclass(kind):
        entries = {field.name: getattr(value, field.name) for field in fields(kind)}
    else:
        return _split_leaf(value, name, hide)
    plain, types, key_types = {}, [], []
    for key, item in entries.items():
        key, key_type = _split(key, holders, hide)
        is_text = isinstance(key, str)
        plain[key if is_text else json.encode(key).decode()], item_type = _split(
            item, holders, hide
        )
        types.append(item_type)
        key_types.append(None if is_text and not key_type else [is_text, key_type])
    return plain, [name, types, key_types] if kind is not dict or any(types + key_types) else None


def _split_leaf(value: Any, name: str, hide: Scrubber) -> tuple[Any, Any]:
    """A model's own serializer leaves out or masks what must not be shown."""
    kind: Any = type(value)
    unset = [_unset_bits(model) for model in _models_in(value)]
    with suppress(Exception):
        return _dump(kind, value), [name, _UNSET, unset] if set(unset) - {"0"} else [name]
    if isinstance(value, BaseModel) or is_dataclass(value):
        with suppress(Exception):
            # Pydantic has no JSON for bytes that are not text, such as an image.
            plain, types = _split(_adapter(kind).dump_python(value, by_alias=True), (), hide)
            return plain, [name, _WHOLE, types, unset]
    return repr(value), None


def _models_in(value: Any) -> Iterator[BaseModel]:
    if isinstance(value, BaseModel):
        yield value
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            if type(item) not in (str, int, float, type(None)):
                yield from _models_in(item)


def _unset_bits(model: BaseModel) -> str:
    """In hex, one bit for each field that `exclude_unset` leaves out."""
    given = model.model_fields_set
    return f"{sum(1 << n for n, name in enumerate(vars(model)) if name not in given):x}"


def _with_unset(value: Any, unset: Sequence[str] = ()) -> Any:
    models = list(_models_in(value)) if unset else []
    for model, bits in zip(models, unset if len(unset) == len(models) else (), strict=False):
        model.model_fields_set.difference_update(
            name for n, name in enumerate(vars(model)) if int(bits, 16) >> n & 1
        )
    return value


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
        if parts[0] == _WHOLE:
            whole = rebuilt(plain, parts[1])
            return _with_unset(_made_from(_loaded_class(name), whole), *parts[2:])
        if parts[0] == _UNSET:
            return _with_unset(_leaf(_loaded_class(name), plain), parts[1])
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
    """Nothing is imported on the store's word, and no function is called on it."""
    module, path = name.split(":")
    kind: Any = reduce(getattr, path.split("."), sys.modules[module])
    if not isinstance(kind, type):
        raise TypeError(f"{name} is not a class.")
    return kind


def _leaf(kind: Any, plain: Any) -> Any:
    value = _adapter(kind).validate_json(json.encode(plain))
    # A validator that changes the value once more would change what the model reads.
    return value if kind is float or _dump(kind, value) == plain else plain


def _made_from(kind: Any, whole: Any) -> Any:
    if kind in _BUFFERS:
        return kind(whole)
    value = _adapter(kind).validate_python(whole)
    return value if _adapter(kind).dump_python(value, by_alias=True) == whole else whole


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
