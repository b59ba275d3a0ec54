"""One decision for a whole plan. The reviewer here is scripted: it strikes one step."""

import tempfile

from sayso import Gate, Reviewer

with tempfile.TemporaryDirectory() as folder:
    gate = Gate("support", url=f"{folder}/sayso.db")

    @gate.tool(summary="Refund ${amount} on order {order_id}")
    def issue_refund(order_id: str, amount: float) -> str:
        return f"Refunded ${amount:g} on order {order_id}."

    run = gate.run("recall-17")
    steps = [
        {"name": "issue_refund", "arguments": {"order_id": order, "amount": 40}}
        for order in ("101", "102", "103", "104", "105")
    ]
    plan = run.propose_plan(steps, reasoning="All five kettles are in the recall.", wait=0)
    Reviewer("support-lead", url=gate.url).approve_plan(plan.id, strike=[4])

    for step in steps:
        outcome = run.call(step["name"], step["arguments"], wait=0)
        print(outcome.status, "-", outcome.action.summary)
