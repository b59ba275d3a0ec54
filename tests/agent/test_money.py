"""A `Decimal` is stored, and reaches its tool, with the digits that it was written with."""

from decimal import Decimal

import pytest
from msgspec import json
from pydantic import BaseModel, Field

from sayso import ChatTools, Gate, Reviewer
from sayso.core.action import RunInfo
from sayso.requests.calls import Call, Propose

LONG = "12345678901234567.89"


class Item(BaseModel):
    unit_price: Decimal = Field(alias="price")
    weight: float


@pytest.fixture
def gate(tmp_path):
    gate = Gate("shop", url=tmp_path / "sayso.db")

    @gate.tool(summary="Pay ${amount}")
    def pay(amount: Decimal) -> str:
        return f"{amount:f}"

    return gate


def approved(gate, outcome):
    Reviewer("lead", url=gate.url).approve(outcome.id)
    return gate.resume(outcome.id, 0)


@pytest.mark.parametrize(
    ("given", "digits"),
    [
        *((f'{{"amount": {n}}}', n) for n in (LONG, "19.90", "-0.10", "0.00000010", "50000")),
        ('{"amount": 5e4}', "50000"),
        ('{"amount": "5E+4"}', "50000"),
        ({"amount": 50000.0}, "50000"),
        ({"amount": 1e-7}, "0.0000001"),
        ({"amount": Decimal("5E+4")}, "50000"),
    ],
)
def test_the_reviewer_and_the_tool_get_plain_exact_digits(gate, given, digits):
    outcome = gate.run().call("pay", given, wait=0)
    assert (outcome.arguments, outcome.action.summary) == ({"amount": digits}, f"Pay ${digits}")
    assert approved(gate, outcome).result == digits


def test_decimals_are_exact_at_any_depth_and_other_numbers_stay_floats(gate):
    @gate.tool(tier="auto")
    def order(items: list[Item], fees: dict[int, Decimal | None], tips: set[Decimal], note): ...

    text = (
        f'{{"items": [{{"weight": 1.50, "price": {LONG}}}], "fees": {{"1": 2.50, "2": null}},'
        f' "tips": [{LONG}, 12345678901234567.88, 1e-7], "note": [0.10]}}'
    )
    assert gate.run().call("order", text).arguments == {
        "items": [{"price": LONG, "weight": 1.5}],
        "fees": {"1": "2.50", "2": None},
        "tips": ["0.0000001", "12345678901234567.88", LONG],
        "note": [0.1],
    }


def test_a_limit_is_checked_against_the_exact_amount(gate):
    @gate.tool(tier="auto")
    def tip(amount: Decimal = Field(le=1)): ...  # noqa: B008

    assert gate.run().call("tip", '{"amount": 1.000000000000000000001}').code == "INVALID_ARGUMENTS"


def test_a_huge_exponent_is_not_written_out(gate):
    outcome = gate.run().call("pay", '{"amount": 1e-999999}', wait=0)
    assert outcome.arguments == {"amount": "1E-999999"}
    for amount in ("1e999", "1e-99999999999999999999999"):
        assert gate.run().call("pay", f'{{"amount": {amount}}}').code == "INVALID_ARGUMENTS"


def test_amounts_are_one_call_exactly_when_they_are_equal(gate):
    run = gate.run()
    amounts = ["1.000000000000000001", "1.0", "1.000000000000000002", "1.00", "1"]
    ids = [run.call("pay", f'{{"amount": {amount}}}', wait=0).id for amount in amounts]
    assert (len(set(ids[:3])), ids[3:]) == (3, [ids[1], ids[1]])


@pytest.mark.parametrize(
    ("written", "stored"),
    [(LONG, "12345678901234568"), ("19.90", "19.9"), ("0.0000001", "1E-7"), ('"5E+4"', "5E+4")],
)
def test_a_call_as_format_1_stored_it_is_found_and_runs_as_it_was_shown(gate, written, stored):
    text = f'{{"amount": {written}}}'
    old = Call(
        run=RunInfo("ticket"),
        call_id="c1",
        tool=gate.tools["pay"].spec,
        arguments={"amount": stored},
        given=json.decode(text),
        validated=True,
    )
    action = gate.service.ask(Propose(old))
    replayed = gate.run("ticket").call("pay", text, call_id="c1", wait=0)
    assert replayed.id == action.id
    assert approved(gate, replayed).result == f"{Decimal(stored):f}"


def test_a_loop_keeps_the_digits_of_calls_and_plans(gate):
    def reply(name, arguments):
        call = {"id": name, "function": {"name": name, "arguments": arguments}}
        return {"role": "assistant", "tool_calls": [call]}

    paying = reply("pay", f'{{"reasoning": "Owed.", "amount": {LONG}, "confidence": 0.90}}')
    tools = ChatTools(gate.run(), plans=True, confidence=True)
    step = f'{{"name": "pay", "arguments": {{"reasoning": "Owed.", "amount": {LONG}}}}}'
    (plan,) = tools.answer([reply("propose_plan", f'{{"steps": [{step}]}}')], wait=0).outcomes
    assert plan.arguments["steps"][0]["arguments"] == {"amount": LONG}
    Reviewer("lead", url=gate.url).approve_plan(plan.id)
    (paid,) = tools.answer([paying], wait=0).outcomes
    assert (paid.result, paid.action.signals["confidence"]) == (LONG, 0.9)


def test_a_sample_agrees_only_on_the_exact_amount(gate):
    texts = [f'{{"amount": {amount}}}' for amount in (LONG, "12345678901234567.88")]
    samples = [[{"name": "pay", "arguments": text}] for text in texts]
    outcome = gate.run().call("pay", texts[0], samples=samples, wait=0)
    assert outcome.action.signals["agreement"] == 0.5
