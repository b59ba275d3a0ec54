"""All but tool calls passes through, between old and new revisions and over both transports."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import httpx2
import pytest
from mcp import Client, types
from mcp.client import stdio, streamable_http
from mcp.shared.exceptions import MCPError
from pydantic import TypeAdapter

from sayso import SaysoError
from sayso.adapters.mcp import proof
from sayso.adapters.mcp.address import Address
from sayso.adapters.mcp.proxy import proxy
from sayso.adapters.mcp.upstream import Upstream
from tests.adapters.mcp.conftest import facts, fetched, until, words

pytestmark = pytest.mark.anyio
NEW_SERVER = [sys.executable, str(Path(__file__).with_name("new_server.py"))]
TODAY = "note://today"
CHANGES = {
    "notifications/tools/list_changed",
    "notifications/prompts/list_changed",
    "notifications/resources/list_changed",
    "notifications/resources/updated",
}


@pytest.fixture
def over_http():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        fd = listener.fileno()
        process = subprocess.Popen([*NEW_SERVER, str(fd)], pass_fds=[fd])
        process.url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    # A client takes a server that is slow to answer its first request for an old one.
    httpx2.get(f"{process.url}/up", timeout=100, trust_env=False, verify=False)
    yield process
    process.kill()
    process.wait()


def collector(heard):
    async def on_message(message):
        heard.add(message.method)

    return on_message


@pytest.mark.filterwarnings("ignore::mcp.shared.exceptions.MCPDeprecationWarning")
@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_old_and_new_clients_get_all_that_a_new_server_offers(shop, transport, request):
    command = NEW_SERVER if transport == "stdio" else [request.getfixturevalue("over_http").url]
    shop.deployment.apply('[tools."*"]\ntier = "auto"')
    heard_by_old, heard_by_new = set(), set()

    async def elicit(context, params):
        return types.ElicitResult(action="accept", content={"name": "Ada"})

    able = {"elicitation_callback": elicit, "log_level": "info"}
    known = frozenset({"elicitation", "elicitation.form", "elicitation.url"})
    async with (
        proxy(shop.deployment.gate(), Address.read(command), wait=60, known=known) as front,
        Client(front, mode="legacy", message_handler=collector(heard_by_old), **able) as old,
        Client(front, message_handler=collector(heard_by_new), **able) as new,
    ):
        assert (old.protocol_version, new.protocol_version) == ("2025-11-25", "2026-07-28")
        for client in (old, new):
            assert (client.server_info.name, client.instructions) == ("notes", "Keep notes short.")
            assert [str(r.uri) for r in (await client.list_resources()).resources] == [TODAY]
            assert len((await client.list_resource_templates()).resource_templates) == 2
            assert (await client.read_resource(TODAY)).contents[0].text == "Buy milk."
            with pytest.raises(MCPError, match="note://never"):
                await client.read_resource("note://never")
            assert [p.name for p in (await client.list_prompts()).prompts] == ["summarise"]
            prompt = await client.get_prompt("summarise", {"day": "today"})
            assert prompt.messages[0].content.text == "Summarise today."
            reference = types.PromptReference(name="summarise")
            completed = await client.complete(reference, {"name": "day", "value": "m"})
            assert completed.completion.values == ["monday"]
            assert words(await client.call_tool("greet")) == "Hello, Ada."
            assert (await client.read_resource("note://for/me")).contents[0].text == "For Ada."
        await until(lambda: "notifications/message" in heard_by_old & heard_by_new)

        # The client checks this against the tool's output schema, and raises if it is missing.
        null = await new.call_tool("nothing")
        again = await new.call_tool("sayso_result", {"id": facts(null)["id"]})
        for result in (null, again):
            assert ("structured_content" in result.model_fields_set, result.is_error) == (
                True,
                False,
            )
        assert not (await old.call_tool("nothing")).is_error

        # Only the new revision has structured content that is not an object.
        assert (await new.call_tool("sizes")).structured_content == [1, 2]
        assert words(await old.call_tool("sizes")) == '{"structuredContent":[1,2]}'

        large = 9 * 2**20  # more than the store keeps
        picture = await old.call_tool("picture", {"size": large})
        assert (len(picture.content[0].data), picture.meta["notes/size"]) == (large, large)

        await old.subscribe_resource(TODAY)
        async with new.listen(
            tools_list_changed=True,
            prompts_list_changed=True,
            resources_list_changed=True,
            resource_subscriptions=[TODAY],
        ):
            assert (await new.call_tool("change")).structured_content == {"result": 4}
            await until(lambda: heard_by_old >= CHANGES and heard_by_new >= CHANGES)
        assert "added" in [tool.name for tool in (await old.list_tools()).tools]


async def test_an_http_server_gets_its_headers_and_its_death_mid_call_is_unknown(
    shop, over_http, monkeypatch
):
    monkeypatch.setenv("NOTES_KEY", "k1")
    shop.deployment.apply('[tools."*"]\ntier = "auto"')
    address = Address.read([over_http.url], ["X-Key: $NOTES_KEY"])

    async def kill(*progress):
        over_http.kill()

    async with proxy(shop.deployment.gate(), address, wait=60) as front, Client(front) as client:
        assert words(await client.call_tool("header")) == "k1"
        assert facts(await client.call_tool("hang", progress_callback=kill))["status"] == "unknown"
        over_http.wait()
        assert facts(await client.call_tool("header"))["code"] == "TOOL_FAILED"


async def test_a_new_client_hears_of_an_old_server_s_new_tool_which_needs_approval(shop):
    shop.deployment.apply('[tools.announce]\ntier = "auto"')
    async with shop.client() as client, client.listen(tools_list_changed=True) as changes:
        shop.offer("added", annotations={"readOnlyHint": True})
        await client.call_tool("announce")
        await anext(aiter(changes))
        assert facts(await client.call_tool("added"))["status"] == "pending"


@pytest.mark.parametrize("rule", ["read_only = true", 'tier = "auto"', 'tier = "approve"'])
async def test_progress_reaches_the_caller_whoever_runs_the_tool(shop, rule):
    shop.deployment.apply(f"[tools.slow]\n{rule}")

    async def release(*progress):
        (shop.folder / "go").touch()

    async with shop.client(wait=60, mode="legacy") as client:
        call = asyncio.create_task(client.call_tool("slow", progress_callback=release))
        if "approve" in rule:
            shop.reviewer.approve((await until(shop.reviewer.pending))[0].id)
        assert words(await call) == "slow done"


@pytest.mark.parametrize("reasoning", [True, False])
async def test_tools_keep_their_names_hints_and_required_arguments(shop, reasoning):
    async with shop.client(reasoning=reasoning) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert client.server_capabilities.resources is None
    assert list(tools)[:4] == ["balance", "refund", "delete", "invoice"]
    assert tools["delete"].annotations.destructive_hint
    assert ("reasoning" in tools["refund"].input_schema["properties"]) is reasoning
    assert "required" not in tools["refund"].input_schema


class ForgetfulServer(BaseHTTPRequestHandler):
    """An old server over HTTP. A new `session` stands for a restart."""

    def do_POST(self):
        server = self.server
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        method, status, reply = request["method"], 200, {}
        if self.path != "/mcp":
            status = 401
        elif method == "initialize":
            info = {"serverInfo": {"name": "old", "version": "1"}, "capabilities": {"tools": {}}}
            reply["result"] = {"protocolVersion": "2025-06-18", **info}
        elif self.headers["mcp-session-id"] != server.session:
            status = server.refusal
            reply["error"] = {"code": -32000, "message": "Sitzung unbekannt"}
        elif method == "tools/list":
            reply["result"] = {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]}
        elif method == "tools/call":
            server.payments += 1
            reply["result"] = {"content": []}
            if refusal := request["params"].get("arguments", {}).get("refusal"):
                server.payments -= 1
                status, reply = refusal, {}
            if request["params"].get("arguments", {}).get("then_fail"):
                status, reply = 400, {"error": {"code": -32000, "message": "Bad session ID field"}}
        self.send_response(status if "id" in request else 202)
        self.send_header("content-type", "application/json")
        self.send_header("retry-after", "30")
        self.send_header("mcp-session-id", server.session)
        self.end_headers()
        self.wfile.write(json.dumps({"jsonrpc": "2.0", "id": request.get("id"), **reply}).encode())


@pytest.fixture
def forgetful():
    with ThreadingHTTPServer(("127.0.0.1", 0), ForgetfulServer) as server:
        server.session, server.payments, server.refusal = "first", 0, 400
        server.url = f"http://127.0.0.1:{server.server_port}/mcp"
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("refusal", [404, 400])
async def test_an_old_http_server_s_restart_loses_no_approved_call(shop, forgetful, refusal):
    forgetful.refusal = refusal
    async with (
        proxy(shop.deployment.gate(), Address.read([forgetful.url]), wait=0) as front,
        Client(front) as client,
    ):
        waiting = await client.call_tool("pay")
        forgetful.session = "second"
        shop.reviewer.approve(facts(waiting)["id"])
        assert facts(await fetched(client, waiting))["status"] == "succeeded"

        shop.deployment.apply('[tools.pay]\ntier = "auto"')
        forgetful.session = "third"
        for code in ("TOOL_FAILED", "SUCCEEDED"):
            assert facts(await fetched(client, await client.call_tool("pay")))["code"] == code
    assert forgetful.payments == 2


async def test_a_400_in_a_live_session_does_not_say_that_nothing_ran(shop, forgetful):
    shop.deployment.apply('[tools.pay]\ntier = "auto"')
    async with (
        proxy(shop.deployment.gate(), Address.read([forgetful.url]), wait=60) as front,
        Client(front) as client,
    ):
        result = await client.call_tool("pay", {"then_fail": True})
    assert (facts(result)["code"], forgetful.payments) == ("TOOL_MAY_HAVE_RUN", 1)


async def test_only_a_refusal_at_the_door_says_that_nothing_ran(shop, forgetful):
    shop.deployment.apply('[tools.pay]\ntier = "auto"')
    async with (
        proxy(shop.deployment.gate(), Address.read([forgetful.url]), wait=60) as front,
        Client(front) as client,
    ):
        statuses = (401, 403, 429, 500)
        calls = (client.call_tool("pay", {"refusal": status}) for status in statuses)
        results = dict(zip(statuses, await asyncio.gather(*calls), strict=True))
    codes = [facts(result)["code"] for result in results.values()]
    assert codes == ["TOOL_FAILED"] * 3 + ["TOOL_MAY_HAVE_RUN"]
    assert "HTTP 401" in words(results[401])
    assert "HTTP 429, it has had too many requests. Retry-After: 30." in words(results[429])


@pytest.mark.parametrize(
    ("tool", "code", "ending"),
    [
        ("refund", -32602, "TOOL_FAILED"),
        ("refund", -32603, "TOOL_MAY_HAVE_RUN"),
        ("slow", -32602, "TOOL_MAY_HAVE_RUN"),
    ],
)
async def test_invalid_params_say_that_nothing_ran_unless_work_had_begun(shop, tool, code, ending):
    shop.deployment.apply('[tools."*"]\ntier = "auto"')
    shop.offer_all([], {tool: {"error": {"code": code, "message": "No such order"}}})

    async def release(*progress):
        (shop.folder / "go").touch()

    async with shop.client(wait=60) as client:
        result = await client.call_tool(tool, progress_callback=release)
    assert facts(result)["code"] == ending
    assert "No such order" in words(result)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"outputSchema": {"type": "object"}}, "Invalid structured content"),
        ({}, "MCP error -32602: Invalid tools/call result"),
    ],
)
async def test_invalid_params_that_may_be_about_the_result_leave_doubt(shop, more, message):
    shop.deployment.apply('[tools."*"]\ntier = "auto"')
    tool = {"name": "book", "inputSchema": {"type": "object"}, **more}
    shop.offer_all([tool], {"book": {"error": {"code": -32602, "message": message}}})
    async with shop.client(wait=60) as client:
        result = await client.call_tool("book")
    assert facts(result)["code"] == "TOOL_MAY_HAVE_RUN"
    assert message in words(result)


def page(name, **more):
    return {"result": {"tools": [{"name": name, "inputSchema": {"type": "object"}}], **more}}


@pytest.mark.parametrize(
    ("after_empty", "names"),
    [
        (page("b"), ["a", "b"]),
        (page("a", nextCursor=""), ["a"]),
        ({"error": {"code": -32602, "message": "Invalid cursor"}}, ["a"]),
    ],
)
async def test_an_empty_cursor_is_a_cursor(shop, after_empty, names):
    pages = {"None": page("a", nextCursor=""), "''": after_empty}
    (shop.folder / "pages.json").write_text(json.dumps(pages))
    async with Upstream(Address.read(shop.command)) as upstream:
        assert [tool.name for tool in (await upstream.tools())[1]] == names


@pytest.mark.parametrize("transport", [stdio, streamable_http])
async def test_an_sdk_that_leaves_the_patched_parser_aside_is_refused(
    shop, transport, monkeypatch, request
):
    monkeypatch.setattr(proof, "_proven", {})
    own = TypeAdapter(types.JSONRPCMessage)
    if transport is stdio:
        moved = SimpleNamespace(**vars(stdio.types) | {"jsonrpc_message_adapter": own})
        monkeypatch.setattr(stdio, "types", moved)
    else:
        monkeypatch.setattr(streamable_http, "jsonrpc_message_adapter", own)
    command = shop.command if transport is stdio else [request.getfixturevalue("forgetful").url]
    with pytest.raises(
        SaysoError, match="does not read a reply with the parser that sayso patches"
    ):
        async with proxy(shop.deployment.gate(), Address.read(command), wait=0):
            pass
    assert not (shop.folder / "pid").exists()


async def test_a_refusal_by_an_http_server_names_its_status(forgetful):
    with pytest.raises(SaysoError, match="HTTP 401"):
        await Upstream(Address.read([f"{forgetful.url}/private"])).client()
