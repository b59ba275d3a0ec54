"""Turn a click in Slack into a decision by the person that it maps to."""

import logging
from collections.abc import Callable
from typing import Any

from sayso.cards.card import Card, Offer
from sayso.cards.status_words import standing
from sayso.core.action import Action
from sayso.core.errors import Conflict, Forbidden, SaysoError, UsageError
from sayso.core.principal import Principal, Role
from sayso.core.status import NEEDS_PERSON
from sayso.core.text import one_line
from sayso.notify.channel import DeliveryError
from sayso.notify.channel_checks import build
from sayso.notify.slack import blocks, forms, interactions
from sayso.notify.slack.channel import SKEW, Slack
from sayso.notify.slack.interactions import Click
from sayso.requests.actions import GetAction
from sayso.requests.decisions import Approve, Complete, Decision, Reject, Resolve
from sayso.service.accounts import directories, people, permissions
from sayso.service.actions import cards
from sayso.service.delivery import outbox
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext

IsSender = Callable[[Slack], bool]
"""Whether an interaction came from this channel's app."""

# Slack shows an error unless it is answered within three seconds.
_FORM_TIMEOUT = 2.5
log = logging.getLogger("sayso")


def channels(ctx: CommandContext, agent: str | None = None) -> list[Slack]:
    """The Slack channels that this process can use: those of one agent's rules, or all."""
    found = []
    for box in outbox.in_force(ctx):
        table = box.table(ctx) or {}
        if table.get("kind") == "slack" and (agent is None or box.agent in (None, agent)):
            try:
                channel = build(box.channel, table)
            except DeliveryError:
                continue
            assert isinstance(channel, Slack)
            found.append(channel)
    return found


def answer(engine: Engine, payload: Any, is_sender: IsSender) -> dict[str, Any] | None:
    """Act on an authenticated payload. Returns the body of its acknowledgement."""
    click = interactions.read(payload)
    if click is None:
        return None
    action = engine.ask(GetAction(click.action))
    ctx = engine.scratch()
    # An app that one agent's own policy names has no say over another agent's calls.
    channel = next(filter(is_sender, channels(ctx, action.agent)), None)
    if channel is None:
        raise Forbidden(f"This Slack app is not a channel of {action.agent}.")
    if not engine.commit(_is_new, click):
        raise Conflict("This interaction was received before.")
    card = cards.for_channel(ctx, action, action.queue)
    try:
        theirs = engine.acting_as(_person(ctx, action, click.user))
        permissions.require_decider(theirs.scratch(), action)
        _require_current(card, click)
        # A warning can arise after the message was posted. The form then shows it first.
        informed = not blocks.warnings_of(card) or click.warnings == blocks.warnings_digest(card)
        if click.values is None and not (click.offer is Offer.APPROVE and informed):
            _show(channel, click, forms.form(click.offer, card))
        else:
            theirs.ask(_decision(card, click))
    except SaysoError as error:
        return _refuse(channel, card, click, error)
    return None


def _is_new(ctx: CommandContext, click: Click) -> bool:
    """Whether a click is new. A captured one could be sent again while its signature is valid."""
    key = records.SLACK_CLICK.named(click.user, click.trigger)
    if ctx.doc(key) is not None:
        return False
    for old, until in ctx.store.get_all(records.SLACK_CLICK.prefix(), float, limit=20).items():
        if until < ctx.now:
            ctx.delete(old)
    ctx.put(key, ctx.now + 3 * SKEW)
    return True


def _person(ctx: CommandContext, action: Action, user: str) -> Principal:
    directory = directories.under(ctx, ctx.rules(action.agent))
    # Someone who was removed is in [people] alone, and is told so below.
    listed = {*directory.people, *map(directory.spelling, directory.rules.people)}
    names = [name for name in listed if directory.person(name).slack == user]
    if len(names) != 1:
        raise Forbidden(
            "sayso does not know who you are. Exactly one account, or entry in the policy's "
            f'[people], needs slack = "{user}".'
        )
    if people.current(ctx, Principal(names[0], Role.REVIEWER)) is None:
        raise Forbidden(people.why_gone(ctx, names[0]))
    account = people.find(ctx, names[0])
    return people.principal(account) if account else Principal(names[0], Role.REVIEWER)


def _require_current(card: Card, click: Click) -> None:
    action = card.action
    if action.status not in NEEDS_PERSON or action.awaits_requester:
        raise Conflict(f"It is too late. {standing(action, 0).sentence}")
    if (click.revision, click.attempts) != (action.revision, action.attempts):
        raise Conflict("It was changed after you saw it. Read it again.")
    if click.offer not in blocks.offers(card):
        raise Conflict("That cannot be done from Slack. Open the action instead.")


def _decision(card: Card, click: Click) -> Decision:
    id, revision, values = card.action.id, click.revision, click.values or {}
    reason, result = values.get(forms.REASON) or None, values.get(forms.RESULT) or None
    match click.offer:
        case Offer.APPROVE | Offer.EDIT:
            return Approve(id, forms.edits(card, values) or None, reason, revision=revision)
        case Offer.REJECT:
            return Reject(id, reason, revision=revision)
        case Offer.COMPLETE:
            return Complete(id, result, revision=revision)
        case Offer.ANSWER:
            return Complete(id, forms.answer(card.action, values), revision=revision)
        case _:
            return Resolve(id, click.offer is Offer.HAPPENED, result, reason, revision=revision)


def _refuse(channel: Slack, card: Card, click: Click, error: SaysoError) -> dict[str, Any] | None:
    if click.values is None:
        _show(channel, click, forms.refusal(str(error)))
        return None
    if not isinstance(error, UsageError):
        return {"response_action": "update", "view": forms.refusal(str(error), click.values)}
    if isinstance(error, forms.BadField):
        block = error.block
    else:
        block = forms.blame(card, click.values, str(error))
    return {"response_action": "errors", "errors": {block: one_line(str(error), 500)}}


def _show(channel: Slack, click: Click, view: dict[str, Any]) -> None:
    try:
        channel.call("views.open", timeout=_FORM_TIMEOUT, trigger_id=click.trigger, view=view)
    except Exception as error:
        log.warning("A form could not be opened in Slack. %s", channel.cause(error))
