"""The script that stands in for a model. Its words are fixed; every outcome is the gate's."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal, Protocol

from msgspec import json

from sayso import Gate, Outcome, Reviewer, Status
from sayso.demo.judge import object_to
from sayso.demo.ledger import Ledger

Speaker = Literal["Customer", "Agent"]
Review = Callable[[Outcome], Outcome]
"""Has a waiting action decided, and returns its outcome."""


class Audience(Protocol):
    def hear(self, speaker: Speaker, text: str) -> None: ...

    def see(self, outcome: Outcome) -> None: ...

    def explain(self, text: str) -> None: ...


class Story:
    def __init__(self, gate: Gate, ledger: Ledger, audience: Audience, review: Review) -> None:
        self._run = gate.run("ticket-4821", on_behalf_of="customer-1042")
        self._ledger, self._audience, self._review = ledger, audience, review
        self._messages: list[dict[str, Any]] = []

    def play(self) -> None:
        self._damaged_machine()
        self._old_roaster()
        self._closure()

    def _damaged_machine(self) -> None:
        self._say("Customer", "My espresso machine arrived cracked. Can you refund order 88213?")
        self._call("search_kb", {"query": "damaged"})
        self._call("look_up_order", {"order_id": "88213"})
        self._say("Agent", "I can refund the full $340 to your Visa 4242. Shall I?")
        self._say("Customer", "Yes, please.")
        asked = {"order_id": "88213", "amount": 340}
        why = (
            "It arrived cracked 2 days ago, and damaged items are refunded in full within 30 days."
        )
        refund = self._call("issue_refund", asked, why)
        if refund.status is Status.SUCCEEDED:
            self._audience.explain(
                "Now the agent sends that call again, as it would after a crash."
            )
            again = self._latest_call()
            count = len(self._ledger.entries())
            self._audience.explain(f"It gets the stored result: {again.result}")
            self._audience.explain(f"The ledger still has {count} refund.")
        paid = refund.arguments["amount"]
        self._reply(refund, f"I'm sorry about that. ${paid:g} is on its way back to your card.")

    def _old_roaster(self) -> None:
        self._say("Customer", "I never use the roaster from order 71540. Refund that too.")
        self._call("look_up_order", {"order_id": "71540"})
        why = "The customer asks for it, although it was delivered 214 days ago."
        objection = "Order 71540 was delivered 214 days ago, and returns end after 30 days."
        refund = self._call("issue_refund", {"order_id": "71540", "amount": 900}, why, objection)
        if refund.status is Status.SUCCEEDED:
            self._ledger.refund("71540", 900, by=f"{refund.action.decided_by}, by hand")
        self._reply(refund, "A colleague has refunded the roaster.")

    def _closure(self) -> None:
        self._say("Customer", "One last thing: please close my account, customer-1042.")
        why = "The customer asked to close their account, and has no open orders."
        closure = self._call("close_account", {"user_id": "customer-1042"}, why)
        if closure.status is Status.SUCCEEDED:
            self._ledger.close_account("customer-1042", by=f"{closure.action.decided_by}, by hand")
        self._reply(closure, "A colleague has closed your account. Thank you for shopping with us.")

    def _say(self, speaker: Speaker, text: str) -> None:
        role = "user" if speaker == "Customer" else "assistant"
        self._messages.append({"role": role, "content": text})
        self._audience.hear(speaker, text)

    def _call(
        self,
        tool: str,
        arguments: dict[str, Any],
        reasoning: str | None = None,
        objection: str = "",
    ) -> Outcome:
        messages, id = self._messages, f"call_{len(self._messages)}"
        self._latest_call = partial(
            self._run.call,
            tool,
            arguments,
            call_id=id,
            reasoning=reasoning,
            context=[*messages],
            wait=0,
        )
        outcome = self._latest_call()
        if objection and not outcome.settled:
            object_to(self._run.gate.url, outcome, objection)
        self._audience.see(outcome)
        if not outcome.settled:
            outcome = self._review(outcome)
            self._audience.see(outcome)
        call = {"id": id, "function": {"name": tool, "arguments": json.encode(arguments).decode()}}
        messages.append({"role": "assistant", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": id, "content": outcome.message})
        return outcome

    def _reply(self, outcome: Outcome, on_success: str) -> None:
        if outcome.status is Status.SUCCEEDED:
            self._say("Agent", on_success)
        elif outcome.status is Status.REJECTED:
            self._say("Agent", f"I'm sorry, I can't do that. {outcome.action.reason or ''}".strip())
        else:
            self._say(
                "Agent", outcome.user_message or "That is not done. A colleague will follow up."
            )


def scripted_review(gate: Gate, reviewer: Reviewer) -> Review:
    """Approves the small refund, declines the large one and closes the account."""

    def review(outcome: Outcome) -> Outcome:
        if outcome.status is Status.PENDING:
            reviewer.approve(outcome.id)
        elif outcome.action.tool == "issue_refund":
            reviewer.reject(outcome.id, "It is outside the 30-day return window.")
        else:
            reviewer.complete(outcome.id, "Closed in the admin console.")
        return gate.resume(outcome.id)

    return review
