"""A message as Block Kit.

Words from agents and users go only into rich text, in which Slack reads no markup.
"""

from enum import StrEnum
from html import escape
from typing import Any

from sayso.core.action import Action, Kind
from sayso.core.status import Status
from sayso.core.text import one_line, visible
from sayso.notify.details import Details, details
from sayso.notify.message import Message

Block = dict[str, Any]
_ROOM = 2900
_HEADLINE_LIMIT = 1000
_SHORTENED = "This was too long to show in full. Open it to read all of it and to approve it."


class Verb(StrEnum):
    APPROVE = "approve"
    EDIT = "edit"
    REJECT = "reject"
    COMPLETE = "complete"
    ANSWER = "answer"
    HAPPENED = "happened"
    DID_NOT_HAPPEN = "did_not_happen"


LABELS = {
    Verb.APPROVE: "Approve",
    Verb.EDIT: "Edit and approve",
    Verb.REJECT: "Reject",
    Verb.COMPLETE: "Mark as done",
    Verb.ANSWER: "Answer",
    Verb.HAPPENED: "It took effect",
    Verb.DID_NOT_HAPPEN: "It did not",
}
_STYLES = {Verb.APPROVE: "primary", Verb.COMPLETE: "primary", Verb.REJECT: "danger"}


def verbs(action: Action) -> list[Verb]:
    """What can be done from Slack. Nobody may say yes to what they were not shown."""
    whole = details(action, (), _ROOM).whole
    if action.status is Status.UNKNOWN:
        return [Verb.HAPPENED, Verb.DID_NOT_HAPPEN] if whole else []
    if not whole:
        return [Verb.REJECT]
    if action.status is Status.HANDED_OFF:
        return [Verb.ANSWER if action.kind is Kind.QUESTION else Verb.COMPLETE, Verb.REJECT]
    editable = action.kind is Kind.CALL and action.arguments and not action.preview
    return [Verb.APPROVE, *([Verb.EDIT] if editable else []), Verb.REJECT]


def content(message: Message, *, buttons: bool) -> dict[str, Any]:
    asked = not message.type.asks or message.waiting
    people = [person.slack for person in message.to.values() if person.slack and asked]
    headline = visible(message.headline)
    if len(headline) > _HEADLINE_LIMIT:
        headline = one_line(headline, _HEADLINE_LIMIT)
    top = [words(f"{message.lead}: {headline}", bold=True)]
    if message.state:
        top.append(words(f"\n{message.state}"))
    for place, user in enumerate(people):
        top += [words(" " if place else "\n"), {"type": "user", "user_id": user}]
    shown = message.details(_ROOM)
    blocks = [rich(section(*top))]
    if parts := _digest(message) if message.count > 1 else _items(shown):
        blocks.append(rich(*parts))
    row = []
    if message.action and message.waiting:
        if not shown.whole:
            blocks.append({"type": "context", "elements": [plain(_SHORTENED)]})
        row = [_button(verb, message.action) for verb in verbs(message.action) if buttons]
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


def described(action: Action) -> Block:
    """For the top of a form."""
    headline = words(one_line(action.summary, _HEADLINE_LIMIT) or action.id, bold=True)
    return rich(section(headline), *_items(details(action, (), _ROOM)))


def _items(shown: Details) -> list[Block]:
    parts = []
    for name, text in shown.items:
        label = words(f"{name}: ", bold=True)
        if "\n" in text:
            parts += [section(label), {"type": "rich_text_preformatted", "elements": [words(text)]}]
        else:
            parts.append(section(label, words(text)))
    return parts


def _digest(message: Message) -> list[Block]:
    parts = []
    for action in message.actions:
        line = [words(f"• {one_line(action.summary, 120)} ")]
        link = message.link_to(action)
        line.append({"type": "link", "url": link, "text": "Open"} if link else words(action.id))
        parts.append(section(*line))
    return [*parts, section(words(f"and {message.unlisted} more"))] if message.unlisted else parts


def _button(verb: Verb, action: Action) -> Block:
    button = {"type": "button", "action_id": verb, "text": plain(LABELS[verb])}
    style = {"style": _STYLES[verb]} if verb in _STYLES else {}
    return {**button, **style, "value": binding(action)}


def binding(action: Action) -> str:
    """Ties a click to the action as it was shown."""
    return f"{action.id} {action.revision} {action.attempts}"


def plain(text: str) -> Block:
    return {"type": "plain_text", "text": text, "emoji": False}


def words(text: str, *, bold: bool = False) -> Block:
    return {"type": "text", "text": text, **({"style": {"bold": True}} if bold else {})}


def section(*elements: Block) -> Block:
    return {"type": "rich_text_section", "elements": elements}


def rich(*parts: Block) -> Block:
    return {"type": "rich_text", "elements": parts}
