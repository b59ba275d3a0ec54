"""The same server with and without the proxy. It and its client must not notice a difference."""

import asyncio
import contextlib
import json
import sys

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from mcp import Client, StdioServerParameters
from mcp.shared.exceptions import MCPError

from sayso.adapters.mcp.address import Address
from tests.adapters.mcp.conftest import OldServer, facts, fetched, until
from tests.deployment import Deployment

pytestmark = pytest.mark.anyio
NAMES = st.sampled_from(["id", "archived", "self", "context", "a b", "é", "type", "default"])
TEXTS = st.text(max_size=6) | st.sampled_from(["900", "null", '["a"]', "\0", "2027-01-01T00:00Z"])
NUMBERS = st.sampled_from([0, 1.0, -0.0, 0.1, 1e21, 2**53 + 1, 10**30])
JSON = st.recursive(
    st.none() | st.booleans() | NUMBERS | TEXTS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=2),
    max_leaves=4,
)
# Each is a schema with the values that it allows.
LEAVES = st.sampled_from(
    [
        ({}, JSON),
        ({"type": "boolean", "default": True}, st.booleans()),
        ({"type": "number", "default": 5}, NUMBERS),
        ({"type": "number", "multipleOf": 0.01}, st.integers(0, 9999).map(lambda n: n / 100)),
        ({"type": ["number", "string"]}, NUMBERS | st.just("1.50")),
        ({"type": "string", "format": "date-time", "default": None}, TEXTS),
        ({"type": "string", "pattern": r"^[\p{L}\w-.]+$"}, st.just("é-1.x")),
        ({"type": "integer", "nullable": True, "default": 3}, st.none() | st.just(7)),
        ({"$ref": "#/$defs/icon"}, st.just({}) | st.just({"kind": "file"})),
    ]
)
DEFINITIONS = {"icon": {"type": "object", "properties": {"kind": {"default": "emoji"}}}}


def table(fields):
    schema = {"type": "object", "properties": {name: part[0] for name, part in fields.items()}}
    values = {"unlisted": JSON} | {name: part[1] for name, part in fields.items()}
    return schema, st.fixed_dictionaries({}, optional=values)


def composed(inner):
    return (
        st.dictionaries(NAMES, inner, min_size=1, max_size=3).map(table)
        | inner.map(lambda p: ({"type": "array", "items": p[0]}, st.lists(p[1], max_size=2)))
        | inner.map(lambda p: ({"anyOf": [p[0], {"type": "null"}]}, st.none() | p[1]))
    )


META = {"_meta": {"shop/trace": {"id": 1, "parent": None}}}
BLOCKS = [
    {"type": "text", "text": "plain"},
    {"type": "text", "text": '{"content": []}'},
    {"type": "text", "text": "", "annotations": {"audience": ["user"], "priority": 0.5}, **META},
    {"type": "image", "data": "iVBORw0K" * 20, "mimeType": "image/png"},
    {"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav", **META},
    {"type": "resource", "resource": {"uri": "file:///a%20b", "text": "é", **META}},
    {"type": "resource", "resource": {"uri": "shop://pdf", "blob": "JVBERg=="}},
    {"type": "resource_link", "uri": "shop://a", "name": "a", "size": 3},
]
EXTRAS = {
    "structuredContent": st.dictionaries(NAMES, JSON, max_size=2),
    "_meta": st.just(META["_meta"]),
    "isError": st.booleans(),
}


@pytest.fixture(scope="module")
def cases():
    """By the tool's name: its schema, the arguments of its one call, and its reply."""
    drawn = {}

    @settings(
        max_examples=24,
        derandomize=True,
        database=None,
        phases=[Phase.generate],
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(st.data())
    def draw(data):
        parts = st.recursive(LEAVES, composed, max_leaves=4)
        schema, values = table(data.draw(st.dictionaries(NAMES, parts, min_size=2, max_size=4)))
        schema["properties"]["note"] = {"type": "string", "default": "none"}
        # Each kind of block comes first in turn.
        more = data.draw(st.lists(st.sampled_from(BLOCKS), max_size=1))
        content = [BLOCKS[len(drawn) % len(BLOCKS)], *more]
        reply = {"content": content, **data.draw(st.fixed_dictionaries({}, optional=EXTRAS))}
        drawn[f"t{len(drawn)}"] = schema | {"$defs": DEFINITIONS}, data.draw(values), reply

    draw()
    return drawn


@pytest.fixture
def shop(tmp_path, cases):
    with contextlib.closing(Deployment(str(tmp_path / "s.db"), None, tmp_path)) as deployment:
        server = OldServer(deployment, tmp_path / "shop")
        tools = [{"name": name, "inputSchema": case[0]} for name, case in cases.items()]
        server.offer_all(tools, {name: case[2] for name, case in cases.items()})
        yield server


def started(command, *arguments):
    return Client(StdioServerParameters(command=command, args=list(arguments)))


def received(shop):
    """As text, in which 1.0 is not 1 and the order of keys counts. It empties the ledger."""
    lines = sorted((shop.folder / "ledger").read_text().splitlines())
    (shop.folder / "ledger").unlink()
    return lines


def plain(result):
    """Of `_meta`, only the server's own entries: the protocol and sayso add theirs."""
    meta = {key: value for key, value in (result.meta or {}).items() if key.startswith("shop/")}
    return result.model_dump(mode="json", exclude={"meta"}) | {"meta": meta}


def less_notes(result):
    """Without the two blocks that the proxy adds: of an edit, and of an error that may have run."""
    blocks = result.content
    if blocks[0].type == "text" and blocks[0].text.startswith("A reviewer changed note"):
        blocks = blocks[1:]
    if facts(result)["code"] == "TOOL_MAY_HAVE_RUN":
        assert "its effect may have happened" in blocks[-1].text
        blocks = blocks[:-1]
    return json.dumps(plain(result.model_copy(update={"content": blocks})))


async def directly(shop, cases, edit):
    async with started(*shop.command) as client:
        results = [await client.call_tool(name, case[1] | edit) for name, case in cases.items()]
    return received(shop), [json.dumps(plain(result)) for result in results]


async def called(client, cases):
    return [await client.call_tool(name, case[1]) for name, case in cases.items()]


@pytest.mark.parametrize(
    ("rule", "mode"), [("read_only = true", "auto"), ('tier = "auto"', "legacy")]
)
async def test_a_call_that_needs_nobody(shop, cases, rule, mode):
    wanted = await directly(shop, cases, {})
    shop.deployment.apply(f'[tools."*"]\n{rule}')
    async with shop.client(wait=60, mode=mode) as client:
        results = await called(client, cases)
    assert (received(shop), [*map(less_notes, results)]) == wanted


@pytest.mark.parametrize("edit", [{}, {"note": "edited"}], ids=["approved", "edited"])
async def test_a_call_that_waits_whether_its_result_is_fetched_or_replayed(shop, cases, edit):
    wanted = await directly(shop, cases, edit)
    async with shop.client(mode="legacy") as client:
        waiting = await called(client, cases)
        for result in waiting:
            shop.reviewer.approve(facts(result)["id"], arguments=edit or None)
        await until(lambda: all(action.settled for action in shop.reviewer.actions(limit=100)))
        repeated = await called(client, cases)
        late = [await fetched(client, result) for result in waiting]
    assert (received(shop), [*map(less_notes, repeated)]) == wanted
    assert [*map(less_notes, late)] == wanted[1]


async def test_a_call_that_another_proxy_process_runs(shop, cases):
    wanted = await directly(shop, cases, {})
    async with shop.client() as client:
        waiting = await called(client, cases)
    for result in waiting:
        shop.reviewer.approve(facts(result)["id"])
    options = ["--url", shop.deployment.url, "--name", Address.read(shop.command).agent]
    async with started(
        sys.executable, "-m", "sayso", "mcp", *options, "--", *shop.command
    ) as other:
        results = await asyncio.gather(*(fetched(other, result) for result in waiting))
    assert (received(shop), [*map(less_notes, results)]) == wanted


async def test_the_tools_are_listed_as_the_server_lists_them(shop):
    async with started(*shop.command) as direct, shop.client(reasoning=False) as client:
        first = await direct.list_tools()
        wanted = first.tools + (await direct.list_tools(cursor=first.next_cursor)).tools
        assert (await client.list_tools()).tools[:-1] == wanted


async def test_a_read_s_protocol_error_arrives_as_one(shop):
    error = {"code": -32602, "message": "No such page", "data": {"page": 7}}
    shop.offer_all([], {"balance": {"error": error}})
    shop.deployment.apply("[tools.balance]\nread_only = true")
    async with shop.client(mode="legacy") as client:
        with pytest.raises(MCPError) as raised:
            await client.call_tool("balance")
    assert raised.value.error.model_dump() == error
