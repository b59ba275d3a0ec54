"""An OpenAI agent suspends for a refund, and goes on after a reviewer's edit. It runs offline."""

import asyncio
import uuid

from agents import Agent, Runner, RunState, function_tool, set_tracing_disabled
from agents.testing import ScriptedModel, assistant_message, function_call

from sayso import Gate, Reviewer
from sayso.adapters.openai_agents import Approvals


def search_kb(query: str) -> str:
    """Search the help centre."""
    return "Damaged items are refunded."


def issue_refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    print(f"Refunded ${amount:g} on order {order_id}.")
    return "Refunded."


REFUND = {"order_id": "88213", "amount": 340, "reasoning": "The item arrived damaged."}
asks = function_call("issue_refund", REFUND, call_id="call_1")
model = ScriptedModel([[asks], [assistant_message("Your refund is on its way.")]])
agent = Agent("support", model=model, tools=[function_tool(search_kb), function_tool(issue_refund)])
set_tracing_disabled(True)

gate = Gate("support")
rules = {"search_kb": "read_only", "issue_refund": {"human_only_if": "args.amount > 500"}}
approvals = Approvals(gate, tools=rules, suspend=True)
approvals.guard(agent)


async def main(ticket: str) -> None:
    with gate.run(ticket):
        result = await Runner.run(agent, "My order came broken.")
    saved = approvals.state_of(result).to_string()

    for action_id in approvals.waiting_for(result):
        Reviewer("support-lead").approve(action_id, {"amount": 200})

    with gate.run(ticket):
        result = await Runner.run(agent, await RunState.from_string(agent, saved))
    print(result.final_output)


asyncio.run(main(f"ticket-{uuid.uuid4()}"))
