"""An action as labelled lines of plain text, and whether all of it fitted."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from sayso.cards.shown_values import Field, as_lines, fields, plan_steps, shown
from sayso.core import conversation
from sayso.core.action import Action, Kind
from sayso.core.text import one_line, visible

Item = tuple[str, str]
_MOST_ITEMS = 40
_LABEL_LIMIT = 80
_SAID_LIMIT = 500


class Details(NamedTuple):
    items: list[Item]
    """Each is a label and its text, with invisible characters spelt out."""
    whole: bool


def details(action: Action, said: Iterable[conversation.ChatMessage], room: int) -> Details:
    items: list[Item] = []
    whole = True
    for name, text in _contents(action):
        if room <= 0 or len(items) == _MOST_ITEMS:
            whole = False
            break
        if len(text) > room or len(name) > _LABEL_LIMIT:
            whole, text = False, text if len(text) <= room else text[:room] + "…"
        items.append((one_line(name, _LABEL_LIMIT) or "(no name)", text))
        room -= len(name) + len(text)
    items += [(name, one_line(text, 600)) for name, text in _setting(action) if text]
    items += [
        (one_line(turn.role, 20).capitalize(), one_line(turn.text, _SAID_LIMIT))
        for turn in said
        if turn.text.strip()
    ]
    return Details(items, whole)


def _contents(action: Action) -> Iterator[Item]:
    """All that the decision is about."""
    if action.kind is Kind.PLAN:
        for step in plan_steps(action):
            yield f"Step {step.number}" + " (struck)" * step.struck, step.sentence
            yield from _fields(step.fields)
            if step.note:
                yield "Note", step.note
    else:
        yield from _fields(fields(action.arguments, None, action.proposed))
    others: list[tuple[str, Any]] = [("Note", note) for note in action.notes]
    if action.twins:
        others.append(("Note", f"This run asked for the same thing before: {action.twins[0]}"))
    if preview := action.preview:
        others += [("Staged result", preview.result), ("Changes", preview.diff)]
        others += [("Before", preview.before), ("After", preview.after)]
    others += [("Agent's reasoning", action.reasoning), ("Reviewer's reason", action.reason)]
    others += [("Result", action.result), ("Error", action.error)]
    yield from ((name, _text(value)) for name, value in others if value is not None)


def _fields(named: list[Field]) -> Iterator[Item]:
    for field in named:
        yield field.label, "\n".join(as_lines(field.value))
        if field.was:
            yield f"{field.label} before the edit", "\n".join(as_lines(field.was))


def _text(value: Any) -> str:
    return "\n".join(as_lines(shown(value)))


def _setting(action: Action) -> Iterator[tuple[str, str | None]]:
    yield "Why it asks" if action.asked_at else "Rule", action.rule
    yield "Call", visible(f"{action.tool} by {action.agent}, in the run {action.run.id}")
    yield "On behalf of", action.run.on_behalf_of
    yield "Queue", action.queue + (f", owned by {action.owner}" if action.owner else "")
