"""A Celery task that comes back until a person decides, and then refunds once.

export CELERY_BROKER_URL=redis://localhost
celery --workdir examples -A celery_refund worker
celery --workdir examples -A celery_refund call refund --args '["ticket-1", "88213", 340]'
sayso review
"""

import os

from celery import Celery, Task

from sayso import Gate

app = Celery("refunds")
gate = Gate("refunds")
POLL = float(os.environ.get("POLL_SECONDS", 30))


@gate.tool(timeout="7d", summary="Refund ${amount} on order {order_id}")
def refund(order_id: str, amount: int) -> str:
    print(f"Refunding ${amount} on {order_id}", flush=True)
    return f"Refunded ${amount}."


@app.task(name="refund", bind=True, acks_late=True, max_retries=None)
def refund_once_approved(task: Task, ticket: str, order_id: str, amount: int) -> str:
    # A task keeps its id through retries and redeliveries, so each finds the same action.
    arguments = {"order_id": order_id, "amount": amount}
    outcome = gate.run(ticket).call("refund", arguments, call_id=task.request.id, wait=0)
    if outcome.retryable or not outcome.settled:
        raise task.retry(countdown=POLL)
    return outcome.message
