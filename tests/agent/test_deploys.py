"""A waiting call meets another release of its tool."""

from decimal import Decimal
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field

from sayso.core.tool_changes import change
from sayso.core.tools import ToolSpec
from sayso.requests.cards import GetCard
from tests.helpers import execute_sql


class Line(BaseModel):
    sku: str
    count: int = 1


class Item(BaseModel):
    """Reworded, renamed and extended."""

    sku: str = Field(description="The article")
    count: int = 1
    gift: bool = False


class Pair(BaseModel):
    sku: str
    count: int = 2


Worded = Annotated[int, Field(description="How much", le=100)]
Small = Annotated[int, Field(le=4)]
Cents = Annotated[int, AfterValidator(lambda amount: amount * 100)]
Unit = Literal["usd", "eur"]


def first(amount: int, lines: list[Line], unit: Unit = "usd"): ...
def reworded(amount: Worded, lines: list[Line], unit: Unit = "usd"): ...
def extended(amount: int, lines: list[Item], unit: Unit = "usd", note: str | None = None): ...
def widened(amount: int | None, lines: list[Line], unit: Literal["gbp", "usd"] = "usd"): ...
def other_default(amount: int, lines: list[Line], unit: Unit = "eur"): ...
def inner_default(amount: int, lines: list[Pair], unit: Unit = "usd"): ...
def other_type(amount: Decimal, lines: list[Line], unit: Unit = "usd"): ...
def narrowed(amount: Small, lines: list[Line], unit: Unit = "usd"): ...
def renamed(amount: int, lines: list[Line], currency: Unit = "usd"): ...
def demanding(amount: int, lines: list[Line], why: str, unit: Unit = "usd"): ...
def scaled(amount: Cents, lines: list[Line], unit: Unit = "usd"): ...


SENT = {"amount": 5, "lines": [{"sku": "a"}]}


@pytest.fixture
def release(deployment):
    def release(function, **options):
        gate = deployment.gate()
        gate.version = function.__name__
        gate.tool(function, name="pay", **options)
        return gate

    return release


def approved(deployment, gate, sent=SENT, **edits):
    id = gate.run("ticket").call("pay", sent, wait=0).id
    deployment.reviewer().approve(id, edits or None)
    return id


@pytest.mark.parametrize("function", [reworded, extended, widened])
def test_a_call_that_means_the_same_runs(deployment, release, function):
    id = approved(deployment, release(first, preview=lambda lines: len(lines)), amount=4)
    new = release(function, preview=lambda lines: len(lines), check=lambda lines: bool(lines))
    assert new.resume(id, 0).code == "SUCCEEDED_WITH_EDITS"


def test_any_other_is_left_to_a_process_that_can_run_it(deployment, release):
    old = release(first)
    id = approved(deployment, old)
    for other in (other_default, inner_default, other_type, narrowed, renamed, demanding, scaled):
        new = release(other)
        assert (new.worker().drain(), new.resume(id, 0).status) == (0, "approved"), other
    assert old.resume(id, 0).status == "succeeded"


def test_an_old_worker_leaves_the_new_releases_call_and_asks_it_no_check(deployment, release):
    asked = []
    old, new = release(first, check=lambda amount: asked.append(amount)), release(extended)
    old.worker().drain()
    deployment.clock.advance(1)
    id = approved(deployment, new)
    old.worker().drain()
    deployment.clock.advance(600)
    assert (new.resume(id, 0).status, asked) == ("succeeded", [])


def test_a_call_that_nobody_can_run_ends_with_the_cause(deployment, release):
    id, new = approved(deployment, release(first)), release(other_default)
    new.worker().drain()
    deployment.clock.advance(301)
    outcome = new.resume(id, 0)
    assert outcome.code == "TOOL_CHANGED"
    assert outcome.action.error == "The tool has changed: the default of 'unit' has changed."


def test_rules_judge_a_new_default(deployment, release):
    id = approved(deployment, release(first))
    assert release(extended, deny_if="!args.lines[0].gift").resume(id, 0).code == "DENIED"


def test_a_changed_default_does_not_touch_a_value_that_was_sent(deployment, release):
    id = approved(deployment, release(first), SENT | {"unit": "usd"})
    assert release(other_default).resume(id, 0).status == "succeeded"


@pytest.mark.parametrize(
    ("function", "status"), [(reworded, "succeeded"), (other_default, "approved")]
)
def test_a_call_of_format_1_may_have_relied_on_any_default(deployment, release, function, status):
    sent = {"amount": 5, "lines": [], "unit": "usd"}
    id = approved(deployment, release(first), sent)
    sql = "UPDATE sayso_actions SET doc = replace(doc, ?, '')"
    execute_sql(deployment.store_url, sql, '"as_sent":{},')
    assert release(function).resume(id, 0).status == status


def test_the_card_warns_while_no_process_can_run_the_call(deployment, release):
    old = release(first)
    id = old.run("ticket").call("pay", SENT, wait=0).id

    def warned_after(gate, seconds=10):
        deployment.clock.advance(seconds)
        gate.worker().drain()
        warnings = deployment.reviewer().service.ask(GetCard(id)).warnings
        return "".join(warning.text for warning in warnings if warning.code == "TOOL_CHANGED")

    assert not warned_after(release(extended))
    new = release(other_type)
    assert "the type of 'amount' has changed" in warned_after(new)
    assert not warned_after(old)
    assert not warned_after(new, 100)
    assert warned_after(new, 100)
    assert "no such tool" in warned_after(deployment.gate())


def spec(field, origin=None, **more):
    return ToolSpec(name="t", schema={"properties": {"a": field}, **more}, origin=origin)


TEXT, REFERENCE = {"type": "string"}, {"$ref": "#/$defs/A"}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (spec(TEXT, "staging"), spec(TEXT, "production")),
        (spec(TEXT), spec(TEXT | {"format": "date"})),
        (spec(TEXT | {"x-unit": "m"}), spec(TEXT | {"x-unit": "ft"})),
        (spec(REFERENCE, **{"$defs": {"A": TEXT}}), spec(REFERENCE, **{"$defs": {"A": {}}})),
        (spec(TEXT), spec(REFERENCE, **{"$defs": {"A": REFERENCE}})),
        tuple(spec({"allOf": [REFERENCE, {}]}, **{"$defs": {"A": a}}) for a in (TEXT, {})),
        (ToolSpec(name="t"), spec(TEXT)),
    ],
)
def test_doubt_is_a_change(old, new):
    assert change(old, new, {"a": "2027-01-01"}, {})
