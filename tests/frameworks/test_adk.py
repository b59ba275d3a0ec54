"""What is particular to Google's ADK."""

import sys
from pathlib import Path

import pytest
from google.adk.code_executors import UnsafeLocalCodeExecutor
from google.adk.tools import AgentTool, FunctionTool, ToolContext, google_search
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams
from google.genai import types
from mcp import StdioServerParameters

from tests.frameworks.script import FINAL, Script
from tests.frameworks.shop import email, refund
from tests.frameworks.stage import PATIENCE, in_background


@pytest.fixture
def framework():
    return "adk"


def test_what_no_plugin_sees_is_reported_before_the_model_is_called(waiting):
    unplugged = AgentTool(waiting.agent(Script()).agent("billing"), include_plugins=False)
    agent = waiting.agent(Script(), [unplugged])
    agent.extras = {"code_executor": UnsafeLocalCodeExecutor()}
    with pytest.raises(RuntimeError, match="cannot intercept billing, code_execution"):
        agent.say()


def test_a_hosted_tool_is_reported(waiting, monkeypatch):
    monkeypatch.setenv("ADK_DISABLE_GEMINI_MODEL_ID_CHECK", "1")
    with pytest.raises(RuntimeError, match="cannot intercept google_search"):
        waiting.agent(Script(), [google_search]).say()


def test_a_transfer_passes_and_the_sub_agents_tools_are_gated(waiting):
    billing = waiting.agent(Script([refund("a")])).agent("billing")
    agent = waiting.agent(Script([("t", "transfer_to_agent", {"agent_name": "billing"})]), [])
    agent.extras = {"sub_agents": [billing]}
    waiting.play(agent, waiting.reviewer.approve)
    (action,) = waiting.actions()
    assert (action.run.on_behalf_of, waiting.shop.effects) == ("customer", ["refund A 340"])


def test_a_single_turn_sub_agent_is_gated(stage):
    billing = stage.agent(Script([refund("a")])).agent("billing", mode="single_turn")
    agent = stage.agent(Script([("t", "billing", {"request": "Refund it."})]), [])
    agent.extras = {"sub_agents": [billing]}
    running = in_background(agent.say)
    (action,) = stage.pending(1, running)
    stage.reviewer.approve(action.id)
    assert running.result(PATIENCE).text == FINAL
    assert (action.run.parents, stage.shop.effects) == ((agent.run_id,), ["refund A 340"])


def test_the_agents_own_callbacks_come_before_the_gate(waiting):
    def guardrail(tool, args, tool_context):
        if tool.name == "refund":
            return {"error": "Not today."}
        args["text"] = args["text"].upper()
        return None

    script = Script([refund("a")], [email("b")])
    agent = waiting.agent(script)
    agent.extras = {"before_tool_callback": guardrail}
    assert agent.say().text == FINAL
    assert script.told("a") == "Not today."
    assert [action.arguments for action in waiting.actions()] == [{"text": "SENT"}]


def test_a_tool_keeps_its_context_and_its_own_confirmation(waiting):
    def ship(tool_context: ToolContext) -> str:
        """Ship it."""
        return waiting.shop.record(f"ship for {tool_context.session.user_id}")

    tool = FunctionTool(ship, require_confirmation=True)
    agent = waiting.agent(Script([("a", "ship", {})]), [tool], tools={"ship": "auto"})
    assert agent.say() == (None, [])
    (request,) = [c for e in agent.events for c in e.get_function_calls() if c.name != "ship"]
    yes = types.FunctionResponse(id=request.id, name=request.name, response={"confirmed": True})
    assert agent.send(types.UserContent([types.Part(function_response=yes)])).text == FINAL
    assert [action.status for action in waiting.actions()] == ["succeeded"]
    assert waiting.shop.effects == ["ship for customer"]


def test_an_unknown_tool_pages_nobody(waiting):
    script = Script([("a", "refnd", {})])
    assert waiting.agent(script).say().text == FINAL
    assert "no such tool" in script.told("a")


def test_an_mcp_servers_tools_need_approval(waiting):
    arguments = [str(Path(__file__).with_name("mcp_server.py")), str(waiting.shop.path)]
    server = StdioServerParameters(command=sys.executable, args=arguments)
    files = McpToolset(
        connection_params=StdioConnectionParams(server_params=server, timeout=PATIENCE)
    )
    script = Script([("a", "delete", {"path": "x", "reasoning": "It is stale."})])
    waiting.play(
        waiting.agent(script, [files]), lambda id: waiting.reviewer.approve(id, {"path": "y"})
    )
    assert waiting.shop.effects == ["delete y"]
    assert "deleted y" in script.told("a")
