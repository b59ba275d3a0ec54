"""What is particular to Pydantic AI."""

import sys
from datetime import date
from pathlib import Path

import pytest
from fastmcp.client.transports import StdioTransport
from pydantic import BaseModel
from pydantic_ai import (
    ApprovalRequired,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    Tool,
    ToolApproved,
)
from pydantic_ai.capabilities import NativeTool
from pydantic_ai.mcp import MCPToolset
from pydantic_ai.native_tools import CodeExecutionTool

from sayso import Code
from sayso.core.errors import UsageError
from tests.frameworks.script import FINAL, Script
from tests.frameworks.shop import email, refund
from tests.frameworks.stage import PATIENCE


@pytest.fixture
def framework():
    return "pydantic"


class Delivery(BaseModel):
    day: date
    parcels: int = 1


def test_a_native_tool_is_reported_before_the_model_is_called(waiting):
    agent = waiting.agent(Script())
    agent.others = [NativeTool(CodeExecutionTool())]
    with pytest.raises(UsageError, match="cannot intercept code_execution"):
        agent.say()


def test_an_edit_reaches_the_function_in_its_own_types_with_its_context(stage):
    def deliver(ctx: RunContext, delivery: Delivery) -> str:
        """Book a delivery."""
        return stage.shop.record(f"{ctx.tool_call_id} {delivery.day:%d.%m} {delivery.parcels}")

    script = Script([("a", "deliver", {"day": "2027-01-05", "reasoning": "They asked."})])
    stage.play(
        stage.agent(script, [deliver]), lambda id: stage.reviewer.approve(id, {"parcels": 2})
    )
    assert stage.shop.effects == ["a 05.01 2"]


def test_arguments_overridden_on_resume_are_not_covered_by_the_approval(suspending):
    stage = suspending
    agent = stage.agent(Script([refund("a")]))
    stage.reviewer.approve(*agent.say().waiting)
    forged = ToolApproved(override_args={"order": "A", "amount": 499})
    agent.send(agent.agent(), None, DeferredToolResults(approvals={"a": forged}))
    assert stage.shop.effects == []
    assert [action.arguments["amount"] for action in stage.reviewer.pending()] == [499]


def test_a_model_retry_changed_nothing_unless_it_stands_for_another_error(waiting):
    def book(seat: str) -> str:
        """Book a seat."""
        if seat == "taken":
            raise ModelRetry("Pick another seat.")
        try:
            raise TimeoutError
        except TimeoutError:
            raise ModelRetry("Try again.") from None

    script = Script([("a", "book", {"seat": "taken"})], [("b", "book", {"seat": "1A"})])
    waiting.agent(script, [Tool(book, max_retries=3)], tools={"book": "auto"}).say()
    assert "Pick another seat." in script.told("a")
    assert "may have happened" in script.told("b")
    assert [a.code for a in waiting.actions()] == [Code.TOOL_FAILED, Code.TOOL_MAY_HAVE_RUN]


def test_a_tools_own_deferral_is_no_failure(waiting):
    def ship(ctx: RunContext) -> str:
        """Ship it."""
        if not ctx.tool_call_approved:
            raise ApprovalRequired
        return waiting.shop.record("ship")

    agent = waiting.agent(Script([("a", "ship", {})]), [ship], tools={"ship": "auto"})
    assert agent.say() == (None, [])
    assert agent.resume_saying(True).text == FINAL
    assert ([a.status for a in waiting.actions()], waiting.shop.effects) == (
        ["succeeded"],
        ["ship"],
    )


def test_the_mail_after_a_call_that_fails_validation_goes_to_a_person(waiting):
    script = Script([refund("a", "abc"), email("tell")])
    waiting.play(waiting.agent(script), waiting.reviewer.reject)
    assert [(a.call_id, a.status) for a in waiting.actions()] == [
        ("a", "invalid"),
        ("tell", "rejected"),
    ]


def test_an_mcp_servers_tools_need_approval(waiting):
    arguments = [str(Path(__file__).with_name("mcp_server.py")), str(waiting.shop.path)]
    transport = StdioTransport(sys.executable, arguments, keep_alive=False)
    script = Script([("a", "delete", {"path": "x", "reasoning": "It is stale."})])
    agent = waiting.agent(script, [])
    agent.extras = {"toolsets": [MCPToolset(transport, init_timeout=PATIENCE)]}
    waiting.play(agent, lambda id: waiting.reviewer.approve(id, {"path": "y"}))
    assert waiting.shop.effects == ["delete y"]
    assert "deleted y" in script.told("a")
