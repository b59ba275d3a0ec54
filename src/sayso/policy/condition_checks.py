"""Mistakes in a CEL condition that show once the tool's arguments are known.

At run time most of them take the stricter branch, but `"600" == 600` is simply false.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from sayso.core.schema_types import ITEM, Types, decimal_of, types_at
from sayso.core.text import one_line, suggestion
from sayso.core.tools import ToolSpec
from sayso.policy import functions
from sayso.policy.condition_text import NUMBER, Constant, FieldPath, tokens
from sayso.policy.conditions import compiled, complaint

_RUN = ("id", "on_behalf_of", "tenant", "metadata")
_WORDS = {"string": "text", "number": "a number", "boolean": "true or false", "array": "a list"}
_COMMON_FUNCTIONS = (
    "contains",
    "startsWith",
    "endsWith",
    "matches",
    "size",
    "double",
    "string",
    *functions.SIGNATURES,
)


def mistakes(condition: str, spec: ToolSpec, others: Sequence[ToolSpec] = ()) -> Iterator[str]:
    """A condition that also applies to `others` may name their arguments, if it tests first."""
    for fault in list(_misuses(condition, spec, others)) or _type_errors(condition, spec):
        yield f"`{one_line(condition, 80)}`: {fault}"


def _misuses(condition: str, spec: ToolSpec, others: Sequence[ToolSpec]) -> Iterator[str]:
    _, terms, fields, equalities, inspected, _ = compiled(condition)
    guarded = "has" in terms or ("args",) in fields or ("tool",) in fields
    for field in dict.fromkeys([*fields, *(one for one, _ in equalities)]):
        name, *path = field
        if name == "run" and path and path[0] not in (*_RUN, ITEM):
            yield f"a run has no '{path[0]}'.{suggestion(path[0], _RUN)}"
        if name != "args":
            continue
        types = types_at(spec.schema, path)
        if types.missing is not None:
            if not (guarded and any(types_at(o.schema, path).missing is None for o in others)):
                yield f"{spec.name} has no argument '{FieldPath(path)}'.{types.missing}"
        elif types.is_decimal and field in inspected:
            yield f"{field} is a Decimal, and can only be used as a number."
        for one, other in equalities:
            if one == field and isinstance(other, Constant) and other.value is not None:
                yield from _mismatch(field, types, other.value)


def _mismatch(field: FieldPath, types: Types, value: Any) -> Iterator[str]:
    kind = {str: "string", bool: "boolean"}.get(type(value), "number")
    if kind == "string" and types.is_decimal and decimal_of(value) is not None:
        yield f"{field} is a Decimal, which is a number, so write {value} without quotes."
    elif types.names and kind not in types.names:
        actual = " or ".join(
            _WORDS.get(name, f"an {name}") for name in sorted(types.names - {"null"})
        )
        yield f"{field} is {actual}, and is compared with {_WORDS[kind]}."
    elif kind == "string" and types.choices and value not in types.choices:
        choices = one_line(", ".join(map(str, types.choices)))
        yield f"{field} is never '{value}'. Its values are: {choices}."


def _type_errors(condition: str, spec: ToolSpec) -> Iterator[str]:
    """Ask CEL's checker. It mixes no two kinds of number, so it is shown each as an int."""
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_strings

    kind, parts = cel.Type, compiled(condition)
    variables = {"tool": kind.STRING, "agent": kind.STRING, "now": kind.TIMESTAMP}
    variables |= dict.fromkeys(("args", "run", "signals"), kind.MAP)
    plain = {"string": kind.STRING, "number": kind.INT, "boolean": kind.BOOL, "array": kind.LIST}
    # An argument such as `float | str` looks like a Decimal, but is compared with words.
    worded = [
        one for one, two in parts.equalities if type(two) is Constant and type(two.value) is str
    ]
    for field in parts.fields:
        types = types_at(spec.schema, field[1:]) if field[0] == "args" else Types()
        is_number = types.is_decimal and field not in worded
        names = ["number"] if is_number else [*types.names - {"null"}]
        if len(names) == 1 and names[0] in plain:
            variables[str(field)] = plain[names[0]]
    words = ("0" if NUMBER.fullmatch(word) else word for word in tokens(condition))
    source = re.sub(r"\b(double|uint) \(", "int (", " ".join(words))
    # The checker also mistakes `null` and `has` beside an argument whose type it knows.
    source = re.sub(r"(?<!\. )\bnull\b", "dyn(0)", source).replace("has (", "dyn (")
    extensions = [ext_strings.ExtStrings(), functions.extension()]
    try:
        environment = cel.NewEnv(variables=variables, extensions=extensions)
        if environment.compile(source).return_type() not in (kind.BOOL, kind.DYN):
            yield "it is not true or false. Compare it with something."
    except RuntimeError as error:
        cause = re.sub(r"^[\d: ]+| \(in container.*", "", complaint(error))
        named = [word for word in re.findall(r"'(\w+)'", cause) if word not in _COMMON_FUNCTIONS]
        yield f"CEL refuses it: {cause}.{suggestion(''.join(named), _COMMON_FUNCTIONS)}"
