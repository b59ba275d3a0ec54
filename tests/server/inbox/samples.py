"""One action of every kind that the inbox shows."""

import difflib

from pydantic import BaseModel, Field

from sayso import Risk
from sayso.agent.previews import Staged
from tests.shop import Shop
from tests.shop.tools import RULES, stock, stock_detailed_refund

POLICY = """
[tools.refund]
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


class InboxShop(Shop):
    """The methods that make a sample return its action's id, which is what a page is asked by."""

    def stock(self, gate):
        ledger, undoable = self.ledger, RULES["give_credit"]["risk"]
        shared = ("get_order", "give_credit", "close_account", "run_command", "book_courier")
        stock(gate, ledger, shared)
        stock_detailed_refund(gate, ledger)

        @gate.tool(risk=Risk("high"), summary="E-mail {to}: {subject}")
        def send_email(to: list[str], subject: str, body: str):
            ledger.add("email", to, subject, body)

        @gate.tool(risk=undoable, summary="Ship a replacement to {address.city}")
        def ship(lines: list[Line], address: Address, express: bool = False):
            ledger.add("ship", [line.sku for line in lines], address.city, express)

        @gate.tool(secret=["pin"], summary="Wire ${amount:,} to {payee}")
        def wire_money(payee: str, amount: int, pin: str):
            ledger.add("wire", payee, amount, pin)

        @gate.tool(shadow=_stage_text, summary="Rewrite the help page {path}")
        def write_page(path: str, text: str):
            ledger.add("page", path)

        @gate.tool(shadow=_stage_price, summary="Set the price of {sku} to ${price}")
        def set_price(sku: str, price: float):
            ledger.add("price", sku, price)

    def credit(self, number):
        arguments = {"customer": f"customer {number}", "amount": 15}
        return self.call("give_credit", arguments, run=f"ticket-{number}").id

    def shipment(self):
        lines = [{"sku": "KETTLE-2", "quantity": 1}, {"sku": "FILTER-6", "quantity": 2}]
        address = {"street": "12 Mill Lane", "city": "Leeds"}
        return self.call("ship", {"lines": lines, "address": address}, run="ticket-88240").id

    def wire(self):
        arguments = {"payee": "the packaging supplier", "amount": 12400, "pin": "pin-73914"}
        told = [{"role": "user", "content": "Pay the invoice. Use pin-73914."}]
        return self.call("wire_money", arguments, run="invoice-512", context=told).id

    def plan(self):
        mail = {
            "to": ["customer@example.com"],
            "subject": "Your refund",
            "body": "It is on its way.",
        }
        steps = [
            {
                "name": "refund",
                "arguments": {"order_id": "88307"},
                "open": {"amount": {"maximum": 90}},
            },
            {"name": "give_credit", "arguments": {"customer": "customer 4471", "amount": 10}},
            {"name": "send_email", "arguments": mail},
            {"name": "close_account", "arguments": {"user": "customer 4471"}},
        ]
        return self.gate.run("ticket-88307").propose_plan(steps, wait=0).id

    def staged(self):
        text = "Returns\n\nItems can be returned within 30 days.\nRefunds take up to a week.\n"
        return [
            self.call("write_page", {"path": "returns.md", "text": text}, run="spring-sale").id,
            self.call("set_price", {"sku": "GRIND-1", "price": 99}, run="spring-sale").id,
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
            "refund": self.refund(reasoning=reasoning, context=CHAT).id,
            "shipment": self.shipment(),
            "credit": self.credit(88262),
            "plan": self.plan(),
            "page": page,
            "price": price,
            "wire": self.wire(),
            "question": self.question(),
            "hand_off": self.call(
                "close_account", {"user": "customer 2210"}, run="ticket-88190"
            ).id,
            "unknown": self.call("book_courier", {"order_id": "88102"}, run="ticket-88102").id,
        }
