"""Edit a call or a plan. An edit is approved only after its differences have been on the screen."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct, to_builtins
from starlette.responses import Response

from sayso.cards.card import Card, Offer
from sayso.cards.editable import Editable, changed, parsed_edit
from sayso.cards.shown_values import Field, Shown, changed_fields, shown
from sayso.core import arguments, defaults
from sayso.core.action import Arguments, Kind, Marks
from sayso.core.errors import Conflict, EditRefused
from sayso.core.ids import digest
from sayso.core.plans import Step, steps_of
from sayso.core.sentence import sentence
from sayso.core.tools import ToolSpec
from sayso.requests.cards import GetCard
from sayso.requests.decisions import Approve
from sayso.requests.protocol import DECIDERS
from sayso.requests.wire import status_of
from sayso.server.inbox import chat
from sayso.server.inbox.decision_forms import REFUSALS, bound, in_words, onward, typed
from sayso.server.inbox.form_fields import Builder
from sayso.server.inbox.list_page import show
from sayso.server.inbox.views import View
from sayso.server.web import Visit, page


class FormEdit(Struct, frozen=True):
    arguments: Arguments
    """The edit as the service takes it."""
    changes: list[Field]
    sentence: str | None = None

    @property
    def digest(self) -> str:
        return digest(arguments.canonical(self.arguments))


class CallForm:
    def __init__(self, card: Card) -> None:
        self._card = card
        self.root = Builder().group(
            "f", Editable.arguments(card.action.arguments, card.tool, card.action.as_sent)
        )

    def read(self, form: Mapping[str, str]) -> FormEdit:
        action, template = self._card.action, self._card.tool.summary
        old, old_marks = action.arguments, action.as_sent or {}
        edit = changed(old, parsed_edit(self.root.read(form)))
        new, marks = _edited(self._card.tool, old, old_marks, edit)
        # The new sentence would be wrong if a policy has replaced the tool's template.
        ours = sentence(action.tool, template, old, old_marks) == action.summary
        said = sentence(action.tool, template, new, marks) if ours else None
        return FormEdit(edit, changed_fields(old, new, old_marks, marks), said)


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
        bounds = Editable.arguments(to_builtins(step.open), ToolSpec(name=step.name))
        self.open = builder.group(f"o{number}", bounds)


class PlanForm:
    def __init__(self, card: Card) -> None:
        builder = Builder()
        steps = enumerate(steps_of(card.action), 1)
        self.steps = [StepForm(n, step, card.step_tools[step.name], builder) for n, step in steps]

    def read(self, form: Mapping[str, str]) -> FormEdit:
        steps, changes = [], []
        for part in self.steps:
            step, struck, name = part.step, part.strike in form, f"Step {part.number}"
            fixed, bounds = step.arguments, part.open.part.value
            before = fixed | bounds
            if not struck:
                fixed, bounds = part.fixed.read(form), part.open.read(form)
            steps.append({"name": step.name, "arguments": fixed, "open": bounds, "struck": struck})
            parsed_edit(steps[-1])
            if struck != step.struck:
                states = [shown(step.summary), Shown("empty", "struck out")]
                changes.append(Field(name, states[struck], states[not struck]))
            fixed, marks = _edited(part.fixed.part.tool, step.arguments, step.as_sent, fixed)
            for edited in changed_fields(before, fixed | bounds, step.as_sent, marks):
                changes.append(Field(f"{name}: {edited.label}", edited.value, edited.was))
        return FormEdit({"steps": steps}, changes)


def _form_of(card: Card) -> CallForm | PlanForm:
    return PlanForm(card) if card.action.kind is Kind.PLAN else CallForm(card)


def _render(visit: Visit, card: Card, status: int = 200, **context: Any) -> Response:
    given = {
        "edit": None,
        "problem": None,
        "form": _form_of(card),
        "chat": chat.of(card.conversation, whole=False),
    }
    return visit.render("edit.html", status, view=View.of(visit), card=card, **given | context)


@page("/actions/{id}/edit", roles=DECIDERS)
def edit_form(visit: Visit) -> Response:
    card = visit.service.ask(GetCard(visit.path["id"]))
    if Offer.EDIT not in card.offers:
        return visit.redirect(f"/actions/{card.action.id}", **View.of(visit).carried)
    return _render(visit, card)


@page("/actions/{id}/edit", "POST", roles=DECIDERS)
def send_edit(visit: Visit) -> Response:
    view, id, binding = View.of(visit), visit.path["id"], bound(visit)
    card = visit.service.ask(GetCard(id))
    if card.action.last_request == binding["request_id"]:
        return onward(visit, view, id)
    if Offer.EDIT not in card.offers or card.action.revision != binding["revision"]:
        votes = card.action.votes
        by = card.action.decided_by or (votes and votes[0].name)
        cause = f"{by} got to it first" if by else "it cannot be edited as it now stands"
        return show(visit, view, id, status_of(Conflict()), f"Your edit was not used: {cause}.")
    edit = None
    try:
        edit = _form_of(card).read(visit.form)
        if "look" in visit.form or not edit.changes or visit.form.get("reviewed") != edit.digest:
            return _render(visit, card, edit=edit)
        visit.service.ask(Approve(id, edit.arguments, typed(visit, "reason"), **binding))
    except REFUSALS as error:
        return _render(visit, card, status_of(error), edit=edit, problem=in_words(error, id))
    return onward(visit, view, id)
