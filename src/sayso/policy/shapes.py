"""Say what is wrong with the keys and types of a table, in the words of someone who wrote it."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

from msgspec import ValidationError, convert
from msgspec import inspect as kinds

from sayso.core.text import one_line, suggestion
from sayso.policy.lines import Path

Mistake = tuple[Path, str]


def mistakes(value: Any, shape: Any, path: Path = ()) -> Iterator[Mistake]:
    """Why `value` does not convert to the type `shape`. Nothing, if it does."""
    try:
        convert(value, shape)
    except ValidationError as error:
        yield from list(_walk(value, kinds.type_info(shape), path)) or [(path, f"{error}.")]


def _walk(value: Any, kind: kinds.Type, path: Path) -> Iterator[Mistake]:
    options = _options(kind)
    kind = next((option for option in options if _fits(value, option)), kinds.NoneType())
    if isinstance(kind, kinds.StructType):
        yield from _table(value, kind, path)
    elif isinstance(kind, kinds.DictType):
        for key, item in value.items():
            yield from _walk(item, kind.value_type, (*path, key))
    elif isinstance(kind, kinds.CollectionType):
        for index, item in enumerate(value):
            yield from _walk(item, kind.item_type, (*path, index))
    elif isinstance(kind, kinds.NoneType):
        wanted = " or ".join(map(_described, options))
        choices = [str(choice) for option in options for choice in _choices(option)]
        hint = suggestion(str(value).lower(), choices)
        yield path, f"{_named(path)} must be {wanted}, not {_shown(value)}.{hint}"


def _options(kind: kinds.Type) -> list[kinds.Type]:
    if isinstance(kind, kinds.Metadata):
        return _options(kind.type)
    if isinstance(kind, kinds.UnionType):
        return [option for member in kind.types for option in _options(member)]
    return [] if isinstance(kind, kinds.NoneType) else [kind]


def _table(value: dict[str, Any], kind: kinds.StructType, path: Path) -> Iterator[Mistake]:
    fields = {field.encode_name: field for field in kind.fields}
    hints = ""
    for key, item in value.items():
        if key in fields:
            yield from _walk(item, fields[key].type, (*path, key))
        elif kind.forbid_unknown_fields:
            hint = suggestion(key.lower(), fields) or f" The keys are: {', '.join(fields)}."
            if len(path) == 2 and isinstance(item, dict) and not suggestion(key, fields):
                hint = f' A name with a dot needs quotes: [{path[0]}."{path[1]}.{key}"].'
            hints += hint
            yield (*path, key), f"{_table_name(path)} has no key '{one_line(key, 60)}'.{hint}"
    for key, field in fields.items():
        # A key that is only misspelt is reported once.
        if field.required and key not in value and f"'{key}'?" not in hints:
            yield path, f"{_table_name(path)} has no `{key}`, and needs one."


def _choices(kind: kinds.Type) -> tuple[Any, ...]:
    if isinstance(kind, kinds.EnumType):
        return tuple(member.value for member in kind.cls)
    return kind.values if isinstance(kind, kinds.LiteralType) else ()


def _fits(value: Any, kind: kinds.Type) -> bool:
    if isinstance(kind, kinds.IntType | kinds.FloatType):
        return (
            type(value) in ((int,) if isinstance(kind, kinds.IntType) else (int, float))
            and (kind.ge is None or value >= kind.ge)
            and (kind.le is None or value <= kind.le)
        )
    if choices := _choices(kind):
        return value in choices
    plain = _plain(kind)
    return plain is None or type(value) is plain[0]


def _plain(kind: kinds.Type) -> tuple[type, str] | None:
    if isinstance(kind, kinds.StructType | kinds.DictType):
        return dict, "a table"
    if isinstance(kind, kinds.CollectionType):
        return list, "a list in [brackets]"
    if isinstance(kind, kinds.DateTimeType):
        return datetime, "a time such as 2027-03-01T09:00:00Z, without quotes"
    if isinstance(kind, kinds.BoolType):
        return bool, "true or false"
    return (str, "text in quotes") if isinstance(kind, kinds.StrType) else None


def _described(kind: kinds.Type) -> str:
    if isinstance(kind, kinds.IntType | kinds.FloatType):
        number = "a whole number" if isinstance(kind, kinds.IntType) else "a number"
        low = "" if kind.ge is None else f" from {kind.ge}"
        return number + low + (f" to {kind.le}" if kind.le is not None else " up" if low else "")
    plain = _plain(kind)
    return plain[1] if plain else "one of " + ", ".join(f'"{one}"' for one in _choices(kind))


def _shown(value: Any) -> str:
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    return (
        f'"{one_line(value, 60)}"' if isinstance(value, str) else one_line(str(value).lower(), 60)
    )


def _named(path: Path) -> str:
    key = one_line(next(step for step in reversed(path) if isinstance(step, str)), 60)
    return f"Each entry of `{key}`" if isinstance(path[-1], int) else f"`{key}`"


def _table_name(path: Path) -> str:
    keys = ".".join(step for step in path if isinstance(step, str))
    return f"[{one_line(keys, 120)}]" if path else "A policy"
