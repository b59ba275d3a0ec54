"""From a notice to the message that a channel is given."""

from collections.abc import Sequence

from sayso.cards.opinion import unquoted
from sayso.core.action import Action
from sayso.core.notices import Notice, NoticeType
from sayso.core.principal import Principal, Role
from sayso.core.status import UNDECIDED, Status
from sayso.notify import Channel, Message
from sayso.policy.model import Person
from sayso.service.accounts import directories, people, permissions
from sayso.service.actions import cards, lifecycle, queues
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
    return is_same and action.status in UNDECIDED and not action.awaits_requester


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
    return Message(
        id=notice.id,
        type=notice.type,
        queue=notice.queue,
        at=notice.at,
        now=ctx.now,
        to=_addressees(ctx, notice, actions),
        actions=actions,
        count=max(len(notice.actions), 1),
        waiting=len(waiting),
        alert=notice.text,
        card=card,
        inbox_url=ctx.inbox_url(rules),
        receipt=receipt,
        reached=notice.reached,
    )


def _addressees(
    ctx: CommandContext, notice: Notice, actions: tuple[Action, ...]
) -> dict[str, Person]:
    """Worked out at each try, so that nobody is sent a call that they may no longer decide."""
    rules = ctx.rules_for(actions[0]) if actions else ctx.rules(notice.agent)
    directory, names, owner = directories.under(ctx, rules), notice.to, None
    if queue := rules.queues.get(notice.queue):
        owner = directory.spelling(queues.owner(ctx, queue))
        if queue.owner in names:
            # The notice names the fallback owner if the on-call schedule had not been read yet.
            names = (owner, *names)
        if notice.type is NoticeType.WAITING:
            # The fallback owner rests while someone else is on call, unless named as a reviewer.
            resting = {directory.spelling(queue.owner)} - {*directory.members(queue.reviewers)}
            asked = directory.reviewers(notice.queue, notice.tenant)
            names += tuple(one for one in asked if one not in resting)

    def is_entitled(name: str) -> bool:
        person = people.current(ctx, Principal(name, Role.REVIEWER))
        if person is None or not person.reaches(notice.tenant):
            return False
        here = [action for action in actions if action.queue == notice.queue]
        if not here:
            return name == owner or permissions.reviews(ctx, rules, person, notice.queue)
        return all(permissions.may_decide(ctx, person, action) for action in here)

    def entitled(meant: tuple[str, ...]) -> dict[str, Person]:
        return {name: one for name, one in directory.addressees(meant).items() if is_entitled(name)}

    return entitled(names) or entitled((owner,) if owner else ())
