"""What a tool's JSON Schema says about a value.

Schemas come from agents, so any part may be of any type, and references may run in circles.
"""

from collections.abc import Mapping, Sequence
from decimal import Context, Decimal, DecimalException, Inexact, InvalidOperation
from functools import lru_cache
from typing import Any, NamedTuple

from msgspec import json

from sayso.core.text import suggestion

Schema = dict[str, Any]
ITEM = "[]"
"""In a path, any item of a list."""
# Exact arithmetic on "1e999999999" would take minutes. Every float is within these limits.
_DECIMALS = Context(prec=400, Emin=-400, Emax=400, traps=[Inexact, InvalidOperation])


class Types(NamedTuple):
    names: frozenset[str] = frozenset()
    """JSON types, with "number" for integers too. Empty if the schema does not say."""
    choices: tuple[Any, ...] = ()
    """The only values, where the schema lists them."""
    missing: str | None = None
    """Set when there is no such argument: a suggestion, or an empty text."""
    is_decimal: bool = False


def properties(node: Any) -> Schema:
    found = node.get("properties") if isinstance(node, Mapping) else None
    return found if isinstance(found, dict) else {}


def required_in(node: Mapping[str, Any]) -> list[str]:
    """Also the properties that say `required: true` themselves, as draft 3 had it."""
    listed = node["required"] if isinstance(node.get("required"), list) else []
    marked = [
        n for n, p in properties(node).items() if type(p) is dict and p.get("required") is True
    ]
    return list(dict.fromkeys(name for name in (*listed, *marked) if isinstance(name, str)))


def resolved(node: Any, root: Mapping[str, Any]) -> Schema:
    """A schema with its `$ref` followed. Empty if that leads nowhere, or out of `root`."""
    followed = set()
    while isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
        from urllib.parse import unquote

        target: Any = root if reference.startswith("#") else None
        for step in reference.split("/")[1:]:
            name = unquote(step).replace("~1", "/").replace("~0", "~")
            target = target.get(name) if isinstance(target, Mapping) else None
        if reference in followed or not isinstance(target, Mapping):
            return {}
        followed.add(reference)
        node = {**target, **{key: value for key, value in node.items() if key != "$ref"}}
    return node if isinstance(node, dict) else {}


def alternatives(node: Any, root: Mapping[str, Any]) -> list[Schema]:
    """The forms that a value may take, each with one `type` at most. An empty one allows any."""
    found, waiting, seen = [], [node], set()
    while waiting:
        schema = resolved(waiting.pop(), root)
        parts = schema.get("anyOf") or schema.get("oneOf")
        if isinstance(wrapped := schema.get("allOf"), list) and len(wrapped) == 1:
            parts = parts or wrapped
        if isinstance(kinds := schema.get("type"), list):
            found += [{**schema, "type": kind} for kind in kinds]
        elif kinds is not None or not isinstance(parts, list):
            found.append(schema)
        elif id(parts) not in seen:
            seen.add(id(parts))
            waiting += reversed(parts)
    return found or [{}]


def decimal_of(text: str) -> Decimal | None:
    """The number that a text spells, unless it is absurdly long, large or small."""
    try:
        number = _DECIMALS.create_decimal(text)
    except DecimalException:
        return None
    return number if number.is_finite() else None


def with_decimals(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    converted: dict[str, Any] = _Place([schema], schema).convert(arguments)
    return converted


def _is_decimal(forms: list[Schema]) -> bool:
    """Pydantic describes a `Decimal` as a number or a text."""
    kinds = [form.get("type") for form in forms]
    return "number" in kinds and "string" in kinds


@lru_cache(maxsize=1024)
def has_decimals(encoded: bytes) -> bool:
    nodes = [root := json.decode(encoded)]
    for node in nodes:
        if isinstance(node, dict | list):
            nodes += node.values() if isinstance(node, dict) else node
    return any(_is_decimal(alternatives(node, root)) for node in nodes)


class _Place:
    """What the schema allows at one place in the arguments. A list's items share one place."""

    def __init__(self, nodes: list[Any], root: Schema) -> None:
        each = [alternatives(node, root) for node in {id(n): n for n in nodes if n}.values()]
        self.forms, self.root = [form for forms in each for form in forms], root
        self.is_decimal = any(map(_is_decimal, each))
        self.named: dict[str | int, list[Any]] = {}
        for form in self.forms:
            fields, first = form.get("properties"), form.get("prefixItems")
            steps: list[Any] = [*fields.items()] if type(fields) is dict else []
            for step, node in [*steps, *enumerate(first if type(first) is list else ())]:
                self.named.setdefault(step, []).append(node)
        self.inner: dict[tuple[Any, str], _Place] = {}

    def at(self, step: str | int, otherwise: str) -> "_Place":
        key = step if step in self.named else None, otherwise
        if key not in self.inner:
            nodes = self.named.get(step) or [form.get(otherwise) for form in self.forms]
            self.inner[key] = _Place(nodes, self.root)
        return self.inner[key]

    def convert(self, value: Any) -> Any:
        if type(value) is dict and self.forms:
            return {k: self.at(k, "additionalProperties").convert(v) for k, v in value.items()}
        if type(value) is list and self.forms:
            return [self.at(index, "items").convert(item) for index, item in enumerate(value)]
        number = decimal_of(value) if self.is_decimal and type(value) is str else None
        return value if number is None else number


def types_at(schema: Schema, path: Sequence[str]) -> Types:
    options = alternatives(schema, schema)
    for name in path:
        tables = [option for option in options if option.get("type") != "null"]
        if name == ITEM:
            options = [form for t in tables for form in alternatives(t.get("items"), schema)]
            continue
        known = list(map(properties, tables))
        found = [fields[name] for fields in known if name in fields]
        if not found:
            closed = tables and all(map(_is_closed, tables))
            names = [other for fields in known for other in fields]
            return Types(missing=suggestion(name, names) if closed else None)
        options = [option for part in found for option in alternatives(part, schema)]
    return _summed(options)._replace(is_decimal=_is_decimal(options))


def _is_closed(table: Schema) -> bool:
    if table.get("type") in ("string", "number", "integer", "boolean", "array"):
        return True
    is_open = table.get("additionalProperties") or table.get("patternProperties")
    return "properties" in table and not (is_open or "allOf" in table)


def _summed(options: list[Schema]) -> Types:
    if not all("type" in option for option in options):
        return Types()
    names = {"number" if o["type"] == "integer" else str(o["type"]) for o in options}
    values = [option for option in options if option["type"] != "null"]
    if not all("enum" in option or "const" in option for option in values):
        return Types(frozenset(names))
    listed = [option.get("enum") or [option.get("const")] for option in values]
    choices = (one for each in listed if isinstance(each, list) for one in each)
    return Types(frozenset(names), tuple(choices))
