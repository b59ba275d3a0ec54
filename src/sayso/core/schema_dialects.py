"""Rewrite a schema of any draft, however sloppy, as one flat schema of draft 2020-12.

The validator gets only this form. It holds nothing but constraints, so a `format` is not asserted,
and every `$ref` leads to its own `$defs`, so nothing is fetched. What cannot be read becomes the
keyword `UNREAD`, which matters only to a call that reaches it.
"""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote, urljoin

from jsonschema_rs import meta

from sayso.core.schema_types import Schema, required_in
from sayso.core.text import one_line

UNREAD = "sayso:unread"
IN_TIME = "sayso:in-time"
"""A keyword that fails once the check has taken too long. It stands before every `$ref`."""
IS_SCHEMA = "sayso:is-schema"
"""A keyword for an argument that must itself be a schema of the given draft."""
KeyPattern = Callable[[str], str | None]
"""Gives what stands for a pattern of `patternProperties`, or None if that cannot be told."""

# The validator recurses for each level that applies to one value, and would overflow its stack.
_NESTING_LIMIT = 24
_NODE_LIMIT = 50_000
_ROOT = "https://schema.invalid/root"
_META_SCHEMA = re.compile(
    r"http://json-schema\.org/draft-0[467]/schema"
    r"|https://json-schema\.org/draft/(2019-09|2020-12)/schema"
)
_DATA = ("const", "default", "enum", "examples")
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_LIMITS = frozenset(
    """type enum const multipleOf maximum exclusiveMaximum minimum exclusiveMinimum maxLength
    minLength pattern maxItems minItems uniqueItems maxContains minContains maxProperties
    minProperties required dependentRequired""".split()  # noqa: SIM905
)
# The keywords that hold schemas, each with whether those apply to the value itself or to its parts.
_HOLDS_ONE = dict.fromkeys(("not", "if", "then", "else"), True) | dict.fromkeys(
    """items contains unevaluatedItems additionalProperties propertyNames
    unevaluatedProperties""".split(),  # noqa: SIM905
    False,
)
_HOLDS_LIST = {"allOf": True, "anyOf": True, "oneOf": True, "prefixItems": False}
_HOLDS_TABLE = {"dependentSchemas": True, "properties": False, "patternProperties": False}
_CONSTRAINTS = frozenset({*_LIMITS, *_HOLDS_ONE, *_HOLDS_LIST, *_HOLDS_TABLE})


class FlatSchema:
    def __init__(self, root: Schema, key_pattern: KeyPattern) -> None:
        self.malformed: list[str] = []
        """What is wrong in any draft, for a schema's own author."""
        self._key_pattern = key_pattern
        draft = str(root.get("$schema"))
        self._is_old = "draft-0" in draft
        self._id_keyword = "id" if re.search("draft-0[34]", draft) else "$id"
        self._places: dict[str, Any] = {_ROOT: root}
        self._bases: dict[int, str] = {}
        self._dynamic_anchors = 0
        self._index(root, _ROOT)
        self._nodes_left = _NODE_LIMIT
        self._numbers: dict[tuple[int, int], int] = {}
        self._targets: list[tuple[Any, int]] = []
        # Rewriting a target can add more of them to the list.
        flat = self._rewritten(root, 0)
        definitions = {str(n): self._rewritten(*target) for n, target in enumerate(self._targets)}
        self.schema = flat | {"$defs": definitions}

    def _index(self, node: Any, base: str, is_data: bool = False) -> None:
        """Note the base address of each object, and the places that have a name."""
        if isinstance(node, list):
            for part in node:
                self._index(part, base, is_data)
        elif isinstance(node, dict):
            self._bases[id(node)] = base = base if is_data else self._note_names(node, base)
            for key, part in node.items():
                self._index(part, base, is_data or key in _DATA)

    def _note_names(self, node: Schema, base: str) -> str:
        """Returns the node's own base address."""
        own = node.get(self._id_keyword)
        if isinstance(own, str) and not (self._is_old and "$ref" in node):
            self._places.setdefault(address := _joined(base, own), node)
            base = address.partition("#")[0]
            self._places.setdefault(base, node)
        for keyword in ("$anchor", "$dynamicAnchor"):
            if isinstance(node.get(keyword), str):
                self._places.setdefault(f"{base}#{node[keyword]}", node)
        self._dynamic_anchors += bool(node.get("$dynamicAnchor", node.get("$recursiveAnchor")))
        return base

    def _rewritten(self, node: Any, depth: int) -> Any:
        self._nodes_left -= 1
        if isinstance(node, bool):
            return node
        if not isinstance(node, dict):
            return self._fault("a value stands where a schema belongs")
        if depth > _NESTING_LIMIT or self._nodes_left < 0:
            return {UNREAD: "the schema is too large, or refers to itself without end"}
        flat: Schema = {}
        parts = [self._reference(node, k, depth) for k in _REFERENCES if type(node.get(k)) is str]
        for keyword, value in _modern(node).items() if not (parts and self._is_old) else ():
            if (rewritten := self._constraint(keyword, value, depth)) is _MALFORMED:
                parts.append(
                    self._fault(f"`{keyword}` has a value that JSON Schema does not allow")
                )
            else:
                flat[keyword] = rewritten
        if "patternProperties" in flat:
            parts += self._match_keys(flat)
        if parts:
            flat["allOf"] = [*flat.get("allOf", ()), *parts]
        return {"if": {"type": "null"}, "else": flat} if node.get("nullable") is True else flat

    def _constraint(self, keyword: str, value: Any, depth: int) -> Any:
        if keyword in _LIMITS:
            return value if meta.is_valid({keyword: value}) else _MALFORMED
        same_value = (_HOLDS_ONE | _HOLDS_LIST | _HOLDS_TABLE)[keyword]
        depth = depth + 1 if same_value else 0
        if keyword in _HOLDS_ONE:
            return self._rewritten(value, depth)
        if keyword in _HOLDS_TABLE and isinstance(value, dict):
            return {name: self._rewritten(part, depth) for name, part in value.items()}
        if keyword in _HOLDS_LIST and isinstance(value, list):
            parts = [self._rewritten(part, depth) for part in value]
            return [*map(_quiet, parts)] if keyword in ("anyOf", "oneOf") else parts
        return _MALFORMED

    def _match_keys(self, flat: Schema) -> list[Schema]:
        """Returns the marks of the patterns that are undecided."""
        table: dict[str, Schema] = {}
        marks = []
        for pattern, part in flat["patternProperties"].items():
            if (keys := self._key_pattern(pattern)) is None:
                flat.pop("additionalProperties", None)
                marks.append(
                    {UNREAD: f"the pattern of names `{one_line(pattern, 80)}` is undecided"}
                )
            else:
                table.setdefault(keys, {"allOf": []})["allOf"].append(part)
        flat["patternProperties"] = table
        return marks

    def _reference(self, node: Schema, keyword: str, depth: int) -> Schema:
        written = node[keyword]
        address = _joined(self._bases[id(node)], written)
        target = self._found(address)
        if target is None and _META_SCHEMA.fullmatch(address):
            return {IS_SCHEMA: address}
        # A dynamic reference is an ordinary one as long as it has only one anchor to choose.
        if target is None or (keyword != "$ref" and self._dynamic_anchors > 1):
            return {UNREAD: f"the reference `{one_line(written, 80)}` cannot be followed"}
        number = self._numbers.setdefault((id(target), depth), len(self._targets))
        if number == len(self._targets):
            self._targets.append((target, depth + 1))
        return {"if": {IN_TIME: True}, "then": {"$ref": f"#/$defs/{number}"}, "else": False}

    def _found(self, address: str) -> Any:
        resource, _, pointer = address.partition("#")
        if not pointer.startswith("/"):
            return self._places.get(address)
        target = self._places.get(resource)
        for step in unquote(pointer).split("/")[1:]:
            if isinstance(target, list):
                target = {str(index): item for index, item in enumerate(target)}
            name = step.replace("~1", "/").replace("~0", "~")
            target = target.get(name) if isinstance(target, dict) else None
        return target

    def _fault(self, words: str) -> Schema:
        self.malformed.append(words)
        return {UNREAD: words}


_MALFORMED = object()


def _quiet(schema: Any) -> Schema:
    """The same, but it fails with one error. A union's errors would double with each level."""
    return {"if": schema, "else": False}


def _joined(base: str, reference: str) -> str:
    try:
        address = base + reference if reference.startswith("#") else urljoin(base, reference)
    except ValueError:
        address = reference
    return address.removesuffix("#")


def _modern(written: Schema) -> Schema:
    """A schema's constraints as draft 2020-12 spells them. The old spellings mean nothing else."""
    # Go writes an absent list as null, and PHP writes an empty table as a list.
    node = {
        keyword: value
        for keyword, value in written.items()
        if value not in (None, []) or keyword == "const" or (keyword, value) == ("enum", [])
    }
    if node.get("type") == "any":
        del node["type"]
    for flag, limit in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if isinstance(node.get(flag), bool) and node.pop(flag) and limit in node:
            node[flag] = node.pop(limit)
    if isinstance(node.get("items"), list):
        node["prefixItems"] = node.pop("items")
        if "additionalItems" in node:
            node["items"] = node["additionalItems"]
    if isinstance(needs := node.get("dependencies"), dict):
        node.setdefault("dependentRequired", {k: v for k, v in needs.items() if type(v) is list})
        node.setdefault("dependentSchemas", {k: v for k, v in needs.items() if type(v) is not list})
    if isinstance(node.get("required", False), bool | list):
        node["required"] = required_in(node)
    return {keyword: value for keyword, value in node.items() if keyword in _CONSTRAINTS}
