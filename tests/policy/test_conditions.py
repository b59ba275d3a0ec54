from datetime import datetime
from decimal import Decimal
from enum import StrEnum
from pathlib import Path

import pytest

from sayso.core.errors import PolicyError
from sayso.policy.conditions import (
    ConditionError,
    arguments_named,
    check_relaxing,
    compiled,
    holds,
)
from sayso.policy.loader import parse

NOON = datetime.fromisoformat("2027-07-05T12:00:00Z").timestamp()


def answer(condition, **arguments):
    run = {"id": "r", "on_behalf_of": None, "metadata": {"quoted": "9.99"}}
    variables = {"args": arguments, "tool": "pay", "agent": "shop", "run": run, "signals": {}}
    return holds(condition, {**variables, "now": NOON})


def failure(condition, **arguments):
    with pytest.raises(ConditionError) as raised:
        answer(condition, **arguments)
    return str(raised.value).removeprefix(f"`{condition}` ")


@pytest.mark.parametrize(
    ("condition", "value"),
    [
        ("timestamp(args.x).getHours() == 3", "2027-01-04T12:00:00+09:00"),
        ("timestamp(args.x).getHours('Europe/Paris') == 4", "2027-01-04T12:00:00+09:00"),
        ("now.getHours('Europe/Paris') == 14 && now.getDayOfWeek() == 1", None),
        ("timestamp(args.x) - now == duration('1h') + duration('30m')", "2027-07-05T13:30:00Z"),
        ("now + duration('24h') > timestamp(args.x)", "2027-07-05T13:30:00Z"),
        (r"!args.x.matches('^\\w+$')", "привет"),
        ("size(args.x) == 6", "привет"),
        ("args.x.lowerAscii().trim() == 'bob'", " BOB"),
        ("args.x + '-' + tool == 'a-pay' && [1] + [2] == [1, 2]", "a"),
        ("args.x.map(n, n * 2).filter(n, n > 2) == [4] && args.x[size(args.x) - 1] == 2", [1, 2]),
        ("size(args.x) > 1.5 && double(size(args.x)) < 3", "ab"),
        ('args.x == r\'a\\d\' + """+ "1.5" //""" // a - comment', 'a\\d+ "1.5" //'),
        ("has(.args . x) && args['\\x78'] == 1 && args.`x` == 1", 1),
        ("args.x.all(tool, tool == 'a') && tool == 'pay'", ["a"]),
        ("bytes(args.x) + b'b' == b'ab'", "a"),
        ("args.x.if == 1 && args.x.package == 2", {"if": 1, "package": 2}),
        ("args.x != 600 && type(args.x) == string", "600"),
        ("args.x == 'a'", StrEnum("Letter", ["A"]).A),
    ],
)
def test_a_condition_means_what_cel_says(condition, value):
    assert answer(condition, x=value) is True
    assert answer(f"!({condition}\n)", x=value) is False


@pytest.mark.parametrize(
    ("condition", "value", "cause"),
    [
        ("args.x.endsWith('@a.example')", "me@a.example\0@b.example", "NUL"),
        ("args.x.all(to, to == 'a')", ["a", "a\0b"], "NUL"),
        ("'safe' in args.x", {"safe\0not": 1}, "NUL"),
        ("args[tool] == 1", "\0", "NUL"),
        ("size('a\\x00b' + args.x) == 1", "", "NUL"),
        ("args.x == ''", "\ud800", "not valid Unicode"),
        ("args.x.all(n, n >= 0)", list(range(10_001)), "budget"),
        ("double(args.x) > 5", "NaN", "needs a number"),
        ("double(args.x) > 5", "1e999999999", "needs a number"),
        ("args.x > 5", {"0": "7"}, "`args.x` is an object"),
        ("args.x > 5", "7", "`args.x` is text"),
        ("5 * args.x > 1", None, "`args.x` is null"),
        ("args.x * 2 > 1", True, "`args.x` is true or false"),
        ("args.x.country == 'FR'", None, "needs `args.x.country`"),
        ("has(args.a) || args.x.b > 1", {}, "needs `args.x.b`, which this call lacks"),
        ("signals.score > 1", 1, "needs `signals.score`"),
        ("5 / args.x > 1", 0.0, "divides by zero"),
        ("now.getHours(args.x) > 1", "Europe/Pariss", "timezone"),
        ("args.x", 1, "is not true or false"),
        ("args.x >", 1, "not valid CEL"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_doubt_is_an_error_that_names_its_cause(condition, value, cause):
    assert cause in failure(condition, x=value)


def test_a_value_that_a_condition_does_not_read_cannot_make_it_fail():
    order = {"total": 7, "note": "a\0b"}
    assert answer("args.order.total > 5 && !has(args.other)", order=order, huge=10**500)


@pytest.mark.parametrize(
    ("condition", "secret"),
    [
        ("{'a': true}[args.x.lowerAscii()]", "HUNTER2"),
        ("'a'.matches(args.x)", "ab[hunter2"),
        ("[true][args.x + 1]", 73510),
        ("'a'.indexOf('b', args.x) > 0", 73511),
        ("double(args.x) > 1", "hunter2"),
        ("int(args.x) > 1", "hunter2"),
        ("args.x > 1", ("hunter2",)),
    ],
)
def test_an_error_quotes_no_value(condition, secret):
    said = failure(condition, x=secret)
    assert "hunter" not in said
    assert "7351" not in said


@pytest.mark.parametrize(
    "condition",
    [
        "args.price == '9.99'",
        "args.price != '0'",
        "'0' == args['price']",
        "args.price in ['0', '1']",
        "args.price > '500'",
        "args.price.startsWith('9')",
        "args.price == run.metadata.quoted",
        "args.lines.exists(line, line.price == '0')",
        "'9.99' in args.lines.map(line, line.price)",
        "args.lines.filter(line, true).exists(line, line.price == '9.99')",
        "['9.99'].exists(price, args.price == price)",
        "(args.price) == ('9.990')",
        "type(args.price) == string",
        "string(args.price).endsWith('.00')",
    ],
)
def test_a_decimal_is_never_taken_for_text(condition):
    failure(condition, price=Decimal("9.99"), lines=[{"price": Decimal("9.99")}])


def test_text_beside_a_decimal_is_still_text():
    condition = "args.lines.all(line, line.id == '7' && line.price == 7 && line.price != 'auto')"
    assert answer(condition, lines=[{"id": "7", "price": Decimal(7)}])


def test_a_huge_number_cannot_slip_past_a_test_of_its_type():
    assert answer("type(args.x) == double && args.x > 500", x=600.0)
    assert "very large" in failure("type(args.x) == double && args.x > 500", x=1e30)
    assert "very large" in failure("size(args.x) < 6", x=Decimal("1" * 30))
    assert answer("string(args.x).endsWith('7')", x=10**18 + 7)


@pytest.mark.parametrize(
    "condition",
    [
        "signals.confidence > 0.9",
        "has(signals.confidence)",
        "signals . // why not\n confidence > 0.9",
        ".signals.`confidence` > 0.9",
        "signals['confidence'] > 0.9",
        r"signals['\x63onfidence'] > 0.9",
        "signals['confi' + 'dence'] > 0.9",
        "(signals).confidence > 0.9",
        "'confidence' in signals",
        "[signals].all(s, s.confidence > 0.9)",
    ],
)
def test_the_models_confidence_relaxes_nothing(condition):
    with pytest.raises(PolicyError, match="the model writes"):
        check_relaxing(condition)


@pytest.mark.parametrize(
    "condition",
    [
        "signals.grounded && args.confidence > 0.9",
        "args.signals.confidence > 0.9",
        "signals.judge_confidence > 0.9 // not signals.confidence",
        "signals.grounded && args.topic == 'signals.confidence'",
        "'judge' in signals && args.confidence > 0.9",
    ],
)
def test_anything_else_called_confidence_may_relax(condition):
    assert parse(f"[tools.a]\nauto_if = '''{condition} '''").tools["a"].auto_if


def test_a_policy_may_tighten_on_confidence_and_not_relax():
    parse('[tools.a]\nhuman_only_if = "signals.confidence < 0.5"')
    with pytest.raises(PolicyError, match=r"line 2.*the model writes"):
        parse('[tools.a]\nauto_if = "signals.confidence > 0.5"')


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("amount > 5", "args.amount"),
        ("arg.amount > 5", "Did you mean 'args'"),
        ("args.a * 2 = 1", "not valid CEL: 1:12"),
        ("args.a == '\ud800'", "not valid CEL"),
        ("(" * 40 + "true" + ")" * 40, "limit"),
        ("true" + " " * 2000, "limit of 2000"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_condition_is_refused_with_its_cause(condition, cause):
    with pytest.raises(PolicyError, match=cause):
        compiled(condition)


def test_the_arguments_that_a_condition_names():
    condition = "args.a.b > args['c'] && run.metadata.args.d == 'args.e' && args.size() > 1"
    assert arguments_named(condition) == {"a", "c"}


@pytest.mark.parametrize(
    ("time", "in_hours", "frozen"),
    [
        ("2027-07-05T07:00:00Z", True, False),
        ("2027-01-04T07:00:00Z", False, False),
        ("2027-07-05T15:00:00Z", False, False),
        ("2027-07-04T12:00:00Z", False, False),
        ("2027-12-20T12:00:00Z", True, True),
    ],
)
def test_the_manuals_office_hours_and_freeze(time, in_hours, frozen):
    manual = (Path(__file__).parents[2] / "docs/reference/policy.md").read_text()
    rule = parse(manual.partition("### Times")[2].split("```")[1].removeprefix("toml")).tools[
        "deploy"
    ]
    variables = {"now": datetime.fromisoformat(time).timestamp()}
    assert holds(rule.auto_if, variables) == in_hours
    assert holds(rule.human_only_if, variables) == frozen
