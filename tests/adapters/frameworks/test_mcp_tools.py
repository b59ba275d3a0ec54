"""Tools that a framework gets from MCP servers."""

import asyncio
import os
import socket
from functools import partial

import pytest
import uvicorn
from fastmcp.client.transports import StdioTransport
from mcp import StdioServerParameters, types
from mcp.server import Server
from mcp.server.mcpserver import MCPServer
from pydantic_ai import CombinedToolset
from pydantic_ai.mcp import MCPToolset

from sayso import Code
from sayso.adapters.bridge import origin_of
from sayso.core.errors import Conflict
from sayso.requests.controls import GiveGrant
from tests.adapters.frameworks.script import FINAL, Script
from tests.helpers import PATIENCE, eventually, in_background
from tests.odd_schemas import ARGUMENTS, ODD_NAMES, READABLE, UNREADABLE, one


class Served:
    def serve(self, server):
        listening = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        config = uvicorn.Config(
            server.streamable_http_app(), log_config=None, timeout_graceful_shutdown=1
        )
        self.server = uvicorn.Server(config)
        self.serving = in_background(asyncio.run, self.server.serve([listening]))
        eventually(lambda: self.server.started)


class Files(Served):
    """Each of these calls itself "files", and has the same `delete`."""

    def __init__(self):
        self.deleted, server = [], MCPServer("files", log_level="CRITICAL")

        @server.tool()
        def delete(path: str) -> str:
            """Delete a file."""
            if path == "locked":
                raise PermissionError(path)
            self.deleted.append(path)
            return f"deleted {path}"

        self.serve(server)


class Careless(Served):
    """It lists the tools that a test gives it, and takes any arguments."""

    def __init__(self):
        self.schemas, self.calls = {}, []

        async def list_tools(context, params):
            return types.ListToolsResult(
                tools=[
                    types.Tool(name=name, description="A\0tool.", input_schema=schema)
                    for name, schema in self.schemas.items()
                ]
            )

        async def call_tool(context, params):
            self.calls.append((params.name, params.arguments))
            return types.CallToolResult(content=[types.TextContent(text="done")])

        self.serve(Server("careless", on_list_tools=list_tools, on_call_tool=call_tool))


@pytest.fixture
def careless():
    yield (made := Careless())
    made.server.should_exit = True
    made.serving.result(PATIENCE)


@pytest.fixture(scope="module")
def servers():
    both = Files(), Files()
    yield both
    for files in both:
        files.server.should_exit = True
    for files in both:
        files.serving.result(PATIENCE)


@pytest.fixture(params=["langchain", "openai", "pydantic", "adk"])
def framework(request, servers):
    for files in servers:
        files.deleted.clear()
    return request.param


def deleting(stage, files, path, **options):
    """An agent with a new history, in the same run, that has asked to delete the path."""
    id = f"call{len(stage.actions())}"
    script = Script([(id, "delete", {"path": path, "reasoning": "It is stale."})])
    agent = stage.agent(script, [], folder=id, **options)
    agent.mcp_url = files.url
    return agent, partial(script.told, id)


def test_an_mcp_tool_needs_approval_and_takes_an_edit(waiting, servers):
    agent, told = deleting(waiting, servers[0], "x")
    waiting.play(agent, partial(waiting.reviewer.approve, arguments={"path": "y"}))
    assert servers[0].deleted == ["y"]
    assert "deleted y" in told()
    server = waiting.reviewer.card(waiting.actions()[0].id).tool.server
    assert server in ("files", servers[0].url.split("/")[2])


def test_an_error_result_is_a_failure(waiting, servers):
    agent, told = deleting(waiting, servers[0], "locked", tools={"delete": "auto"})
    assert agent.say().text == FINAL
    assert [action.code for action in waiting.actions()] == [Code.TOOL_MAY_HAVE_RUN]
    assert "Error executing tool delete" in told()


def test_odd_tools_take_no_other_away_and_a_doubted_call_waits(waiting, careless):
    # A framework itself stops at the schemas that are left out here, with or without the gate.
    odd = READABLE | UNREADABLE | dict.fromkeys(ODD_NAMES[1:], one({}))
    names = ["nulls", "bounds", "javascript", "annotations", "kind", "union", *ODD_NAMES[1:]]
    careless.schemas = {name: odd[name] for name in [*names, "pattern"]}
    careless.schemas["lenient"] = one({"type": "number"})
    calls = ["lenient", "javascript", "two\nlines", "pattern"]
    script = Script(*([(f"c{n}", name, ARGUMENTS)] for n, name in enumerate(calls)))
    agent = waiting.agent(script, [], tools={"*": "auto", "lenient": "read_only"})
    agent.mcp_url = careless.url
    assert waiting.play(agent, waiting.reviewer.approve).text == FINAL
    assert careless.calls == [(name, ARGUMENTS) for name in calls]
    assert "the pattern `([` cannot be read" in waiting.actions("pattern")[0].rule


def test_a_grant_does_not_reach_another_servers_tool_of_the_same_name(waiting, servers):
    staging, production = servers
    deleting(waiting, staging, "a", wait=0)[0].say()
    waiting.reviewer.grant("support", "delete", duration="1h")
    for files, path in ((staging, "b"), (production, "c")):
        deleting(waiting, files, path, wait=0)[0].say()
    assert (staging.deleted, production.deleted) == (["b"], [])
    assert [action.status for action in waiting.actions()] == ["pending", "succeeded", "pending"]

    with pytest.raises(Conflict, match="Several MCP servers have a tool delete"):
        waiting.reviewer.grant("support", "delete", duration="1h")
    like = waiting.actions()[-1].id
    waiting.reviewer.service.ask(GiveGrant("support", "delete", seconds=60, like=like))
    deleting(waiting, production, "d", wait=0)[0].say()
    assert production.deleted == ["d"]


@pytest.mark.parametrize("framework", ["pydantic"])
@pytest.mark.parametrize("holder", [lambda server: server, lambda it: CombinedToolset([it])])
def test_a_prefixed_tool_is_bound_to_its_server(waiting, servers, holder):
    def delete(files, path):
        agent = waiting.agent(
            Script([(path, "my_delete", {"path": path})]), [], folder=path, wait=0
        )
        agent.extras = {"toolsets": [holder(MCPToolset(files.url, init_timeout=60)).prefixed("my")]}
        files.deleted.clear()
        agent.say()
        return files.deleted

    delete(servers[0], "a")
    waiting.reviewer.grant("support", "my_delete", duration="1h")
    assert (delete(servers[0], "b"), delete(servers[1], "c")) == (["b"], [])


def test_a_call_approved_for_one_server_does_not_run_on_another(waiting, servers):
    staging, production = servers
    deleting(waiting, staging, "a", wait=0)[0].say()
    waiting.reviewer.approve(waiting.pending()[0].id)
    deleting(waiting, production, "a", wait=0)[0].say()
    assert production.deleted == []


@pytest.mark.parametrize("connection", [StdioServerParameters, StdioTransport])
def test_a_command_is_known_by_its_words_and_its_own_variables(connection, monkeypatch):
    def origin(folder, **variables):
        env = {**os.environ, **variables}
        return origin_of(connection(command="files", args=[folder], env=env), None)

    first = origin("a")
    assert len({first, origin("b"), origin("a", DATABASE="production")}) == 3
    monkeypatch.setenv("HOSTNAME", "another-machine")
    assert origin("a") == first


def test_a_server_s_name_holds_no_credential():
    command = {"command": "npx", "args": ["--token", "hunter2", "-y", "@acme/files", "/srv"]}
    assert origin_of(command, None).name == "files"
    url = {"url": "https://ana:hunter2@mcp.example/hunter2?key=hunter2"}
    assert origin_of(url, None).name == "mcp.example"
