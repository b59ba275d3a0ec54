"""The controls of the edit form, and the value that a filled-in form stands for."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from sayso.cards.editable import ABSENT, DAY, Editable, faults_in
from sayso.cards.shown_values import description, labels
from sayso.core.arguments import canonical
from sayso.core.as_sent import SEND
from sayso.core.errors import EditRefused
from sayso.core.model_messages import ended
from sayso.core.schema_types import required_in, resolved
from sayso.core.sentence import spoken_value
from sayso.core.text import one_line

Widget = Literal[
    "line", "text", "number", "date", "choice", "lines", "group", "items", "json", "locked"
]
Form = Mapping[str, str]
Faults = dict[str, str]
"""What is wrong with a form, by the key of the control."""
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

    def read(self, form: Form, faults: Faults) -> Any:
        """A control that cannot be read adds to `faults`, and gives the value that it had."""
        try:
            is_whole = self.kind in ("group", "items")
            value = self._read_children(form, faults) if is_whole else self._read_text(form)
        except EditRefused as error:
            faults[self.key] = str(error)
            return self.part.value
        return {SEND: value} if self.can_send and f"{self.key}-send" in form else value

    def _read_text(self, form: Form) -> Any:
        # A browser sends every line end as CRLF.
        text = form.get(self.key, self.text).replace("\r\n", "\n")
        # Enter after a single line is a habit. It would add a break that nobody can see.
        if "\n" not in self.text + text.rstrip("\n"):
            text = text.rstrip("\n")
        if text == self.text or self.kind == "locked":
            return self.part.value
        if self.kind != "choice":
            return self.part.read(text)
        if text not in map(str, range(len(self.options))):
            raise EditRefused(f"{self.label}: choose one of the options.")
        return self.options[int(text)]

    def _kept(self, form: Form) -> dict[Any, "Control"]:
        return {n: child for n, child in self.children.items() if f"{child.key}-remove" not in form}

    def _read_children(self, form: Form, faults: Faults) -> Any:
        values = {name: child.read(form, faults) for name, child in self._kept(form).items()}
        parts = {name: value for name, value in values.items() if value is not ABSENT}
        if not isinstance(self.part.value, list | dict):
            if not parts:
                return self.part.value
            shapes = [shape for shape in self.part.forms if shape.get("type") != "null"]
            for name in required_in(shapes[0]) if len(shapes) == 1 else ():
                if name not in parts and (child := self.children.get(name)):
                    faults.setdefault(child.key, f"{child.label}: this needs a value.")
        return parts if self.kind == "group" else list(parts.values())

    def faults(self, cause: str, form: Form) -> Faults:
        """What a refusal says of this group's controls, with their labels in place of paths."""
        found = {}
        for path, words in faults_in(cause):
            control = self
            for step in path:
                # A refusal counts the items that were sent, and not those that were removed.
                kept = control._kept(form)
                named = dict(enumerate(kept.values())) if control.kind == "items" else kept
                control = {str(name): child for name, child in named.items()}.get(step, control)
            if control is not self:
                found[control.key] = f"{control.label}: {ended(words)}"
        return found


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
        elif part.format == "date" and (not part.text or DAY.fullmatch(part.text)):
            control.kind = "date"
        elif part.json_type == "string":
            is_short = (part.format or part.is_decimal) and "\n" not in part.text
            control.kind = "line" if is_short else "text"
        elif depth < _DEEPEST and size < self._room:
            if part.json_type == "object":
                control.children = self._members(key, part, depth)
                control.kind = "group" if control.children else "json"
            elif part.json_type == "array":
                self._list(control, depth)
        if control.kind in ("line", "text", "number", "date", "json"):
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
            label = "New item" if item is new else f"Item {n + 1}"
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
