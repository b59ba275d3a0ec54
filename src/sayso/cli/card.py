"""An action as a terminal shows it. Whatever a decision rests on is printed in full."""

import shlex
from collections.abc import Iterable
from datetime import datetime
from itertools import islice

from sayso.cards import differences, status_words
from sayso.cards.agreement import agreement
from sayso.cards.card import Card, Offer
from sayso.cards.contents import Item, contents, looked_up, origin
from sayso.cards.differences import Line, Mark
from sayso.cli.screen import Style, field, heading, paragraph, say, width, wrapped
from sayso.core.action import Action
from sayso.core.conversation import ChatMessage
from sayso.core.durations import spoken
from sayso.core.sentence import headline
from sayso.core.status import NEEDS_PERSON, UNDECIDED, Status
from sayso.core.text import one_line
from sayso.requests.protocol import Service
from sayso.requests.signals import GetSignals, SignalCard
from sayso.review.reviewer import Reviewer

TONES: dict[status_words.Tone, Style] = {
    "waiting": "yellow",
    "warning": "yellow",
    "good": "green",
    "bad": "red",
    "quiet": "dim",
}
_MARKS: dict[Mark, Style] = {"same": "", "added": "green", "removed": "red", "heading": "cyan"}
_COMMANDS = {
    Offer.APPROVE: "approve {id} --revision {revision}",
    Offer.COMPLETE: "complete {id} --result RESULT --revision {revision}",
    Offer.ANSWER: "complete {id} --result ANSWER --revision {revision}",
    Offer.REJECT: "reject {id} --reason REASON --revision {revision}",
    Offer.HAPPENED: "resolve {id} --happened",
    Offer.DID_NOT_HAPPEN: "resolve {id} --did-not-happen",
    Offer.WAS_RIGHT: "spot-check {id} --right",
    Offer.WAS_WRONG: "spot-check {id} --wrong",
    Offer.LIFT: "lift {id}",
}
_SPEAKERS = {"assistant": "Agent", "user": "User", "tool": "Result", "system": "System"}
_RECENT_MESSAGES = 5
_RECENT_LINES = 3
_PLAIN_FACTS = 2
_GUIDANCE_SHOWN = 240


def print_card(service: Service, card: Card, *, whole: bool = False) -> None:
    """Print a card. With `whole`, that includes the history, every signal and every message."""
    action = card.action
    standing = status_words.standing(action, card.now)
    say()
    say((standing.word.upper(), TONES[standing.tone]), (f"  {action.id}", "dim"))
    paragraph(headline(action, 2000), "bold")
    if action.status is not Status.PENDING or action.awaits_requester:
        say(standing.sentence)
    sections = contents(card)
    last = {title: sections.pop(title) for title in ("Why", "Outcome") if title in sections}
    sections["Looked up by the agent"] = looked_up(card)
    sections["What was said"] = [Item(said.label, said.gist) for said in agreement(card)]
    for title, items in (sections | last).items():
        if items:
            heading(title)
            print_items(items)
    _print_signals(service.ask(GetSignals(action.id)), whole)
    if card.guidance:
        heading("Guidance")
        text = card.guidance.strip() if whole else one_line(card.guidance, _GUIDANCE_SHOWN)
        field("", text, margin=2)
    if whole or not sections["What was said"]:
        print_conversation(card.conversation, whole=whole)
    if whole:
        heading("History")
        for logged in card.events:
            happened = f"{logged.event.actor} {status_words.happening(logged)}"
            field("", f"{moment(logged.event.at)}  {happened}", margin=2)
    say()
    print_items(origin(card))
    if action.run.link:
        field("Link", action.run.link)
    if action.status in UNDECIDED:
        field("Time left", spoken((action.deadline or card.now) - card.now), "yellow")


def print_commands(reviewer: Reviewer, card: Card) -> None:
    """Print the command for each thing that the card offers."""
    if card.action.status in NEEDS_PERSON and not card.may_decide:
        say((f"\n{reviewer.name} is not a reviewer of this queue. See --as.", "yellow"))
    where = shlex.join(["--url", reviewer.service.url, "--as", reviewer.name])
    if commands := [_COMMANDS[offer] for offer in card.offers if offer in _COMMANDS]:
        say()
    for command in commands:
        words = command.format(id=card.action.id, revision=card.action.revision)
        say((f"sayso {words} {where}", "dim"))


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def print_items(items: Iterable[Item]) -> None:
    items = list(items)
    margin = min(max([10, *(len(item.label) for item in items)]), 24) + 4
    for label, text, tone, layout, lines in items:
        if layout == "diff":
            for number, line in enumerate(lines or differences.of_patch(text)):
                _print_line("" if number else label, line, margin)
        else:
            style: Style = TONES[tone] if tone else "bold" if layout == "title" else ""
            field(label, text, style, margin=margin)


def _print_line(name: str, line: Line, margin: int) -> None:
    """Print a line of a diff, with its changed words in reverse."""
    text, marked = line.sign, set[int]()
    for piece, is_changed in line.pieces:
        start, text = len(text), text + piece.replace("\t", "    ")
        marked.update(range(start, len(text)) if is_changed else ())
    field(name, text, _MARKS[line.mark], margin=margin, marked=marked)


def _print_signals(signals: SignalCard, whole: bool) -> None:
    facts = [f for n, f in enumerate(signals.facts) if whole or f.warns or n < _PLAIN_FACTS]
    if facts or signals.score is not None:
        heading("Signals")
    if signals.score is not None:
        field("Risk", f"{signals.score:.0%}, the estimated chance of an edit or a rejection")
    for fact in facts:
        field("Warning" if fact.warns else "Fact", fact.text, "yellow" if fact.warns else "dim")


def print_conversation(messages: list[ChatMessage], *, whole: bool) -> None:
    shown = messages if whole else [m for m in messages if m.role != "system"][-_RECENT_MESSAGES:]
    if shown:
        part = "" if len(shown) == len(messages) else f" (last {len(shown)} of {len(messages)})"
        heading(f"Conversation{part}")
    for message in shown:
        calls = (f"calls {call.name} {call.arguments}" for call in message.calls)
        text = "\n".join(filter(None, (message.text, *calls)))
        if not whole:
            lines = list(islice(wrapped(one_line(text, 1000), width() - 16), _RECENT_LINES + 1))
            text = "\n".join(lines[:_RECENT_LINES]) + ("…" if lines[_RECENT_LINES:] else "")
        field(_SPEAKERS.get(message.role, "Other"), text, "dim" if message.role == "tool" else "")


def report(action: Action) -> None:
    """Print one line that says what a decision did."""
    word, tone, _ = status_words.standing(action, action.decided_at or action.created_at)
    if action.status in UNDECIDED and action.votes and not action.awaits_requester:
        word = f"{len(action.votes)} of {action.approvals_needed} approvals"
    elif action.status is Status.APPROVED and action.edited:
        word = "Approved with edits"
    say((f"{word}: ", TONES[tone]), headline(action), (f"  {action.id}", "dim"))
