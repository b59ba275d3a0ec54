"""What is particular to the OpenAI Agents SDK."""

import asyncio

import pytest
from agents import (
    Agent,
    AgentHooks,
    Runner,
    ToolGuardrailFunctionOutput,
    WebSearchTool,
    function_tool,
    handoff,
    tool_input_guardrail,
)

from sayso import Code
from sayso.adapters.openai_agents import Approvals
from sayso.core.errors import UsageError
from tests.adapters.frameworks.script import FINAL, Script, email, refund
from tests.helpers import PATIENCE, in_background


@pytest.fixture
def framework():
    return "openai"


def test_a_hosted_tool_is_reported_at_set_up_even_behind_a_handoff(waiting):
    research = Agent("research", tools=[WebSearchTool()])
    agent = Agent("support", handoffs=[handoff(research)])
    with pytest.raises(UsageError, match=r"cannot intercept web_search.*ungated=\['web_search'\]"):
        Approvals(waiting.gate).guard(agent)
    assert Approvals(waiting.gate, ungated=["web_search"]).guard(agent) is agent


def test_a_second_set_of_rules_is_refused_and_not_ignored(waiting):
    agent = Approvals(waiting.gate).guard(Agent("support"))
    with pytest.raises(UsageError, match="guarded already"):
        Approvals(waiting.gate, tools={"*": "human_only"}).guard(agent)


def test_suspending_without_a_run_id_is_refused(suspending):
    agent = suspending.agent(Script([refund("a")])).agent()
    with pytest.raises(Exception, match=r"with gate\.run\(id\)"):
        Runner.run_sync(Approvals(suspending.gate, suspend=True).guard(agent), "Refund it.")
    assert suspending.actions() == []


def test_a_whole_number_for_a_float_does_not_pause_an_auto_call(suspending):
    script = Script([refund("a", 900)])
    assert suspending.agent(script, tools={"refund": "auto"}).say().text == FINAL
    assert suspending.shop.effects == [("refund", "A", 900)]


def test_a_handoff_passes_and_the_next_agents_tools_are_gated(stage):
    billing = stage.agent(Script([], [refund("a")])).agent("billing")
    agent = stage.agent(Script([("h", "transfer_to_billing", {})]), [])
    agent.extras = {"handoffs": [billing]}
    running = in_background(agent.say)
    (action,) = stage.pending(1, running)
    stage.reviewer.reject(action.id)
    running.result(PATIENCE)
    assert (action.run.id, stage.shop.effects) == (agent.run_id, [])


def test_a_clone_and_a_tool_added_later_are_gated_and_own_hooks_still_fire(waiting):
    class Hooks(AgentHooks):
        async def on_llm_end(self, context, agent, response):
            seen.append("model")

        async def on_tool_end(self, context, agent, tool, result):
            seen.append(tool.name)

    seen, driver = [], waiting.agent(Script([refund("a")]), [])
    driver.extras = {"hooks": Hooks()}
    agent = Approvals(waiting.gate, wait=0).guard(driver.agent())
    clone = agent.clone(tools=[function_tool(f) for f in waiting.shop.functions])
    asyncio.run(Runner.run(clone, "Refund it."))
    assert ([a.status for a in waiting.actions()], waiting.shop.effects) == (["pending"], [])
    assert seen == ["model", "refund", "model"]


def test_a_tools_time_limit_is_for_running_and_not_for_the_reviewer(waiting):
    @function_tool(timeout=0.05)
    async def hang() -> str:
        """Never answer."""
        await asyncio.Event().wait()

    script = Script([("a", "hang", {})])
    running = in_background(waiting.agent(script, [hang]).say)
    (action,) = waiting.pending(1, running)
    with pytest.raises(TimeoutError):
        running.result(0.3)
    waiting.reviewer.approve(action.id)
    assert running.result(PATIENCE).text == FINAL
    assert waiting.actions()[0].code == Code.TOOL_MAY_HAVE_RUN


def test_the_applications_own_approval_is_left_to_it(suspending):
    mail = function_tool(suspending.shop.function("email"), needs_approval=True)
    agent = suspending.agent(Script([email("a")]), [mail])
    assert agent.say() == (None, [])
    assert agent.resume() == (None, [])
    assert agent.resume_saying(True).text == FINAL
    assert suspending.shop.effects == [("email", "sent")]


def test_broken_json_comes_back_as_invalid(stage):
    script = Script([("a", "refund", '{"order_id": "A", "amount": ')])
    agent = stage.agent(script)
    assert (agent.say().text or agent.resume().text) == FINAL
    assert "not valid JSON" in script.told("a")


def test_a_call_that_a_guardrail_stops_pages_nobody(stage):
    @tool_input_guardrail
    def no_refunds(data):
        return ToolGuardrailFunctionOutput.reject_content("Not today.")

    guarded = function_tool(stage.shop.function("refund"), tool_input_guardrails=[no_refunds])
    script = Script([refund("a")])
    agent = stage.agent(script, [guarded], tools={"refund": "auto"})
    assert agent.say().text == FINAL
    assert script.told("a") == "Not today."
    assert [action for action in stage.actions() if not action.settled] == []


def test_two_runs_with_the_same_call_each_wait_for_their_own_action(suspending):
    approvals, results = Approvals(suspending.gate, suspend=True), []
    for tenant in ("acme", "globex"):
        agent = approvals.guard(suspending.agent(Script([refund("a")])).agent())
        with suspending.gate.run("chat", tenant=tenant):
            results.append(Runner.run_sync(agent, "Refund it."))
    acme, globex = suspending.actions()
    assert [approvals.waiting_for(result) for result in results] == [[acme.id], [globex.id]]
