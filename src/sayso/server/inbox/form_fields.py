"""The controls of the edit form, and the value that a filled-in form stands for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sayso.cards.editable import ABSENT, Editable
from sayso.cards.shown_values import description, labels
from sayso.core.arguments import canonical
from sayso.core.as_sent import SEND
from sayso.core.errors import EditRefused
from sayso.core.schema_types import resolved
from sayso.core.sentence import spoken_value
from sayso.core.text import one_line

Widget = Literal["line", "text", "number", "choice", "lines", "group", "items", "json", "locked"]
_LONG = 70
# Past these, a value is edited as JSON, so that no schema can make an endless form.
_DEEPEST, _MOST_CONTROLS = 5, 2000
_LIMITS = {
    "minimum": "At least",
    "exclusiveMinimum": "More than",
    "maximum": "At most",
    "exclusiveMaximum": "Less than",
}


@dataclass
class Control:
    key: str
    label: str
    kind: Widget
    part: Editable
    text: str = ""
    """What the control holds until the reviewer changes it."""
    options: list[Any] = field(default_factory=list)
    children: dict[Any, "Control"] = field(default_factory=dict)

    @property
    def absent(self) -> bool:
        return self.part.value is ABSENT

    @property
    def choices(self) -> list[str]:
        return ["(not given)" if o is ABSENT else spoken_value(o, 200) for o in self.options]

    @property
    def hint(self) -> str:
        schemas = [resolved(one, self.part.tool.schema) for one in self.part.schemas]
        said = {name: v for one in (*self.part.forms, *schemas) for name, v in one.items()}
        limits = [
            f"{words} {spoken_value(said[name])}."
            for name, words in _LIMITS.items()
            if type(said.get(name)) in (int, float)
        ]
        return " ".join([description(said), *limits]).strip()

    @property
    def can_send(self) -> bool:
        """Whether it holds a default that the tool could tell from the same value spelt out."""
        return self.part.is_default and self.part.tool.omissions != "none" and self.kind != "locked"

    def read(self, form: Mapping[str, str]) -> Any:
        value = self._read(form)
        return {SEND: value} if self.can_send and f"{self.key}-send" in form else value

    def _read(self, form: Mapping[str, str]) -> Any:
        if self.kind in ("group", "items"):
            return self._read_children(form)
        # A browser sends every line end as CRLF.
        text = form.get(self.key, self.text).replace("\r\n", "\n")
        if text == self.text or self.kind == "locked":
            return self.part.value
        if self.kind != "choice":
            return self.part.read(text)
        if text not in map(str, range(len(self.options))):
            raise EditRefused(f"{self.label}: choose one of the options.")
        return self.options[int(text)]

    def _read_children(self, form: Mapping[str, str]) -> Any:
        kept = (pair for pair in self.children.items() if f"{pair[1].key}-remove" not in form)
        parts = {name: value for name, child in kept if (value := child.read(form)) is not ABSENT}
        if not parts and not isinstance(self.part.value, list | dict):
            return self.part.value
        return parts if self.kind == "group" else list(parts.values())


class Builder:
    """Makes the controls of one form, and counts them against its limit."""

    def __init__(self) -> None:
        self._room = _MOST_CONTROLS

    def group(self, key: str, call: Editable, without: Collection[str] = ()) -> Control:
        """The controls of a call's arguments."""
        children = {n: c for n, c in self._members(key, call, 0).items() if n not in without}
        for child in children.values():
            if child.part.is_locked:
                child.kind = "locked"
        return Control(key, "", "group", call, children=children)

    def _members(self, key: str, part: Editable, depth: int) -> dict[Any, Control]:
        tables = [form["properties"] for form in part.forms if type(form.get("properties")) is dict]
        # Where the schema allows several shapes, the fields of the other shapes would mislead.
        known = tables[0] if len(tables) == 1 else {}
        names = labels({**(part.value if isinstance(part.value, dict) else {}), **known})
        return {
            name: self._control(f"{key}.{n}", label, part.member(name), depth + 1)
            for n, (name, label) in enumerate(names.items())
        }

    def _control(self, key: str, label: str, part: Editable, depth: int) -> Control:
        self._room -= 1
        control = Control(key, label, "json", part)
        size = len(part.value) if isinstance(part.value, list | dict) else 1
        if options := _options(part):
            _offer(control, options)
        elif part.json_type == "number":
            control.kind = "number"
        elif part.json_type == "string":
            control.kind = "text" if len(part.text) > _LONG or "\n" in part.text else "line"
        elif depth < _DEEPEST and size < self._room:
            if part.json_type == "object":
                control.children = self._members(key, part, depth)
                control.kind = "group" if control.children else "json"
            elif part.json_type == "array":
                self._list(control, depth)
        if control.kind in ("line", "text", "number", "json"):
            control.text = part.text
        return control

    def _list(self, control: Control, depth: int) -> None:
        part, new = control.part, control.part.new_item()
        items = [part.item(n) for n in range(len(part.value) if type(part.value) is list else 0)]
        is_plain = new.json_type in ("string", "number") and not _options(new)
        if is_plain and all(_is_one_line(item, new) for item in items):
            control.kind, control.text = "lines", "\n".join(item.text for item in items)
            return
        control.kind = "items"
        for n, item in enumerate([*items, new]):
            label = "Add one" if item is new else f"Item {n + 1}"
            control.children[n] = self._control(f"{control.key}.{n}", label, item, depth + 1)


def _options(part: Editable) -> list[Any]:
    """The only values that it can have, or none if they cannot be listed."""
    listed = [form.get("enum") for form in part.forms if form.get("type") != "null"]
    if listed and all(type(values) is list for values in listed):
        options = [option for values in listed for option in values or ()]
    else:
        options = [True, False] if part.json_type == "boolean" else []
    return [*options, None] if options and "null" in part.allowed else options


def _offer(control: Control, options: list[Any]) -> None:
    """Make it a menu. The present value comes first if it is not among the options."""
    distinct = {canonical(option): option for option in options}
    present = b"" if control.absent else canonical(control.part.value)
    offered = distinct if present in distinct else {present: control.part.value, **distinct}
    control.kind, control.options = "choice", list(offered.values())
    control.text = str(list(offered).index(present))


def _is_one_line(item: Editable, new: Editable) -> bool:
    """Whether an item would come back unchanged from a line of a list."""
    text = item.text
    is_bare = text not in ("", "null") and text == one_line(text) and not text.startswith("[")
    return is_bare and item.json_type == new.json_type
