"""A result comes back from the store in the types that the tool gave it."""

from collections import OrderedDict
from datetime import date
from decimal import Decimal

from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import json
from pydantic import BaseModel, SecretStr, field_validator

from sayso.agent.typed_results import rebuilt, typed
from sayso.core.results import STORED_LIMIT, storable
from sayso.core.secrets import NO_SECRETS, Scrubber
from tests.adapters.frameworks.samples import Address, Patch, Receipt, Speed


def replayed(value, scrubber=NO_SECRETS):
    plain, types = typed(value)
    return rebuilt(*json.decode(json.encode([storable(plain, scrubber), types])))


KEYS = st.text(max_size=3).map("k{}".format) | st.integers() | st.dates() | st.sampled_from(Speed)
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    st.floats(),
    st.binary(max_size=4),
    st.uuids(),
    KEYS,
    st.just(Receipt(date.min, Decimal("1.50"))),
    st.just(Address(street="Main", zip=7)),
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.tuples(inner, inner),
        st.dictionaries(KEYS, inner, max_size=3),
        st.dictionaries(KEYS, inner, max_size=2).map(OrderedDict),
    ),
    max_leaves=8,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(VALUES)
def test_a_value_reads_the_same_after_the_store(value):
    assert repr(replayed(value)) == repr(value)


def test_json_needs_no_types():
    assert typed({"rows": [1, "a", None]}) == ({"rows": [1, "a", None]}, None)


class Login(BaseModel):
    password: SecretStr


def test_what_a_model_hides_and_what_is_secret_stay_out_of_the_store():
    value = [Patch(card="4242", dry_run=True), Login(password="hunter2"), ("pin 9876", b"9876")]
    assert not any(hidden in repr(typed(value)) for hidden in ("4242", "dry_run", "hunter2"))
    assert replayed(value, Scrubber(["9876"]))[2] == ("pin [secret]", b"[secret]")


class Price(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def from_dollars(cls, dollars):
        return dollars * 100


def test_a_part_that_cannot_be_rebuilt_stays_json():
    class Local(BaseModel):
        day: date

    value = (Price(cents=2), Local(day=date.min))
    assert replayed(value) == ({"cents": 200}, {"day": "0001-01-01"})


def test_a_result_that_holds_itself_is_still_stored():
    value = ["loop"]
    value.append(value)
    assert replayed(value) == "['loop', [...]]"


def test_an_image_too_large_to_store_is_not_replayed_as_text():
    assert "too large to store" in replayed([b"x" * STORED_LIMIT])


def stamp(text: str):
    return f"{text} was stamped"


def test_no_function_is_called_on_the_stores_word():
    assert rebuilt(["it"], [f"{__name__}:stamp"]) == ["it"]
    assert rebuilt(["it"], [f"{__name__}:stamp", "whole", None]) == ["it"]
