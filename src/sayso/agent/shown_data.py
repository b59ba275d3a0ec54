"""An application's values as data that reads the same whenever, and wherever, it is made."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import fields, is_dataclass
from functools import partial
from typing import Any


def shown_data(value: Any) -> Any:
    """A repr may hold an address, and a set's order differs between processes.

    Either would make a preview look changed at every claim.
    """
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return _text_or_hex(bytes(value))
    if hasattr(value, "__pydantic_serializer__") and not isinstance(value, type):
        # Only the model's own serializer knows what it masks.
        dump = partial(value.__pydantic_serializer__.to_python, value, by_alias=True, fallback=repr)
        return in_order(dump(mode="json"), dump())
    if is_dataclass(value):
        return {field.name: shown_data(getattr(value, field.name)) for field in fields(value)}
    if hasattr(value, "_asdict"):
        return shown_data(value._asdict())
    if isinstance(value, Mapping) or (isinstance(value, Sequence) and hasattr(value, "keys")):
        return {key: shown_data(item) for key, item in dict(value).items()}
    if isinstance(value, Set):
        return sorted(map(shown_data, value), key=repr)
    if isinstance(value, Sequence | Iterator):
        return [shown_data(item) for item in value]
    return value


def _text_or_hex(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"0x{data.hex()}"


def in_order(dumped: Any, original: Any) -> Any:
    """The JSON form of a value, with those lists sorted that were sets."""
    if type(dumped) is list and isinstance(original, Set):
        return sorted(dumped, key=repr)
    if type(dumped) is list and isinstance(original, list | tuple) and len(dumped) == len(original):
        return list(map(in_order, dumped, original))
    if type(dumped) is dict and type(original) is dict:
        return {key: in_order(item, original.get(key)) for key, item in dumped.items()}
    return dumped
