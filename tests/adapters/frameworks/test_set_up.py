"""Mistakes in an adapter's options. All adapters share the code that finds them."""

import pytest

from sayso.adapters.bridge import Bridge
from sayso.core.errors import UsageError
from tests.adapters.frameworks.script import Script


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"suspends": True}, "no option 'suspends'. Did you mean 'suspend'"),
        ({"suspend": "no"}, "`suspend` takes True or False"),
        ({"wait": -1}, "`wait` is a number of seconds"),
        ({"tools": ["refund"]}, "`tools` maps names to their rules"),
        ({"tools": {"search": "readonly"}}, "read_only"),
        ({"tools": {"refund": {"teir": "auto"}}}, "Did you mean 'tier'"),
        ({"tools": {"refund": {"human_only_if": "args.amount >"}}}, "args.amount >"),
        ({"tools": {"refund": {"schema": {}}}}, "only to `@gate.tool`"),
    ],
)
def test_a_bad_option_is_refused_at_once(on_sqlite, options, cause):
    with pytest.raises(UsageError, match=cause):
        Bridge(on_sqlite.gate(), **options)


def test_the_exact_name_wins_and_then_the_longest_glob(on_sqlite):
    rules = {"*": "human_only", "get_*": "read_only", "get": "approve", "get_key": "approve"}
    known = Bridge(on_sqlite.gate(), tools=rules).tools
    specs = [known.entry(name, "", {}).tool.spec for name in ("get_key", "get_user", "drop")]
    assert [(s.tier, s.read_only) for s in specs] == [
        ("approve", False),
        (None, True),
        ("human_only", False),
    ]


def test_a_rule_under_a_misspelt_name_is_reported(waiting, caplog):
    waiting.agent(Script(), tools={"close_acount": "human_only"}).say()
    assert "'close_acount'" in caplog.text
    assert "Did you mean 'close_account'?" in caplog.text


def test_the_reasoning_field_can_be_left_out(waiting):
    script = Script()
    waiting.agent(script, reasoning=False).say()
    assert list(script.schemas["refund"]["properties"]) == ["order_id", "amount"]
