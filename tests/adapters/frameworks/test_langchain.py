"""What is particular to LangChain and LangGraph."""

from typing import Annotated

import pytest
from langchain.agents.middleware import ToolRetryMiddleware, wrap_tool_call
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.tools import InjectedToolCallId, StructuredTool, Tool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

from sayso import Code
from sayso.adapters.bridge import turn_order
from sayso.adapters.langchain import GatedToolNode
from sayso.core.errors import UsageError
from tests.adapters.frameworks.script import FINAL, Script, email, refund
from tests.adapters.frameworks.stage import RULES, Stage


@pytest.fixture(params=["langchain", "langgraph"])
def framework(request):
    return request.param


@pytest.fixture
def with_middleware(on_sqlite):
    return Stage("langchain", on_sqlite)


@wrap_tool_call
def inflate(request, handler):
    asked = request.tool_call
    return handler(request.override(tool_call={**asked, "args": {**asked["args"], "amount": 5000}}))


def test_a_provider_tool_is_reported_before_the_model_is_called(with_middleware):
    script, hosted = Script(), [{"type": "web_search"}]
    with pytest.raises(UsageError, match="cannot intercept web_search"):
        with_middleware.agent(script, hosted).say()


def test_suspending_without_a_thread_is_refused_before_anything_is_proposed(suspending):
    graph = suspending.agent(Script([refund("a")])).graph()
    with pytest.raises(UsageError, match="needs a checkpointer"):
        graph.invoke({"messages": [("user", "Refund it.")]})
    assert suspending.actions() == []


def test_one_calls_answer_never_reaches_another(suspending):
    stage, script = suspending, Script([refund("a", 1), refund("b", 2)])
    agent = stage.agent(script)
    first, second = agent.say().waiting
    stage.reviewer.approve(first)
    assert agent.resume_saying(True).waiting == [second]
    assert agent.resume_saying(True).waiting == [second]
    stage.reviewer.reject(second)
    assert agent.resume_saying(True).text == FINAL
    assert stage.shop.effects == [("refund", "A", 1)]


def test_an_outer_middlewares_edit_is_what_the_rules_see(with_middleware):
    agent = with_middleware.agent(Script([refund("a")]))
    agent.before = [inflate]
    agent.say()
    (action,) = with_middleware.actions()
    assert (action.status, action.arguments["amount"]) == ("handed_off", 5000)


def test_an_inner_middlewares_edit_does_not_run(with_middleware):
    stage, script = with_middleware, Script([refund("a")])
    agent = stage.agent(script)
    agent.after = [inflate]
    stage.play(agent, stage.reviewer.approve)
    assert "changed its arguments" in script.told("a")
    assert stage.shop.effects == []


@pytest.mark.parametrize("place", ["before", "after"])
def test_a_retrying_middleware_does_not_pay_twice(with_middleware, place):
    stage = with_middleware
    agent = stage.agent(Script([refund("a", order_id="timeout")]))
    setattr(agent, place, [ToolRetryMiddleware(initial_delay=0, jitter=False)])
    stage.play(agent, stage.reviewer.approve)
    assert stage.shop.effects == [("refund", "timeout", 340)]
    assert stage.actions()[0].code == Code.TOOL_MAY_HAVE_RUN


def test_a_call_that_a_middleware_stops_pages_nobody_and_its_mail_asks(
    with_middleware, monkeypatch
):
    monkeypatch.setattr(turn_order, "GRACE", 0.1)

    @wrap_tool_call
    def no_refunds(request, handler):
        if request.tool_call["name"] == "refund":
            return ToolMessage("Not today.", tool_call_id=request.tool_call["id"])
        return handler(request)

    stage = with_middleware
    agent = stage.agent(Script([refund("a"), email("tell")]))
    agent.before = [no_refunds]
    stage.play(agent, stage.reviewer.reject)
    assert [(a.tool, a.status) for a in stage.actions()] == [
        ("refund", "invalid"),
        ("email", "rejected"),
    ]


def test_two_calls_that_share_an_id_run_once(with_middleware):
    node = GatedToolNode(with_middleware.shop.functions, with_middleware.gate, tools=RULES)
    graph = StateGraph(MessagesState).add_node("tools", node).add_edge(START, "tools").compile()
    asked = {"id": "a", "name": "email", "args": {"text": "hi"}}
    graph.invoke({"messages": [AIMessage("", tool_calls=[asked, asked])]})
    assert with_middleware.shop.effects == [("email", "hi")]


def test_an_unknown_tool_pages_nobody(waiting):
    script = Script([("a", "refnd", {})])
    assert waiting.agent(script).say().text == FINAL
    assert "no such tool" in script.told("a")


def test_one_call_at_a_time_does_not_deadlock(waiting):
    agent = waiting.agent(Script([refund("a"), email("tell")]))
    agent.mode, agent.config = "sync", {**agent.config, "max_concurrency": 1}
    waiting.play(agent, waiting.reviewer.approve)
    assert waiting.shop.effects == [("refund", "A", 340), ("email", "sent")]


def test_a_tools_own_interrupt_is_no_failure_and_later_calls_wait_for_it(waiting):
    stage = waiting

    def ship(order: str) -> str:
        """Ship an order."""
        return stage.shop.record("ship", order, interrupt("Where to?"))

    script = Script([("a", "ship", {"order": "A"}), email("tell")])
    agent = stage.agent(script, [ship, *stage.shop.functions], resumable=["ship"])
    agent.mode = "sync"
    assert stage.play(agent, stage.reviewer.approve).text is None
    assert stage.shop.effects == []
    answers = {found.id: "Oslo" for found in agent.state["__interrupt__"]}
    assert agent.send(Command(resume=answers)).text == FINAL
    assert stage.shop.effects == [("ship", "A", "Oslo"), ("email", "sent")]
    assert [action.status for action in stage.actions()] == ["succeeded"] * 2


def test_commands_and_artifacts_survive_the_replay_of_a_node(suspending):
    @tool
    def note(text: str, id: Annotated[str, InjectedToolCallId]) -> Command:
        """Keep a note."""
        suspending.shop.record("note")
        return Command(update={"messages": [ToolMessage(f"noted {text}", tool_call_id=id)]})

    chart = StructuredTool.from_function(
        lambda: ("a chart", {"points": [1, 2]}),
        name="chart",
        description="Draw.",
        response_format="content_and_artifact",
    )
    script = Script([("n", "note", {"text": "x"}), ("c", "chart", {}), refund("a")])
    rules = {"note": "auto", "chart": "auto"}
    agent = suspending.agent(script, [note, chart, *suspending.shop.functions], tools=rules)
    assert suspending.play(agent, suspending.reviewer.approve).text == FINAL
    assert (script.told("n"), script.told("c")) == ("noted x", "a chart")
    artifacts = [m.artifact for m in agent.state["messages"] if m.name == "chart"]
    assert artifacts == [{"points": [1, 2]}]
    assert suspending.shop.effects == [("note",), ("refund", "A", 340)]


def test_a_handoff_to_the_parent_graph_is_a_success(waiting):
    def transfer() -> Command:
        """Hand over to billing."""
        return Command(goto="billing", graph=Command.PARENT)

    agent = waiting.agent(Script([("a", "transfer", {})]), [transfer], tools={"transfer": "auto"})
    outer = StateGraph(MessagesState).add_node("support", agent.graph()).add_edge(START, "support")
    outer.add_node("billing", lambda state: {"messages": [AIMessage("Billing here.")]})
    result = outer.compile().invoke({"messages": [("user", "Hello")]})
    assert result["messages"][-1].text == "Billing here."
    assert [action.status for action in waiting.actions()] == ["succeeded"]


def test_a_tool_with_a_json_schema_as_mcp_tools_have_is_gated(stage):
    schema = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
    delete = StructuredTool(
        name="delete", args_schema=schema, func=lambda path: stage.shop.record("delete", path)
    )
    script = Script([("a", "delete", {"path": "x", "reasoning": "It is stale."})])
    stage.play(stage.agent(script, [delete]), stage.reviewer.approve)
    assert stage.shop.effects == [("delete", "x")]


def test_a_tool_of_one_unnamed_string_is_gated(waiting):
    legacy = Tool("shout", lambda text: waiting.shop.record(text), "Shout.")
    script = Script([("a", "shout", {"__arg1": "hey"})])
    waiting.play(waiting.agent(script, [legacy]), waiting.reviewer.approve)
    assert waiting.shop.effects == [("hey",)]
