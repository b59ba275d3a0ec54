"""A hand-built graph suspends for a refund, and goes on after an edit. It runs offline."""

import uuid

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import tools_condition

from sayso import Gate, Reviewer
from sayso.adapters.langchain import GatedToolNode, waiting_for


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

gate = Gate("support")
rules = {"search_kb": "read_only", "issue_refund": {"human_only_if": "args.amount > 500"}}
tools = GatedToolNode([search_kb, issue_refund], gate, tools=rules, suspend=True)


def think(state: MessagesState, config: RunnableConfig):
    if message := tools.stop_message(state["messages"], config):
        return {"messages": [AIMessage(message)]}
    messages = tools.answered(state["messages"], config)
    return {"messages": [model.bind_tools(tools.model_tools).invoke(messages)]}


builder = StateGraph(MessagesState).add_node("think", think).add_node("tools", tools)
builder.add_edge(START, "think").add_edge("tools", "think")
graph = builder.add_conditional_edges("think", tools_condition).compile(InMemorySaver())

config = {"configurable": {"thread_id": f"ticket-{uuid.uuid4()}"}}
result = graph.invoke({"messages": [("user", "My order came broken.")]}, config)
for action_id in waiting_for(result):
    Reviewer("support-lead").approve(action_id, {"amount": 200})
print(graph.invoke(None, config)["messages"][-1].text)
