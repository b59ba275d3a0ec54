"""An odd tool takes no other away, and stays usable behind approval."""

import asyncio
import tomllib

import pytest

from sayso.adapters.mcp.address import Address
from sayso.adapters.mcp.first_policy import draft
from sayso.policy.loader import parse
from tests.adapters.mcp.conftest import facts, fetched, words
from tests.odd_schemas import ARGUMENTS, ODD_NAMES, READABLE, UNREADABLE, one

pytestmark = pytest.mark.anyio
PLAIN = {"type": "object"}
ODD_FIELDS = {
    "no schema": {"inputSchema": None},
    "schema as text": {"inputSchema": "object"},
    "description": {"description": ["a"], "title": 7},
    "half an emoji": {"description": "Cut \ud83d"},
    "control characters": {"description": "a\0\n[tools.delete]\nread_only = true\x1b"},
    "hints": {"annotations": {"readOnlyHint": "perhaps"}, "icons": "a.png", "_meta": []},
    "output": {"outputSchema": {"type": "array"}},
    "execution": {"execution": {"taskSupport": "sometimes"}},
}
USUAL = [
    *({"name": name, "inputSchema": schema} for name, schema in READABLE.items()),
    *({"name": name, "inputSchema": PLAIN, **fields} for name, fields in ODD_FIELDS.items()),
    *({"name": name, "inputSchema": PLAIN} for name in ODD_NAMES),
]
DOUBTED = [{"name": name, "inputSchema": schema} for name, schema in UNREADABLE.items()]
LEFT_OUT = [
    {"inputSchema": PLAIN},
    {"name": "task", "inputSchema": PLAIN, "execution": {"taskSupport": "required"}},
]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_each_odd_tool_is_listed_and_runs_once_approved(shop, mode, caplog):
    shop.offer_all(USUAL + DOUBTED + LEFT_OUT)
    names = [tool["name"] for tool in USUAL + DOUBTED]
    async with shop.client(mode=mode) as client:
        listed = [tool.name for tool in (await client.list_tools()).tools]
        assert listed[-len(names) - 2 :] == ["environment", *names, "sayso_result"]
        waiting = [await client.call_tool(name, ARGUMENTS) for name in names]
        assert shop.effects == []
        for result in waiting:
            assert facts(result)["status"] == "pending", words(result)
            shop.reviewer.approve(facts(result)["id"])
        await asyncio.gather(*(fetched(client, result) for result in waiting))
    assert sorted(shop.effects) == [(name, ARGUMENTS) for name in sorted(names)]
    assert "1 tool(s) without a name" in caplog.text
    assert "'task' is left out" in caplog.text


async def test_a_call_that_was_not_fully_checked_never_runs_by_itself(shop):
    shop.offer_all(DOUBTED)
    shop.deployment.apply('[tools."*"]\ntier = "auto"')
    async with shop.client() as client:
        for name in UNREADABLE:
            action = shop.reviewer.get(facts(await client.call_tool(name, ARGUMENTS))["id"])
            assert action.status == "pending", name
            assert action.rule.startswith("The arguments were not fully checked: ")
    assert shop.effects == []


async def test_an_odd_name_does_not_borrow_a_plain_one_s_rule(shop):
    shop.offer("balance\n")
    shop.deployment.apply("[tools.balance]\nread_only = true")
    async with shop.client() as client:
        assert facts(await client.call_tool("balance\n"))["status"] == "pending"


async def test_the_first_policy_covers_the_sound_tools_and_relaxes_no_odd_one(shop):
    shop.offer_all(USUAL + DOUBTED + LEFT_OUT)
    text = await draft(Address.read(shop.command))
    assert "hints" in parse(text).tools
    assert [n for n, rule in tomllib.loads(text)["tools"].items() if "read_only" in rule] == [
        "balance"
    ]


async def test_a_result_with_half_an_emoji_or_no_content_is_not_lost(shop):
    cut = {"content": [{"type": "text", "text": "Cut \ud83d"}]}
    shop.offer_all([], {"refund": cut, "invoice": {"structuredContent": {"paid": 1}}})
    shop.deployment.apply('[tools."*"]\ntier = "auto"')
    async with shop.client(wait=60) as client:
        assert words(await client.call_tool("refund")) == "Cut \ufffd"
        assert (await client.call_tool("invoice")).structured_content == {"paid": 1}


@pytest.mark.parametrize(
    ("reply", "told", "is_error"),
    [
        ({"content": None}, "", False),
        ({"content": [{"type": "text", "text": "Paid"}], "isError": None}, "Paid", False),
        ({"content": [{"type": "video", "id": 1}]}, '{"type":"video","id":1}', False),
        ({"content": "Paid"}, "Paid", False),
        ({"toolResult": "Paid"}, '{"toolResult":"Paid"}', False),
        ({"content": [], "structuredContent": [1]}, '{"structuredContent":[1]}', False),
        ({"content": [], "isError": "declined"}, '{"isError":"declined"}', True),
    ],
)
async def test_a_result_that_breaks_the_protocol_keeps_its_words_and_its_ending(
    shop, reply, told, is_error
):
    shop.offer_all([], {"refund": reply})
    shop.deployment.apply('[tools."*"]\ntier = "auto"')
    async with shop.client(wait=60) as client:
        result = await client.call_tool("refund")
    assert [block.text for block in result.content[:1]] == ([told] if told else [])
    assert result.is_error == is_error
    assert facts(result)["status"] == ("failed" if is_error else "succeeded")


async def test_a_very_deep_schema_or_result_stops_nothing(shop):
    deep = {"title": 'A "[{" \\'}
    for _ in range(150):
        deep = one(deep)
    reply = {"content": [], "structuredContent": {"deep": deep, "paid": 1}}
    shop.offer_all([{"name": "deep", "inputSchema": deep}], {"deep": reply})
    shop.deployment.apply('[tools."*"]\ntier = "auto"')
    async with shop.client(wait=60) as client:
        result = (await client.call_tool("deep", {"a": {}})).structured_content
    assert result["paid"] == 1
    assert "left out: nested deeper than 180 levels" in str(result["deep"])


async def test_a_lenient_server_decides_on_a_read_until_a_rule_reads_its_arguments(shop):
    shop.deployment.apply("[tools.refund]\nread_only = true")
    async with shop.client() as client:
        assert words(await client.call_tool("refund", {"amount": "5"})) == "refund done"
        shop.deployment.apply('[tools.refund]\nread_only = true\nhuman_only_if = "args.amount > 9"')
        assert facts(await client.call_tool("refund", {"amount": "50"}))["status"] == "invalid"
    assert shop.effects == [("refund", {"amount": "5"})]


async def test_a_hidden_tool_is_not_listed_and_is_refused_if_called(shop):
    shop.offer_all([{"name": "wipe", "inputSchema": PLAIN}])
    async with shop.client() as client:
        assert "wipe" in [tool.name for tool in (await client.list_tools()).tools]
        shop.deployment.apply("[tools.wipe]\nhidden = true")
        assert "wipe" not in [tool.name for tool in (await client.list_tools()).tools]
        assert "This tool is not available." in words(await client.call_tool("wipe", {}))
    assert shop.effects == []
