"""A Temporal workflow that waits for days until a person decides, and then refunds once.

    temporal server start-dev
    python examples/temporal_refund.py
    temporal workflow start --task-queue refunds --type Refund --workflow-id ticket-1 \\
        --input '"88213"' --input 340
    sayso review
"""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from sayso import Gate, ToolContext

gate = Gate("refunds")
POLL = timedelta(seconds=float(os.environ.get("POLL_SECONDS", 30)))


@gate.tool(timeout="7d", idempotent=True, summary="Refund ${amount} on order {order_id}")
def refund(order_id: str, amount: int, context: ToolContext) -> str:
    # A payment provider would take the action's id as its idempotency key.
    print(f"Refunding ${amount} on {order_id} under the key {context.action_id}", flush=True)
    return f"Refunded ${amount}."


@activity.defn
def refund_once_approved(order_id: str, amount: int) -> str:
    info = activity.info()
    # Every attempt of an activity has the same ids, so each finds the same action.
    call_id = f"{info.workflow_run_id}/{info.activity_id}"
    arguments = {"order_id": order_id, "amount": amount}
    outcome = gate.run(info.workflow_id).call("refund", arguments, call_id=call_id, wait=0)
    if outcome.retryable or not outcome.settled:
        raise ApplicationError(outcome.message, type=outcome.code)
    return outcome.message


@workflow.defn
class Refund:
    @workflow.run
    async def run(self, order_id: str, amount: int) -> str:
        # Temporal keeps the wait between attempts, so no process has to stay up for it.
        return await workflow.execute_activity(
            refund_once_approved,
            args=[order_id, amount],
            start_to_close_timeout=timedelta(minutes=1),
            retry_policy=RetryPolicy(initial_interval=POLL, backoff_coefficient=1),
        )


async def main() -> None:
    client = await Client.connect(os.environ.get("TEMPORAL_ADDRESS", "localhost:7233"))
    await Worker(
        client,
        task_queue="refunds",
        workflows=[Refund],
        activities=[refund_once_approved],
        activity_executor=ThreadPoolExecutor(100),
        # The sandbox would import this file again, and with it make another gate.
        workflow_runner=UnsandboxedWorkflowRunner(),
    ).run()


if __name__ == "__main__":
    asyncio.run(main())
