"""The shop's tools, and the rules that they are gated by.

The stored fixtures in tests/store hold the schemas of the `BASICS`, so those must not change.
"""

import asyncio
import os
import signal
from functools import wraps
from typing import Literal

from sayso import OutcomeUnknown, Risk, ToolError
from tests.helpers import eventually

BASICS = ("search", "refund", "email", "suspend_user", "close_account")
RULES = {
    "search": {"read_only": True},
    "refund": {
        "tier": "approve",
        "human_only_if": "args.amount > 500",
        "summary": "Refund ${amount} on order {order_id}",
    },
    "email": {"tier": "auto"},
    "suspend_user": {"risk": Risk("high", reversible=True, blast_radius="user")},
    "close_account": {"tier": "human_only"},
    "get_order": {"read_only": True},
    "tag": {"tier": "auto"},
    "give_credit": {
        "risk": Risk("medium", reversible=True, blast_radius="user"),
        "summary": "Give {customer} ${amount} of store credit",
    },
    "reset_password": {"secret": "password"},
    "book_courier": {"tier": "auto", "summary": "Book a courier for order {order_id}"},
    # Nobody has classified this one, so it needs approval.
    "run_command": {},
}
# A gate gets these as coroutine functions, so that every suite runs both kinds of tool.
_ASYNC = ("email", "give_credit")


def functions(ledger):
    """Each tool as a plain function, by name. Its effects go to the ledger."""

    def search(query: str) -> list[str]:
        if query == "broken":
            raise RuntimeError("the index is down")
        return [f"about {query}"]

    def refund(order_id: str, amount: float) -> str:
        """Refund an order."""
        return _pay_back(ledger, order_id, amount)

    def email(text: str) -> str:
        ledger.add("email", text)
        if text == "timeout":
            raise TimeoutError
        return "sent"

    def suspend_user(user: str) -> str:
        ledger.add("suspend", user)
        return "suspended"

    def close_account(user: str) -> None:
        ledger.add("close", user)

    def get_order(order_id: str) -> str:
        return f"order {order_id} was delivered"

    def tag(labels: list[str], note: str = "") -> str:
        ledger.add("tag", labels)
        return "tagged"

    def give_credit(customer: str, amount: int) -> str:
        ledger.add("credit", customer, amount)
        return f"credited {amount}"

    def reset_password(user: str, password: str) -> str:
        ledger.add("password", user, password)
        return f"now {password}"

    def book_courier(order_id: str) -> None:
        raise OutcomeUnknown("The courier did not answer.")

    def run_command(command: str) -> None:
        ledger.add("command", command)

    return {name: function for name, function in locals().items() if name in RULES}


def _pay_back(ledger, order_id, amount, *note):
    """A test chooses what goes wrong by the order that it names."""
    if order_id == "declined":
        raise ToolError("the card was declined")
    ledger.add("refund", order_id, amount, *note)
    if order_id == "timeout":
        raise TimeoutError("no answer from the bank")
    if order_id == "crash":
        os.kill(os.getpid(), signal.SIGKILL)
    if order_id == "slow":
        eventually(lambda: ledger.released)
    return f"refunded {amount:g}"


def stock(gate, ledger, names=BASICS):
    plain = functions(ledger)
    for name in names:
        gate.tool(_as_async(plain[name]) if name in _ASYNC else plain[name], **RULES[name])
    return gate


def stock_detailed_refund(gate, ledger, **rules):
    """In place of `refund`, for the suites that need a choice and an optional argument."""

    @gate.tool(**RULES["refund"] | rules)
    def refund(
        order_id: str,
        amount: float,
        why: Literal["late", "broken"] = "late",
        note: str | None = None,
    ) -> str:
        """Refund an order."""
        return _pay_back(ledger, order_id, amount, *filter(None, [note]))


def _as_async(function):
    @wraps(function)
    async def tool(*arguments, **named):
        await asyncio.sleep(0)
        return function(*arguments, **named)

    return tool
