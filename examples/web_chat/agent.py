"""The agent: its tools, and one function that takes a chat as far as it can go."""

import os

import chats
import httpx2

from sayso import ChatTools, Gate, ToolError

gate = Gate("support", os.environ.get("RELEASE", "v1"), token=os.environ["AGENT_TOKEN"])
BOOKINGS = {"B-204": {"hotel": "Seaview Inn", "nights": 2, "paid": 240}}


def record(effect: str) -> str:
    with open("ledger.txt", "a") as ledger:
        print(effect, file=ledger)
    return effect


@gate.tool(read_only=True)
def find_booking(booking_id: str) -> dict:
    """Look up a booking."""
    if booking_id not in BOOKINGS:
        raise ToolError(f"There is no booking {booking_id}.")
    return BOOKINGS[booking_id]


@gate.tool(approver="requester", summary="Cancel booking {booking_id}")
def cancel_booking(booking_id: str) -> str:
    """Cancel a booking. The app asks the customer to confirm, so do not ask them yourself."""
    return record(f"Cancelled {booking_id}.")


@gate.tool(tier="approve", summary="Refund ${amount} on booking {booking_id}")
def issue_refund(booking_id: str, amount: float) -> str:
    """Refund a booking, in dollars."""
    return record(f"Refunded ${amount:g} on {booking_id}.")


def complete(messages: list, tools: list) -> dict:
    reply = httpx2.post(
        os.environ.get("OPENAI_BASE_URL", "https://api.openai.com/v1") + "/chat/completions",
        headers={"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"},
        json={"model": os.environ["MODEL"], "messages": messages, "tools": tools},
        timeout=60,
    )
    return reply.raise_for_status().json()


def converse(run, text=None):
    with chats.locked(run.id) as chat:
        if text:
            chat.messages.append({"role": "user", "content": text})
            chat.lines.append(["user", text])
        tools = ChatTools(run)
        while True:
            chats.save(chat)
            is_new = len(chat.messages) > chat.answered
            turn = tools.answer(chat.messages, suspend=True)
            if turn.text and is_new:
                chat.lines.append(["agent", turn.text])
            chat.messages += turn.messages
            chat.answered = len(chat.messages)
            chat.waiting = [outcome.id for outcome in turn.waiting]
            if turn.done:
                return chats.save(chat)
            chat.messages.append(complete(chat.messages, tools.schemas))


@gate.on_resume
def carry_on(run, checkpoint, outcomes):
    converse(run)
