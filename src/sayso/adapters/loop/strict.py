"""Rewrite a schema in the subset that both OpenAI's and Anthropic's strict modes accept."""

from collections.abc import Mapping
from typing import Any

from sayso.core.results import as_text
from sayso.core.schema_types import resolved

_KEPT = ("type", "enum", "const", "description")
_REWRITTEN = ("properties", "required", "additionalProperties", "items", "anyOf", "oneOf")
_DROPPED = ("$defs", "definitions", "$schema", "title", "discriminator")
_UNSUPPORTED = ("allOf", "not", "if", "patternProperties", "prefixItems", "dependentSchemas")


class _Inexpressible(Exception):
    pass


def strict_schema(schema: Mapping[str, Any]) -> dict[str, Any] | None:
    """None if a strict schema would forbid calls that the tool accepts."""
    try:
        strict = _strict(schema, schema, ())
    except _Inexpressible:
        return None
    return None if "anyOf" in strict else strict


def _strict(node: Any, root: Mapping[str, Any], inside: tuple[str, ...]) -> dict[str, Any]:
    """`inside` has the references that led here. Strict mode cannot express one that recurs."""
    reference = node.get("$ref") if isinstance(node, dict) else None
    node = resolved(node, root)
    if reference in inside or any(key in node for key in _UNSUPPORTED):
        raise _Inexpressible
    inside += (reference,) if reference else ()
    strict = {key: node[key] for key in _KEPT if key in node}
    kind = node.get("type")
    kinds = kind if isinstance(kind, list) else [kind]
    if branches := node.get("anyOf") or node.get("oneOf"):
        strict["anyOf"] = [_strict(branch, root, inside) for branch in branches]
    elif kind is None:
        raise _Inexpressible
    if "array" in kinds:
        strict["items"] = _strict(node.get("items"), root, inside)
    if "object" in kinds:
        properties = _closed_properties(node)
        strict["properties"] = {n: _strict(p, root, inside) for n, p in properties.items()}
        strict |= {"required": list(properties), "additionalProperties": False}
    # The gate still enforces these, so the model should read them.
    known = (*_KEPT, *_REWRITTEN, *_DROPPED)
    if rest := {key: value for key, value in node.items() if key not in known}:
        strict["description"] = f"{strict.get('description', '')} {as_text(rest)}".strip()
    return strict


def _closed_properties(node: Mapping[str, Any]) -> Mapping[str, Any]:
    """Strict mode makes the model give every field, which it can only if each has a default."""
    properties: Mapping[str, Any] | None = node.get("properties")
    if properties is None or node.get("additionalProperties"):
        raise _Inexpressible
    for name in properties.keys() - set(node.get("required", ())):
        if not (isinstance(properties[name], Mapping) and "default" in properties[name]):
            raise _Inexpressible
    return properties
