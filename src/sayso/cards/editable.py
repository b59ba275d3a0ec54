"""An argument as text to type over, and the value that the typed text stands for.

The inbox, the terminal and Slack all read what a reviewer types with `Editable.read`. The tool's
schema says what type a value has. Where it is silent, the present value does.
"""

import re
from collections.abc import Callable
from datetime import date, datetime, time
from functools import cached_property
from typing import Any
from uuid import UUID

from msgspec import DecodeError, json

from sayso.cards.shown_values import labels, member
from sayso.core.action import Action, Arguments, Marks
from sayso.core.arguments import BadArguments, canonical, changes, parse
from sayso.core.as_sent import DEFAULT, inner
from sayso.core.errors import EditRefused
from sayso.core.schema_types import Schema, alternatives, decimal_of
from sayso.core.secrets import MASK
from sayso.core.text import one_line, visible
from sayso.core.tools import ToolSpec

ABSENT: Any = object()
"""The value of an argument that the call does not give."""
_TYPES = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
}
_WANTED = {"number": "a number. Write it like 1200.50", "boolean": "true or false"}
_FORMATS: dict[str, tuple[Callable[[str], Any], str, str]] = {
    "date": (date.fromisoformat, "a date", "2027-01-31"),
    "date-time": (datetime.fromisoformat, "a date and time", "2027-01-31T09:30:00Z"),
    "time": (time.fromisoformat, "a time", "09:30:00"),
    "uuid": (UUID, "a UUID", "123e4567-e89b-12d3-a456-426614174000"),
}
"""A schema's `format` binds no validator but the tool's own, which would refuse these too late."""
DAY = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_PLACED = re.compile(r"(?:^|(?<=[:;] ))([^\s:;]+): (.+?)(?=; |$)", re.DOTALL)
# Surrogates are left out, because no text can hold one.
_SPELT = re.compile(r"⟨U\+((?!D[89A-F])[0-9A-F]{4}|(?:[1-9A-F]|10)[0-9A-F]{4})⟩")


class _Numeral(str):
    """The digits of a fraction as they were typed, before anything has rounded them."""


_decode = json.Decoder(float_hook=_Numeral).decode


class Editable:
    """A value, or a part of one, with the schemas that describe it."""

    def __init__(
        self, name: str, value: Any, schemas: list[Any], tool: ToolSpec, mark: Any = None
    ) -> None:
        self.name, self.value, self.schemas, self.tool = name, value, schemas, tool
        self._mark, self.is_default = mark, mark == DEFAULT

    @classmethod
    def arguments(
        cls, arguments: Arguments, tool: ToolSpec, marks: Marks | None = None
    ) -> "Editable":
        return cls("", arguments, [tool.schema], tool, marks)

    @classmethod
    def call(cls, action: Action, tool: ToolSpec) -> "Editable":
        """What an edit starts from: an earlier one that was refused, or else the call itself."""
        start = action.refused_edit or action
        return cls.arguments(start.arguments, tool, start.as_sent)

    def member(self, name: str) -> "Editable":
        value = self.value.get(name, ABSENT) if isinstance(self.value, dict) else ABSENT
        schemas = [member(f, name) or f.get("additionalProperties") for f in self.forms]
        return Editable(name, value, schemas, self.tool, inner(self._mark, name))

    def item(self, index: int) -> "Editable":
        items = self.value if isinstance(self.value, list) else []
        schemas = [form["items"] for form in self.forms if form.get("items")]
        schemas = schemas or [_shape_of(items[0] if items else "")]
        value = items[index] if index < len(items) else ABSENT
        return Editable(self.name, value, schemas, self.tool, inner(self._mark, index))

    def new_item(self) -> "Editable":
        return self.item(len(self.value) if isinstance(self.value, list) else 0)

    @cached_property
    def forms(self) -> list[Schema]:
        # Two forms can lead to one schema, which would otherwise double at each level.
        distinct = {id(schema): schema for schema in self.schemas if schema}
        return alternatives({"anyOf": list(distinct.values())}, self.tool.schema)

    @cached_property
    def allowed(self) -> set[str]:
        """The JSON types that the schema names, with "number" for an integer too."""
        named = (form.get("type") for form in self.forms)
        return {"number" if name == "integer" else name for name in named if type(name) is str}

    @cached_property
    def json_type(self) -> str | None:
        """The JSON type that typed text is read as. None if it could be one of several."""
        named = self.allowed - {"null"}
        if self.is_decimal:
            named.discard("number")
        return _TYPES.get(type(self.value)) or (named.pop() if len(named) == 1 else None)

    @property
    def is_decimal(self) -> bool:
        """A `Decimal` is described as a number or a string, and only a string keeps it exact."""
        return "string" in self.allowed and any(f.get("type") == "number" for f in self.forms)

    @cached_property
    def format(self) -> str | None:
        """The format that typed text must have, unless the present value shows otherwise."""
        named = [form.get("format") for form in self.forms if form.get("type") != "null"]
        present = self.value if type(self.value) is str else None
        # Many schemas say only in their descriptions that a text is a date.
        if named == [None] and DAY.fullmatch(present or ""):
            named = ["date"]
        name = named[0] if len(named) == 1 and type(named[0]) is str else None
        fits = name in _FORMATS and (present is None or _has_format(present, name))
        return name if fits else None

    @property
    def is_locked(self) -> bool:
        """Whether an argument is a secret or holds one. The reviewer cannot see it to edit it."""
        return self.name in self.tool.secret or MASK in self.text

    @cached_property
    def text(self) -> str:
        """No text box keeps invisible characters, so they are spelt out, and `read` undoes that."""
        if self.value is ABSENT or self.value is None:
            return ""
        if isinstance(self.value, list | dict):
            text = json.format(json.encode(self.value).decode(), indent=0)
            return spelt(text if len(text) <= 60 else json.format(text))
        return spelt(self.value if isinstance(self.value, str) else canonical(self.value).decode())

    def read(self, typed: str) -> Any:
        """The value for what was typed. The service checks it against the schema."""
        if typed == self.text:
            return self.value
        if "null" in self.allowed and typed.strip() in ("", "null"):
            return None
        text = _SPELT.sub(lambda match: chr(int(match[1], 16)), typed)
        if self.json_type == "string":
            return self._text(text)
        if self.json_type == "array" and not text.lstrip().startswith("["):
            # A list may also be typed with one item to a line.
            item = self.new_item()
            return [item.read(line.strip()) for line in typed.split("\n") if line.strip()]
        try:
            value = self._exact(_decode(text))
        except (DecodeError, RecursionError, UnicodeError) as error:
            if self.json_type is None or "string" in self.allowed:
                return self._text(text)
            raise self._refusal(
                text, _WANTED.get(self.json_type, f"valid JSON ({error})")
            ) from None
        is_text = "string" in self.allowed and _TYPES.get(type(value)) not in self.allowed
        return self._text(text) if is_text else value

    def _text(self, text: str) -> str:
        """Text as it is, unless it has to spell a number or has a format."""
        if text == self.value:
            return text
        if self.is_decimal and decimal_of(text.strip()) is not None:
            return text.strip()
        if self.is_decimal and not self._takes_words:
            raise self._refusal(text, _WANTED["number"])
        if self.format and not _has_format(text.strip(), self.format):
            raise self._refusal(text, "{1}. Write it like {2}".format(*_FORMATS[self.format]))
        return text.strip() if self.format else text

    @property
    def _takes_words(self) -> bool:
        """Whether what looks like a `Decimal` in the schema is really a number or a text."""
        if type(self.value) is str and decimal_of(self.value) is None:
            return True
        return bool(self.allowed - {"number", "string", "null"}) or any(
            "enum" in form or "const" in form or "format" in form for form in self.forms
        )

    def _refusal(self, text: str, wanted: str) -> EditRefused:
        label = labels([self.name])[self.name]
        return EditRefused(f"{label}: '{one_line(text, 40)}' is not {wanted}.")

    def _exact(self, new: Any) -> Any:
        """Decoded JSON in which each fraction has become a float, or a `Decimal`'s digits."""
        if isinstance(new, dict):
            return {name: self.member(name)._exact(part) for name, part in new.items()}
        if isinstance(new, list):
            return [self.item(index)._exact(part) for index, part in enumerate(new)]
        if type(new) is _Numeral:
            untouched = type(self.value) is float and new == json.encode(self.value).decode()
            return str(new) if self.is_decimal and not untouched else float(new)
        if type(new) is str:
            return self._text(new)
        stays_text = type(new) is int and self.is_decimal and self.json_type == "string"
        return str(new) if stays_text else new


def parsed_edit(edit: Arguments | str) -> Arguments:
    """An edit has the same limits as a model's arguments."""
    try:
        return parse(edit)
    except BadArguments as error:
        raise EditRefused(f"The edit was refused: {error}.") from None


def changed(old: Arguments, new: Arguments) -> Arguments:
    """The arguments that differ, with their new values. The service takes an edit in this form."""
    return {name: new[name] for name in changes(old, new)}


def faults_in(cause: str) -> list[tuple[list[str], str]]:
    """The places that a refusal names, each with its words. Validators write `a.0.b: words`."""
    return [(path.split("."), words) for path, words in _PLACED.findall(cause)]


def _has_format(text: str, name: str) -> bool:
    try:
        _FORMATS[name][0](text)
    except ValueError:
        return False
    return True


def spelt(text: str) -> str:
    """Like `visible`, but reversible: it also spells a CR, and text that looks spelt already."""
    return visible(text.replace("⟨U+", "⟨U+27E8⟩U+").replace("\r", "⟨U+000D⟩"))


def _shape_of(example: Any) -> Schema:
    """Stands in for the missing schema of a list's items, so that the list can be added to."""
    if isinstance(example, dict):
        members = {name: {"type": _TYPES.get(type(item))} for name, item in example.items()}
        return {"type": "object", "properties": members}
    return {"type": _TYPES.get(type(example))}
