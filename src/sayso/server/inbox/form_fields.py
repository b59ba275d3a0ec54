"""A form made from a JSON Schema and a value, and the value that a filled-in form stands for.

A control that was not touched gives back its original value, whatever a browser did to its text.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import DecodeError, json

from sayso.cards.shown_values import description, labels, member
from sayso.core.arguments import canonical
from sayso.core.errors import EditRefused
from sayso.core.secrets import MASK
from sayso.core.sentence import spoken_value
from sayso.core.text import one_line, visible

Kind = Literal["line", "text", "number", "choice", "lines", "group", "items", "json", "locked"]
Schema = dict[str, Any]
ABSENT: Any = object()
_TYPES = {
    str: "string",
    int: "number",
    float: "number",
    bool: "boolean",
    list: "array",
    dict: "object",
}
_LONG = 70
# Past these, a value is edited as JSON, so that no schema can make an endless form.
_DEEPEST, _MOST_CONTROLS = 5, 2000


@dataclass
class Control:
    key: str
    label: str
    kind: Kind
    value: Any
    hint: str = ""
    text: str = ""
    nullable: bool = False
    numeric: bool = False
    """Its lines are numbers."""
    options: list[Any] = field(default_factory=list)
    children: dict[Any, "Control"] = field(default_factory=dict)

    @property
    def absent(self) -> bool:
        return self.value is ABSENT

    @property
    def choices(self) -> list[str]:
        return ["(not given)" if o is ABSENT else spoken_value(o, 200) for o in self.options]

    def read(self, form: Mapping[str, str]) -> Any:
        if self.kind in ("group", "items"):
            return self._read_parts(form)
        text = form.get(self.key, self.text).replace("\r\n", "\n")
        if text == self.text or self.kind == "locked":
            return self.value
        if self.kind == "choice":
            if text not in map(str, range(len(self.options))):
                raise EditRefused(f"{self.label}: choose one of the options.")
            return self.options[int(text)]
        if self.kind in ("line", "text"):
            return None if not text and self.nullable else text
        if self.kind == "lines":
            lines = [line.strip() for line in text.split("\n") if line.strip()]
            return [self._number(line) for line in lines] if self.numeric else lines
        if not text.strip():
            return self.value if self.absent else None
        if self.kind == "number":
            return self._number(text)
        try:
            return json.decode(text)
        except (DecodeError, RecursionError) as error:
            raise EditRefused(f"{self.label}: {error}.") from None

    def _number(self, text: str) -> Any:
        try:
            return json.decode(text, type=int | float)
        except (DecodeError, RecursionError):
            raise EditRefused(
                f"{self.label}: '{one_line(text, 40)}' is not a number. Write it like 1200.50."
            ) from None

    def _read_parts(self, form: Mapping[str, str]) -> Any:
        kept = (part for part in self.children.items() if f"{part[1].key}-remove" not in form)
        parts = {name: value for name, child in kept if (value := child.read(form)) is not ABSENT}
        if not parts and not isinstance(self.value, list | dict):
            return self.value
        return parts if self.kind == "group" else list(parts.values())


class Builder:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._room = _MOST_CONTROLS

    def group(self, key: str, value: dict[str, Any], locked: Collection[str] = ()) -> Control:
        """The controls of a call's arguments."""
        children = self._members(key, self._resolved(self._root)[0], value, 0)
        for name, child in children.items():
            if name in locked or (name in value and MASK in json.encode(value[name]).decode()):
                children[name] = Control(child.key, child.label, "locked", child.value)
        return Control(key, "", "group", value, children=children)

    def _members(self, key: str, schema: Schema, value: Any, depth: int) -> dict[Any, Control]:
        value = value if isinstance(value, dict) else {}
        known = schema.get("properties")
        names = labels({**value, **(known if isinstance(known, dict) else {})})
        return {
            name: self._control(
                f"{key}.{n}", text, member(schema, name), value.get(name, ABSENT), depth + 1
            )
            for n, (name, text) in enumerate(names.items())
        }

    def _control(self, key: str, label: str, given: Any, value: Any, depth: int) -> Control:
        self._room -= 1
        schema, nullable = self._resolved(given)
        blank = value is ABSENT or value is None
        declared = schema.get("type") if blank else _TYPES[type(value)]
        control = Control(key, label, "json", value, _hint(given, schema), nullable=nullable)
        options = schema.get("enum") or ([True, False] if declared == "boolean" else None)
        if isinstance(options, list):
            _offer(control, [*options, None] if nullable else options)
        elif declared in ("number", "integer"):
            control.kind, control.text = "number", "" if blank else canonical(value).decode()
        elif declared == "string":
            control.text = "" if blank else visible(value)
            control.kind = "text" if len(control.text) > _LONG or "\n" in control.text else "line"
        elif depth < _DEEPEST and (1 if blank else len(value)) < self._room:
            if declared == "object":
                control.children = self._members(key, schema, value, depth)
                control.kind = "group" if control.children else "json"
            elif declared == "array":
                self._list(control, schema.get("items"), [] if blank else value, depth)
        if control.kind == "json" and not blank:
            control.text = visible(json.format(json.encode(value).decode()))
        return control

    def _list(self, control: Control, given: Any, items: list[Any], depth: int) -> None:
        given = given or (_shape_of(items[0]) if items else {"type": "string"})
        schema, _ = self._resolved(given)
        kind = None if "enum" in schema else schema.get("type")
        control.numeric = kind in ("number", "integer")
        fits = _is_number if control.numeric else _is_one_line
        if (control.numeric or kind == "string") and all(map(fits, items)):
            control.kind = "lines"
            control.text = "\n".join(spoken_value(item, 9999) for item in items)
            return
        control.kind = "items"
        for n, item in enumerate([*items, ABSENT]):
            key, label = f"{control.key}.{n}", "Add one" if item is ABSENT else f"Item {n + 1}"
            control.children[n] = self._control(key, label, given, item, depth + 1)

    def _resolved(self, schema: Any, hops: int = 8) -> tuple[Schema, bool]:
        """With local references followed, and "this or null" read as this. Also: may it be null."""
        if not isinstance(schema, dict) or not hops:
            return {}, False
        if isinstance(reference := schema.get("$ref"), str):
            target: Any = self._root
            for step in reference.split("/")[1:]:
                target = target.get(step) if isinstance(target, dict) else None
            return self._resolved(target, hops - 1)
        forms = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
        if isinstance(kinds := schema.get("type"), list):
            forms = [{"type": "null"} if k == "null" else {**schema, "type": k} for k in kinds]
        if not isinstance(forms, list):
            return schema, False
        others = [form for form in forms if form != {"type": "null"}]
        only = self._resolved(others[0], hops - 1)[0] if len(others) == 1 else {}
        return only, len(others) < len(forms)


def _offer(control: Control, options: list[Any]) -> None:
    """The present value comes first if it is not among the options."""
    distinct = {canonical(option): option for option in options}
    present = b"" if control.absent else canonical(control.value)
    offered = distinct if present in distinct else {present: control.value, **distinct}
    control.kind, control.options = "choice", list(offered.values())
    control.text = str(list(offered).index(present))


def _is_number(item: Any) -> bool:
    return type(item) in (int, float)


def _is_one_line(item: Any) -> bool:
    return type(item) is str and item != "" and one_line(item, 200) == item


def _shape_of(example: Any) -> Schema:
    """Stands in for a missing schema, so that a list can be added to."""
    if isinstance(example, dict):
        members = {name: {"type": _TYPES.get(type(item))} for name, item in example.items()}
        return {"type": "object", "properties": members}
    return {"type": _TYPES.get(type(example))}


def _hint(given: Any, schema: Schema) -> str:
    words = {
        "minimum": "At least",
        "exclusiveMinimum": "More than",
        "maximum": "At most",
        "exclusiveMaximum": "Less than",
    }
    limits = [
        f"{word} {spoken_value(schema[name])}."
        for name, word in words.items()
        if _is_number(schema.get(name))
    ]
    return " ".join([description(given) or description(schema), *limits]).strip()
