"""A framework's retries and error handlers work as without the gate, and repeat no effect."""

import asyncio
import socket
from contextlib import suppress

import pytest
import uvicorn
from agents import Runner, function_tool
from agents.mcp import MCPServerStreamableHttp
from google.adk.plugins import ReflectAndRetryToolPlugin
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import RetryPolicy
from mcp import MCPError
from mcp.server.mcpserver import MCPServer
from pydantic_ai import FunctionToolset, ModelRetry, Tool, WrapperToolset
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering

from sayso import Code
from sayso.adapters.langchain import GatedToolNode
from sayso.adapters.openai_agents import Approvals
from tests.adapters.frameworks.script import FINAL, Script
from tests.helpers import PATIENCE, in_background


def flaky(stage, failures=2, error=ConnectionError):
    def fetch() -> str:
        """Fetch it."""
        stage.shop.record("fetch")
        if len(stage.shop.effects) <= failures:
            raise error("The line is down.")
        return "fetched"

    return fetch


async def three_tries(function, *args):
    for _ in range(2):
        with suppress(ConnectionError):
            return await function(*args)
    return await function(*args)


class Retrying(AbstractCapability):
    async def wrap_tool_execute(self, ctx, *, call, tool_def, args, handler):
        return await three_tries(handler, args)


class RetryingInside(Retrying):
    def get_ordering(self):
        return CapabilityOrdering(position="innermost")


class RetryingToolset(WrapperToolset):
    async def call_tool(self, *args):
        return await three_tries(super().call_tool, *args)


MIDDLEWARE = [ToolRetryMiddleware(initial_delay=0, jitter=False, retry_on=(ConnectionError,))]
POLICY = {"retry_policy": RetryPolicy(initial_interval=0, jitter=False)}
NO_PAUSE = {"wait_exponential_jitter": False}
retries = pytest.mark.parametrize(
    ("framework", "place", "retry"),
    [
        ("langchain", "before", MIDDLEWARE),
        ("langchain", "after", MIDDLEWARE),
        ("langgraph", "node_options", POLICY),
        ("langgraph", "with_retry", NO_PAUSE),
        ("pydantic", "others", [Retrying()]),
        ("pydantic", "others", [RetryingInside()]),
        ("pydantic", "toolset", RetryingToolset),
    ],
)


def run(stage, rule, place, retry):
    script = Script([("a", "fetch", {})])
    agent = stage.agent(script, [flaky(stage)], tools={"fetch": rule})
    if place == "toolset":
        agent.functions, agent.extras = [], {"toolsets": [retry(FunctionToolset(agent.functions))]}
    else:
        setattr(agent, place, retry)
    assert agent.say().text == FINAL
    return script.told("a")


@retries
def test_a_read_only_tool_is_retried(stage, place, retry):
    assert run(stage, "read_only", place, retry) == "fetched"
    assert len(stage.shop.effects) == 3


@retries
def test_a_read_that_a_budget_counts_is_retried(waiting, place, retry):
    waiting.deployment.apply('[budgets.reads]\ntools = ["fetch"]\nlimit = 10')
    assert run(waiting, "read_only", place, retry) == "fetched"
    assert all(action.attempts == 1 for action in waiting.actions())


@retries
@pytest.mark.parametrize("rule", ["auto", "read_only"])
def test_a_tool_that_has_effects_by_its_own_or_the_operators_word_runs_once(
    waiting, place, retry, rule
):
    waiting.deployment.apply('[tools.fetch]\ntier = "auto"\nread_only = false')
    assert "may have happened" in run(waiting, rule, place, retry)
    assert [action.code for action in waiting.actions()] == [Code.TOOL_MAY_HAVE_RUN]
    assert len(waiting.shop.effects) == 1


@pytest.mark.parametrize("framework", ["langgraph"])
@pytest.mark.parametrize("how", ["with_retry", "retry_policy"])
def test_a_retried_node_with_no_thread_repeats_no_effect(waiting, how):
    def pay() -> str:
        """Pay."""
        paid.append(1)
        return "paid"

    paid, rules = [], {"pay": "auto", "fetch": "read_only"}
    node = GatedToolNode([pay, flaky(waiting)], waiting.gate, tools=rules)
    node, options = (node.with_retry(**NO_PAUSE), {}) if how == "with_retry" else (node, POLICY)
    graph = StateGraph(MessagesState).add_node("tools", node, **options).add_edge(START, "tools")
    turn = AIMessage("", tool_calls=[{"id": name, "name": name, "args": {}} for name in rules])
    for times in (1, 2):
        results = graph.compile().invoke({"messages": [turn]})["messages"][1:]
        assert ([message.text for message in results], len(paid)) == (["paid", "fetched"], times)


@pytest.mark.parametrize("framework", ["langgraph"])
def test_a_decorated_read_is_retried_as_a_runnable(waiting):
    fetch = tool(waiting.gate.tool(flaky(waiting), read_only=True))
    assert fetch.with_retry(**NO_PAUSE).invoke({}) == "fetched"
    assert len(waiting.shop.effects) == 3


def test_the_model_can_retry_a_read_that_nothing_else_handles(waiting):
    script = Script([("a", "fetch", {})], [("b", "fetch", {})])
    agent = waiting.agent(script, [flaky(waiting, 1)], tools={"fetch": "read_only"})
    assert agent.say().text == FINAL
    # The OpenAI SDK has words of its own for an error, which leave the cause out.
    cause = "An error occurred" if waiting.framework == "openai" else "The line is down."
    assert (cause in script.told("a"), script.told("b")) == (True, "fetched")


@pytest.mark.parametrize("framework", ["pydantic"])
def test_a_reads_model_retry_counts_even_where_it_stands_for_another_error(waiting):
    def fetch() -> str:
        """Fetch it."""
        try:
            raise ConnectionError
        except ConnectionError:
            raise ModelRetry("Try again.") from None

    script = Script([("a", "fetch", {})])
    waiting.agent(script, [Tool(fetch)], tools={"fetch": "read_only"}).say()
    assert script.got["a"][1] == "retried"


@wrap_tool_call
def apologise(request, handler):
    try:
        return handler(request)
    except ConnectionError:
        return ToolMessage("Sorry.", tool_call_id=request.tool_call["id"])


class Apologising(AbstractCapability):
    async def on_tool_execute_error(self, ctx, **_):
        return "Sorry."


@pytest.mark.parametrize("rule", ["auto", "read_only"])
def test_the_applications_own_words_for_an_error_reach_the_model(suspending, rule):
    stage, script = suspending, Script([("a", "fetch", {})])
    fetch, options = flaky(stage), {}
    if stage.framework == "openai":
        fetch = function_tool(fetch, failure_error_function=lambda context, error: "Sorry.")
    if stage.framework == "langgraph":
        options = {"handle_tool_errors": "Sorry."}
    agent = stage.agent(script, [fetch], tools={"fetch": rule}, **options)
    agent.before, agent.others = [apologise], [Apologising()]
    if stage.framework == "adk":
        agent.extras = {"on_tool_error_callback": lambda **_: {"result": "Sorry."}}
    assert agent.say().text == FINAL
    told = script.told("a")
    assert told.endswith("Sorry.")
    assert "The line is down" not in told
    assert ("may have happened" in told) == (rule == "auto")
    assert [action.status for action in stage.actions()] == ["failed"]


@pytest.mark.parametrize("framework", ["adk"])
def test_adks_retry_plugin_hears_of_the_error(waiting):
    script = Script([("a", "fetch", {})], [("b", "fetch", {})])
    agent = waiting.agent(script, [flaky(waiting, 1)], tools={"fetch": "read_only"})
    agent.plugins = [ReflectAndRetryToolPlugin()]
    agent.say()
    assert (script.got["a"][0]["retry_count"], script.told("b")) == (1, "fetched")


@pytest.mark.parametrize("framework", ["openai"])
def test_a_tools_own_words_for_its_time_limit_reach_the_model(waiting):
    @function_tool(timeout=0.01, timeout_error_function=lambda context, error: "Too slow.")
    async def hang() -> str:
        """Never answer."""
        await asyncio.Event().wait()

    script = Script([("a", "hang", {})])
    waiting.agent(script, [hang], tools={"hang": "read_only"}).say()
    assert script.told("a") == "Too slow."


@pytest.mark.parametrize("framework", ["openai"])
@pytest.mark.parametrize(("rule", "times"), [("read_only", 3), ("auto", 1)])
def test_an_mcp_servers_retries_are_only_for_reads(waiting, rule, times):
    server = MCPServer("bank", log_level="CRITICAL")

    @server.tool()
    def fetch() -> str:
        waiting.shop.record("fetch")
        raise MCPError(-32000, "The line is down.")

    async def main():
        listening = socket.create_server(("127.0.0.1", 0))
        serving = uvicorn.Server(uvicorn.Config(server.streamable_http_app(), log_config=None))
        task = asyncio.create_task(serving.serve([listening]))
        url = f"http://127.0.0.1:{listening.getsockname()[1]}/mcp"
        retrying = {"max_retry_attempts": 2, "retry_backoff_seconds_base": 0}
        try:
            async with MCPServerStreamableHttp(
                {"url": url}, client_session_timeout_seconds=60, **retrying
            ) as bank:
                agent = (
                    waiting.agent(Script([("a", "fetch", {})]), [])
                    .agent()
                    .clone(mcp_servers=[bank])
                )
                await Runner.run(Approvals(waiting.gate, tools={"fetch": rule}).guard(agent), "Go.")
                assert bank.max_retry_attempts == 2
        finally:
            serving.should_exit = True
            await task

    in_background(asyncio.run, main()).result(PATIENCE)
    assert len(waiting.shop.effects) == times
