"""A LangChain agent suspends for a refund, and goes on after a reviewer's edit. It runs offline."""

import uuid

from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver

from sayso import Gate, Reviewer
from sayso.adapters.langchain import Approvals, waiting_for


def search_kb(query: str) -> str:
    """Search the help centre."""
    return "Damaged items are refunded."


def issue_refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    print(f"Refunded ${amount:g} on order {order_id}.")
    return "Refunded."


REFUND = {"order_id": "88213", "amount": 340, "reasoning": "The item arrived damaged."}


class ScriptedModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


asks = AIMessage("", tool_calls=[{"id": "call_1", "name": "issue_refund", "args": REFUND}])
model = ScriptedModel(messages=iter([asks, "Your refund is on its way."]))
ticket = f"ticket-{uuid.uuid4()}"

gate = Gate("support")
rules = {"search_kb": "read_only", "issue_refund": {"human_only_if": "args.amount > 500"}}
agent = create_agent(
    model,
    [search_kb, issue_refund],
    middleware=[Approvals(gate, tools=rules, suspend=True)],
    checkpointer=InMemorySaver(),
)

config = {"configurable": {"thread_id": ticket}}
result = agent.invoke({"messages": [("user", "My order came broken.")]}, config)
for action_id in waiting_for(result):
    Reviewer("support-lead").approve(action_id, {"amount": 200})
result = agent.invoke(None, config)

print(result["messages"][-1].text)
