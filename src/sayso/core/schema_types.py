"""What a tool's JSON Schema says about a value. Only this module follows `$ref` and `anyOf`.

Schemas come from agents, so any part may be of any type, and references may run in circles.
"""

import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple
from urllib.parse import unquote

from sayso.core.text import suggestion

Schema = dict[str, Any]
_NUMERAL = re.compile(r"[-+]?(\d{1,400}\.?\d{0,400}|\.\d{1,400})([eE][-+]?\d{1,3})?", re.ASCII)


class Types(NamedTuple):
    names: frozenset[str] = frozenset()
    """JSON types, with "number" for integers too. Empty if the schema does not say."""
    choices: tuple[Any, ...] = ()
    """The only values, where the schema lists them."""
    missing: str | None = None
    """Set when there is no such argument: a suggestion, or an empty text."""


def resolved(node: Any, root: Mapping[str, Any]) -> Schema:
    """A schema with its `$ref` followed. Empty if that leads nowhere, or out of `root`."""
    followed = set()
    while isinstance(node, dict) and isinstance(reference := node.get("$ref"), str):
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


def with_decimals(arguments: dict[str, Any], schema: Schema) -> dict[str, Any]:
    """The arguments with each `Decimal`, which is stored as text, as a `Decimal` again."""

    def convert(value: Any, nodes: list[Any]) -> Any:
        forms = [form for node in nodes for form in alternatives(node, schema)]
        if type(value) is dict and nodes:
            tables = [form["properties"] for form in forms if type(form.get("properties")) is dict]
            rest = [form.get("additionalProperties") for form in forms]
            return {
                name: convert(item, [t[name] for t in tables if name in t] or [*filter(None, rest)])
                for name, item in value.items()
            }
        if type(value) is list and (items := [form["items"] for form in forms if "items" in form]):
            return [convert(item, items) for item in value]
        kinds = [form.get("type") for form in forms]
        is_numeral = type(value) is str and _NUMERAL.fullmatch(value)
        return Decimal(value) if is_numeral and "number" in kinds and "string" in kinds else value

    converted: dict[str, Any] = convert(arguments, [schema])
    return converted


def types_at(schema: Schema, path: Sequence[str]) -> Types:
    options = alternatives(schema, schema)
    for name in path:
        tables = [option for option in options if option.get("type") != "null"]
        known = [table["properties"] for table in tables if "properties" in table]
        found = [fields[name] for fields in known if name in fields]
        if not found:
            closed = tables and all(map(_is_closed, tables))
            names = [other for fields in known for other in fields]
            return Types(missing=suggestion(name, names) if closed else None)
        options = [option for part in found for option in alternatives(part, schema)]
    return _summed(options)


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
    choices = [one for option in values for one in option.get("enum") or [option.get("const")]]
    return Types(frozenset(names), tuple(choices))
