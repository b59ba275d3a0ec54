from decimal import Decimal

import pytest
from pydantic import BaseModel

from sayso.core.plans import Bound, Step
from sayso.core.schema_types import with_decimals
from sayso.core.sentence import sentence, spoken_value
from sayso.core.tools import ToolSpec


class Order(BaseModel):
    id: str | int = ""
    price: Decimal | None = None
    pair: tuple[str, Decimal] | None = None
    fees: dict[str, Decimal] = {}
    parts: list["Order"] = []


SCHEMA = Order.model_json_schema()


def test_a_decimal_is_found_at_any_depth_and_other_text_stays():
    def order(read):
        part = {"id": "1", "price": read("2.50"), "pair": ["3", read("4")], "other": "5"}
        return {"fees": {"6": read("7")}, "parts": [{"parts": [part]}]}

    assert with_decimals(order(str), SCHEMA) == order(Decimal)


@pytest.mark.parametrize("text", ["NaN", "Infinity", "1e999999999", "1e-999999999", "7" * 401, ""])
def test_what_is_no_usable_number_stays_text(text):
    assert with_decimals({"price": text}, SCHEMA) == {"price": text}


@pytest.mark.parametrize(
    ("text", "number"), [("0E+99999", 0), ("5." + "0" * 999, 5)], ids=["zero", "five"]
)
def test_padding_does_not_hide_a_number(text, number):
    assert with_decimals({"price": text}, SCHEMA) == {"price": number}


def test_a_schema_that_refers_to_itself_twice_is_walked_once():
    branch = {"properties": {"next": {"$ref": "#"}, "price": {"type": ["number", "string"]}}}
    stored, read = {"price": "1"}, {"price": Decimal(1)}
    for _ in range(60):
        stored, read = {"next": stored}, {"next": read}
    assert with_decimals(stored, {"anyOf": [branch, {**branch}]}) == read


@pytest.mark.parametrize(
    ("template", "amount", "said"),
    [
        ("${n}", "5E+4", "$50000"),
        ("${n:,.2f}", "5E+4", "$50,000.00"),
        ("${n:,}", "5E+4", "$50,000"),
        ("${n}", "19.5", "$19.50"),
        ("${n}", "500.000000000000000001", "$500.000000000000000001"),
        (
            "${n:,.2f}",
            "12345678901234567890123456789.01",
            "$12,345,678,901,234,567,890,123,456,789.01",
        ),
        ("{n:.1%}", "0.125", "12.5%"),
        ("{n}", "1E-7", "0.0000001"),
        ("${n:,.2f}", "1E+999999999", "$1E+999999999"),
        (None, "5E+4", "Pay: n 50000"),
    ],
)
def test_a_sentence_writes_a_decimal_out(template, amount, said):
    assert sentence("pay", template, {"n": Decimal(amount)}) == said


def test_a_decimal_inside_a_value_is_written_out():
    assert spoken_value([Decimal("5E+4"), {"a": Decimal("5E+4")}]) == '50000, {"a":"50000"}'


@pytest.mark.parametrize(
    ("step", "matching", "other"),
    [
        (Step("pay", open={"price": Bound(maximum=0.1)}), "0.10", "0.100000000000000001"),
        (Step("pay", open={"price": Bound(minimum=0.1)}), "0.1", "0.099999999999999999"),
        (Step("pay", open={"price": Bound(maximum=60_000)}), "5E+4", "7E+4"),
        (Step("pay", open={"price": Bound(enum=[1, "2.50"])}), "1.0", True),
        (Step("pay", open={"price": Bound(enum=[1, "2.50"])}), "2.50", "3"),
        (Step("pay", {"price": 19.99}), "19.990", "19.990000000000000001"),
    ],
)
def test_a_step_compares_a_decimal_exactly(step, matching, other):
    assert step.matches(ToolSpec(name="pay", schema=SCHEMA), {"price": matching}, {})
    assert not step.matches(ToolSpec(name="pay", schema=SCHEMA), {"price": other}, {})


def test_a_step_reads_a_nested_decimal_as_a_number_and_an_id_as_text():
    step = Step("pay", {"parts": [{"id": "7", "price": 5}]})
    assert step.matches(
        ToolSpec(name="pay", schema=SCHEMA), {"parts": [{"id": "7", "price": "5.00"}]}, {}
    )
    assert not step.matches(
        ToolSpec(name="pay", schema=SCHEMA), {"parts": [{"id": "7.0", "price": "5.00"}]}, {}
    )
