"""A message as Block Kit.

Words from agents and users go only into rich text, in which Slack reads no markup.
"""

from html import escape
from typing import Any

from msgspec import json

from sayso.cards.card import Card, Offer
from sayso.cards.contents import Item, origin, shortened
from sayso.cards.opinion import of_opinion
from sayso.core.action import Kind
from sayso.core.ids import digest
from sayso.core.sentence import headline
from sayso.core.text import visible
from sayso.notify.message import Message

Block = dict[str, Any]
_ROOM = 2900
_HEADLINE_LIMIT = 1000
# Slack does not say how it counts, and has refused less text than this. So the JSON is counted.
_BLOCKS_LIMIT = 12_000
_BRIEF_MENTIONS = 100
_SHORTENED = "This was too long to show in full. Open it to read all of it and to approve it."
LABELS = {
    Offer.APPROVE: "Approve",
    Offer.EDIT: "Edit and approve",
    Offer.REJECT: "Reject",
    Offer.COMPLETE: "Mark as done",
    Offer.ANSWER: "Answer",
    Offer.HAPPENED: "It took effect",
    Offer.DID_NOT_HAPPEN: "It did not",
}
_STYLES = {Offer.APPROVE: "primary", Offer.COMPLETE: "primary", Offer.REJECT: "danger"}


def offers(card: Card) -> list[Offer]:
    """The card's offers that Slack has a button for. Nobody may agree to what they cannot see."""
    whole = shortened(card, _ROOM).whole
    return [
        offer
        for offer in card.offers
        if offer in LABELS
        and (whole or offer is Offer.REJECT)
        and not (offer is Offer.EDIT and card.action.kind is Kind.PLAN)
    ]


def content(message: Message, *, buttons: bool) -> dict[str, Any]:
    """The fullest form that Slack takes. Look-ups and the conversation give way first."""
    for most in (None, 10, 5, 2, 0):
        made = _content(message, buttons, most)
        if len(json.encode(made["blocks"]).decode()) <= _BLOCKS_LIMIT:
            return made
    return _content(message.in_brief(), buttons, 0)


def _content(message: Message, buttons: bool, most: int | None) -> dict[str, Any]:
    asked = not message.type.asks or message.waiting
    people = [person.slack for person in message.to.values() if person.slack and asked]
    title = visible(message.headline)
    if message.brief:
        people = people[:_BRIEF_MENTIONS]
    if len(title) > _HEADLINE_LIMIT:
        title = message.short_headline(_HEADLINE_LIMIT)
    top = [words(f"{message.lead}: {title}", bold=True)]
    if message.state:
        top.append(words(f"\n{message.state}"))
    for place, user in enumerate(people):
        top += [words(" " if place else "\n"), {"type": "user", "user_id": user}]
    shown = message.details(_ROOM, most)
    blocks = [rich(section(*top))]
    is_list = message.count > 1 and not message.brief
    if parts := _digest(message) if is_list else _items(shown.items):
        blocks.append(rich(*parts))
    row = []
    if message.waiting and not shown.whole:
        blocks.append({"type": "context", "elements": [plain(_SHORTENED)]})
    if message.card and message.waiting:
        row = [_button(offer, message.card) for offer in offers(message.card) if buttons]
    if message.link:
        row.append(
            {"type": "button", "action_id": "open", "text": plain("Open"), "url": message.link}
        )
    elif message.action:
        blocks.append({"type": "context", "elements": [plain(f"sayso show {message.action.id}")]})
    if row:
        blocks.append({"type": "actions", "elements": row})
    mentions = "".join(f" <@{escape(user)}>" for user in people)
    return {
        "text": escape(message.subject, quote=False) + mentions,
        "blocks": blocks,
        "parse": "none",
    }


def described(card: Card) -> Block:
    """The card as the top of a form shows it."""
    title = words(headline(card.action, _HEADLINE_LIMIT) or card.action.id, bold=True)
    return rich(section(title), *_items(shortened(card, _ROOM).items + origin(card)))


def _items(items: list[Item]) -> list[Block]:
    parts = []
    for name, text, _, layout, _ in items:
        label = words(f"{name}: ", bold=True)
        if "\n" in text or layout in ("code", "diff"):
            parts += [section(label), {"type": "rich_text_preformatted", "elements": [words(text)]}]
        else:
            parts.append(section(label, words(text)))
    return parts


def _digest(message: Message) -> list[Block]:
    parts = []
    for action in message.actions:
        line = [words(f"• {headline(action, 120)} ")]
        link = message.link_to(action)
        line.append({"type": "link", "url": link, "text": "Open"} if link else words(action.id))
        parts.append(section(*line))
    return [*parts, section(words(f"and {message.unlisted} more"))] if message.unlisted else parts


def _button(offer: Offer, card: Card) -> Block:
    button = {"type": "button", "action_id": offer, "text": plain(LABELS[offer])}
    style = {"style": _STYLES[offer]} if offer in _STYLES else {}
    return {**button, **style, "value": binding(card)}


def binding(card: Card) -> str:
    """Ties a click to the action and the warnings as they were shown."""
    action = card.action
    return f"{action.id} {action.revision} {action.attempts} {warnings_digest(card)}"


def warnings_of(card: Card) -> list[object]:
    """The judge's warning counts too, since it often comes after the message."""
    told = card.action.opinion and of_opinion(card.action.opinion)
    return [*card.warnings, *([told.lead] if told and told.warns else [])]


def warnings_digest(card: Card) -> str:
    return digest(json.encode(warnings_of(card)))[:16]


def plain(text: str) -> Block:
    return {"type": "plain_text", "text": text, "emoji": False}


def words(text: str, *, bold: bool = False) -> Block:
    return {"type": "text", "text": text, **({"style": {"bold": True}} if bold else {})}


def section(*elements: Block) -> Block:
    return {"type": "rich_text_section", "elements": elements}


def rich(*parts: Block) -> Block:
    return {"type": "rich_text", "elements": parts}
