"""A Pydantic AI agent suspends for a refund, and goes on after an edit. It runs offline."""

from pydantic_ai import Agent, DeferredToolRequests, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from sayso import Gate, Reviewer
from sayso.adapters.pydantic_ai import Approvals, resumption, waiting_for


def search_kb(query: str) -> str:
    """Search the help centre."""
    return "Damaged items are refunded."


def issue_refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    print(f"Refunded ${amount:g} on order {order_id}.")
    return "Refunded."


REFUND = {"order_id": "88213", "amount": 340, "reasoning": "The item arrived damaged."}
replies = iter([ToolCallPart("issue_refund", REFUND), TextPart("Your refund is on its way.")])
model = FunctionModel(lambda messages, info: ModelResponse([next(replies)]))

gate = Gate("support")
rules = {"search_kb": "read_only", "issue_refund": {"human_only_if": "args.amount > 500"}}
agent = Agent(
    model,
    tools=[search_kb, issue_refund],
    capabilities=[Approvals(gate, tools=rules, suspend=True)],
    output_type=[str, DeferredToolRequests],
)

result = agent.run_sync("My order came broken.")
history = result.all_messages()
for action_id in waiting_for(result):
    Reviewer("support-lead").approve(action_id, {"amount": 200})
result = agent.run_sync(message_history=history, deferred_tool_results=resumption(history))

print(result.output)
