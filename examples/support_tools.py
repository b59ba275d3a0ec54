"""The tools of the example agents. Their effects are lines of ledger.txt in the current folder."""

from sayso import Gate, ToolError

gate = Gate("support", version="v1")
ORDERS = {"88213": {"item": "espresso machine", "paid": 340.0, "status": "delivered"}}


def record(effect: str) -> str:
    with open("ledger.txt", "a") as ledger:
        print(effect, file=ledger)
    return effect


@gate.tool(read_only=True)
def find_order(order_id: str) -> dict:
    """Look up an order."""
    if order_id not in ORDERS:
        raise ToolError(f"There is no order {order_id}.")
    return ORDERS[order_id]


@gate.tool(
    tier="approve",
    human_only_if="args.amount > 500",
    summary="Refund ${amount} on order {order_id}",
)
def issue_refund(order_id: str, amount: float) -> str:
    """Refund an order, in dollars."""
    return record(f"Refunded ${amount:g} on order {order_id}.")


@gate.tool(tier="auto")
def send_receipt(order_id: str) -> str:
    """E-mail the customer a receipt for an order and its refunds."""
    return record(f"Sent the receipt for order {order_id}.")


@gate.tool(tier="human_only")
def close_account(user_id: str) -> None:
    """Close a customer's account for good."""
