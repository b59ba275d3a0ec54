"""A card as labelled plain text, for the terminal and for chat."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from sayso.cards import differences, line_ups, listed_parts, opinion, shown_values
from sayso.cards.card import Card, LookUp, Source, WarningCode
from sayso.cards.differences import Line
from sayso.cards.shown_values import Field, as_text, marked_label, shown
from sayso.cards.status_words import Tone, of_step
from sayso.core.action import Action, Kind, Preview
from sayso.core.status import UNDECIDED
from sayso.core.text import label as label_of
from sayso.core.text import one_line, visible

_HEADINGS = {Kind.CALL: "Arguments", Kind.PLAN: "Steps", Kind.QUESTION: "Question"}
_SIGNS = {"added": "+ ", "removed": "- "}
_CAVEATS = {
    Source.USER: "From the user. Not looked up.",
    Source.APPLICATION: "The application gave it.",
    Source.NOWHERE: "No user or tool gave it in this conversation.",
}
_COMMANDS = "Commands"
_MOST_ITEMS = 40
_LABEL_LIMIT = 80


class Item(NamedTuple):
    label: str
    text: str
    """Invisible characters are spelt out."""
    tone: Tone | None = None
    layout: Literal["plain", "title", "diff", "code"] = "plain"
    lines: list[Line] | None = None
    """For a diff: its lines with the changed words, where the text alone does not tell them."""


class Shortened(NamedTuple):
    items: list[Item]
    whole: bool
    """Nothing was cut or left out."""


def contents(card: Card) -> dict[str, list[Item]]:
    """All that a decision rests on, by heading. Warnings come first, so they are cut last."""
    action = card.action
    told = opinion.told(action, card.now)
    sections = {
        "Second opinion": [judge_item(told)] if told else [],
        "Warnings": _warnings(card),
        _HEADINGS[action.kind]: _request(action),
        _COMMANDS: _commands(action),
        "Staged effect" if action.staged else "Preview": _preview(action.preview or Preview()),
        "Why": _given({"Reasoning": action.reasoning, "Rule": action.rule or None}),
        "Outcome": _given(
            {"Reason": action.reason, "Result": action.result, "Error": action.error}
        ),
    }
    return {heading: items for heading, found in sections.items() if (items := list(found))}


def judge_item(told: opinion.Told) -> Item:
    text = " ".join(filter(None, (told.lead, told.quote and f"“{told.quote}”", told.source)))
    return Item("Judge", visible(text), told.tone)


def shortened(card: Card, room: int) -> Shortened:
    """The contents in about `room` characters."""
    sections = contents(card)
    commands = sections.get(_COMMANDS, [])
    # The list only restates an argument, so it gives way before anything is cut.
    for some in (commands, [item for item in commands if item.tone == "warning"], []):
        items = [item for section in (sections | {_COMMANDS: some}).values() for item in section]
        size = sum(len(item.label) + len(item.text) for item in items)
        if size <= room and len(items) <= _MOST_ITEMS:
            break
    kept, whole = [], True
    for item in items[:_MOST_ITEMS]:
        if room <= 0:
            break
        whole &= len(item.text) <= room and len(item.label) <= _LABEL_LIMIT
        label = one_line(item.label, _LABEL_LIMIT) or "(no name)"
        text = item.text[:room] + "…" * (len(item.text) > room)
        kept.append(Item(label, text, layout=item.layout))
        room -= len(label) + len(item.text)
    return Shortened(kept, whole and len(kept) == len(items))


def looked_up(card: Card) -> list[Item]:
    """What the agent's own look-ups say of the call's identifiers and values."""
    lined, items = line_ups.line_up(card), {}
    for one in card.look_ups:
        if not (lined and one.path[0] in lined.names) and (text := explanation(one)):
            items[one.identifier, text] = Item(visible(one.identifier), text)
    found = list(items.values())
    for pair in lined.pairs if lined else ():
        same = [f"{name} {text}" for name, text in pair.same]
        sides = []
        for column, one in enumerate((pair.old, pair.new), 1):
            parts = [f"{row[0]} {row[column]}" for row in pair.changed if row[column]]
            sides.append(f"{one.identifier} {_titled(one.title, parts + same)}")
        found.append(_diff(" → ".join(lined.labels if lined else ()), differences.between(*sides)))
    present = line_ups.on_record(card)
    for name, text in shown_values.labels(present).items():
        value = shown(present[name])
        if diff := shown_values.rewritten(value, shown(card.action.arguments[name])):
            found.append(_diff(f"{text} on record → given", diff.lines))
        else:
            found.append(Item(f"{text} on record", as_text(value)))
    return found


def explanation(one: LookUp) -> str:
    """One line on an identifier. For one that appears nowhere there is a warning instead."""
    title = "" if one.title == one.identifier else one.title
    told = _titled(title, [f"{name} {text}" for name, text in one.facts])
    return " ".join(filter(None, (caveat(one), told))) if one.source is not Source.NOWHERE else ""


def caveat(one: LookUp) -> str:
    """What to say where the agent has not seen the identifier's own record."""
    if one.source is Source.MENTION:
        return f"Only mentioned, as “{one_line(label_of(one.field), 60)}”{' of' * bool(one.title)}"
    if one.source is Source.TEXT:
        return "A tool said:" if one.title != one.identifier else "A tool gave it, with no record."
    return _CAVEATS.get(one.source, "")


def _titled(title: str, parts: list[str]) -> str:
    return ": ".join(filter(None, (title, " · ".join(parts))))


def origin(card: Card) -> list[Item]:
    """Where the call comes from and who decides it, in short lines."""
    action = card.action
    agent = f"{action.agent} {action.version}" if action.version else action.agent
    lines = {
        "From": f"{agent}, {action.tool}, run {' > '.join(action.run.lineage)}",
        "MCP server": card.tool.server,
        "Tenant": action.run.tenant,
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
            value = field.value
            layout = value.kind if value.kind in ("diff", "code") else "plain"
            yield Item(marked_label(field), as_text(value), None, layout, value.lines or None)
        elif (diff := shown_values.rewritten(field.was, field.value)) and not field.was.is_default:
            yield _diff(f"{field.label} (edited)", diff.lines)
        else:
            lines = _signed("removed", as_text(field.was)), _signed("added", as_text(field.value))
            note = "edited, was a default" if field.was.is_default else "edited"
            yield Item(f"{field.label} ({note})", "\n".join(lines), layout="diff")


def _diff(name: str, lines: list[Line]) -> Item:
    return Item(name, "\n".join(line.sign + line.text for line in lines), None, "diff", lines)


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
            if step.call and action.has_begun:
                yield Item("Outcome", *of_step(step.call))
            yield from field_items(step.fields)
            if step.note and not (step.call and step.call.action):
                yield Item("Note", step.note, "warning")
    elif action.kind is Kind.QUESTION:
        if (question := action.arguments.get("question")) != one_line(action.summary):
            yield from _given({"Question": question})
        numbered = enumerate(action.arguments.get("options") or (), 1)
        yield from _given({f"Option {number}": option for number, option in numbered})
    else:
        yield from field_items(shown_values.argument_fields(action))


def _commands(action: Action) -> Iterator[Item]:
    if found := listed_parts.listed(action):
        for part in found.parts:
            text = one_line(visible(part.text), 400)
            if part.asks:
                yield Item(
                    "Asks", f"{text}  ← {visible(part.why)}" if part.why else text, "warning"
                )
            else:
                yield Item("Passes", text, "quiet")
        yield from _given({"And": found.left_out or None})


def _preview(preview: Preview) -> Iterator[Item]:
    yield from field_items(shown_values.preview_fields(preview))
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
