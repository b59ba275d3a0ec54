"""A schema accepts arguments, refuses them with the cause, or says what it could not check."""

import socket

import jsonschema
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sayso.core import schemas
from sayso.core.arguments import BadArguments
from sayso.core.schema_types import types_at
from tests.odd_schemas import READABLE, one

DRAFT_4, DRAFT_7 = (f"http://json-schema.org/draft-0{n}/schema#" for n in (4, 7))
INTEGER, RUNAWAY, LONG = {"type": "integer"}, "^(?=(a|a)*$)", "a" * 60 + "!"


def answer(field, value, **root):
    try:
        unchecked = schemas.check({"properties": {"x": field}, **root}, {"x": value})
    except BadArguments as error:
        return str(error)
    return f"unchecked: {unchecked[0]}" if unchecked else "yes"


def nested(levels, value):
    for _ in range(levels):
        value = {"x": value, "kind": "or"}
    return value


@pytest.mark.parametrize(
    ("field", "accepted", "refused"),
    [
        ({"multipleOf": 0.01}, 19.99, 19.999),
        ({"maximum": 2**64}, 2**64, 2**64 + 1),
        ({"uniqueItems": True}, [1, True, 10**30, 10**30 + 1], [{"a": 1}, {"a": 1.0}]),
        ({"pattern": r"^[\w-.]+$"}, "a-b.c", "a-b.c\n"),
        ({"patternProperties": {r"^(?!x-)\p{L}": INTEGER}}, {"x-a": "", "é.*": 1}, {"é.*": ""}),
        ({"patternProperties": {r"^\d$": {}}, "additionalProperties": False}, {"1": 1}, {"١": 1}),  # noqa: RUF001
        ({"type": "string", "format": "email", "contentEncoding": "base64"}, "no mail!", 1),
        ({"minimum": 0, "exclusiveMinimum": True}, 1, 0),
        ({"maximum": 0, "exclusiveMaximum": False}, 0, 1),
        ({"properties": {"a": {"required": True}, "b": {"required": False}}}, {"a": 1}, {"b": 1}),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, 1),
        ({"items": [INTEGER], "additionalItems": False}, [1], [1, 2]),
        ({"dependencies": {"a": ["b"], "b": {"maxProperties": 1}}}, {"b": 1}, {"a": 1, "b": 1}),
        ({"type": "object", "properties": [], "required": None, "title": 7}, {}, []),
        ({"type": "any", "$defs": {"a b": INTEGER}, "$ref": "#/properties/x/$defs/a b"}, 1, ""),
        ({"$id": "urn:x", "$defs": {"a": {"$anchor": "n", **INTEGER}}, "$ref": "#n"}, 1, ""),
        ({"$ref": DRAFT_7}, {"type": "string"}, {"type": 1}),
    ],
)
@pytest.mark.parametrize("draft", [None, DRAFT_4, DRAFT_7, "urn:unknown"])
def test_each_spelling_is_read_under_each_draft(field, accepted, refused, draft):
    if "$id" in field and draft in (DRAFT_4, DRAFT_7):
        field = {"definitions": {"a": {"id": "#n", "$id": "#n", **INTEGER}}, "$ref": "#n"}
    assert answer(field, accepted, **{"$schema": draft}) == "yes"
    assert answer(field, refused, **{"$schema": draft}).startswith("x")


def test_an_old_draft_ignores_what_stands_beside_a_reference():
    field, root = {"$ref": "#/definitions/n", "maximum": 1}, {"definitions": {"n": INTEGER}}
    assert answer(field, 5, **root, **{"$schema": DRAFT_7}) == "yes"
    assert "maximum" in answer(field, 5, **root)


@pytest.mark.parametrize(
    ("field", "value", "why"),
    [
        ({"pattern": "("}, "a", "the pattern `(` cannot be read"),
        ({"pattern": RUNAWAY}, LONG, "takes too long"),
        ({"items": {"pattern": RUNAWAY}}, [LONG] * 5000, "takes too long"),
        (
            {"patternProperties": {RUNAWAY: {}}, "additionalProperties": False},
            {LONG: 1},
            "too long",
        ),
        ({"not": {"pattern": "("}}, "a", "cannot be read"),
        ({"if": {"pattern": "("}, "then": INTEGER}, "a", "cannot be read"),
        ({"if": {"not": {"pattern": "("}}, "else": False}, "a", "cannot be read"),
        ({"contains": {"pattern": "("}, "maxContains": 1}, ["a", "b"], "cannot be read"),
        ({"oneOf": [{"$ref": "#/a"}, {"$ref": "#/b"}]}, 1, "`#/a` cannot be followed"),
        ({"type": "money"}, 1, "`type` has a value that JSON Schema does not allow"),
        ({"properties": {"a": "string"}}, {"a": 1}, "where a schema belongs"),
        ({"$ref": "#/properties/x"}, 1, "refers to itself without end"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_undecided_is_said_and_the_rest_is_still_checked(field, value, why):
    assert answer(field, value).startswith("unchecked")
    assert why in answer(field, value)
    assert answer(field, value, required=["y"]) == "'y' is a required property"
    assert schemas.check({"properties": {"x": field}}, {}) == ()


def test_a_refusal_behind_a_reference_stands_beside_what_is_undecided():
    field = {"pattern": "(", "$ref": "#/$defs/n"}
    assert "not of type 'integer'" in answer(field, "a", **{"$defs": {"n": INTEGER}})


def test_a_reference_is_never_fetched(tmp_path):
    (file := tmp_path / "schema.json").write_text("false")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/schema.json"
        for address in (url, file.as_uri()):
            assert "cannot be followed" in answer({"$ref": address}, 1, **{"$schema": address})
        assert answer({"$ref": DRAFT_7}, {"$schema": url, "$ref": url}) == "yes"
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


def tagged(kind):
    return {
        "type": "object",
        "properties": {"kind": {"const": kind}, "x": {"$ref": "#/properties/x"}},
    }


def test_a_deep_or_wide_value_is_refused_with_its_place():
    union = {"anyOf": [tagged("and"), tagged("or")]}
    assert answer(union, nested(60, {})) == "yes"
    assert answer(union, nested(60, 5)).startswith("x." * 60 + "x: ")
    optional = {"anyOf": [{"items": {"type": "string"}}, {"type": "null"}]}
    assert answer(optional, ["a"] + [1] * 100_000) == "x.1: the value is not of type 'string'"


def test_a_schema_whose_work_doubles_at_each_level_is_given_up(monkeypatch):
    steps = [
        {"allOf": [{"properties": {"x": {"$ref": f"#/steps/{n + 1}"}}}] * 2} for n in range(60)
    ]
    assert "does not allow" in answer({"$ref": "#/steps/0"}, nested(60, 1), steps=[*steps, False])
    monkeypatch.setattr(schemas, "CHECK_SECONDS", 0.05)
    assert "more than the limit" in answer({"$ref": "#/steps/0"}, nested(60, 1), steps=[*steps, {}])


def test_a_long_chain_of_references_does_not_overflow_the_stack():
    chain = [{"allOf": [{"$ref": f"#/chain/{n + 1}"}], "minLength": 1} for n in range(5000)]
    chain.append({"properties": {"x": {"$ref": "#/chain/0"}}})
    assert "too large" in answer({"$ref": "#/chain/0"}, nested(60, 1), chain=chain)


@pytest.mark.parametrize(
    ("field", "told"),
    [
        (INTEGER, "x: the value is not of type 'integer'"),
        ({"maxLength": 3}, "x: the value is longer than 3 characters"),
        ({"pattern": r"^\d+$"}, r"x: the value does not match '^\d+$'"),
        ({"enum": ["a", "b", "c", "d"]}, 'x: the value is not one of ["a","b","c","d"]'),
        ({"not": {}}, "x: the schema does not allow this value here"),
        ({"anyOf": [INTEGER, {"type": "null"}]}, "x: the value is not valid under any of"),
    ],
)
def test_an_error_names_the_place_and_the_cause_and_never_the_value(field, told):
    for value in ("hunter2", "hunter2" * 100_000):
        assert answer(field, value).startswith(told)
        assert "hunter" not in answer(field, value)


def test_several_errors_are_told_at_once_and_a_long_name_is_not():
    closed = {"properties": {"a": INTEGER}, "required": ["b"], "additionalProperties": False}
    assert sorted(answer(closed, {"a": "", "c": 1, "hunter2" * 20: 1}).split("; ")) == [
        "x.a: the value is not of type 'integer'",
        "x: 'b' is a required property",
        "x: there is no field 'c', '…'",
    ]


NAMES = st.sampled_from("abc")
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 3) | NAMES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner),
    max_leaves=5,
)
LEAVES = st.sampled_from(
    [
        True,
        False,
        INTEGER,
        {"minimum": 2},
        {"pattern": "[ab]"},
        {"required": ["a"]},
        {"const": None},
    ]
)
ONE = "not if then else items contains additionalProperties unevaluatedProperties unevaluatedItems"


def holding(inner):
    some = st.lists(inner, min_size=1, max_size=2)
    entries = (
        st.tuples(st.sampled_from(ONE.split()), inner)
        | st.tuples(st.sampled_from(["allOf", "anyOf", "oneOf", "prefixItems"]), some)
        | st.tuples(
            st.sampled_from(["properties", "patternProperties"]), st.dictionaries(NAMES, inner)
        )
        | st.just(("$ref", "#/$defs/shared"))
    )
    return st.lists(entries, min_size=1, max_size=3).map(dict)


@settings(
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
@given(st.recursive(LEAVES, holding, max_leaves=6), st.lists(VALUES, min_size=3, max_size=3))
def test_the_rewritten_schema_means_what_another_validator_reads_in_the_original(field, values):
    root = {"$defs": {"shared": {"properties": {"a": INTEGER}}}}
    other = jsonschema.Draft202012Validator({"properties": {"x": field}, **root})
    for value in values:
        assert (answer(field, value, **root) == "yes") == other.is_valid({"x": value})


@pytest.mark.parametrize("schema", [READABLE["nulls"], one({"type": "string", "enum": 7})])
def test_a_rule_can_be_checked_against_a_sloppy_schema(schema):
    assert types_at(schema, ["a"]).choices == ()
