"""The edit form of a call or a plan, and the edit that a filled-in one stands for."""

from typing import Any

from msgspec import Struct, to_builtins
from msgspec.structs import replace

from sayso.cards.card import Card
from sayso.cards.editable import Editable, changed, parsed_edit
from sayso.cards.shown_values import Field, Shown, changed_fields, shown
from sayso.core import arguments, defaults
from sayso.core.action import Arguments, Marks
from sayso.core.as_sent import DEFAULT, SEND
from sayso.core.errors import EditRefused
from sayso.core.ids import digest
from sayso.core.plans import Step, step_name, steps_of
from sayso.core.schema_types import Schema, properties
from sayso.core.sentence import sentence
from sayso.core.tools import ToolSpec
from sayso.server.inbox.form_fields import Builder, Faults, Form


class FormEdit(Struct, frozen=True):
    arguments: Arguments
    """The edit as the service takes it."""
    changes: list[Field]
    sentence: str | None = None

    @property
    def digest(self) -> str:
        return digest(arguments.canonical(self.arguments))


class Start(Struct, frozen=True):
    """The values that a form's controls were made from. Their keys count places in these."""

    arguments: Arguments
    marks: Marks

    @property
    def digest(self) -> str:
        return digest(arguments.canonical([self.arguments, self.marks]))[:16]

    @classmethod
    def of(cls, card: Card, named: str | None) -> "Start":
        """The one with the digest that is `named`, which may be from before a colleague's edit."""
        action = card.action
        latest = [one for one in (action.refused_edit, action) if one]
        known = [(one.arguments, one.as_sent) for one in latest]
        known.append((action.as_proposed, action.proposed_as_sent))
        logged = (event.details or {} for event in card.events)
        known += [
            (edit["arguments"], edit.get("as_sent")) for edit in logged if "arguments" in edit
        ]
        starts = [cls(given, marks or {}) for given, marks in known]
        return next((start for start in starts if start.digest == named), starts[0])


class CallForm:
    def __init__(self, card: Card, start: Start) -> None:
        self._card, self.start = card, start
        self.root = Builder().group(
            "f", Editable.arguments(start.arguments, card.tool, start.marks)
        )

    def read(self, form: Form, faults: Faults) -> FormEdit:
        action, template = self._card.action, self._card.tool.summary
        old, old_marks = action.arguments, action.as_sent or {}
        edit = changed(old, old | parsed_edit(self.root.read(form, faults)))
        for name, mark in old_marks.items():
            # The form starts from an edit that sent this default, and that still holds.
            is_sent = mark == DEFAULT != self.start.marks.get(name)
            if is_sent and self.start.arguments.get(name) == old[name]:
                edit.setdefault(name, {SEND: old[name]})
        new, marks = _edited(self._card.tool, old, old_marks, edit)
        # The new sentence would be wrong if a policy has replaced the tool's template.
        ours = sentence(action.tool, template, old, old_marks) == action.summary
        said = sentence(action.tool, template, new, marks) if ours else None
        return FormEdit(edit, changed_fields(old, new, old_marks, marks), said)

    def faults(self, cause: str, form: Form) -> Faults:
        return self.root.faults(cause, form)


def _edited(
    tool: ToolSpec, old: Arguments, marks: Marks, edit: Arguments
) -> tuple[Arguments, Marks]:
    try:
        return defaults.edited(tool.schema, old, marks, edit)
    except arguments.BadArguments as error:
        raise EditRefused(f"The edit was refused: {error}.") from None


class StepForm:
    def __init__(self, number: int, step: Step, tool: ToolSpec, builder: Builder) -> None:
        self.number, self.step, self.strike = number, step, f"strike-{number}"
        self.fixed = builder.group(
            f"s{number}", Editable.arguments(step.arguments, tool, step.as_sent), step.open
        )
        bounds = to_builtins(step.open)
        schema = tool.schema | {"properties": _bound_schemas(bounds, tool)}
        self.open = builder.group(
            f"o{number}", Editable.arguments(bounds, ToolSpec(name=step.name, schema=schema))
        )


def _bound_schemas(bounds: dict[str, Any], tool: ToolSpec) -> Schema:
    """The values that a bound lists are values of the argument, so they get its controls."""
    fields = properties(tool.schema)
    return {
        name: {"properties": {"enum": {"type": "array", "items": fields.get(name)}}}
        for name, bound in bounds.items()
        if "enum" in bound
    }


class PlanForm:
    def __init__(self, card: Card, start: Start) -> None:
        builder, self._present, self.start = Builder(), steps_of(card.action), start
        steps = enumerate(steps_of(replace(card.action, arguments=start.arguments)), 1)
        self.steps = [StepForm(n, step, card.step_tools[step.name], builder) for n, step in steps]

    def read(self, form: Form, faults: Faults) -> FormEdit:
        steps, changes = [], []
        for part, step in zip(self.steps, self._present, strict=True):
            struck, name = part.strike in form, f"Step {part.number}"
            fixed, bounds = step.arguments, to_builtins(step.open)
            before = fixed | bounds
            if not struck:
                fixed, bounds = part.fixed.read(form, faults), part.open.read(form, faults)
            steps.append({"name": step.name, "arguments": fixed, "open": bounds, "struck": struck})
            parsed_edit(steps[-1])
            if struck != step.struck:
                states = [shown(step.summary), Shown("empty", "struck out")]
                changes.append(Field(name, states[struck], states[not struck]))
            fixed, marks = _edited(part.fixed.part.tool, step.arguments, step.as_sent, fixed)
            for edited in changed_fields(before, fixed | bounds, step.as_sent, marks):
                changes.append(Field(f"{name}: {edited.label}", edited.value, edited.was))
        return FormEdit({"steps": steps}, changes)

    def faults(self, cause: str, form: Form) -> Faults:
        for part in self.steps:
            if rest := cause.partition(f"{step_name(part.number, part.step.name)}: ")[2]:
                return part.fixed.faults(rest, form) | part.open.faults(rest, form)
        return {}
