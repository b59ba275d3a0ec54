"""Which changes reach which people. Notices go into the outbox, in the commit of the change."""

from collections.abc import Iterable

from sayso.core.action import Action, Kind
from sayso.core.ids import action_id, new_number, new_token
from sayso.core.notices import Notice, NoticeType
from sayso.core.status import NEEDS_PERSON, UNDECIDED, Code, Status
from sayso.core.transitions import Move
from sayso.service.actions import queues
from sayso.service.delivery import outbox
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext

_BY_MOVE = {
    Move.ESCALATE: NoticeType.ESCALATED,
    Move.REASSIGN: NoticeType.REASSIGNED,
    Move.LOSE: NoticeType.UNKNOWN,
    Move.BLOCK: NoticeType.BLOCKED,
    Move.EXPIRE: NoticeType.EXPIRED,
}


def announce(ctx: CommandContext, before: Action | None, action: Action, move: Move) -> None:
    if action.approver and _is_between_app_and_customer(before, action, move):
        return
    left = None
    if before and before.queue != action.queue and before.status in UNDECIDED:
        left = before  # An edit moved it, so its new queue has not heard of it.
    type = _type(None if left else before, action, move)
    if not ((type or left) and ctx.controls.latest_policy):
        return  # Only a policy can give a queue a channel.
    told = before is not None and (before.notifies or before.escalations)
    if not (told or action.queue in ctx.rules_for(action).queues):
        return
    if left:
        notify(ctx, left, NoticeType.CHANGED if action.status in UNDECIDED else NoticeType.DECIDED)
    if type:
        notify(ctx, action, type)


def _is_between_app_and_customer(before: Action | None, action: Action, move: Move) -> bool:
    """Staff hear only of an unknown outcome, and of trouble with a call that they approved."""
    if action.awaits_requester or (before and before.awaits_requester):
        return True
    return not (action.votes or move is Move.LOSE or (before and before.status is Status.UNKNOWN))


def _type(before: Action | None, action: Action, move: Move) -> NoticeType | None:
    if move in _BY_MOVE:
        if action.code is Code.APPROVAL_STALE:
            return None if action.kind is Kind.PLAN else NoticeType.STALE
        return _BY_MOVE[move]
    waited = before is not None and before.status in NEEDS_PERSON
    if action.status in UNDECIDED:
        return NoticeType.CHANGED if waited else NoticeType.WAITING
    if waited:
        return NoticeType.DECIDED
    if action.risk and action.risk.low_impact and not action.risk.reversible:
        # An engine may try a call again every few seconds.
        fails_again = action.retryable and action.attempts > 1
        has_ended = action.status in (Status.SUCCEEDED, Status.FAILED) and not fails_again
        return NoticeType.FINISHED if has_ended else None
    return None


def notify(ctx: CommandContext, action: Action, type: NoticeType) -> None:
    queue = ctx.rules_for(action).queues.get(action.queue, queues.UNDEFINED)
    steps, channels, boxes = queue.escalate[: action.escalations], queue.notify, []
    if type is NoticeType.ESCALATED:
        channels = steps[-1].notify or channels
    elif type.revises:
        # Every channel that was told of the wait hears what became of it, even one that the policy
        # has dropped from the queue since.
        for step in steps:
            channels += step.notify
        mentions = ctx.get(records.MENTIONS.key(action.id), outbox.Mentions, rare=not channels)
        boxes = [box for box, _ in mentions or ()]
    if not (channels or boxes):
        return
    to: tuple[str, ...] = (action.owner or queues.owner(ctx, queue),)
    if type is NoticeType.ESCALATED:
        to = steps[-1].to or to
    boxes = [*(outbox.of(ctx, action.agent, channel) for channel in channels), *boxes]
    _post(ctx, boxes, type, action, to)


def alert(ctx: CommandContext, action: Action, text: str) -> None:
    """Tell the owner of an action's queue something that is about no single action."""
    if queue := ctx.rules_for(action).queues.get(action.queue):
        boxes = [outbox.of(ctx, action.agent, channel) for channel in queue.notify]
        _post(ctx, boxes, NoticeType.ALERT, action, [queues.owner(ctx, queue)], text)


def _post(
    ctx: CommandContext,
    boxes: list[outbox.Outbox],
    type: NoticeType,
    action: Action,
    to: Iterable[str],
    alert: str | None = None,
) -> None:
    people, now = tuple(filter(None, dict.fromkeys(to))), ctx.store.now()
    ids = () if alert else (action.id,)
    # An action's notices are ordered by its own events, which no machine's clock can upset.
    place = action_id(new_number(now)) if alert else f"{action.id}/{action.event_count:09d}"
    for box in dict.fromkeys(boxes):
        id = f"msg_{new_number(now):016x}{new_token()[:8]}"
        notice = Notice(
            id,
            type,
            box.channel,
            action.agent,
            action.queue,
            people,
            ctx.now,
            ids,
            alert,
            tenant=action.run.tenant,
        )
        ctx.put(f"{box.prefix}{place}/{id}", notice)
        ctx.posted = True
