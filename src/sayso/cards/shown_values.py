"""JSON as people read it: labelled fields, lists, tables and differences.

Nothing is shortened. Every text has been through `visible`; escaping is left to the medium.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any, Literal

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from sayso.cards import differences, forms
from sayso.cards.card import LookUp
from sayso.cards.differences import Line, Mark
from sayso.core.action import SHOWN_PARTS, Action, Arguments, Marks, Preview, StepCall
from sayso.core.arguments import canonical, changes
from sayso.core.as_sent import DEFAULT, inner, only_defaults
from sayso.core.plans import Step, proposed_steps, steps_of
from sayso.core.sentence import spoken_value
from sayso.core.text import label, visible

_DEEPEST = 8
_WIDEST_TABLE = 6
_LONG_TEXT = 80


class Shown(Struct, frozen=True):
    """One value. The text of an `empty` one is a placeholder, such as "none", and not data."""

    kind: Literal["text", "empty", "list", "fields", "table", "code", "diff"]
    text: str = ""
    items: "list[Shown]" = []
    fields: "list[Field]" = []
    columns: list[str] = []
    rows: "list[list[Shown]]" = []
    is_default: bool = False
    """The agent left it out, and this is the default that the tool declares."""
    lines: list[Line] = []
    look_up: LookUp | None = None


class Field(Struct, frozen=True):
    label: str
    value: Shown
    was: Shown | None = None
    """The value before an edit, if the edit changed it."""
    description: str = ""
    on_record: Shown | None = None
    """What a looked-up record has under the same name, where that differs."""
    name: str = ""


class Row(Struct, frozen=True):
    mark: Mark
    cells: list[Shown]
    changed: list[bool]


class Comparison(Struct, frozen=True):
    columns: list[str]
    rows: list[Row]


class PlanStep(Struct, frozen=True):
    number: int
    sentence: str
    fields: list[Field]
    """The fixed arguments, then the open ones with their bounds."""
    note: str | None
    struck: bool
    call: StepCall | None
    """How far it has come, once the plan is approved."""


_ABSENT = Shown("empty", "not given")


def shown(value: Any, depth: int = 0, mark: Any = None, found: Any = None) -> Shown:
    """`mark` and `found` are trees of the value's own shape: its defaults, and its look-ups."""
    if found and None in found:
        inside = {step: part for step, part in found.items() if step is not None}
        return replace(shown(value, depth, mark, inside), look_up=found[None])
    if mark == DEFAULT:
        return replace(shown(value, depth), is_default=True)
    if value is None or (isinstance(value, str | list | dict) and not value):
        return Shown("empty", "none" if value is None else "empty")
    if not isinstance(value, list | dict):
        return Shown(
            "text", visible(value if isinstance(value, str) else spoken_value(value, 9999))
        )
    if depth >= _DEEPEST:
        return Shown("text", visible(json.encode(value).decode()))
    if isinstance(value, dict):
        cells = _cells(value, list(value), depth + 1, mark, found)
        named = zip(labels(value).items(), cells, strict=True)
        plain = [Field(text, cell, name=name) for (name, text), cell in named]
        return Shown("fields", fields=_in_natural_form(plain, value))
    columns = _columns(value, _WIDEST_TABLE)
    if columns and not forms.edit_pair(columns):
        rows = [
            _cells(row, columns, marks=inner(mark, n), found=found and found.get(n))
            for n, row in enumerate(value)
        ]
        if all(cell.kind in ("text", "empty") for row in rows for cell in row):
            return Shown("table", columns=list(labels(columns).values()), rows=rows)
    items = [
        shown(item, depth + 1, inner(mark, n), found and found.get(n))
        for n, item in enumerate(value)
    ]
    return Shown("list", items=items)


def tree(look_ups: Iterable[LookUp]) -> dict[Any, Any]:
    """The look-ups by the steps of their paths. Each is under the key None."""
    root: dict[Any, Any] = {}
    for one in look_ups:
        node = root
        for step in one.path:
            node = node.setdefault(step, {})
        node[None] = one
    return root


def rewritten(old: Shown | None, new: Shown) -> Shown | None:
    """The differences of two texts, if they are too long to compare by eye."""
    if old and old.text and new.text and "empty" not in (old.kind, new.kind):
        is_long = max(len(old.text), len(new.text)) > _LONG_TEXT or "\n" in old.text + new.text
        if is_long and old.text != new.text:
            return Shown("diff", lines=differences.between(old.text, new.text))
    return None


def _in_natural_form(plain: list[Field], values: Arguments, schema: Any = None) -> list[Field]:
    """An edit as a diff, code as code, and a mail's parts in their usual order."""
    texts = {
        field.name: field
        for field in plain
        if type(values.get(field.name)) is str and not (field.was or field.value.is_default)
    }
    made: dict[str, Field | None] = {}
    for name, field in texts.items():
        if forms.is_patch(values[name]):
            lines = differences.of_patch(values[name])
            made[name] = replace(field, value=Shown("diff", field.value.text, lines=lines))
        elif values[name] and forms.is_code(name, values, member(schema, name)):
            made[name] = replace(field, value=replace(field.value, kind="code"))
    pair = forms.edit_pair(texts)
    if pair and values[pair[0]] != values[pair[1]]:
        old, new = pair
        text = f"{texts[old].label} → {texts[new].label.lower()}"
        diff = Shown("diff", lines=differences.between(values[old], values[new]))
        made |= {old: Field(text, diff, name=old), new: None}
    fields = [kept for one in plain if (kept := made.get(one.name, one))]
    if parts := forms.mail_parts(values):
        fields.sort(key=lambda field: forms.MAIL_ORDER.index(parts.get(field.name, "other")))
    return fields


def decoded(text: str) -> Shown:
    """A tool's result or arguments in a conversation, which are often JSON in a string."""
    try:
        return shown(json.decode(text) if text.startswith(("{", "[")) else text)
    except (DecodeError, RecursionError):
        return shown(text)


def labels(names: Iterable[str]) -> dict[str, str]:
    """A label for each name. Paths, and names whose labels would clash, are left as they are."""
    made = {name: label(name) if name.isidentifier() else name for name in names}
    uses = Counter(made.values())
    return {name: visible(text if uses[text] == 1 else name) for name, text in made.items()}


def fields(
    arguments: Arguments,
    schema: dict[str, Any] | None = None,
    before: Arguments | None = None,
    marks: Marks | None = None,
    marks_before: Marks | None = None,
    found: Any = None,
) -> list[Field]:
    """The arguments as labelled fields. Those that differ from `before` carry their old value."""
    edited = {}
    if before is not None:
        defaults = (only_defaults(form) or {} for form in (marks_before, marks))
        edited = changes(before, arguments) | changes(*defaults)
    plain = [
        Field(
            text,
            _cells(arguments, [name], 0, marks, found)[0],
            _cells(before or {}, [name], 0, marks_before)[0] if name in edited else None,
            description(member(schema, name)),
            name=name,
        )
        for name, text in labels({**arguments, **edited}).items()
    ]
    return _in_natural_form(plain, arguments, schema)


def argument_fields(
    action: Action, schema: dict[str, Any] | None = None, look_ups: Iterable[LookUp] = ()
) -> list[Field]:
    marks = action.as_sent, action.proposed_as_sent
    return fields(action.arguments, schema, action.proposed, *marks, tree(look_ups))


def changed_fields(
    before: Arguments,
    after: Arguments,
    marks_before: Marks | None = None,
    marks: Marks | None = None,
) -> list[Field]:
    return [field for field in fields(after, None, before, marks, marks_before) if field.was]


def member(schema: Any, name: str) -> Any:
    """The schema of one property. Schemas come from agents, so any part may be of any type."""
    properties = schema.get("properties") if isinstance(schema, dict) else None
    return properties.get(name) if isinstance(properties, dict) else None


def description(schema: Any) -> str:
    text = schema.get("description") if isinstance(schema, dict) else None
    return visible(text) if isinstance(text, str) else ""


def plan_steps(plan: Action, look_ups: Iterable[LookUp] = ()) -> list[PlanStep]:
    found, calls = tree(look_ups).get("steps", {}), {call.number: call for call in plan.step_calls}
    pairs = enumerate(zip(steps_of(plan), proposed_steps(plan), strict=True), 1)
    return [
        PlanStep(
            number,
            visible(step.summary),
            _step_fields(step, asked, found.get(number - 1)),
            step.note and visible(step.note),
            step.struck,
            calls.get(number),
        )
        for number, (step, asked) in pairs
    ]


def _step_fields(step: Step, asked: Step, found: Any) -> list[Field]:
    """An argument may have been edited from a value to a bound, from one to another, or back."""
    found = found and found["arguments"]
    marks = step.as_sent, asked.as_sent
    fixed = fields(step.arguments, None, asked.arguments, *marks, found)
    names = {**step.open, **asked.open}

    def side(of: Step, name: str) -> Shown:
        if name in of.open:
            return Shown("text", visible(f"Not known yet: {of.open[name]}"))
        return _cells(of.arguments, [name], 0, of.as_sent)[0]

    bounds = [
        Field(text, now, None if was == now else was)
        for name, text in labels(names).items()
        for now, was in [(side(step, name), side(asked, name))]
    ]
    return [field for field in fixed if field.name not in names] + bounds


def preview_fields(preview: Preview) -> list[Field]:
    facts = preview.facts
    return [] if facts is None else fields(facts if type(facts) is dict else {"facts": facts})


def has_preview(action: Action) -> bool:
    parts = (getattr(action.preview, name, None) for name in SHOWN_PARTS)
    return bool(action.staged and action.preview) or any(part is not None for part in parts)


def comparison(before: Any, after: Any) -> Comparison | None:
    """Rows before and after a call, each changed row above its new form.

    None if they are not rows: then show each with `shown`.
    """
    old, new = ([v] if isinstance(v, dict) else [] if v is None else v for v in (before, after))
    if not (isinstance(old, list) and isinstance(new, list)):
        return None
    if not (columns := _columns(old + new, 50)):
        return None
    rows: list[Row] = []
    for was, now in _paired(old, new, columns[0]):
        edited = changes(was, now) if was is not None and now is not None else None
        changed = [name in (edited or ()) for name in columns]
        sides: list[tuple[Mark, Any]] = [("removed", was), ("added", now)]
        for mark, row in [("same", now)] if edited == {} else sides:
            if row is not None:
                rows.append(Row(mark, _cells(row, columns, 1), changed))  # type: ignore[arg-type]
    return Comparison(list(labels(columns).values()), rows)


def _paired(old: list[Any], new: list[Any], key: str) -> Iterable[tuple[Any, Any]]:
    """Pair old and new rows by the `key` column if it is unique, and otherwise by position."""
    was, now = ({canonical(row.get(key)): row for row in rows} for rows in (old, new))
    if len(was) < len(old) or len(now) < len(new) or len(old) == len(new) == 1:
        return zip_longest(old, new)
    return ((was.get(value), now.get(value)) for value in {**was, **now})


def _columns(rows: list[Any], most: int) -> list[str]:
    if not all(isinstance(row, dict) for row in rows):
        return []
    names = list(dict.fromkeys(name for row in rows for name in row))
    return names if len(names) <= most else []


def _cells(
    row: Arguments,
    columns: list[str],
    depth: int = _DEEPEST - 1,
    marks: Any = None,
    found: Any = None,
) -> list[Shown]:
    return [
        shown(row[name], depth, inner(marks, name), found and found.get(name))
        if name in row
        else _ABSENT
        for name in columns
    ]


def marked_label(field: Field) -> str:
    """In plain text the mark goes with the label, where no value can imitate it."""
    return f"{field.label} (default)" if field.value.is_default else field.label


def as_text(value: Shown) -> str:
    """A value as plain text, for media without layout such as a terminal."""
    return "\n".join(as_lines(value))


def as_line(value: Shown) -> str:
    """For a row of a list, where bullets would read as minus signs."""

    def part(inside: Shown) -> str:
        return f"({as_line(inside)})" if inside.fields else as_line(inside)

    rows = [Shown("fields", fields=list(map(Field, value.columns, row))) for row in value.rows]
    named = " · ".join(f"{field.label}: {part(field.value)}" for field in value.fields)
    return named or ", ".join(map(part, (*value.items, *rows))) or " ".join(as_lines(value))


def as_lines(value: Shown) -> list[str]:
    if value.kind == "empty":
        return [f"({value.text})"]
    if value.text:
        return value.text.split("\n")
    if value.kind == "diff":
        return [line.sign + line.text for line in value.lines]
    if value.kind == "fields":
        parts = [(f"{marked_label(field)}: ", field.value) for field in value.fields]
    else:
        rows = (Shown("fields", fields=list(map(Field, value.columns, row))) for row in value.rows)
        parts = [("- ", item) for item in (*value.items, *rows)]
    lines = []
    for lead, part in parts:
        first, *rest = as_lines(part)
        if lead != "- " and (rest or not part.text):
            first, rest = "", [first, *rest]
        lines += [lead + first, *(f"  {line}" for line in rest)]
    return lines
