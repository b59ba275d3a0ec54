"""Which changes reach which people. Notices go into the outbox, in the commit of the change."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from sayso.core.action import Action, Kind
from sayso.core.ids import new_number, new_token
from sayso.core.notices import Notice, NoticeType
from sayso.core.status import NEEDS_PERSON, UNDECIDED, Code, Status
from sayso.core.transitions import Move
from sayso.desk import queues, state

if TYPE_CHECKING:
    from sayso.desk.work import Work

_BY_MOVE = {
    Move.ESCALATE: NoticeType.ESCALATED,
    Move.REASSIGN: NoticeType.REASSIGNED,
    Move.LOSE: NoticeType.UNKNOWN,
    Move.BLOCK: NoticeType.BLOCKED,
}


def announce(work: "Work", before: Action | None, action: Action, move: Move) -> None:
    if action.queue in work.rules(action.agent).queues and (type := _type(before, action, move)):
        notify(work, action, type)
        if before and before.queue != action.queue:
            notify(work, before, NoticeType.DECIDED)


def _type(before: Action | None, action: Action, move: Move) -> NoticeType | None:
    if move in _BY_MOVE:
        return _BY_MOVE[move]
    if action.code is Code.APPROVAL_STALE:
        return None if action.kind is Kind.PLAN else NoticeType.STALE
    if move is Move.EXPIRE:
        return NoticeType.EXPIRED
    waited = before is not None and before.status in NEEDS_PERSON
    if action.status in UNDECIDED:
        return None if waited else NoticeType.WAITING
    if waited:
        return NoticeType.DECIDED
    risk, ran = action.risk, action.status in (Status.SUCCEEDED, Status.FAILED)
    return NoticeType.FINISHED if ran and risk and risk.low_impact and not risk.reversible else None


def notify(work: "Work", action: Action, type: NoticeType) -> None:
    queue = work.rules(action.agent).queues.get(action.queue)
    if queue is None:
        return
    steps = queue.escalate[: action.escalations]
    to: tuple[str, ...] = (action.owner or queues.owner(work, queue),)
    channels = queue.notify
    if type is NoticeType.WAITING:
        to = (*to, *(name for name in queue.reviewers if name != "*"))
    elif type is NoticeType.ESCALATED:
        to, channels = steps[-1].to or to, steps[-1].notify or channels
    elif type in (NoticeType.DECIDED, NoticeType.EXPIRED):
        # Every channel that was told of the wait hears of its end.
        channels = (*channels, *(channel for step in steps for channel in step.notify))
    post(work, type, channels, action.agent, action.queue, to, action=action.id)


def post(
    work: "Work",
    type: NoticeType,
    channels: Iterable[str],
    agent: str,
    queue: str,
    to: Iterable[str],
    *,
    action: str | None = None,
    text: str | None = None,
) -> None:
    people = tuple(dict.fromkeys(to))
    for channel in dict.fromkeys(channels):
        id = f"msg_{new_number():016x}{new_token()[:8]}"
        notice = Notice(id, type, channel, agent, queue, people, work.now, action, text)
        work.unit.put(state.outbox_prefix(channel) + id, notice)
