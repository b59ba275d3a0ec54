"""Mistakes in a CEL condition that show once the tool's arguments are known.

At run time most of them take the stricter branch, but `"600" == 600` is simply false.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from sayso.core.schema_types import Types, types_at
from sayso.core.text import one_line, suggestion
from sayso.core.tools import ToolSpec
from sayso.policy.conditions import compiled

_STRING = r"""(?:"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')"""
_LITERAL = rf"(?:{_STRING}|(?<![\w.])(?:-?\d+(?:\.\d+)?|true|false)\b)"
_STEP = r"""\.(\w+)\b(?!\s*\()|\[["'](\w+)["']\]"""
_PATH = rf"(?<![\w.])args(?:{_STEP})+"
_COMPARES = r"\s*(?:[=!<>]=|[<>])\s*"
# Strings come last, so that what they hold is passed over.
_USE = re.compile(
    rf"(?:(?P<left>{_LITERAL}){_COMPARES})?(?P<path>{_PATH})"
    rf"(?:(?:{_COMPARES}|\s+in\s+)(?P<right>{_LITERAL}|\[(?:{_LITERAL}|[\s,])*\])(?!\s*[.\[]))?"
    rf"|{_STRING}"
)
_RUN_FIELD = re.compile(rf"(?<![\w.])run\.(\w+)\b(?!\s*\()|{_STRING}")
_RUN = {"id": "", "on_behalf_of": "", "metadata": {}}
_SAMPLES = {"string": "a", "number": 1, "boolean": True, "array": [], "object": {}}
_WORDS = {"string": "text", "number": "a number", "boolean": "true or false", "array": "a list"}
_COMMON_FUNCTIONS = ("contains", "startsWith", "endsWith", "matches", "size", "double", "string")


def mistakes(condition: str, spec: ToolSpec, others: Sequence[ToolSpec] = ()) -> Iterator[str]:
    """Behind a test, a condition may name the arguments of `others` that it also applies to."""
    guarded = re.search(r"\bhas\(|\bin args\b|\btool\b", condition)
    shown = f"`{one_line(condition, 80)}`"
    for use in _USE.finditer(condition):
        if not use["path"]:
            continue
        path = [dotted or quoted for dotted, quoted in re.findall(_STEP, use["path"])]
        types = types_at(spec.schema, path)
        if types.missing is None:
            whole = condition[use.end("path") : use.end("path") + 1] not in (".", "[")
            for value in _values(use["left"], use["right"]) if whole else ():
                if fault := _mismatch(use["path"], types, value):
                    yield f"{shown}: {fault}"
        elif not (guarded and any(types_at(o.schema, path).missing is None for o in others)):
            yield f"{shown}: {spec.name} has no argument '{'.'.join(path)}'.{types.missing}"
    for name in filter(None, _RUN_FIELD.findall(condition)):
        if name not in _RUN:
            yield f"{shown}: a run has no '{name}'.{suggestion(name, _RUN)}"
    for name in compiled(condition).functions():
        if name[0].isalpha() and name.isidentifier() and not _exists(name):
            yield f"{shown}: CEL has no function '{name}'.{suggestion(name, _COMMON_FUNCTIONS)}"
    if not _gives_boolean(condition, spec):
        yield f"{shown} is not true or false. Compare it with something."


def _values(*written: str | None) -> Iterator[Any]:
    for literal in re.findall(_LITERAL, " ".join(filter(None, written))):
        try:
            yield literal == "true" if literal in ("true", "false") else ast.literal_eval(literal)
        except (SyntaxError, ValueError):  # an escape that only CEL has
            continue


def _mismatch(path: str, types: Types, value: Any) -> str | None:
    kind = {str: "string", bool: "boolean"}.get(type(value), "number")
    if kind == "number" and {"string", "number"} <= types.names:
        return f"{path} can be text, as a Decimal is, so compare double({path}) with {value}."
    if types.names and kind not in types.names:
        actual = " or ".join(
            _WORDS.get(name, f"an {name}") for name in sorted(types.names - {"null"})
        )
        return f"{path} is {actual}, and is compared with {_WORDS[kind]}."
    if kind == "string" and types.choices and value not in types.choices:
        choices = one_line(", ".join(map(str, types.choices)))
        return f"{path} is never '{value}'. Its values are: {choices}."
    return None


@cache
def _exists(function: str) -> bool:
    """The library has no list of its functions, and reports a wrong call as an undefined one."""
    for value in ('"1"', "1", "[1]", 'timestamp("2030-01-01T00:00:00Z")', 'duration("1s")'):
        for call in ("{f}({v})", "({v}).{f}()", "({v}).{f}({v})", "{f}({v}, {v})"):
            try:
                compiled(call.format(f=function, v=value)).execute({})
            except Exception as error:
                if "Undefined" in str(error):
                    continue
            return True
    return False


def _gives_boolean(condition: str, spec: ToolSpec) -> bool:
    sample = {
        name: next(
            (_SAMPLES[t] for t in _SAMPLES if t in types_at(spec.schema, [name]).names), True
        )
        for name in spec.schema.get("properties", ())
    }
    try:
        answer = compiled(condition).execute(
            {"args": sample, "tool": spec.name, "agent": "", "run": _RUN, "signals": {}}
        )
    except Exception:  # the sample may lack what a real call has
        return True
    return type(answer) is bool
