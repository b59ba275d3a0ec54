"""Where a tool's result ends the run, the user never reads what was meant for the model."""

import asyncio
from functools import partial

import pytest
from agents import (
    Runner,
    StopAtTools,
    ToolGuardrailFunctionOutput,
    ToolsToFinalOutputResult,
    function_tool,
    tool_output_guardrail,
)
from google.adk.apps import App
from google.adk.runners import InMemoryRunner
from google.adk.tools import FunctionTool
from google.adk.workflow import START, Workflow
from langchain_core.tools import tool
from langgraph.prebuilt import create_react_agent

from sayso.adapters import adk, openai_agents
from sayso.adapters.langchain import GatedToolNode
from tests.adapters.frameworks.drivers.langchain import Model
from tests.adapters.frameworks.script import FINAL, Script, email, get_order, refund
from tests.adapters.frameworks.stage import RULES
from tests.helpers import PATIENCE, in_background

PRIVATE = "Looks like a serial returner."


def first_result(context, results):
    return ToolsToFinalOutputResult(True, results[0].output)


def skip_after(tool, args, tool_context, tool_response):
    tool_context.actions.skip_summarization = True


def skip_before(tool, args, tool_context):
    tool_context.actions.skip_summarization = True


endings = pytest.mark.parametrize(
    ("framework", "ending"),
    [
        ("langchain", None),
        ("openai", {"tool_use_behavior": "stop_on_first_tool"}),
        ("openai", {"tool_use_behavior": StopAtTools(stop_at_tool_names=["refund"])}),
        ("openai", {"tool_use_behavior": first_result}),
        ("adk", {"after_tool_callback": skip_after}),
        ("adk", {"before_tool_callback": skip_before}),
    ],
)


def ending_agent(stage, script, ending, **options):
    functions = stage.shop.functions
    if ending is None:
        functions = [tool(function, return_direct=True) for function in functions]
    agent = stage.agent(script, functions, **options)
    agent.extras = ending
    return agent


def answer_of(stage, agent, reply):
    """ADK's final response may be a tool's, which has no text."""
    if stage.framework != "adk":
        return reply.text
    part = agent.events[-1].content.parts[0]
    return part.text or " ".join(map(str, part.function_response.response.values()))


@endings
def test_an_approved_result_is_still_the_final_answer(stage, ending):
    agent = ending_agent(stage, Script([refund("a")]), ending)
    assert answer_of(stage, agent, stage.play(agent, stage.reviewer.approve)) == "refunded 340"


@endings
def test_a_rejection_is_for_the_model_alone(stage, ending):
    script = Script([refund("a")])
    agent = ending_agent(stage, script, ending)
    reply = stage.play(agent, partial(stage.reviewer.reject, reason=PRIVATE))
    if stage.framework == "langchain":
        assert reply.text == "I couldn't go ahead with this, so it has not been done."
        agent.say("Why not?")
    else:
        assert answer_of(stage, agent, reply) == FINAL
    assert PRIVATE in script.told("a")


@endings
def test_so_is_the_word_about_an_edit(stage, ending):
    script = Script([refund("a")])
    agent = ending_agent(stage, script, ending)
    edit = partial(stage.reviewer.approve, arguments={"amount": 200}, reason=PRIVATE)
    answer = answer_of(stage, agent, stage.play(agent, edit))
    assert answer == (FINAL if stage.framework == "adk" else "refunded 200")
    agent.say("Is that all?")
    assert PRIVATE in script.told("a")
    assert script.told("a").endswith("refunded 200")


@endings
@pytest.mark.parametrize("amount", [340, 900, "a lot"], ids=["waits", "handed off", "invalid"])
def test_so_is_any_other_word_of_the_gate(waiting, ending, amount):
    agent = ending_agent(waiting, Script([refund("a", amount)]), ending, wait=0)
    answer = answer_of(waiting, agent, agent.say())
    (action,) = waiting.actions()
    for_the_user = "I couldn't go ahead with this, so it has not been done."
    if waiting.framework == "langchain":
        assert answer == (for_the_user if action.settled else action.holding_message)
    else:
        assert answer == FINAL


@endings
def test_a_siblings_refusal_is_not_the_answer_after_a_suspension(suspending, ending):
    script = Script([refund("big", 900), refund("a"), get_order("find")])
    agent = ending_agent(suspending, script, ending)
    reply = suspending.play(agent, [lambda id: None, suspending.reviewer.approve])
    expected = {"langchain": "order A was delivered", "openai": FINAL, "adk": "refunded 340"}
    assert answer_of(suspending, agent, reply) == expected[suspending.framework]


@pytest.mark.parametrize("framework", ["langgraph"])
def test_a_graph_that_ends_at_any_direct_tool_shows_no_siblings_rejection(waiting):
    tools = [
        tool(waiting.shop.function("email"), return_direct=True),
        waiting.shop.function("refund"),
    ]
    model = Model(script=Script([email("tell"), refund("a")]))
    graph = create_react_agent(model, GatedToolNode(tools, waiting.gate, tools=RULES), version="v1")
    running = in_background(graph.invoke, {"messages": [("user", "Refund it.")]})
    waiting.reviewer.reject(waiting.pending(1, running)[0].id, PRIVATE)
    last = running.result(PATIENCE)["messages"][-1]
    assert last.text == "I couldn't go ahead with this, so it has not been done."


@pytest.mark.parametrize("framework", ["adk"])
def test_a_workflows_tool_node_gives_the_message_for_the_user(waiting):
    workflow = Workflow(name="pay", edges=[(START, FunctionTool(waiting.shop.function("email")))])
    app = App(name="shop", root_agent=workflow, plugins=[adk.Approvals(waiting.gate)])
    running = in_background(
        asyncio.run, InMemoryRunner(app=app).run_debug('{"text": "hi"}', quiet=True)
    )
    waiting.reviewer.reject(waiting.pending(1, running)[0].id, PRIVATE)
    output = running.result(PATIENCE)[-1].output
    assert output == {"error": "I couldn't go ahead with this, so it has not been done."}


@pytest.mark.parametrize("framework", ["openai"])
class TestOpenAIAgents:
    def test_a_behaviour_that_a_clone_gets_later_is_covered(self, waiting):
        approvals = openai_agents.Approvals(waiting.gate, wait=0)
        agent = approvals.guard(waiting.agent(Script([refund("a")])).agent())
        clone = agent.clone(tool_use_behavior="stop_on_first_tool")
        assert asyncio.run(Runner.run(clone, "Refund it.")).final_output == FINAL
        assert clone.tool_use_behavior == "stop_on_first_tool"

    def test_the_rejection_limit_ends_a_run_that_stops_at_tools(self, waiting):
        script = Script(*([refund(f"c{n}", n)] for n in range(8)))
        agent = ending_agent(waiting, script, {"tool_use_behavior": "stop_on_first_tool"})
        reply = waiting.play(agent, waiting.reviewer.reject, waiting.reviewer.reject)
        assert "a reviewer has declined it" in reply.text

    def test_an_output_guardrail_judges_the_tools_own_result_after_an_edit(self, waiting):
        @tool_output_guardrail
        def hide_amounts(data):
            if data.output.startswith("refunded"):
                return ToolGuardrailFunctionOutput.reject_content("Hidden.")
            return ToolGuardrailFunctionOutput.allow()

        tool = function_tool(waiting.shop.function("refund"), tool_output_guardrails=[hide_amounts])
        script = Script([refund("a")])
        agent = waiting.agent(script, [tool])
        agent.extras = {"tool_use_behavior": "stop_on_first_tool"}
        reply = waiting.play(agent, partial(waiting.reviewer.approve, arguments={"amount": 200}))
        assert "refunded" not in reply.text
        assert script.told("a") == "Hidden."
