"""Refuse a field that no request has, at any depth, and read messages in the models' own shapes.

A field that was dropped in silence could be a rule, such as a misspelt `human_only_if`. The types
cannot refuse it themselves, because most are also in replies and stored rows, which a newer version
may have written. So the JSON is walked beside the request's type. What is `Any` there stays free.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

from msgspec import inspect

from sayso.core import conversation
from sayso.core.conversation import ChatMessage
from sayso.core.errors import UsageError
from sayso.core.text import one_line, suggestion

MODEL_FIELDS = frozenset({"content", "tool_calls", "function_call", "refusal"})
OWN_FIELDS = frozenset(ChatMessage.__struct_fields__) - {"role"}


def options(info: inspect.Type) -> tuple[inspect.Type, ...]:
    return info.types if isinstance(info, inspect.UnionType) else (info,)


@cache
def fields_of(kind: type) -> dict[str, inspect.Type]:
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    return {field.encode_name: field.type for field in info.fields}


def checked(given: dict[str, Any], kind: type, place: str = "") -> dict[str, Any]:
    known = fields_of(kind)
    for name in given:
        if name not in known:
            where = f" in `{one_line(place[1:])}`" if place else ""
            hint = suggestion(name, known) or f" The fields are: {', '.join(known) or 'none'}."
            raise UsageError(f"There is no field '{one_line(name, 60)}'{where}.{hint}")
    return given | {
        name: _value(value, known[name], f"{place}.{name}")
        for name, value in given.items()
        if type(value) in (dict, list)
    }


def _value(value: Any, info: inspect.Type, place: str) -> Any:
    """A value of the wrong type is left as it is, since msgspec has the words for that."""
    for option in options(info):
        if isinstance(option, inspect.StructType) and type(value) is dict:
            return checked(value, option.cls, place)
        if isinstance(option, inspect.DictType) and type(value) is dict:
            return {k: _value(v, option.value_type, f"{place}.{k}") for k, v in value.items()}
        if isinstance(option, inspect.CollectionType) and type(value) is list:
            return list(_items(value, option.item_type, place))
    return value


def _items(items: list[Any], info: inspect.Type, place: str) -> Iterator[Any]:
    are_messages = isinstance(info, inspect.StructType) and info.cls is ChatMessage
    for index, item in enumerate(items):
        if are_messages and _is_in_a_models_shape(item):
            yield from conversation.read(item)
        else:
            yield _value(item, info, f"{place}[{index}]")


def _is_in_a_models_shape(item: Any) -> bool:
    """Any other message is held to sayso's own fields, so that it is refused and not read blank."""
    if type(item) is not dict:
        return type(item) is str
    if "role" not in item:
        return "type" in item
    return OWN_FIELDS.isdisjoint(item) and not MODEL_FIELDS.isdisjoint(item)
