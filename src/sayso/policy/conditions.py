"""Compile and evaluate CEL conditions. The library loads with the first one."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any, NamedTuple

from sayso.core.errors import ConditionError, PolicyError, Unexamined
from sayso.core.schema_types import decimal_of
from sayso.core.text import one_line, suggestion
from sayso.policy import condition_text, exact_numbers, functions
from sayso.policy.condition_text import COMPUTED, VARIABLES, Constant, FieldPath, Term

_LENGTH_LIMIT = 2000
_TYPE_NAMES = ("int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type")
_OTHER_NAMES = (*_TYPE_NAMES, "type", "google", "strings", *COMPUTED)
_KINDS = {str: "text", bool: "true or false", list: "a list", dict: "an object", type(None): "null"}


class Compiled(NamedTuple):
    program: Any
    terms: list[Term]
    fields: list[FieldPath]
    equalities: list[tuple[FieldPath, FieldPath | Constant]]
    inspected: set[FieldPath]
    wanted: dict[str, Any] | None
    """The fields as a tree of names, in which None stands for a whole value."""


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_strings

    types = {**dict.fromkeys(VARIABLES, cel.Type.DYN), "now": cel.Type.TIMESTAMP}
    extensions = [ext_strings.ExtStrings(), exact_numbers.extension(), functions.extension()]
    return cel.NewEnv(variables=types, extensions=extensions)


def _program(source: str) -> Any:
    # The type checker would refuse `size(x) > 1.5`, so only `sayso check` consults it.
    return _environment().compile(source, disable_check=True)


@lru_cache(maxsize=1024)
def compiled(condition: str) -> Compiled:
    shown = one_line(condition, 80)
    if len(condition) > _LENGTH_LIMIT:
        raise PolicyError(f"`{shown}` is longer than the limit of {_LENGTH_LIMIT} characters.")
    try:
        # The text as written goes first, so that an error names the right column.
        _program(condition.encode().decode())
        program = _program(exact_numbers.rewritten(condition))
    except (RuntimeError, UnicodeError) as error:
        raise PolicyError(f"`{shown}` is not valid CEL: {complaint(error)}.") from None
    terms = condition_text.terms(condition, lambda literal: _program(literal).eval().value())
    fields = list(dict.fromkeys(term for term in terms if isinstance(term, FieldPath)))
    for name, *_ in fields:
        if name not in (*VARIABLES, *_OTHER_NAMES):
            hint = suggestion(name, VARIABLES) or f" An argument is written args.{name}."
            raise PolicyError(f"`{shown}` names '{name}', which does not exist.{hint}")
    equalities = list(condition_text.equalities(terms))
    inspected = set(condition_text.inspected(terms))
    return Compiled(program, terms, fields, equalities, inspected, _tree(fields))


def complaint(error: object) -> str:
    """The first line of an error of the library, without its codes."""
    return one_line(re.sub(r"^([A-Z_]+: )+(<input>:)?| \[[A-Z_]+\]$|\n.*", "", str(error)))


def arguments_named(condition: str) -> set[str]:
    return {field[1] for field in compiled(condition).fields if field[0] == "args" and field[1:]}


def check_tightening(condition: str) -> None:
    """Raise unless a condition is fit to be a `human_only_if`, a `deny_if` or a `route`."""
    if ("signals", "judge") in compiled(condition).fields:
        raise PolicyError(
            f"`{one_line(condition, 80)}` reads `signals.judge`, which only an `auto_if` can: a "
            "call that goes to a person does not wait for the judge."
        )


def check_relaxing(condition: str) -> None:
    """Raise unless a condition is fit to let calls through, as an `auto_if` or in a grant."""
    _, terms, fields, *_ = compiled(condition)
    names = [field[1] for field in fields if field[0] == "signals" and field[1:]]
    if ("signals",) in fields:
        # The signals are passed around whole, so any other name or text may pick one of them.
        names += [str(term) for term in terms if type(term) is str]
        names += [field[-1] for field in fields if field[0] not in VARIABLES]
        text = "".join(str(term.value) for term in terms if isinstance(term, Constant))
        names += re.findall("confidence", text)
    if "confidence" in names:
        raise PolicyError(
            f"`{one_line(condition, 80)}` reads `signals.confidence`, which the model writes "
            "itself, so it cannot spare a person. `min_confidence` makes a low one ask."
        )


def holds(
    condition: str, variables: Mapping[str, Any], scope: functions.Scope | None = None
) -> bool:
    token = functions.current.set(scope)
    try:
        parts = compiled(condition)
        read = _only(dict(variables), parts.wanted)
        if "now" in read:
            read["now"] = datetime.fromtimestamp(read["now"], UTC)
        _refuse_misread_numbers(parts, read)
        result = parts.program.eval(data=exact_numbers.for_cel(read))
    except PolicyError as error:
        raise ConditionError(str(error).removesuffix(".")) from None
    except UnicodeError:
        raise ConditionError(f"`{condition}` reads text that is not valid Unicode") from None
    except (RuntimeError, ValueError) as error:
        raise ConditionError(f"`{condition}` could not be evaluated: {complaint(error)}") from None
    finally:
        functions.current.reset(token)
    if scope and scope.unseen:
        raise Unexamined("The rules need to know where some paths lead.", scope.unseen)
    if (kind := result.type().name()) == "ERROR":
        if scope and scope.cause:
            raise ConditionError(f"`{condition}` could not be evaluated: {scope.cause}")
        raise ConditionError(f"`{condition}` {_failure(result.value(), parts.fields, read)}")
    if kind != "BOOL":
        raise ConditionError(f"`{condition}` is not true or false")
    return result.value() is True


def _tree(paths: Sequence[Sequence[str]]) -> dict[str, Any] | None:
    if not all(paths):
        return None
    return {name: _tree([p[1:] for p in paths if p[0] == name]) for name in {p[0] for p in paths}}


def _only(value: Any, wanted: dict[str, Any] | None) -> Any:
    """The parts that a condition reads. The rest costs no time, and cannot make a rule fail."""
    if wanted is None or type(value) is not dict:
        return value
    return {name: _only(value[name], inner) for name, inner in wanted.items() if name in value}


def values_at(value: Any, path: Sequence[str]) -> list[Any]:
    """The values at the end of a path, which are several if it leads through a list."""
    if not path:
        return [value]
    if type(value) is list:
        return [found for item in value for found in values_at(item, path[1:])]
    return values_at(value[path[0]], path[1:]) if type(value) is dict and path[0] in value else []


def _leaves(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, dict | list):
            yield from _leaves(value.values() if isinstance(value, dict) else value)
        else:
            yield value


def _refuse_misread_numbers(parts: Compiled, read: dict[str, Any]) -> None:
    """A Decimal is shown as text, so an author may take it for text. CEL would just say false."""

    def values(side: FieldPath | Constant) -> Iterable[Any]:
        if isinstance(side, Constant):
            return [side.value]
        if side[0] in VARIABLES:
            return _leaves(values_at(read, side))
        return _leaves([read, *(term.value for term in parts.terms if isinstance(term, Constant))])

    for field, other in parts.equalities:
        if numerals := {decimal_of(text) for text in values(other) if type(text) is str} - {None}:
            decimals = {number for number in values(field) if type(number) is Decimal}
            # A computed side could be any value, so it is a mistake only if two would be equal.
            is_traced = field[0] in VARIABLES and (type(other) is Constant or other[0] in VARIABLES)
            if decimals & numerals or (decimals and is_traced):
                raise ValueError("it compares a Decimal, which is a number, with text")
    for field in parts.inspected:
        if any(map(exact_numbers.changes_type, values_at(read, field))):
            raise ValueError(f"`{field}` is a Decimal or very large, and can only be a number")


def _failure(error: str, fields: list[FieldPath], read: dict[str, Any]) -> str:
    """Why there is no answer. It names no value of the call, since one may be secret."""
    code, kinds = error.partition(":")[0], []
    for field in fields:
        value, depth = read, 0
        while depth < len(field) and type(value) is dict and field[depth] in value:
            value, depth = value[field[depth]], depth + 1
        is_absent = field[depth:] and code == "NOT_FOUND" and error.endswith(f'"{field[depth]}"')
        if is_absent or (field[depth:] and code == "INVALID_ARGUMENT" and value is None):
            return f"needs `{FieldPath(field[: depth + 1])}`, which this call lacks"
        if depth > 1:
            kinds.append(f"`{FieldPath(field[:depth])}` is {_KINDS.get(type(value), 'a number')}")
    # The library puts a value only after a colon or in quotes.
    cause = re.split(r"""\s*[:"']""", complaint(error))[0]
    if code == "UNKNOWN":
        cause = "a value has the wrong type, or a list is too short"
    where = f" ({', '.join(dict.fromkeys(kinds))})" if kinds else ""
    return f"could not be evaluated: {cause[:1].lower()}{cause[1:]}{where}"
