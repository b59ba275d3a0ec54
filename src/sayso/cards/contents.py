"""A card as labelled plain text, for the terminal and for chat."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from sayso.cards import shown_values
from sayso.cards.card import Card, WarningCode
from sayso.cards.shown_values import Field, as_text, marked_label, shown
from sayso.cards.status_words import Tone
from sayso.core.action import Action, Kind, Preview
from sayso.core.status import UNDECIDED
from sayso.core.text import one_line, visible

_HEADINGS = {Kind.CALL: "Arguments", Kind.PLAN: "Steps", Kind.QUESTION: "Question"}
_SIGNS = {"added": "+ ", "removed": "- "}
_MOST_ITEMS = 40
_LABEL_LIMIT = 80


class Item(NamedTuple):
    label: str
    text: str
    """Invisible characters are spelt out."""
    tone: Tone | None = None
    layout: Literal["plain", "title", "diff"] = "plain"


class Shortened(NamedTuple):
    items: list[Item]
    whole: bool
    """Nothing was cut or left out."""


def contents(card: Card) -> dict[str, list[Item]]:
    """All that a decision rests on, by heading. Warnings come first, so they are cut last."""
    action = card.action
    sections = {
        "Warnings": _warnings(card),
        _HEADINGS[action.kind]: _request(action),
        "Staged effect": _preview(action.preview or Preview()),
        "Why": _given({"Reasoning": action.reasoning, "Rule": action.rule or None}),
        "Outcome": _given(
            {"Reason": action.reason, "Result": action.result, "Error": action.error}
        ),
    }
    return {heading: items for heading, found in sections.items() if (items := list(found))}


def shortened(card: Card, room: int) -> Shortened:
    """The contents in about `room` characters."""
    items = [item for section in contents(card).values() for item in section]
    kept, whole = [], True
    for item in items[:_MOST_ITEMS]:
        if room <= 0:
            break
        whole &= len(item.text) <= room and len(item.label) <= _LABEL_LIMIT
        label = one_line(item.label, _LABEL_LIMIT) or "(no name)"
        kept.append(Item(label, item.text[:room] + "…" * (len(item.text) > room)))
        room -= len(label) + len(item.text)
    return Shortened(kept, whole and len(kept) == len(items))


def origin(action: Action) -> list[Item]:
    """Where the call comes from and who decides it, in short lines."""
    agent = f"{action.agent} {action.version}" if action.version else action.agent
    lines = {
        "From": f"{agent}, {action.tool}, run {' > '.join(action.run.lineage)}",
        "For": action.run.on_behalf_of,
        "Queue": action.queue + (f", owned by {action.owner}" if action.owner else ""),
    }
    if action.approvals_needed > 1 and action.status in UNDECIDED:
        voters = "".join(f", by {vote.name}" for vote in action.votes)
        lines["Approvals"] = f"{len(action.votes)} of {action.approvals_needed}{voters}"
    return [Item(label, one_line(text, 600)) for label, text in lines.items() if text]


def field_items(fields: list[Field]) -> Iterator[Item]:
    """An edited field gives the difference between its two values."""
    for field in fields:
        if field.was is None:
            yield Item(marked_label(field), as_text(field.value))
        else:
            lines = _signed("removed", as_text(field.was)), _signed("added", as_text(field.value))
            note = "edited, was a default" if field.was.is_default else "edited"
            yield Item(f"{field.label} ({note})", "\n".join(lines), layout="diff")


def _warnings(card: Card) -> Iterator[Item]:
    for warning in card.warnings:
        label = "Note" if warning.code is WarningCode.NOTE else "Warning"
        other = f" ({warning.action})" if warning.action else ""
        yield Item(label, visible(warning.text) + other, warning.tone)


def _request(action: Action) -> Iterator[Item]:
    if action.kind is Kind.PLAN:
        for step in shown_values.plan_steps(action):
            if step.struck:
                yield Item(f"Step {step.number}", f"(struck) {step.sentence}", "quiet")
                continue
            yield Item(f"Step {step.number}", step.sentence, layout="title")
            yield from field_items(step.fields)
            if step.note:
                yield Item("Note", step.note, "warning")
    elif action.kind is Kind.QUESTION:
        if (question := action.arguments.get("question")) != one_line(action.summary):
            yield from _given({"Question": question})
        numbered = enumerate(action.arguments.get("options") or (), 1)
        yield from _given({f"Option {number}": option for number, option in numbered})
    else:
        yield from field_items(shown_values.argument_fields(action))


def _preview(preview: Preview) -> Iterator[Item]:
    if preview.diff is not None:
        yield Item("Changes", visible(preview.diff).removesuffix("\n") or "(none)", layout="diff")
    if compared := shown_values.comparison(preview.before, preview.after):
        rows = []
        for row in compared.rows:
            cells = zip(compared.columns, map(as_text, row.cells), strict=True)
            rows.append(_signed(row.mark, ", ".join(f"{name}: {text}" for name, text in cells)))
        yield Item("Rows", "\n".join(rows), layout="diff")
    else:
        yield from _given({"Before": preview.before, "After": preview.after})
    yield from _given({"In staging": preview.result})


def _given(values: dict[str, object]) -> Iterator[Item]:
    for label, value in values.items():
        if value is not None:
            yield Item(label, as_text(shown(value)))


def _signed(mark: str, text: str) -> str:
    return "\n".join(_SIGNS.get(mark, "  ") + line for line in text.split("\n"))
