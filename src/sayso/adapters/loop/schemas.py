"""Rewrite a tool's schema as the model APIs accept it, in strict mode and outside it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sayso.core.results import as_text
from sayso.core.schema_types import Schema, alternatives, required_in, resolved

_KEPT = ("type", "enum", "const", "description")
_REWRITTEN = ("properties", "required", "additionalProperties", "items", "anyOf", "oneOf")
_DROPPED = ("$defs", "definitions", "$schema", "title", "discriminator")
_UNSUPPORTED = ("allOf", "not", "if", "patternProperties", "prefixItems", "dependentSchemas")
_BRANCHES = ("anyOf", "oneOf", "allOf")
_NOT_AT_THE_TOP = (*_BRANCHES, "enum", "const", "not")
# References are written out, so a short schema could grow without end.
_MOST_PARTS = 20_000


@dataclass(frozen=True, slots=True)
class StrictMode:
    """What one API's strict mode takes. The limits name what `_Rewriter` counts."""

    requires_all: bool
    """The model cannot leave a field out, so it gives a null instead."""
    each_tool: Mapping[str, int]
    all_tools: Mapping[str, int]

    def schemas(self, schemas: Mapping[str, Schema]) -> dict[str, Schema]:
        """The strict form of as many as the API takes, in their order.

        A schema is left out if its strict form would forbid calls that the tool accepts.
        """
        taken, used = {}, Counter[str]()
        for name, schema in schemas.items():
            rewriter = _Rewriter(schema, self)
            try:
                strict = rewriter.rewrite(schema, (), depth=1)
            except _Inexpressible:
                continue
            total = used + rewriter.counts
            if "anyOf" not in strict and _within(total, self.all_tools):
                taken[name], used = strict, total
        return taken


OPENAI = StrictMode(
    requires_all=True,
    each_tool={
        "properties": 5000,
        "depth": 10,
        "enum values": 1000,
        "characters": 120_000,
        "characters of a long enum": 15_000,
        "quotes and line breaks": 0,
    },
    all_tools={},
)
ANTHROPIC = StrictMode(
    requires_all=False, each_tool={}, all_tools={"tools": 20, "optional": 24, "unions": 16}
)


class _Inexpressible(Exception):
    pass


class _Rewriter:
    def __init__(self, root: Schema, mode: StrictMode) -> None:
        self._root, self._mode = root, mode
        self.counts = Counter(tools=1)

    def rewrite(self, node: Any, inside: tuple[str, ...], depth: int) -> Schema:
        """`inside` has the references that led here. Strict mode cannot express one that recurs."""
        reference = node.get("$ref") if isinstance(node, dict) else None
        node = resolved(node, self._root)
        if reference in inside or any(key in node for key in _UNSUPPORTED):
            raise _Inexpressible
        inside += (reference,) if reference else ()
        strict = {key: node[key] for key in _KEPT if key in node}
        kind, branches = node.get("type"), node.get("anyOf") or node.get("oneOf")
        kinds = kind if isinstance(kind, list) else [kind]
        nests = "array" in kinds or "object" in kinds
        if (branches and nests) or not (branches or kind):
            raise _Inexpressible
        self._count(node, depth if nests else 0, is_union=bool(branches) or len(kinds) > 1)
        if branches:
            strict["anyOf"] = [self.rewrite(branch, inside, depth) for branch in branches]
        if "array" in kinds:
            strict["items"] = self.rewrite(node.get("items"), inside, depth + 1)
        if "object" in kinds:
            strict |= self._closed(node, inside, depth + 1)
        # The gate still enforces these, so the model should read them.
        return _described(strict, node, node.keys() - {*_KEPT, *_REWRITTEN, *_DROPPED})

    def _closed(self, node: Schema, inside: tuple[str, ...], depth: int) -> Schema:
        fields, required = node.get("properties"), required_in(node)
        is_open = node.get("additionalProperties", False) is not False
        if not isinstance(fields, dict) or is_open or not fields.keys() >= set(required):
            raise _Inexpressible
        properties = {name: self.rewrite(part, inside, depth) for name, part in fields.items()}
        optional = fields.keys() - set(required)
        self.counts["optional"] += len(optional)
        if self._mode.requires_all:
            required = list(fields)
            for name in optional:
                if not _takes_null(fields[name], self._root):
                    properties[name] = _or_null(properties[name])
                elif "default" not in resolved(fields[name], self._root):
                    # Null and "not given" are two values here, and the model could say only one.
                    raise _Inexpressible
        return {"properties": properties, "required": required, "additionalProperties": False}

    def _count(self, node: Schema, depth: int, *, is_union: bool) -> None:
        enum, names, counts = node.get("enum") or (), node.get("properties") or (), self.counts
        literals = _literals(node)
        # No strict mode has literal lists or objects, and Anthropic's has none of several types.
        if any(isinstance(one, dict | list) for one in literals) or (literals and is_union):
            raise _Inexpressible
        text = "".join(map(as_text, (*names, *literals)))
        counts["parts"] += 1
        counts["unions"] += is_union
        counts["properties"] += len(names)
        counts["enum values"] += len(enum)
        counts["characters"] += len(text)
        counts["quotes and line breaks"] += text.count('"') + text.count("\n")
        counts["depth"] = max(counts["depth"], depth)
        counts["characters of a long enum"] = len(text) if len(enum) > 250 else 0
        if not _within(counts, {**self._mode.each_tool, "parts": _MOST_PARTS}):
            raise _Inexpressible


def without_nulls(value: Any, nodes: list[Any], root: Schema) -> Any:
    """`value` without the nulls that stand for a field that the model would have left out."""
    if not isinstance(value, dict | list):
        return value
    forms = [form for node in nodes for form in alternatives(node, root)]
    if isinstance(value, list):
        items = [form["items"] for form in forms if "items" in form]
        return [without_nulls(item, items, root) for item in value]
    forms = [form for form in forms if _may_be(value, form, root)]
    # Strict mode gives every field, which tells the branches of a union apart.
    forms = [form for form in forms if len(form["properties"]) == len(value)] or forms
    kept = {}
    for name, item in value.items():
        if not (item is None and forms and all(_null_is_absence(name, f, root) for f in forms)):
            kept[name] = without_nulls(item, [form["properties"][name] for form in forms], root)
    return kept


def _may_be(value: dict[str, Any], form: Schema, root: Schema) -> bool:
    fields = form.get("properties")
    if not isinstance(fields, dict) or not fields.keys() >= value.keys():
        return False
    tags = {n: _literals(resolved(fields[n], root)) for n, v in value.items() if type(v) is str}
    return all(value[name] in allowed for name, allowed in tags.items() if allowed)


def _null_is_absence(name: str, form: Schema, root: Schema) -> bool:
    """Null is a value of its own where the field is required, or defaults to something else."""
    field = form["properties"][name]
    has_other_default = resolved(field, root).get("default") is not None
    is_value = has_other_default and _takes_null(field, root)
    return not (is_value or name in required_in(form))


def plain_schema(schema: Schema) -> Schema:
    """Outside strict mode, the APIs refuse a choice at the top, and an array without `items`."""
    properties: dict[str, list[Any]] = {}
    for key in _BRANCHES:
        for branch in schema.get(key) or ():
            for form in alternatives(branch, schema):
                for name, part in (form.get("properties") or {}).items():
                    properties.setdefault(name, []).append(part)
    merged = {
        n: parts[0] if len(parts) == 1 else {"anyOf": parts} for n, parts in properties.items()
    }
    plain = {key: value for key, value in schema.items() if key not in _NOT_AT_THE_TOP}
    plain["properties"] = {**schema["properties"], **merged, **schema["properties"]}
    return _described(_with_items(plain), schema, schema.keys() - plain.keys())


def _with_items(node: Any) -> Any:
    if isinstance(node, list):
        return [_with_items(part) for part in node]
    if not isinstance(node, dict):
        return node
    node = dict(node)
    for key in node.keys() & {"properties", "$defs", "definitions"}:
        node[key] = {name: _with_items(part) for name, part in (node[key] or {}).items()}
    for key in node.keys() & {"items", "prefixItems", "additionalProperties", *_BRANCHES}:
        node[key] = _with_items(node[key])
    kind = node.get("type")
    if "array" in (kind if isinstance(kind, list) else [kind]):
        node.setdefault("items", {})
    return node


def _described(schema: Schema, original: Schema, moved: set[str]) -> Schema:
    if not moved:
        return schema
    words = as_text({key: value for key, value in original.items() if key in moved})
    return {**schema, "description": f"{schema.get('description', '')} {words}".strip()}


def _or_null(strict: Schema) -> Schema:
    rest = {key: value for key, value in strict.items() if key != "description"}
    words = f"{strict.get('description', '')} Give null to leave it out.".strip()
    return {"anyOf": [*rest.get("anyOf", [rest]), {"type": "null"}], "description": words}


def _takes_null(node: Any, root: Schema) -> bool:
    return any(form.get("type") == "null" for form in alternatives(node, root))


def _literals(node: Schema) -> list[Any]:
    return [node["const"]] if "const" in node else list(node.get("enum") or ())


def _within(counts: Counter[str], limits: Mapping[str, int]) -> bool:
    return all(counts[what] <= most for what, most in limits.items())
