"""An old server's questions and logs reach a client of either revision."""

import asyncio
import json

import pytest
from mcp import Client, types

from sayso.adapters.mcp.address import Address
from sayso.adapters.mcp.proxy import proxy
from tests.adapters.mcp.conftest import facts, fetched, until, words

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning"),
]
MODES = ["legacy", "auto"]
SAID = {"role": "user", "content": {"type": "text", "text": "Hi"}}
FORM = {
    "method": "elicitation/create",
    "params": {"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}},
}
SAMPLE = {"method": "sampling/createMessage", "params": {"messages": [SAID], "maxTokens": 9}}


async def accept(context, params):
    return types.ElicitResult(action="accept", content={"asked": params.message})


async def sample(context, params):
    return types.CreateMessageResult(
        role="assistant", model="m", content=params.messages[0].content
    )


async def list_roots(context):
    return types.ListRootsResult(roots=[types.Root(uri="file:///srv/app")])


ABLE = {
    "elicitation_callback": accept,
    "sampling_callback": sample,
    "list_roots_callback": list_roots,
}


@pytest.fixture
def front(shop):
    def start(rule='tier = "auto"', wait=60):
        shop.offer("ask")
        (shop.folder / "can_elicit").touch()
        shop.deployment.apply(f'[tools."*"]\n{rule}')
        return proxy(shop.deployment.gate(), Address.read(shop.command), wait=wait)

    return start


async def told(client, question=None):
    return json.loads(words(await fetched(client, await client.call_tool("ask", question))))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("rule", ['tier = "auto"', "read_only = true"])
async def test_each_kind_of_question_gets_the_client_s_answer(shop, front, mode, rule):
    async with front(rule) as server, Client(server, mode=mode, **ABLE) as client:
        asked = (FORM, SAMPLE, {"method": "roots/list"})
        replies = await asyncio.gather(*(told(client, question) for question in asked))
    assert [one["reply"]["result"] for one in replies] == [
        {"action": "accept", "content": {"asked": "Sure?"}},
        {"role": "assistant", "model": "m", "content": SAID["content"]},
        {"roots": [{"uri": "file:///srv/app"}]},
    ]
    assert len(shop.effects) == 3


@pytest.mark.parametrize("mode", MODES)
async def test_a_call_that_is_approved_later_can_ask_too(shop, front, mode):
    async with (
        front('tier = "approve"', wait=0) as server,
        Client(server, mode=mode, **ABLE) as client,
    ):
        waiting = await client.call_tool("ask", FORM)
        shop.reviewer.approve(facts(waiting)["id"])
        await until(lambda: shop.effects)
        assert "accept" in words(await fetched(client, waiting))
    assert len(shop.effects) == 1


async def test_a_server_is_told_only_of_what_its_clients_can_do(front):
    async with front() as server, Client(server, mode="legacy") as plain:
        assert (await told(plain))["capabilities"] == {}
        async with Client(server, mode="legacy", list_roots_callback=list_roots) as rooted:
            assert list((await told(rooted))["capabilities"]) == ["roots"]
            await rooted.send_roots_list_changed()
            while "roots_changed" not in await told(rooted):
                pass
            refused = await told(plain, {"method": "roots/list"})
    assert refused["reply"]["error"]["message"] == "The client does not support roots."


async def test_a_question_that_may_be_another_client_s_is_put_to_none(shop, front):
    async with (
        front() as server,
        Client(server, mode="legacy", **ABLE) as one,
        Client(server, mode="legacy", **ABLE) as other,
    ):
        slow = asyncio.create_task(other.call_tool("slow"))
        await until(lambda: shop.effects)
        refused = await told(one, FORM)
        (shop.folder / "go").touch()
        await slow
    assert "cannot tell which client" in refused["reply"]["error"]["message"]


async def test_a_question_that_nobody_answers_does_not_keep_the_proxy_from_stopping(shop, front):
    async with front() as server, Client(server, **ABLE) as client:
        asked = await client.session.call_tool("ask", FORM, allow_input_required=True)
        assert [one.params.message for one in asked.input_requests.values()] == ["Sure?"]
    [action] = shop.reviewer.actions()
    assert ("No client answered." in action.result, action.delivered) == (True, False)


@pytest.mark.parametrize("mode", MODES)
async def test_logs_arrive_from_the_level_that_the_client_chose(front, mode):
    heard = []

    async def log(params):
        heard.append(params.data)

    async with (
        front() as server,
        Client(server, mode=mode, logging_callback=log, log_level="warning", **ABLE) as client,
    ):
        if mode == "legacy":
            await client.set_logging_level("warning")
        assert (await told(client, FORM))["level"] == "warning"
        assert await until(lambda: heard) == ["error"]
