"""From a notice to the message that a channel is given."""

from collections.abc import Sequence

from sayso.cards.opinion import unquoted
from sayso.core.action import Action
from sayso.core.notices import Notice, NoticeType
from sayso.core.status import UNDECIDED, Status
from sayso.notify import Channel, Message
from sayso.notify.addresses import addressee
from sayso.service.actions import cards, lifecycle, queues
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.store.rows import skipping_damage

_NAMED_IN_DIGEST = 10


def still_asked(ctx: CommandContext, notice: Notice, ids: Sequence[str]) -> tuple[str, ...]:
    """The ids of the actions that still wait for the decision that the notice asks for."""
    if not notice.type.asks:
        return ()
    return tuple(id for id in ids if (action := _find(ctx, id)) and _stands(notice, action))


def _find(ctx: CommandContext, id: str) -> Action | None:
    with skipping_damage():
        return lifecycle.find(ctx, id)
    return None


def _stands(notice: Notice, action: Action) -> bool:
    if action.status is Status.UNKNOWN:
        return notice.type in (NoticeType.UNKNOWN, NoticeType.REASSIGNED)
    is_same = action.queue == notice.queue and notice.type is not NoticeType.UNKNOWN
    return is_same and action.status in UNDECIDED


def message(
    ctx: CommandContext,
    channel: Channel,
    notice: Notice,
    waiting: Sequence[str],
    receipt: str | None = None,
) -> Message:
    rules, is_digest = ctx.rules(notice.agent), len(notice.actions) > 1
    ids = waiting if is_digest and notice.type.asks else notice.actions
    actions = tuple(action for id in ids[:_NAMED_IN_DIGEST] if (action := _find(ctx, id)))
    card = None
    if actions and not is_digest:
        with skipping_damage():
            card = cards.for_channel(ctx, actions[0], notice.queue, channel.conversation)
    if not channel.conversation:
        actions = tuple(map(unquoted, actions))
    names = notice.to
    if (queue := rules.queues.get(notice.queue)) and queue.on_call and queue.owner in names:
        # The notice names the queue's fallback owner if the on-call schedule had not been read yet.
        names = (queues.owner(ctx, queue), *names)
    inbox_url = rules.settings.inbox_url or ctx.get(records.SERVED_AT.key(), str)
    return Message(
        id=notice.id,
        type=notice.type,
        queue=notice.queue,
        at=notice.at,
        now=ctx.now,
        to={name: addressee(rules.people, name) for name in names},
        actions=actions,
        count=max(len(notice.actions), 1),
        waiting=len(waiting),
        alert=notice.text,
        card=card,
        inbox_url=inbox_url and inbox_url.rstrip("/"),
        receipt=receipt,
    )
