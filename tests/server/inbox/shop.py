"""A small shop's agent, with one action of every kind that the inbox shows."""

import difflib
from typing import Literal

from pydantic import BaseModel, Field

from sayso import Gate, Reviewer, Risk
from sayso.agent.stager import Staged
from sayso.core.errors import OutcomeUnknown

POLICY = """
[tools.issue_refund]
queue = "payments"

[tools.wire_money]
queue = "treasury"

[queues.default]
owner = "support-lead"
reviewers = ["*"]

[queues.payments]
owner = "support-lead"
reviewers = ["billing"]
timeout = "30m"
self_approval = false
escalate = [{ after = "15m", to = ["finance"] }]

[queues.treasury]
owner = "billing"
reviewers = ["support-lead", "finance"]
approvals = 2
timeout = "4h"
"""
CHAT = [
    {"role": "system", "content": "You are the support agent of a kitchenware shop."},
    {"role": "user", "content": "My espresso machine arrived with a cracked tank. Order 88213."},
    {
        "role": "assistant",
        "tool_calls": [
            {"id": "c1", "function": {"name": "get_order", "arguments": '{"order_id": "88213"}'}}
        ],
    },
    {"role": "tool", "tool_call_id": "c1", "content": '{"total": 340, "status": "delivered"}'},
    {
        "role": "assistant",
        "content": "I'm sorry about that. Would you like a new one, or a refund?",
    },
    {"role": "user", "content": "A refund, please."},
]
UNDOABLE = Risk("medium", reversible=True, blast_radius="user")


class Line(BaseModel):
    sku: str
    quantity: int = Field(ge=1)


class Address(BaseModel):
    street: str
    city: str
    floor: int | None = None


def _stage_text(path: str, text: str):
    old = "Returns\n\nItems can be returned within 14 days.\nRefunds take up to a week.\n"
    lines = difflib.unified_diff(old.splitlines(True), text.splitlines(True), path, path)
    return Staged("saved", diff="".join(lines))


def _stage_price(sku: str, price: float):
    row = {"sku": sku, "name": "Burr grinder", "price": 129}
    return Staged("saved", before=[row], after=[{**row, "price": price}])


class Shop:
    def __init__(self, url, clock=None):
        self.gate = gate = Gate("support", "v12", url=url, clock=clock)
        self.ledger = ledger = []
        self.reviewer = lambda name: Reviewer(name, url=url, clock=clock)

        @gate.tool(read_only=True)
        def get_order(order_id: str):
            return {"total": 340, "status": "delivered"}

        @gate.tool(
            risk=Risk("high"),
            human_only_if="args.amount > 500",
            summary="Refund ${amount} on order {order_id}",
        )
        def issue_refund(
            amount: float, order_id: str, method: Literal["card", "store credit"] = "card"
        ):
            """Send money back to the customer."""
            ledger.append(("refund", order_id, amount))
            return "refunded"

        @gate.tool(risk=UNDOABLE, summary="Give {customer} ${amount} of store credit")
        def give_credit(customer: str, amount: int):
            ledger.append(("credit", customer, amount))

        @gate.tool(risk=Risk("high"), summary="E-mail {to}: {subject}")
        def send_email(to: list[str], subject: str, body: str):
            ledger.append(("email", to, subject, body))

        @gate.tool(risk=UNDOABLE, summary="Ship a replacement to {address.city}")
        def ship(lines: list[Line], address: Address, express: bool = False):
            ledger.append(("ship", lines, address, express))

        @gate.tool(tier="human_only", summary="Close the account of {user_id}")
        def close_account(user_id: str): ...

        @gate.tool(secret=["pin"], summary="Wire ${amount:,} to {payee}")
        def wire_money(payee: str, amount: int, pin: str):
            ledger.append(("wire", payee, amount, pin))

        @gate.tool
        def run_command(command: str):
            ledger.append(("command", command))

        @gate.tool(tier="auto", summary="Book a courier for order {order_id}")
        def book_courier(order_id: str):
            raise OutcomeUnknown("the courier's API timed out")

        @gate.tool(shadow=_stage_text, summary="Rewrite the help page {path}")
        def write_page(path: str, text: str):
            ledger.append(("page", path))

        @gate.tool(shadow=_stage_price, summary="Set the price of {sku} to ${price}")
        def set_price(sku: str, price: float):
            ledger.append(("price", sku, price))

    def call(self, tool, arguments, run="ticket-88213", **options):
        run = self.gate.run(run) if isinstance(run, str) else run
        return run.call(tool, arguments, wait=0, **options).id

    def refund(self, amount=340, order_id="88213", **options):
        return self.call("issue_refund", {"order_id": order_id, "amount": amount}, **options)

    def credit(self, number):
        arguments = {"customer": f"customer {number}", "amount": 15}
        return self.call("give_credit", arguments, f"ticket-{number}")

    def shipment(self):
        lines = [{"sku": "KETTLE-2", "quantity": 1}, {"sku": "FILTER-6", "quantity": 2}]
        address = {"street": "12 Mill Lane", "city": "Leeds"}
        return self.call("ship", {"lines": lines, "address": address}, "ticket-88240")

    def wire(self):
        arguments = {"payee": "the packaging supplier", "amount": 12400, "pin": "pin-73914"}
        told = [{"role": "user", "content": "Pay the invoice. Use pin-73914."}]
        return self.call("wire_money", arguments, "invoice-512", context=told)

    def plan(self):
        mail = {
            "to": ["customer@example.com"],
            "subject": "Your refund",
            "body": "It is on its way.",
        }
        steps = [
            {
                "name": "issue_refund",
                "arguments": {"order_id": "88307"},
                "open": {"amount": {"maximum": 90}},
            },
            {"name": "give_credit", "arguments": {"customer": "customer 4471", "amount": 10}},
            {"name": "send_email", "arguments": mail},
            {"name": "close_account", "arguments": {"user_id": "customer 4471"}},
        ]
        return self.gate.run("ticket-88307").propose_plan(steps, wait=0).id

    def staged(self):
        text = "Returns\n\nItems can be returned within 30 days.\nRefunds take up to a week.\n"
        return [
            self.call("write_page", {"path": "returns.md", "text": text}, "spring-sale"),
            self.call("set_price", {"sku": "GRIND-1", "price": 99}, "spring-sale"),
        ]

    def question(self, options=("Replace it", "Refund it")):
        asked = "The warranty ended last week. What should I offer?"
        return self.gate.run("ticket-88251").ask(asked, options, wait=0).id

    def one_of_each(self):
        self.call("get_order", {"order_id": "88213"})
        reasoning = (
            "The machine arrived cracked, within the return window. The customer chose a refund."
        )
        page, price = self.staged()
        return {
            "refund": self.refund(reasoning=reasoning, context=CHAT),
            "shipment": self.shipment(),
            "credit": self.credit(88262),
            "plan": self.plan(),
            "page": page,
            "price": price,
            "wire": self.wire(),
            "question": self.question(),
            "hand_off": self.call("close_account", {"user_id": "customer 2210"}, "ticket-88190"),
            "unknown": self.call("book_courier", {"order_id": "88102"}, "ticket-88102"),
        }
