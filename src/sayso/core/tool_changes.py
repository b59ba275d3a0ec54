"""Whether a call that was stored for one release of a tool means the same to another.

Only the parts of the schema that the call touches count. A keyword that is not known to be
harmless has to be equal, so doubt never permits a call.
"""

from typing import Any

from sayso.core import as_sent
from sayso.core.action import Arguments, Marks
from sayso.core.arguments import BadArguments, canonical
from sayso.core.schema_types import Schema
from sayso.core.text import one_line
from sayso.core.tools import ToolSpec

Path = tuple[str, ...]
_WORDS = {"description", "title", "examples", "$comment", "deprecated"}
# These say which values are allowed, and the call is validated again.
_LIMITS = {
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "enum", "const"),
    *("minLength", "maxLength", "pattern", "minItems", "maxItems", "uniqueItems"),
    *("required", "minProperties", "maxProperties"),
}
_DEFINITIONS = ("$defs", "definitions")
_WALKED = {"default", "properties", "additionalProperties", "items", "prefixItems", *_DEFINITIONS}
_NOT_COMPARED = _WORDS | _LIMITS | _WALKED
_MOST_STEPS = 200


class _Changed(Exception):
    def __init__(self, what: str, path: Path) -> None:
        super().__init__(what.format(f"'{one_line('.'.join(path), 100)}'" if path else "the call"))


def change(old: ToolSpec, new: ToolSpec, shown: Arguments, marks: Marks | None) -> str | None:
    """Why `new` cannot run the call, or None. Without `marks`, any value may be a default."""
    if (old.name, old.schema_key) == (new.name, new.schema_key):
        return None
    if (old.name, old.origin) != (new.name, new.origin):
        return "it is another tool, or that of another MCP server"
    try:
        mark = as_sent.DEFAULT if marks is None else marks
        _Comparison(old, new).value(old.schema, new.schema, shown, mark, ())
    except _Changed as found:
        return str(found)
    except RecursionError:
        return "its schema is too deep to compare"
    sent = as_sent.sent(shown, marks)
    fault = _fault(new.schema, sent)
    # A tool's own types may take more than their schema says, and did so before.
    return fault if fault and fault != _fault(old.schema, sent) else None


def _fault(schema: Schema, sent: Arguments) -> str | None:
    from sayso.core import schemas

    try:
        return " ".join(schemas.check(schema, sent)).rstrip(".") or None
    except BadArguments as error:
        return f"it refuses these arguments ({error})"


class _Comparison:
    def __init__(self, old: ToolSpec, new: ToolSpec) -> None:
        self._roots = old.schema, new.schema
        # Nobody here wrote an MCP server's words, so nobody knows that they mean the same.
        self._skipped = (
            _NOT_COMPARED - {"description"} if old.origin or old.server else _NOT_COMPARED
        )
        self._seen: set[tuple[int, int, Path]] = set()
        self._found: dict[tuple[int, int], list[Schema]] = {}

    def value(self, old: Any, new: Any, value: Any, mark: Any, path: Path) -> None:
        if (place := (id(old), id(new), path)) in self._seen:
            return
        self._seen.add(place)
        sides = self._forms(0, old, path), self._forms(1, new, path)
        # Null means the same whatever else is allowed, and allowing it changes no other value.
        olds, news = ([form for form in side if form.get("type") != "null"] for side in sides)
        if len(olds) != len(news):
            raise _Changed("the type of {} has changed", path)
        for one, other in zip(olds, news, strict=True):
            self._keywords(one, other, path)
            if isinstance(value, dict):
                self._members(one, other, value, mark, path)
            elif isinstance(value, list):
                for index, item in enumerate(value):
                    of = _item(one, index), _item(other, index)
                    self.value(*of, item, _inner(mark, index), (*path, str(index)))

    def _keywords(self, old: Schema, new: Schema, path: Path) -> None:
        for keyword in sorted((old.keys() | new.keys()) - self._skipped):
            said = [canonical(form.get(keyword)) for form in (old, new)]
            if b'Ref"' in said[0] or b'"$ref"' in said[0] or keyword.endswith("Ref"):
                said = [s + canonical(root) for s, root in zip(said, self._roots, strict=True)]
            if said[0] != said[1]:
                what = "type" if keyword in ("type", "format") else "definition"
                raise _Changed(f"the {what} of {{}} has changed", path)

    def _members(self, old: Schema, new: Schema, value: Arguments, mark: Any, path: Path) -> None:
        olds, news = _fields(old), _fields(new)
        for name in olds:
            if name not in value or _inner(mark, name) == as_sent.DEFAULT:
                inner = (*path, name)
                if name in news and self._default(0, olds[name]) != self._default(1, news[name]):
                    raise _Changed("the default of {} has changed", inner)
        for name, item in value.items():
            if (name in olds) != (name in news):
                what = "it no longer takes {}" if name in olds else "it now defines {}"
                raise _Changed(what, (*path, name))
            one = olds.get(name, old.get("additionalProperties"))
            other = news.get(name, new.get("additionalProperties"))
            self.value(one, other, item, _inner(mark, name), (*path, name))

    def _default(self, side: int, node: Any) -> set[bytes]:
        forms = self._forms(side, node, ())
        return {canonical(form["default"]) for form in forms if "default" in form}

    def _forms(self, side: int, node: Any, path: Path) -> list[Schema]:
        """The alternatives of a schema, each with the keywords that stand around it."""
        if (side, id(node)) in self._found:
            return self._found[side, id(node)]
        found, waiting = [], [node if isinstance(node, dict) else {}]
        for step, form in enumerate(waiting):
            keyword, parts = _parts(form, self._roots[side])
            around = {name: said for name, said in form.items() if name != keyword}
            if not parts:
                found.append(form)
            for part in parts:
                shared = (around.keys() & part.keys()) - _WORDS - _LIMITS - {"default"}
                if step > _MOST_STEPS or any(around[name] != part[name] for name in shared):
                    raise _Changed("the definitions of {} cannot be compared", path)
                waiting.append(part | around)
        self._found[side, id(node)] = found
        return found


def _parts(form: Schema, root: Schema) -> tuple[str, list[Schema]]:
    """A keyword that only wraps other schemas, and those. Any other stays to be compared."""
    if isinstance(pointer := form.get("$ref"), str):
        target: Any = root if pointer.partition("/")[0] == "#" else None
        for name in pointer.split("/")[1:]:
            target = target.get(name) if isinstance(target, dict) else None
        if not isinstance(target, dict):
            raise _Changed("a reference in the schema of {} cannot be followed", ())
        return "$ref", [target]
    if isinstance(kinds := form.get("type"), list):
        return "type", [{"type": kind} for kind in kinds]
    for keyword in ("anyOf", "oneOf", "allOf"):
        parts = form.get(keyword)
        is_plain = isinstance(parts, list) and all(isinstance(part, dict) for part in parts)
        if parts and is_plain and (keyword != "allOf" or len(parts) == 1):
            return keyword, parts
    return "", []


def _fields(form: Schema) -> Schema:
    fields = form.get("properties")
    return fields if isinstance(fields, dict) else {}


def _item(form: Schema, index: int) -> Any:
    for listed in (form.get("prefixItems"), form.get("items")):
        if isinstance(listed, list) and index < len(listed):
            return listed[index]
    return form.get("items")


def _inner(mark: Any, name: str | int) -> Any:
    """Inside a value that is marked as a whole, any part may be a default."""
    return as_sent.inner(mark, name) if isinstance(mark, dict | None) else as_sent.DEFAULT
