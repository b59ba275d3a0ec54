"""The shortcuts that large arguments take give the same answers as the long way."""

import json

import pytest

from sayso.agent.values import ValueReader
from sayso.core import arguments, defaults


@pytest.mark.parametrize("number", [340.0, 1e16, 1.5e18])
@pytest.mark.parametrize("placed", [lambda n: n, lambda n: [n, 1], lambda n: {"a": [n]}])
def test_a_whole_float_is_spelt_as_its_integer(number, placed):
    assert arguments.canonical(placed(number)) == arguments.canonical(placed(int(number)))


def test_rows_are_shown_as_a_copy_and_a_changed_type_is_marked():
    rows = [{"n": 1}, {"n": 2}]
    shown, mark = ValueReader({}).read(rows, [{"n": 1}, {"n": 2}])
    assert (shown, mark) == (rows, None)
    assert shown[0] is not rows[0]
    assert ValueReader({}).read(rows, [{"n": True}, {"n": 2}])[1] == {"0": {"n": [True]}}


@pytest.mark.parametrize("form", [json.loads, str])
def test_text_and_mappings_have_the_same_limits(form):
    nested = '{{"a": {}{}}}'.format
    assert arguments.parse(form(nested("[" * 63, "]" * 63)))
    with pytest.raises(arguments.OverLimit, match="nested deeper"):
        arguments.parse(form(nested("[" * 64, "]" * 64)))
    with pytest.raises(arguments.BadArguments, match="inf is not a number"):
        arguments.parse(form(nested("[1e999", "]")))


def test_rows_get_the_defaults_that_are_declared_in_place():
    row = {"type": "object", "properties": {"n": {"default": 1}}}
    schema = {"properties": {"rows": {"type": "array", "items": {"items": row}}}}
    assert defaults.filled(schema, {"rows": [[{}]]})[0] == {"rows": [[{"n": 1}]]}
