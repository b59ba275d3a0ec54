"""What is particular to Google's ADK."""

import pytest
from google.adk.code_executors import UnsafeLocalCodeExecutor
from google.adk.tools import AgentTool, FunctionTool, ToolContext, google_search
from google.genai import types

from tests.adapters.frameworks.script import FINAL, Script, email, refund
from tests.helpers import PATIENCE, in_background


@pytest.fixture
def framework():
    return "adk"


def test_what_no_plugin_sees_is_reported_before_the_model_is_called(waiting):
    research = waiting.agent(Script(), [google_search]).agent("research")
    analyst = waiting.agent(Script()).agent("analyst", code_executor=UnsafeLocalCodeExecutor())
    agent = waiting.agent(Script([email("a")]), [AgentTool(research), *waiting.shop.functions])
    agent.extras = {"sub_agents": [analyst]}
    with pytest.raises(RuntimeError, match="cannot intercept code_execution, google_search"):
        agent.say()
    assert waiting.shop.effects == []


def test_an_agent_tool_without_the_apps_plugins_is_gated(waiting):
    billing = waiting.agent(Script([refund("a")])).agent("billing")
    script = Script([("t", "billing", {"request": "Refund it."})])
    waiting.play(
        waiting.agent(script, [AgentTool(billing, include_plugins=False)]), waiting.reviewer.reject
    )
    assert ([a.status for a in waiting.actions("refund")], waiting.shop.effects) == (
        ["rejected"],
        [],
    )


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
    assert (action.run.on_behalf_of, waiting.shop.effects) == ("customer", [("refund", "A", 340)])


def test_a_single_turn_sub_agent_is_gated(stage):
    billing = stage.agent(Script([refund("a")])).agent("billing", mode="single_turn")
    agent = stage.agent(Script([("t", "billing", {"request": "Refund it."})]), [])
    agent.extras = {"sub_agents": [billing]}
    running = in_background(agent.say)
    (action,) = stage.pending(1, running)
    stage.reviewer.approve(action.id)
    assert running.result(PATIENCE).text == FINAL
    assert (action.run.parents, stage.shop.effects) == ((agent.run_id,), [("refund", "A", 340)])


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
        return waiting.shop.record("ship", tool_context.session.user_id)

    tool = FunctionTool(ship, require_confirmation=True)
    agent = waiting.agent(Script([("a", "ship", {})]), [tool], tools={"ship": "auto"})
    assert agent.say() == (None, [])
    assert confirm(agent).text == FINAL
    assert [action.status for action in waiting.actions()] == ["succeeded"]
    assert waiting.shop.effects == [("ship", "customer")]


def confirm(agent, confirmed=True):
    request = [call for event in agent.events for call in event.get_function_calls()][-1]
    said = types.FunctionResponse(
        id=request.id, name=request.name, response={"confirmed": confirmed}
    )
    return agent.send(types.UserContent([types.Part(function_response=said)]))


@pytest.mark.parametrize("confirmed", [True, False])
def test_a_tools_own_confirmation_is_asked_for_before_the_gate_suspends(suspending, confirmed):
    stage, tool = (
        suspending,
        FunctionTool(suspending.shop.function("refund"), require_confirmation=True),
    )
    agent = stage.agent(Script([refund("a")]), [tool])
    assert (agent.say(), stage.actions()) == ((None, []), [])
    running = in_background(confirm, agent, confirmed)
    if confirmed:
        stage.reviewer.approve(stage.pending(1, running)[0].id)
    assert running.result(PATIENCE).text == FINAL
    assert stage.shop.effects == [("refund", "A", 340)] * confirmed


def test_resuming_is_not_the_confirmation_that_a_tools_body_asks_for(suspending):
    def ship(tool_context: ToolContext) -> str:
        """Ship it."""
        if not tool_context.tool_confirmation:
            tool_context.request_confirmation(hint="Is the address right?")
            tool_context.actions.skip_summarization = True
            return "asked"
        return suspending.shop.record("ship")

    script = Script([("a", "ship", {})], [("b", "ship", {})])
    agent = suspending.agent(script, [ship], resumable=["ship"])
    assert suspending.play(agent, suspending.reviewer.approve) == (None, [])
    assert suspending.shop.effects == []
    assert confirm(agent).text == FINAL
    assert suspending.shop.effects == [("ship",)]


def test_an_unknown_tool_pages_nobody(waiting):
    script = Script([("a", "refnd", {})])
    assert waiting.agent(script).say().text == FINAL
    assert "no such tool" in script.told("a")
