"""The support agent's tools, gated as any application's would be."""

from typing import Any

from sayso import Gate, ToolError
from sayso.demo.ledger import Ledger

_ARTICLES = (
    "Damaged items: refund in full within 30 days of delivery. No return is needed.",
    "Change of mind: returns are accepted within 30 days of delivery.",
    "Closing an account erases its order history, and cannot be undone.",
)


def support_gate(url: str, ledger: Ledger) -> Gate:
    gate = Gate("support-demo", version="scripted", url=url)

    @gate.tool(read_only=True, summary="Search the help centre for “{query}”")
    def search_kb(query: str) -> list[str]:
        """Find help articles."""
        return [text for text in _ARTICLES if query.lower() in text.lower()]

    @gate.tool(read_only=True, summary="Look up order {order_id}")
    def look_up_order(order_id: str) -> dict[str, Any]:
        """Read an order."""
        if order := ledger.order(order_id):
            return order
        raise ToolError(f"There is no order {order_id}.")

    def refundable(order_id: str, amount: float) -> None:
        order = ledger.order(order_id)
        if order is None or not 0 < amount <= order["total"]:
            raise ToolError(f"Order {order_id} cannot be refunded ${amount:g}.")

    @gate.tool(
        tier="approve",
        human_only_if="args.amount > 500",
        summary="Refund ${amount} on order {order_id}",
        check=refundable,
    )
    def issue_refund(order_id: str, amount: float) -> str:
        """Send money back to the customer's card."""
        ledger.refund(order_id, amount, by="the agent, once approved")
        return f"Refunded ${amount:g}."

    @gate.tool(tier="human_only", summary="Close the account {user_id}")
    def close_account(user_id: str) -> None:
        """Close a customer's account for good."""
        ledger.close_account(user_id, by="the agent")

    return gate
