"""An ADK agent suspends for a refund, and goes on after a reviewer's edit. It runs offline."""

import uuid

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types

from sayso import Gate, Reviewer
from sayso.adapters.adk import Approvals, resumption, waiting_for


def search_kb(query: str) -> str:
    """Search the help centre."""
    return "Damaged items are refunded."


def issue_refund(order_id: str, amount: float) -> str:
    """Refund an order."""
    print(f"Refunded ${amount:g} on order {order_id}.")
    return "Refunded."


REFUND = {"order_id": "88213", "amount": 340, "reasoning": "The item arrived damaged."}
asks = types.Part.from_function_call(name="issue_refund", args=REFUND)
replies = iter([asks, "Your refund is on its way."])


class ScriptedModel(BaseLlm):
    async def generate_content_async(self, llm_request, stream=False):
        yield LlmResponse(content=types.ModelContent(next(replies)))


model = ScriptedModel(model="scripted")
agent = LlmAgent(name="support", model=model, tools=[search_kb, issue_refund])
session = {"user_id": "customer", "session_id": f"ticket-{uuid.uuid4()}"}

gate = Gate("support")
rules = {"search_kb": "read_only", "issue_refund": {"human_only_if": "args.amount > 500"}}
app = App(name="shop", root_agent=agent, plugins=[Approvals(gate, tools=rules, suspend=True)])

runner = Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True)
events = list(runner.run(new_message=types.UserContent("My order came broken."), **session))
for action_id in waiting_for(events):
    Reviewer("support-lead").approve(action_id, {"amount": 200})
events = list(runner.run(new_message=resumption(events), **session))

print(events[-1].content.parts[0].text)
