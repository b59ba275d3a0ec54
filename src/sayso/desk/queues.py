"""Put an action before a person: its owner, its deadline and its next escalation."""

from typing import TYPE_CHECKING, Any

from sayso.core.durations import seconds
from sayso.desk import state
from sayso.policy.model import Queue
from sayso.policy.rulebook import DAY, HOLD_AFTER, HOLDING_MESSAGE, Rulebook

if TYPE_CHECKING:
    from sayso.desk.work import Work

_UNDEFINED = Queue(owner="")


def owner(work: "Work", queue: Queue) -> str:
    if queue.on_call:
        found = work.unit.get(state.on_call_key(queue.on_call.schedule), state.OnCallNow)
        if found and found.until > work.now:
            return found.name
    return queue.owner


def asking(
    work: "Work", rules: Rulebook, name: str, timeout: float | None, *, hand_off: bool = False
) -> dict[str, Any]:
    """The fields of an action that starts to wait now. `timeout` is the tool's own."""
    queue = rules.queues.get(name, _UNDEFINED)
    if timeout is None:
        timeout = DAY if hand_off else seconds(queue.timeout) if queue.timeout else rules.timeout
    return {
        "queue": name,
        "owner": owner(work, queue) or None,
        "approvals_needed": 1 if hand_off else queue.approvals,
        "notifies": bool(queue.notify),
        "asked_at": work.now,
        "deadline": work.now + timeout,
        "escalations": 0,
        "escalates_at": escalation_time(queue, work.now, 0),
        "holding_message": queue.holding_message or HOLDING_MESSAGE,
        "hold_after": seconds(queue.hold_after) if queue.hold_after else HOLD_AFTER,
    }


def escalation_time(queue: Queue, asked_at: float, step: int) -> float | None:
    return asked_at + seconds(queue.escalate[step].after) if step < len(queue.escalate) else None


def approvals(rules: Rulebook, name: str) -> int:
    return rules.queues.get(name, _UNDEFINED).approvals
