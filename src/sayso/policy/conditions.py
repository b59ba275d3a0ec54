"""CEL conditions. The library is slow to import, so it loads with the first condition."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from sayso.core.errors import PolicyError
from sayso.core.text import one_line, suggestion

VARIABLES = ("args", "tool", "agent", "run", "signals")
_LENGTH_LIMIT = 2000
_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
_BOUND_BY_MACRO = re.compile(r"\.(?:all|exists|exists_one|map|filter)\(\s*(\w+)\s*,")
_TYPE_NAMES = {"int", "uint", "double", "bool", "string", "bytes", "list", "map", "null_type"}


class ConditionError(Exception):
    """The condition gave no answer, so the caller takes the stricter branch."""


@lru_cache(maxsize=1024)
def compiled(condition: str) -> Any:
    import cel

    shown = one_line(condition, 80)
    if len(condition) > _LENGTH_LIMIT:
        raise PolicyError(f"`{shown}` is longer than the limit of {_LENGTH_LIMIT} characters.")
    try:
        program = cel.compile(condition)
    except ValueError as error:
        cause = str(error).rpartition("<input>:")[2].partition("\n")[0].partition(" expecting")[0]
        raise PolicyError(f"`{shown}` is not valid CEL: {one_line(cause)}.") from None
    known = {*VARIABLES, *_TYPE_NAMES, *_BOUND_BY_MACRO.findall(condition)}
    for name in program.variables():
        if name not in known and not name.startswith("@"):
            hint = suggestion(name, VARIABLES) or f" An argument is written args.{name}."
            raise PolicyError(f"`{shown}` names '{name}', which does not exist.{hint}")
    return program


def arguments_named(condition: str) -> set[str]:
    return set(re.findall(r"(?<![\w.])args\.(\w+)\b(?!\s*\()", _STRING.sub("", condition)))


def holds(condition: str, variables: Mapping[str, Any]) -> bool:
    try:
        program = compiled(condition)
        answer = program.execute({n: v for n, v in variables.items() if n in condition})
    except KeyError as error:
        raise ConditionError(f"`{condition}` needs {error}, which this call lacks") from None
    except Exception as error:
        cause = one_line(str(error).partition(". ")[0])
        raise ConditionError(f"`{condition}` could not be evaluated: {cause}") from None
    if type(answer) is not bool:
        raise ConditionError(f"`{condition}` is not true or false")
    return answer


def check_relaxing(condition: str) -> None:
    """Raise unless a condition is fit to let calls through, as an `auto_if` or in a grant."""
    compiled(condition)
    if "signals" in condition and "confidence" in condition:
        raise PolicyError(
            f"`{one_line(condition, 80)}` reads `signals.confidence`, which the model writes "
            "itself, so it cannot spare a person. `min_confidence` makes a low one ask."
        )
