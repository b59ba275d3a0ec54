"""A tool's Python values as JSON, read field by field.

A model's own serializer may mask, rename or leave out what the tool gets, so none is asked.
"""

import math
from base64 import b64encode
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass
from decimal import Decimal
from functools import lru_cache
from typing import Any

from msgspec import json
from pydantic import BaseModel, RootModel
from pydantic_core import to_jsonable_python

from sayso.agent.spellings import plain_digits
from sayso.core.as_sent import DEFAULT, DERIVED, difference, inner, pruned

ABSENT: Any = object()
"""In place of what was sent for a value, where nothing was."""
_PLAIN = (str, int, bool, type(None))
_JSON = (list, dict, float)
_SEQUENCES = (list, tuple, deque)


class ValueReader:
    """`aliases` has the names that a field of a `TypedDict` or a plain dataclass may be sent by."""

    def __init__(self, aliases: Mapping[str, set[str]], *, reveals_secrets: bool = False) -> None:
        self._aliases, self._reveals_secrets = aliases, reveals_secrets

    def read(self, value: Any, sent: Any) -> tuple[Any, Any]:
        """The value as JSON, and the mark that says how `sent` differs from that."""
        kind: type = type(value)
        if kind in _PLAIN:
            return value, difference(value, sent)
        if kind in _JSON and _is_as_sent(value, sent):
            return sent, None
        if _has_plain_names(kind) and not value.model_extra and _is_as_sent(vars(value), sent):
            return sent, None
        if isinstance(value, RootModel):
            return self.read(value.root, sent)
        if (members := self._members(value, sent)) is not None:
            return self._object(value, members, sent)
        is_list = isinstance(sent, list)
        if isinstance(value, _SEQUENCES) or (is_list and isinstance(value, Iterator)):
            items = list(value)
            if is_list and len(items) == len(sent):
                parts = list(map(self.read, items, sent))
                return [p[0] for p in parts], pruned({str(n): p[1] for n, p in enumerate(parts)})
            return [self.read(item, ABSENT)[0] for item in items], [sent]
        shown = self._leaf(value, sent)
        return shown, difference(shown, sent)

    def _object(
        self, value: Any, members: dict[str, tuple[str, Any]], sent: Any
    ) -> tuple[Any, Any]:
        given = sent if isinstance(sent, dict) else {}
        shown, marks = {}, {key: [item] for key, item in given.items() if key not in members}
        renamed = isinstance(value, Mapping) and bool(marks)
        for key, (name, item) in members.items():
            shown[key], mark = self.read(item, given.get(key, ABSENT))
            if key not in given:
                is_set = name in value.model_fields_set if isinstance(value, BaseModel) else renamed
                mark = DERIVED if is_set or name in given else DEFAULT
            marks[key] = mark
        return shown, pruned(marks) if given is sent else [sent]

    def _leaf(self, value: Any, sent: Any) -> Any:
        if type(value) is float:
            return value if math.isfinite(value) else str(value)
        if isinstance(value, Decimal):
            return plain_digits(value)
        if isinstance(value, set | frozenset):
            # A set's order differs between processes, which would make one call look like two.
            return sorted((self.read(item, ABSENT)[0] for item in value), key=json.encode)
        if self._reveals_secrets and hasattr(value, "get_secret_value"):
            return self.read(value.get_secret_value(), sent)[0]
        if isinstance(value, bytes | bytearray):
            return sent if isinstance(sent, str) else _text_of(value)
        try:
            if not (isinstance(value, Iterator) or hasattr(value, "get_secret_value")):
                return to_jsonable_python(value)
        except ValueError:
            pass
        # JSON has no form for it, so it is shown as it was sent.
        if sent is not ABSENT:
            return sent
        has_words = any("__str__" in vars(kind) for kind in type(value).__mro__[:-1])
        return str(value) if has_words else f"<{type(value).__name__}>"

    def _members(self, value: Any, sent: Any) -> dict[str, tuple[str, Any]] | None:
        """Each member's Python name and value, by the name that the schema gives it."""
        if isinstance(value, Mapping):
            named = {
                k if type(k) is str else _key(self.read(k, ABSENT)[0]): v for k, v in value.items()
            }
        elif isinstance(value, BaseModel):
            named = {n: v for n, v in vars(value).items() if n in value.__pydantic_fields__}
            named |= value.model_extra or {}
        elif is_dataclass(value):
            named = {f.name: getattr(value, f.name) for f in fields(value) if f.init}
        else:
            return None
        declared = getattr(type(value), "__pydantic_fields__", {})
        given = sent if isinstance(sent, dict) else {}
        members = {}
        for name, item in named.items():
            if name in declared:
                key = _schema_name(name, declared[name].validation_alias)
            elif name in self._aliases and name not in given:
                key = min(self._aliases[name] & given.keys(), default=name)
            else:
                key = name
            members[key] = name, item
        return members

    def set_fields(self, value: Any) -> Any:
        """What a model would have to send for this value: its JSON, less what was never set."""
        if isinstance(value, RootModel):
            return self.set_fields(value.root)
        if isinstance(value, _SEQUENCES):
            return list(map(self.set_fields, value))
        if (members := self._members(value, ABSENT)) is None:
            return self.read(value, ABSENT)[0]
        return {
            key: self.set_fields(item)
            for key, (name, item) in members.items()
            if not isinstance(value, BaseModel) or name in value.model_fields_set
        }

    def unset_defaults(self, value: Any, mark: Any) -> None:
        """Make the fields that are marked as defaults count as never set."""
        if not isinstance(mark, dict):
            return
        if isinstance(value, RootModel):
            self.unset_defaults(value.root, mark)
        elif isinstance(value, _SEQUENCES):
            for index, item in enumerate(value):
                self.unset_defaults(item, inner(mark, index))
        else:
            for key, (name, item) in (self._members(value, mark) or {}).items():
                if mark.get(key) == DEFAULT and isinstance(value, BaseModel):
                    value.model_fields_set.discard(name)
                self.unset_defaults(item, mark.get(key))


def _is_as_sent(value: Any, sent: Any) -> bool:
    """This spares a walk through thousands of rows. Equality alone takes 1 for 1.0, or for true."""
    try:
        return bool(value == sent) and json.encode(value) == json.encode(sent)
    except Exception:  # It holds an object of the tool's own, such as an array.
        return False


@lru_cache(maxsize=1024)
def _has_plain_names(kind: type) -> bool:
    """Whether it is a model whose fields are sent under their own names."""
    if not issubclass(kind, BaseModel) or issubclass(kind, RootModel):
        return False
    return all(field.validation_alias is None for field in kind.__pydantic_fields__.values())


def holds_objects(value: Any) -> bool:
    if isinstance(value, (dict, *_SEQUENCES)):
        return any(map(holds_objects, value.values() if isinstance(value, dict) else value))
    return isinstance(value, BaseModel) or is_dataclass(value)


def _schema_name(name: str, alias: Any) -> str:
    return next((one for one in getattr(alias, "choices", [alias]) if isinstance(one, str)), name)


def _key(plain: Any) -> str:
    return plain if isinstance(plain, str) else json.encode(plain).decode()


def _text_of(value: bytes | bytearray) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return b64encode(value).decode()
