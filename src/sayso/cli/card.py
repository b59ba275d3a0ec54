"""An action as a terminal shows it. Whatever a decision rests on is printed in full."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice

from sayso.cards import shown_values, status_words
from sayso.cards.shown_values import Field, Mark, Shown, as_lines
from sayso.cli.screen import Style, field, say, width, wrapped
from sayso.core.action import Action, Kind, Preview
from sayso.core.conversation import ChatMessage
from sayso.core.durations import spoken
from sayso.core.status import NEEDS_PERSON, UNDECIDED, Status
from sayso.core.text import one_line
from sayso.requests.actions import Card
from sayso.requests.protocol import Service
from sayso.requests.signals import GetSignals, SignalCard

TONES: dict[status_words.Tone, Style] = {
    "waiting": "yellow",
    "warning": "yellow",
    "good": "green",
    "bad": "red",
    "quiet": "dim",
}
_MARKS: dict[Mark, Style] = {"same": "", "added": "green", "removed": "red", "heading": "cyan"}
_SIGNS: dict[Mark, str] = {"added": "+", "removed": "-"}
_SPEAKERS = {"assistant": "Agent", "user": "User", "tool": "Result", "system": "System"}
_RECENT_MESSAGES = 5
_RECENT_LINES = 3
_PLAIN_FACTS = 2


def print_card(service: Service, card: Card, *, whole: bool = False) -> SignalCard:
    """`whole` adds all of the conversation and signals, and the history."""
    action, signals = card.action, service.ask(GetSignals(card.action.id))
    standing = status_words.standing(action, card.now)
    say()
    say((standing.word.upper(), TONES[standing.tone]), (f"  {action.id}", "dim"))
    for line in wrapped(one_line(action.summary, 2000), width()):
        say((line, "bold"))
    say()
    if action.status is not Status.PENDING:
        field("Status", standing.sentence)
    field("Why", action.reasoning or "The agent gave no reason.", "" if action.reasoning else "dim")
    field("Rule", action.rule)
    for note in _cautions(card):
        field("Note", note, "yellow")
    _print_request(card)
    if action.preview:
        _print_preview(action.preview)
    _print_ending(action)
    _print_signals(signals, whole)
    print_conversation(card.conversation, whole=whole)
    if whole:
        _heading("History")
        for logged in card.events:
            happened = f"{logged.event.actor} {status_words.happening(logged)}"
            field("", f"{moment(logged.event.at)}  {happened}", margin=2)
    _print_context(card)
    return signals


def moment(at: float) -> str:
    return f"{datetime.fromtimestamp(at).astimezone():%Y-%m-%d %H:%M:%S %Z}"


def _heading(text: str) -> None:
    say()
    say((text, "cyan"))


def _cautions(card: Card) -> Iterable[str]:
    action = card.action
    yield from action.notes
    if action.purged:
        yield "Its content has been purged."
    elif not action.intact:
        yield "Its arguments were altered in the store. It cannot be approved."
    if action.off_plan:
        yield f"It is not a step of the approved plan {action.plan}."
    for twin in card.twins:
        yield f"The same call was also proposed as {twin.id}, which is {twin.status}."
    for other in card.rejections:
        reason = f": {other.reason}" if other.reason else "."
        yield f'{other.decided_by} rejected "{one_line(other.summary)}" in this run{reason}'
    if card.limit_reached:
        yield f"The tool is blocked in this run. `sayso lift {action.id}` allows it again."
    if card.pause:
        yield f"{card.pause.by} has paused this tool. If approved, it is held until the pause ends."
    if status_words.unclaimed(action, card.now):
        yield "`sayso work MODULE:GATE` runs approved calls whose caller has gone."


def _print_request(card: Card) -> None:
    action = card.action
    if action.kind is Kind.PLAN and action.arguments:
        for step in shown_values.plan_steps(action):
            say()
            sentence = f"(struck) {step.sentence}" if step.struck else step.sentence
            field(f"Step {step.number}", sentence, "dim" if step.struck else "bold")
            print_fields(step.fields)
            if step.note:
                field("Note", step.note, "yellow")
    elif action.kind is Kind.QUESTION:
        if (question := str(action.arguments.get("question", ""))) != one_line(action.summary):
            field("Question", question)
        for number, option in enumerate(action.arguments.get("options", ()), 1):
            field(f"Option {number}", option)
    elif action.arguments:
        _heading("Arguments")
        print_fields(shown_values.fields(action.arguments, card.tool.schema, action.proposed))


def print_fields(fields: list[Field]) -> None:
    margin = min(max([10, *(len(item.label) for item in fields)]), 24) + 4
    for item in fields:
        if item.was is None:
            field(item.label, _text(item.value), margin=margin)
        else:
            field(item.label, _text(item.was, "- "), "red", margin=margin)
            field("", _text(item.value, "+ "), "green", margin=margin)


def _text(value: Shown, sign: str = "") -> str:
    return "\n".join(sign + line for line in as_lines(value))


def _print_preview(preview: Preview) -> None:
    _heading("Staged effect")
    if preview.diff:
        for mark, line in shown_values.diff_lines(preview.diff):
            field("", line, _MARKS[mark], margin=2)
    if compared := shown_values.comparison(preview.before, preview.after):
        for row in compared.rows:
            cells = zip(compared.columns, row.cells, strict=True)
            text = ", ".join(f"{column}: {_text(cell)}" for column, cell in cells)
            field(_SIGNS.get(row.mark, ""), text, _MARKS[row.mark], margin=5)
    elif (preview.before, preview.after) != (None, None):
        field("Before", _text(shown_values.shown(preview.before)), "red")
        field("After", _text(shown_values.shown(preview.after)), "green")
    if preview.result is not None:
        field("Result", _text(shown_values.shown(preview.result)))


def _print_signals(signals: SignalCard, whole: bool) -> None:
    facts = [f for n, f in enumerate(signals.facts) if whole or f.warns or n < _PLAIN_FACTS]
    if facts or signals.score is not None:
        _heading("Signals")
    if signals.score is not None:
        field("Risk", f"{signals.score:.0%}, the estimated chance of an edit or a rejection")
    for fact in facts:
        field("Warning" if fact.warns else "Fact", fact.text, "yellow" if fact.warns else "dim")


def _print_ending(action: Action) -> None:
    result = None if action.result is None else _text(shown_values.shown(action.result))
    parts = {"Reason": action.reason, "Result": result, "Error": action.error}
    if any(parts.values()):
        _heading("Outcome")
    for name, text in parts.items():
        if text:
            field(name, text)


def print_conversation(messages: list[ChatMessage], *, whole: bool) -> None:
    shown = messages if whole else [m for m in messages if m.role != "system"][-_RECENT_MESSAGES:]
    if shown:
        part = "" if len(shown) == len(messages) else f" (last {len(shown)} of {len(messages)})"
        _heading(f"Conversation{part}")
    for message in shown:
        calls = (f"calls {call.name} {call.arguments}" for call in message.calls)
        text = "\n".join(filter(None, (message.text, *calls)))
        if not whole:
            lines = list(islice(wrapped(one_line(text, 1000), width() - 16), _RECENT_LINES + 1))
            text = "\n".join(lines[:_RECENT_LINES]) + ("…" if lines[_RECENT_LINES:] else "")
        field(_SPEAKERS.get(message.role, "Other"), text, "dim" if message.role == "tool" else "")


def _print_context(card: Card) -> None:
    action, run = card.action, card.action.run
    say()
    agent = f"{action.agent} {action.version}" if action.version else action.agent
    behalf = f", for {run.on_behalf_of}" if run.on_behalf_of else ""
    field("From", f"{agent}, {action.tool}, run {' > '.join((*run.parents, run.id))}{behalf}")
    if run.link:
        field("Link", run.link)
    if action.asked_at is not None or action.status in NEEDS_PERSON:
        field("Queue", action.queue + (f", owned by {action.owner}" if action.owner else ""))
    if action.status in UNDECIDED:
        if action.approvals_needed > 1:
            voters = "".join(f", {vote.name}" for vote in action.votes)
            field("Approvals", f"{len(action.votes)} of {action.approvals_needed}{voters}")
        field("Time left", spoken((action.deadline or card.now) - card.now), "yellow")


def report(action: Action) -> None:
    """One line for what a decision did."""
    word, tone, _ = status_words.standing(action, action.decided_at or action.created_at)
    if action.status in UNDECIDED and action.votes:
        word = f"{len(action.votes)} of {action.approvals_needed} approvals"
    elif action.status is Status.APPROVED and action.edited:
        word = "Approved with edits"
    say((f"{word}: ", TONES[tone]), one_line(action.summary), (f"  {action.id}", "dim"))
