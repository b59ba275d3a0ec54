"""What a tool's JSON Schema says about the value at a path in its arguments."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from sayso.core.text import suggestion

Schema = dict[str, Any]
_DEEPEST = 16


class Types(NamedTuple):
    names: frozenset[str] = frozenset()
    """JSON types, with "number" for integers too. Empty if the schema does not say."""
    choices: tuple[Any, ...] = ()
    """The only values, where the schema lists them."""
    missing: str | None = None
    """Set when there is no such argument: a suggestion, or an empty text."""


def types_at(schema: Schema, path: Sequence[str]) -> Types:
    options = list(_alternatives(schema, schema))
    for name in path:
        tables = [option for option in options if option.get("type") != "null"]
        known = [table["properties"] for table in tables if "properties" in table]
        found = [fields[name] for fields in known if name in fields]
        if not found:
            closed = tables and all(map(_is_closed, tables))
            names = [other for fields in known for other in fields]
            return Types(missing=suggestion(name, names) if closed else None)
        options = [option for part in found for option in _alternatives(part, schema)]
    return _summed(options)


def _is_closed(table: Schema) -> bool:
    if table.get("type") in ("string", "number", "integer", "boolean", "array"):
        return True
    is_open = table.get("additionalProperties") or table.get("patternProperties")
    return "properties" in table and not (is_open or "allOf" in table)


def _alternatives(node: Any, root: Schema, depth: int = 0) -> Iterator[Schema]:
    if not isinstance(node, dict) or depth > _DEEPEST:
        yield {}
    elif isinstance(reference := node.get("$ref"), str):
        target: Any = root if reference.startswith("#") else None
        for step in reference.split("/")[1:]:
            target = target.get(step) if isinstance(target, dict) else None
        yield from _alternatives(target, root, depth + 1)
    elif (parts := node.get("anyOf") or node.get("oneOf")) and "type" not in node:
        for part in parts:
            yield from _alternatives(part, root, depth + 1)
    else:
        yield node


def _summed(options: list[Schema]) -> Types:
    if not all("type" in option for option in options):
        return Types()
    listed = (o["type"] if isinstance(o["type"], list) else [o["type"]] for o in options)
    names = {"number" if name == "integer" else name for some in listed for name in some}
    values = [option for option in options if option["type"] != "null"]
    if not all("enum" in option or "const" in option for option in values):
        return Types(frozenset(names))
    choices = [one for option in values for one in option.get("enum") or [option.get("const")]]
    return Types(frozenset(names), tuple(choices))
