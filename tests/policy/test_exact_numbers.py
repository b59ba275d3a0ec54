import operator
import random
from decimal import Decimal
from fractions import Fraction

import pytest

from sayso.policy.conditions import ConditionError, holds

RELATIONS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    ">=": operator.ge,
}


@pytest.mark.parametrize(
    ("condition", "x"),
    [
        ("args.x / 100 > 1", 199),
        ("int(args.x / 100) == 1 && int(args.x / 3) == 66", 199),
        ("args.x * 100 >= 57", 0.57),
        ("args.x + 0.2 == 0.3", 0.1),
        ("args.x * 3 == 59.97 && args.x * 1.5 == 29.985", Decimal("19.99")),
        ("args.x > 500 && double(args.x) > 500.0", Decimal("500.000000000000000001")),
        ("double(args.x) > 500.0 && double(args.x) != 500", "500.000000000000000001"),
        ("args.x in [1, 50000] && args.x == 5e4", Decimal("5E+4")),
        ("args.x / 3 * 3 == args.x", 100),
        ("args.x > 1e18 && args.x - 1 == 1e18", 10**18 + 1),
        ("args.x > 9223372036854775807 && -args.x < -9223372036854775808", 10**30),
        ("args.x % 5 == -2 && 7.5 % 2 == 1.5", -42),
        ("2 - -args.x * 3 - 1 == 13 && 0x1e + 2u == 32", 4),
    ],
)
def test_money_is_exact(condition, x):
    assert holds(condition, {"args": {"x": x}})


def number(chance):
    digits = chance.choice([1, 1, 2, 4, 15, 16, 17, 19, 20, 30])
    whole = chance.randrange(-(10**digits), 10**digits)
    text = f"{whole}e{chance.choice([0, -1, -2, -2, -digits, 3, 20])}"
    return chance.choice([whole, float(text), Decimal(text)])


def expression(chance, arguments, depth):
    """A CEL expression, and its value by Python's fractions."""
    if not depth:
        name = f"n{len(arguments)}"
        arguments[name] = number(chance)
        literal = f"{Decimal(str(arguments[name])):e}"
        text = chance.choice([f"args.{name}", f"args.{name}", f"double(args.{name})", literal])
        return text, Fraction(str(arguments[name]))
    left, a = expression(chance, arguments, chance.randrange(depth))
    right, b = expression(chance, arguments, chance.randrange(depth))
    results = {"+": a + b, "-": a - b, "*": a * b}
    if b:
        results |= {"/": a / b, "%": (abs(a) % abs(b)) * (1 if a > 0 else -1)}
    sign = chance.choice(list(results))
    if chance.random() < 0.2:
        return f"-({left} {sign} {right})", -results[sign]
    return f"({left} {sign} {right})", results[sign]


def test_arithmetic_and_comparisons_agree_with_fractions():
    chance = random.Random(4)
    for _ in range(300):
        arguments = {}
        left, a = expression(chance, arguments, chance.randrange(4))
        # The value itself and its nearest double are what rounding would get wrong.
        same = f"{a.numerator}.0 / {a.denominator}.0", a
        near = repr(float(a)), Fraction(repr(float(a)))
        right, b = chance.choice([same, near, expression(chance, arguments, 1)])
        for sign, relation in RELATIONS.items():
            condition = f"{left} {sign} {right}"
            assert holds(condition, {"args": arguments}) == relation(a, b), (condition, arguments)


def test_the_order_of_operations_is_kept():
    chance = random.Random(5)
    for _ in range(200):
        words = [str(chance.randint(1, 9))]
        for _ in range(chance.randint(1, 8)):
            words += [chance.choice(["+", "-", "*", "/", "- -", "* -"]), str(chance.randint(1, 9))]
        exact = eval(" ".join(f"Fraction({word})" if word.isdigit() else word for word in words))
        assert holds(f"{' '.join(words)} == {exact.numerator} / {exact.denominator}", {}), words


def test_a_number_of_absurd_size_is_refused():
    with pytest.raises(ConditionError, match="400 digits"):
        holds("args.x > 1", {"args": {"x": Decimal("1e999999999")}})
