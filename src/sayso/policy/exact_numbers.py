"""Exact arithmetic in CEL, whose own cuts `199 / 100` to 1 and makes `0.57 * 100.0` less than 57.

A number that no int or double spells exactly, such as a third, is carried as the map `{0: "1/3"}`,
which no JSON can imitate. The library lets us add operators for such a map, but not replace those
for numbers. So `a * b` is rewritten to `a * b'' * b`: the first product turns `a` into a map,
which makes the second one ours, and the library's parser still decides the order of operations.
"""

import operator
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any

from sayso.core.schema_types import decimal_of
from sayso.policy.condition_text import NUMBER, ends_operand, tokens

_ARITHMETIC: dict[str, Callable[[Fraction, Fraction], Fraction]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "%": lambda a, b: a - b * int(a / b),  # In CEL a remainder has the sign of `a`.
}
_ORDER = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
# From here on the library rounds an int that it compares with a double.
_EXACT_BELOW = 2**53


def rewritten(condition: str) -> str:
    words = ["", *tokens(condition), ""]
    written = []
    for before, (word, after) in zip(words, pairwise(words[1:]), strict=False):
        if word in _ARITHMETIC and ends_operand(before):
            word = f"{word} b'' {word}"
        elif (word, after) == ("double", "("):
            word = "exact_double"
        elif NUMBER.fullmatch(word) and "x" not in word.lower() and not word.rstrip("uU").isdigit():
            word = f"exact_double('{word}')"
        written.append(word)
    return " ".join(written)


def for_cel(value: Any) -> Any:
    """A value in the form in which the library reads all of it, or a `ValueError`."""
    kind = type(value)
    if isinstance(value, str):
        # The library would stop reading at the NUL, and judge another text than the tool gets.
        if "\0" in value:
            raise ValueError("it reads text that holds a NUL character")
        return value if kind is str and value.isascii() else value.encode().decode()
    if kind is dict:
        return {for_cel(key): for_cel(item) for key, item in value.items()}
    if kind is list:
        return [for_cel(item) for item in value]
    if kind is Decimal or (kind in (int, float) and not abs(value) < _EXACT_BELOW):
        return _number(_fraction(value))
    return value


def changes_type(value: Any) -> bool:
    """Whether this is a number that reaches the library as another type than it has."""
    return type(value) in (int, float, Decimal) and type(for_cel(value)) is not type(value)


def _fraction(value: Any) -> Fraction:
    if type(value) is dict and 0 in value:
        return Fraction(value[0])
    # A double means its shortest spelling, which is what the model or the operator wrote.
    if type(value) is dict or (number := decimal_of(str(value))) is None:
        raise ValueError("it needs a number, of 400 digits at most")
    return Fraction(number)


def _number(exact: Fraction) -> int | float | dict[int, str]:
    """Equal numbers get the same form, so that the library's own `==` and `in` are right."""
    if exact.denominator == 1 and -(2**63) <= exact < 2**64:
        return int(exact)
    if abs(exact) < _EXACT_BELOW and Decimal(repr(float(exact))) == exact:
        return float(exact)
    return {0: str(exact)}


def _double(value: Any) -> Any:
    number = _number(_fraction(value))
    return float(number) if type(number) is int and abs(number) < _EXACT_BELOW else number


def _calculate(sign: str) -> Callable[[Any, Any], Any]:
    def calculate(left: Any, right: Any) -> Any:
        if sign in "/%" and right == 0:
            raise ValueError("it divides by zero")
        return _number(_ARITHMETIC[sign](_fraction(left), _fraction(right)))

    return calculate


def _compare(sign: str) -> Callable[[Any, Any], bool]:
    return lambda left, right: bool(_ORDER[sign](_fraction(left), _fraction(right)))


def extension() -> Any:
    """The functions that a rewritten condition needs."""
    from cel_expr_python import cel

    types = cel.Type
    plain, carried, mark = [types.INT, types.UINT, types.DOUBLE], types.MAP, types.BYTES
    numbers = [*plain, carried]
    overloads: dict[str, list[cel.Overload]] = {}

    def add(name: str, function: Any, *parameters: cel.Type, gives: cel.Type = types.DYN) -> None:
        id = " ".join([name, *(kind.name() for kind in parameters)])
        overloads.setdefault(name, []).append(cel.Overload(id, gives, parameters, impl=function))

    for kind in numbers:
        for sign in _ARITHMETIC:
            add(f"_{sign}_", lambda left, _: {0: str(_fraction(left))}, kind, mark)
            add(f"_{sign}_", _calculate(sign), carried, kind)
        for sign in _ORDER:
            add(f"_{sign}_", _compare(sign), carried, kind)
            if kind in plain:
                add(f"_{sign}_", _compare(sign), kind, carried)
    for kind in (*numbers, types.STRING):
        add("exact_double", _double, kind)
    # Whatever else can be added or subtracted passes the mark unchanged.
    for kind in (types.STRING, types.LIST, types.TIMESTAMP, types.DURATION):
        for name in ("_+_", "_-_"):
            add(name, lambda left, _: for_cel(left), kind, mark, gives=kind)
    add("-_", lambda value: _number(-_fraction(value)), carried)
    add("int", lambda value: _number(Fraction(int(_fraction(value)))), carried)
    return cel.CelExtension("exact", [cel.FunctionDecl(*item) for item in overloads.items()])
