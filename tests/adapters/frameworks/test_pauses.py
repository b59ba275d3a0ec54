"""A tool that suspends its run is called again from the top, which is a second execution."""

import pytest
from google.adk.auth import AuthConfig
from google.adk.tools import ToolContext
from google.adk.tools.authenticated_function_tool import AuthenticatedFunctionTool
from langgraph.types import Command, interrupt
from pydantic_ai import ApprovalRequired, CallDeferred, DeferredToolResults, RunContext

from sayso.core.errors import UsageError
from tests.adapters.frameworks.script import FINAL, Script, refund
from tests.adapters.frameworks.stage import RULES
from tests.adapters.frameworks.test_adk import confirm
from tests.helpers import PATIENCE, in_background

QUESTION = "Email a receipt?"
can_pause = pytest.mark.parametrize("framework", ["langchain", "langgraph", "pydantic", "adk"])


def paying_then_asking(stage):
    def langchain() -> str:
        stage.shop.record("paid")
        return interrupt(QUESTION)

    def pydantic(ctx: RunContext) -> str:
        stage.shop.record("paid")
        if not ctx.tool_call_approved:
            raise ApprovalRequired({"question": QUESTION})
        return "yes"

    def adk(tool_context: ToolContext) -> str:
        stage.shop.record("paid")
        if not tool_context.tool_confirmation:
            tool_context.request_confirmation(hint=QUESTION)
            tool_context.actions.skip_summarization = True
        return "yes"

    pay = {"pydantic": pydantic, "adk": adk}.get(stage.framework, langchain)
    pay.__name__, pay.__doc__ = "pay", "Pay."
    return pay


def say_yes(stage, agent):
    if stage.framework == "adk":
        return confirm(agent)
    if stage.framework == "pydantic":
        return agent.resume_saying(True)
    return agent.send(Command(resume="yes"))


@can_pause
def test_a_tool_that_pays_and_then_asks_runs_once_and_a_person_is_told(stage, caplog):
    script = Script([("a", "pay", {})], [("b", "pay", {})])
    agent = stage.agent(script, [paying_then_asking(stage)])
    assert stage.play(agent, stage.reviewer.approve).text == FINAL
    if stage.framework in ("langchain", "langgraph"):
        for input in (None, None, Command(resume="yes")):
            agent.send(input)
    (action,) = stage.reviewer.pending()
    assert (action.status, action.attempts, stage.shop.effects) == ("unknown", 1, [("paid",)])
    assert QUESTION in action.error
    assert QUESTION in script.told("a")
    assert "resumable=['pay']" in caplog.text


@can_pause
@pytest.mark.parametrize(
    "options",
    [
        {"tools": {"pay": {"tier": "auto", "idempotent": True}}},
        {"tools": {"pay": "read_only"}},
        {"tools": {"pay": "auto"}, "resumable": "pa*"},
    ],
)
def test_a_tool_that_says_so_is_entered_again_with_the_answer(suspending, options):
    script = Script([("a", "pay", {})])
    agent = suspending.agent(script, [paying_then_asking(suspending)], **options)
    assert agent.say() == (None, [])
    assert say_yes(suspending, agent).text == FINAL
    assert script.told("a") == "yes"


@pytest.mark.parametrize("framework", ["langgraph"])
def test_no_worker_takes_up_a_decorated_function_that_waits_for_its_answer(suspending):
    stage, script = suspending, Script([("a", "pay", {})])
    pay = stage.gate.tool(paying_then_asking(stage), tier="auto")
    agent = stage.agent(script, [pay], resumable=["pay"])
    assert agent.say() == (None, [])
    assert stage.gate.worker().drain() == 0
    assert say_yes(stage, agent).text == FINAL
    assert [action.status for action in stage.actions()] == ["succeeded"]


def test_a_tool_that_pays_and_then_runs_a_sub_agent_pays_once(suspending):
    stage, script = suspending, Script([refund("a")], "Billing is done.")
    billing = stage.agent(script)
    own_adapter = stage.framework in ("langchain", "langgraph", "pydantic")
    delegate = (billing.as_tool if own_adapter else billing.in_a_function)("ask_billing")
    top = Script([("t", "ask_billing", {"input": "Sort it out."})])
    running = in_background(stage.agent(top, [delegate], tools={**RULES, "ask_*": "auto"}).say)
    stage.reviewer.approve(stage.pending(1, running)[0].id)
    assert running.result(PATIENCE).text == FINAL
    assert [(a.tool, a.attempts) for a in stage.actions()] == [("ask_billing", 1), ("refund", 1)]


@pytest.mark.parametrize("framework", ["pydantic"])
def test_a_tool_that_defers_its_result_has_run_and_polling_repeats_nothing(suspending):
    stage, script = suspending, Script([("a", "pay", {})])

    def pay() -> str:
        """Pay."""
        stage.shop.record("paid")
        raise CallDeferred({"job": 7})

    agent = stage.agent(script, [pay])
    assert stage.play(agent, stage.reviewer.approve) == (None, [])
    assert [agent.resume(), agent.resume()] == [(None, [])] * 2
    assert agent.send(agent.agent(), None, DeferredToolResults(calls={"a": "Paid."})).text == FINAL
    assert (script.told("a"), stage.shop.effects) == ("Paid.", [("paid",)])
    assert [action.status for action in stage.actions()] == ["succeeded"]


@pytest.mark.parametrize("framework", ["adk"])
def test_adks_own_request_for_a_credential_comes_before_the_tool(waiting):
    flow = {"authorizationUrl": "https://shop.example/a", "tokenUrl": "https://shop.example/t"}
    config = AuthConfig(
        auth_scheme={"type": "oauth2", "flows": {"authorizationCode": flow}},
        raw_auth_credential={
            "auth_type": "oauth2",
            "oauth2": {"client_id": "i", "client_secret": "s"},
        },
    )
    tool = AuthenticatedFunctionTool(func=waiting.shop.function("refund"), auth_config=config)
    agent = waiting.agent(Script([refund("a")]), [tool], tools={"refund": "auto"})
    assert agent.say() == (None, [])
    assert ([a.status for a in waiting.actions()], waiting.shop.effects) == (["approved"], [])


@pytest.mark.parametrize("framework", ["langchain"])
def test_resumable_takes_names(waiting):
    with pytest.raises(UsageError, match="`resumable` takes the names of tools"):
        waiting.agent(Script(), resumable=[print]).say()
