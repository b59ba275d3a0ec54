"""JSON as people read it: labelled fields, lists, tables and differences.

Nothing is shortened. Every text has been through `visible`; escaping is left to the medium.
"""

import re
from collections import Counter
from collections.abc import Iterable
from itertools import zip_longest
from typing import Any, Literal

from msgspec import DecodeError, Struct, json
from msgspec.structs import replace

from sayso.core.action import Action, Arguments, Marks
from sayso.core.arguments import canonical, changes
from sayso.core.as_sent import DEFAULT, inner, only_defaults
from sayso.core.plans import Step, steps_of
from sayso.core.sentence import spoken_value
from sayso.core.text import label, visible

Mark = Literal["same", "added", "removed", "heading"]
_DEEPEST = 8
_WIDEST_TABLE = 6
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")


class Shown(Struct, frozen=True):
    """One value. The text of an `empty` one is a placeholder, such as "none", and not data."""

    kind: Literal["text", "empty", "list", "fields", "table"]
    text: str = ""
    items: "list[Shown]" = []
    fields: "list[Field]" = []
    columns: list[str] = []
    rows: "list[list[Shown]]" = []
    is_default: bool = False
    """The agent left it out, and this is the default that the tool declares."""


class Field(Struct, frozen=True):
    label: str
    value: Shown
    was: Shown | None = None
    """The value before an edit, if the edit changed it."""
    description: str = ""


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


_ABSENT = Shown("empty", "not given")


def shown(value: Any, depth: int = 0, mark: Any = None) -> Shown:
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
        cells = _cells(value, list(value), depth + 1, mark)
        return Shown("fields", fields=list(map(Field, labels(value).values(), cells)))
    if columns := _columns(value, _WIDEST_TABLE):
        rows = [_cells(row, columns, marks=inner(mark, n)) for n, row in enumerate(value)]
        if all(cell.kind in ("text", "empty") for row in rows for cell in row):
            return Shown("table", columns=list(labels(columns).values()), rows=rows)
    return Shown(
        "list", items=[shown(item, depth + 1, inner(mark, n)) for n, item in enumerate(value)]
    )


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
) -> list[Field]:
    """The arguments as labelled fields. Those that differ from `before` carry their old value."""
    edited = {}
    if before is not None:
        defaults = (only_defaults(form) or {} for form in (marks_before, marks))
        edited = changes(before, arguments) | changes(*defaults)
    return [
        Field(
            text,
            _cells(arguments, [name], 0, marks)[0],
            _cells(before or {}, [name], 0, marks_before)[0] if name in edited else None,
            description(member(schema, name)),
        )
        for name, text in labels({**arguments, **edited}).items()
    ]


def argument_fields(action: Action, schema: dict[str, Any] | None = None) -> list[Field]:
    marks = action.as_sent, action.proposed_as_sent
    return fields(action.arguments, schema, action.proposed, *marks)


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


def plan_steps(plan: Action) -> list[PlanStep]:
    steps = steps_of(plan)
    asked = (plan.proposed or plan.arguments).get("steps", [])
    return [
        plan_step(number, step, first.get("arguments", {}), first.get("as_sent"))
        for number, (step, first) in enumerate(zip(steps, asked, strict=True), 1)
    ]


def plan_step(
    number: int, step: Step, before: Arguments | None = None, marks_before: Marks | None = None
) -> PlanStep:
    bounds = [
        Field(text, Shown("text", visible(f"Not known yet: {step.open[name]}")))
        for name, text in labels(step.open).items()
    ]
    return PlanStep(
        number,
        visible(step.summary),
        fields(step.arguments, None, before, step.as_sent, marks_before) + bounds,
        step.note and visible(step.note),
        step.struck,
    )


def diff_lines(diff: str) -> list[tuple[Mark, str]]:
    """Each line of a unified diff, whole, with what kind of line it is."""
    lines: list[tuple[Mark, str]] = []
    # Inside a hunk, "--- x" is the removal of "-- x" and not a file's name.
    left = 0
    for line in visible(diff).removesuffix("\n").split("\n"):
        mark: Mark = "added" if line[:1] == "+" else "removed" if line[:1] == "-" else "same"
        if hunk := _HUNK.match(line):
            mark, left = "heading", int(hunk[1] or 1) + int(hunk[2] or 1)
        elif left <= 0 and line.startswith(("--- ", "+++ ")):
            mark = "heading"
        elif not line.startswith("\\"):
            left -= 2 if mark == "same" else 1
        lines.append((mark, line))
    return lines


def comparison(before: Any, after: Any) -> Comparison | None:
    """Rows before and after a staged call, each changed row above its new form.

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
    row: Arguments, columns: list[str], depth: int = _DEEPEST - 1, marks: Any = None
) -> list[Shown]:
    return [
        shown(row[name], depth, inner(marks, name)) if name in row else _ABSENT for name in columns
    ]


def marked_label(field: Field) -> str:
    """In plain text the mark goes with the label, where no value can imitate it."""
    return f"{field.label} (default)" if field.value.is_default else field.label


def as_text(value: Shown) -> str:
    """A value as plain text, for media without layout such as a terminal."""
    return "\n".join(as_lines(value))


def as_lines(value: Shown) -> list[str]:
    if value.kind in ("text", "empty"):
        return value.text.split("\n") if value.kind == "text" else [f"({value.text})"]
    if value.kind == "fields":
        parts = [(f"{marked_label(field)}: ", field.value) for field in value.fields]
    else:
        rows = (Shown("fields", fields=list(map(Field, value.columns, row))) for row in value.rows)
        parts = [("- ", item) for item in (*value.items, *rows)]
    lines = []
    for lead, part in parts:
        first, *rest = as_lines(part)
        if lead != "- " and (rest or part.kind not in ("text", "empty")):
            first, rest = "", [first, *rest]
        lines += [lead + first, *(f"  {line}" for line in rest)]
    return lines
