"""The defaults that a JSON Schema declares. Rules and cards see them, and the tool does not."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from msgspec import json

from sayso.core import arguments, as_sent
from sayso.core.action import Arguments, Marks
from sayso.core.arguments import canonical
from sayso.core.as_sent import DEFAULT, inner
from sayso.core.schema_types import Schema, alternatives

Path = tuple[str, ...]
_DEFAULT_OR_REFERENCE = re.compile(rb'"default"|"\$')


def filled(schema: Schema, given: Arguments, marks: Marks | None = None) -> tuple[Arguments, Marks]:
    """A copy with the defaults that it lacks, and its `marks` with those added."""
    shown, marks, count = arguments.parse(given), _copied(marks or {}), 0
    for path, holder, declared in _objects(schema, shown):
        # A value that is marked as a whole, such as a default, is complete as it is.
        if not any(isinstance(m, str | list) for m in accumulate(path, inner, initial=marks)):
            for name in (name for name in declared if name not in holder):
                holder[name] = declared[name]
                _mark(marks, (*path, name))
                count += 1
        if count > arguments.SIZE_LIMIT // 8:
            break  # It is past the limit already, which parsing will say.
    return arguments.parse(shown) if count else shown, marks


def equal_to_defaults(schema: Schema, shown: Arguments) -> Marks:
    """Marks for the values that equal their declared default, or for the innermost of them."""
    marks: Marks = {}
    for path, holder, declared in _objects(schema, shown):
        for name in declared.keys() & holder.keys():
            if canonical(holder[name]) == canonical(declared[name]):
                _mark(marks, (*path, name))
    return marks


def edited(
    schema: Schema, old: Arguments, marks: Marks, edit: Arguments
) -> tuple[Arguments, Marks]:
    """The arguments and marks after a reviewer's edit, with the defaults of what it adds."""
    new, marks = as_sent.edited(old, marks, edit, marks and equal_to_defaults(schema, old))
    full, more = filled(schema, new, marks)
    return new | {n: full[n] for n in edit}, marks | {n: more[n] for n in edit if n in more}


def _objects(root: Schema, shown: Arguments) -> Iterator[tuple[Path, Arguments, Arguments]]:
    """The objects that may have defaults, outermost first, with those of their properties."""
    forms_of: dict[int, list[Schema]] = {}

    def forms(node: Any) -> list[Schema]:
        if id(node) not in forms_of:
            forms_of[id(node)] = alternatives(node, root)
        return forms_of[id(node)]

    def declared(fields: Schema) -> Arguments:
        found = {}
        for name, field in fields.items():
            said = field if isinstance(field, dict) and "default" in field else forms(field)[0]
            # Schemas often give null as the default of a type that has no null.
            has_null = any(form.get("type") in (None, "null") for form in forms(field))
            is_own = said is field or len(forms(field)) == 1
            if is_own and "default" in said and (has_null or said["default"] is not None):
                found[name] = said["default"]
        return found

    def may_declare(node: Any) -> bool:
        if id(node) not in declaring:
            declaring[id(node)] = bool(_DEFAULT_OR_REFERENCE.search(json.encode(node)))
        return declaring[id(node)]

    declaring: dict[int, bool] = {}
    defaults_of: dict[int, Arguments] = {}
    waiting: list[tuple[Path, Any, Any]] = [((), root, shown)]
    for path, node, value in waiting:
        form = _form_of(value, forms(node))
        fields = form.get("properties")
        fields = fields if isinstance(fields, dict) else _NO_FIELDS
        if isinstance(value, dict):
            other = form.get("additionalProperties")
            parts = [(name, fields.get(name, other), item) for name, item in value.items()]
        else:
            rows = enumerate(value) if may_declare(form.get("items")) else ()
            parts = [(str(index), form["items"], item) for index, item in rows]
        waiting += [((*path, n), of, v) for n, of, v in parts if of and isinstance(v, dict | list)]
        if isinstance(value, dict):
            if id(fields) not in defaults_of:
                defaults_of[id(fields)] = declared(fields)
            yield path, value, defaults_of[id(fields)]


_NO_FIELDS: Schema = {}


def _form_of(value: Any, forms: list[Schema]) -> Schema:
    """The one form that a value can have. Where it could have several, no default is certain."""
    kind = "object" if isinstance(value, dict) else "array"
    forms = [form for form in forms if form.get("type", kind) == kind]
    if len(forms) > 1 and isinstance(value, dict):
        forms = [form for form in forms if _has_its_tags(value, form.get("properties"))]
    return forms[0] if len(forms) == 1 else {}


def _has_its_tags(value: Arguments, fields: Any) -> bool:
    named = fields.items() if isinstance(fields, dict) else ()
    tags = {name: f["const"] for name, f in named if isinstance(f, dict) and "const" in f}
    return all(value.get(name, tag) == tag for name, tag in tags.items())


def _mark(marks: Marks, path: Path) -> None:
    for name in path[:-1]:
        if not isinstance(marks.get(name), dict):
            marks[name] = {}
        marks = marks[name]
    marks[path[-1]] = DEFAULT


def _copied(marks: Marks) -> Marks:
    return {name: _copied(m) if isinstance(m, dict) else m for name, m in marks.items()}
