from decimal import Decimal
from typing import Any, Literal

import pytest
from pydantic import BaseModel

from sayso.agent.tool import Tool
from sayso.policy import condition_checks, tool_checks
from sayso.policy.loader import parse
from sayso.policy.rulebook import Rulebook


class Address(BaseModel):
    country: str


class Line(BaseModel):
    price: Decimal


def ship(
    order_id: str,
    amount: float,
    price: Decimal,
    speed: Literal["standard", "express"],
    to: Address | None,
    tags: list[str],
    extra: dict[str, Any],
    lines: list[Line],
    width: float | str,
    gift: bool = False,
): ...


def search(query: str): ...


SHIP, SEARCH = Tool(ship).spec, Tool(search).spec


@pytest.mark.parametrize(
    "condition",
    [
        "args.amount > 500 && args.order_id != '7'",
        "500.5 >= args.amount",
        "double(args.price) > 500.0",
        "args.speed in ['standard', 'express']",
        "args.to == null || args.to.country == 'FR'",
        "args.extra.anything == 1",
        "args.tags.exists(tag, tag.startsWith('a')) || 'a' in args.tags",
        "size(args.order_id) > 5 && args.order_id.size() < 9",
        "args.order_id == 'args.nope > 1'",
        "args.tags[0] == 'a' && args['amount'] > 1",
        "args.order_id.matches('^A') && int(args.order_id) == 7",
        "args.gift",
        "args.price > 500 && args.price * args.amount / 100 <= 1.5",
        "size(args.tags) > 1.5 && double(args.amount) > 500 && double(args.price) > size(tool)",
        "args.lines.all(line, line.price < 5.5) && args.lines[0].price != 0",
        "now.getHours('Europe/Paris') < 9 || now - timestamp(args.order_id) > duration('1h')",
        "args.order_id.lowerAscii().split('-').all(part, part != '0')",
        "args.width == 'auto' || args.width > 5",
        "args.to != null && args.to.country != null && run.on_behalf_of != null",
        "has(args.amount) && 'gift' in args // args.nope",
        "run.metadata.plan == 'pro' && signals.confidence > 0.9",
        "timestamp(args.order_id).getHours() < 9",
    ],
)
def test_a_sound_condition_has_no_mistakes(condition):
    assert list(condition_checks.mistakes(condition, SHIP)) == []


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("args.amout > 5", "Did you mean 'amount'?"),
        ("args['amout'] > 5", "Did you mean 'amount'?"),
        ("args.to.county == 'FR'", "Did you mean 'country'?"),
        ("args.amount == '600'", "a number, and is compared with text"),
        ("7 != args.order_id", "text, and is compared with a number"),
        ("args.order_id in ['6', 7]", "text, and is compared with a number"),
        ("args.gift == 'true'", "true or false, and is compared with text"),
        ("args.tags == 'vip'", "a list, and is compared with text"),
        ("args.price == '0'", "write 0 without quotes"),
        ("args.lines.exists(line, line.price in ['0.00'])", "write 0.00 without quotes"),
        ("args.lines.all(line, line.prize < 5)", "Did you mean 'price'?"),
        ("args.price > '500'", "(int, string)"),
        ("args.price.startsWith('-')", "is a Decimal"),
        ("args.amount.startsWith('-')", "'startsWith'"),
        ("type(args.price) == string", "is a Decimal"),
        ("args.order_id > 5", "(string, int)"),
        ("args.order_id * args.amount > 5", "(string, int)"),
        ("args.order_id == args.amount", "(string, int)"),
        ("args.order_id == -5", "text, and is compared with a number"),
        ("5 in args.tags", "text, and is compared with a number"),
        ("now > '2027-01-01'", "string)"),
        ("args.price * args.amount", "not true or false"),
        ("args.speed == 'expres'", "standard, express"),
        ("true || args.order_id.endswith('x')", "Did you mean 'endsWith'?"),
        ("run.on_behalf == 'a'", "Did you mean 'on_behalf_of'?"),
        ("args.amount", "not true or false"),
    ],
)
def test_a_condition_that_cannot_mean_what_it_says_is_a_mistake(condition, cause):
    [mistake] = condition_checks.mistakes(condition, SHIP)
    assert cause in mistake


def misfits(text):
    return [
        (path[-1], message) for path, message in tool_checks.misfits(parse(text), [SHIP, SEARCH])
    ]


def test_a_rule_for_many_tools_must_test_for_an_argument_that_some_lack():
    assert misfits('[tools."*"]\nhuman_only_if = "has(args.amount) && args.amount > 5"') == []
    [(_, message)] = misfits('[tools."*"]\nhuman_only_if = "args.amount > 5"')
    assert "search has no argument 'amount'" in message


def test_a_guarded_argument_that_no_tool_has_is_still_a_mistake():
    (_, message), *_ = misfits('[tools."*"]\nhuman_only_if = "has(args.amout) && args.amout > 5"')
    assert "Did you mean 'amount'?" in message


def test_budgets_and_summaries_name_real_arguments():
    budget = '[budgets.b]\ntools = ["ship"]\nlimit = 1\n'
    assert misfits(budget + 'sum = "price"\nper = "args.to.country"') == []
    found = misfits(budget + 'sum = "order_id"\nper = "args.order"\n[tools.ship]\nsummary = "{x}"')
    assert [key for key, _ in found] == ["summary", "per", "sum"]


def test_a_tool_that_expires_before_its_queue_escalates_is_flagged():
    policy = parse(
        '[tools.ship]\ntimeout = "5m"\n[queues.default]\nowner = "a"\nescalate = [{after = "9m"}]'
    )
    [caution] = tool_checks.cautions(SHIP, Rulebook(policy))
    assert "expires after 5m" in caution
