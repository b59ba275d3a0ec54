"""Put an action before a person: its owner, its deadline and its next escalation."""

from typing import Any

from msgspec import Struct

from sayso.core.durations import seconds
from sayso.policy.model import Queue
from sayso.policy.rulebook import DAY, HOLD_AFTER, HOLDING_MESSAGE, Rulebook
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext

UNDEFINED = Queue(owner="")


class OnCallNow(Struct, frozen=True):
    name: str
    until: float


def owner(ctx: CommandContext, queue: Queue) -> str:
    if queue.on_call:
        found = ctx.get(records.ON_CALL.named(queue.on_call.schedule), OnCallNow)
        if found and found.until > ctx.now:
            return found.name
    return queue.owner


def asking(
    ctx: CommandContext,
    rules: Rulebook,
    names: tuple[str, ...],
    timeout: float | None,
    *,
    hand_off: bool = False,
) -> dict[str, Any]:
    """The fields of an action that starts to wait in the first queue. `timeout` is its tool's."""
    queue = rules.queues.get(names[0], UNDEFINED)
    if timeout is None:
        timeout = DAY if hand_off else seconds(queue.timeout) if queue.timeout else rules.timeout
    return {
        "approver": None,
        "queue": names[0],
        "other_queues": names[1:],
        "owner": owner(ctx, queue) or None,
        "approvals_needed": 1 if hand_off else rules.approvals(names),
        "notifies": bool(queue.notify),
        "asked_at": ctx.now,
        "deadline": ctx.now + timeout,
        "escalations": 0,
        "escalates_at": escalation_time(queue, ctx.now, 0),
        "holding_message": queue.holding_message or HOLDING_MESSAGE,
        "hold_after": seconds(queue.hold_after) if queue.hold_after else HOLD_AFTER,
    }


def asking_requester(ctx: CommandContext, rules: Rulebook, timeout: float | None) -> dict[str, Any]:
    """What changes if it waits for the requester. Its queue stays, for whatever needs staff."""
    return {
        "approver": "requester",
        "deadline": ctx.now + (timeout or rules.timeout),
        "escalates_at": None,
        "holding_message": "Please confirm this, and I will go ahead.",
        "hold_after": 0,
    }


def escalation_time(queue: Queue, asked_at: float, step: int) -> float | None:
    return asked_at + seconds(queue.escalate[step].after) if step < len(queue.escalate) else None
