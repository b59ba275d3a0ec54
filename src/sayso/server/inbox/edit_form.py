"""Edit a call or a plan. An edit is approved only after its differences have been on the screen.

Whatever stops an edit, its form comes back as it was typed, with the cause.
"""

import threading
import time
from typing import Any

from starlette.responses import Response

from sayso.cards.card import Card, Offer
from sayso.cards.status_words import standing
from sayso.core.action import Action, Kind
from sayso.core.errors import Conflict, EditRefused, SaysoError
from sayso.core.status import Code, Status
from sayso.requests.actions import GetAction
from sayso.requests.cards import GetCard
from sayso.requests.decisions import Approve
from sayso.requests.protocol import DECIDERS
from sayso.requests.wire import status_of
from sayso.server.inbox import chat
from sayso.server.inbox.decision_forms import REFUSALS, bound, in_words, onward, typed
from sayso.server.inbox.edited_values import CallForm, PlanForm, Start
from sayso.server.inbox.form_fields import Faults
from sayso.server.inbox.list_page import show
from sayso.server.inbox.views import View
from sayso.server.web import Visit, page
from sayso.service.actions import edits

_AGENT_ANSWERS_WITHIN = 1.5


def _form_of(card: Card, start: str | None) -> CallForm | PlanForm:
    return (PlanForm if card.action.kind is Kind.PLAN else CallForm)(card, Start.of(card, start))


def _render(
    visit: Visit, card: Card, form: CallForm | PlanForm, status: int = 200, **context: Any
) -> Response:
    note = visit.form.get("reason", "")
    given: dict[str, Any] = {"edit": None, "problem": None, "faults": {}, "note": note}
    return visit.render(
        "edit.html",
        status,
        view=View.of(visit),
        card=card,
        form=form,
        chat=chat.of(card.conversation, whole=False),
        **given | context,
    )


@page("/actions/{id}/edit", roles=DECIDERS, for_tenants=True)
def edit_form(visit: Visit) -> Response:
    card = visit.service.ask(GetCard(visit.path["id"]))
    action, refused = card.action, card.action.refused_edit
    if Offer.EDIT not in card.offers:
        carried = View.of(visit).carried
        return visit.redirect(f"/actions/{action.id}", **carried, said=visit.query.get("said"))
    if not refused or "afresh" in visit.query:
        present = Start(action.arguments, action.as_sent or {})
        return _render(visit, card, _form_of(card, present.digest))
    form = _form_of(card, None)
    faults = form.faults(refused.cause, {})
    whose = "Your" if refused.by == visit.me.name else f"{refused.by}'s"
    cause = " ".join(faults.values()) or refused.cause
    problem = f"{whose} edit was refused by the tool, and nothing ran. {cause}"
    edit, note = form.read({}, {}), refused.reason or ""
    return _render(visit, card, form, problem=problem, faults=faults, edit=edit, note=note)


@page("/actions/{id}/edit", "POST", roles=DECIDERS, for_tenants=True)
def send_edit(visit: Visit) -> Response:
    id, binding = visit.path["id"], bound(visit)
    card = visit.service.ask(GetCard(id))
    if card.action.last_request == binding["request_id"]:
        return _after_approval(visit, card.action)
    if not card.action.arguments:
        return show(visit, View.of(visit), id, status_of(Conflict()), "It has nothing to edit.")
    form, edit = _form_of(card, visit.form.get("start")), None
    faults: Faults = {}
    try:
        _require_unchanged(card, binding["revision"])
        edit = form.read(visit.form, faults)
        if faults:
            raise EditRefused(" ".join(faults.values()))
        if "look" in visit.form or not edit.changes or visit.form.get("reviewed") != edit.digest:
            # This context is never committed, so the service only says what it would refuse.
            edits.edit(visit.service.scratch(), card.action, edit.arguments)
            return _render(visit, card, form, edit=edit)
        approved = visit.service.ask(Approve(id, edit.arguments, typed(visit, "reason"), **binding))
    except REFUSALS as error:
        return _refused(visit, card, form, error, faults)
    return _after_approval(visit, approved)


def _require_unchanged(card: Card, revision: int) -> None:
    action = card.action
    if Offer.EDIT not in card.offers:
        cause = standing(action, card.now).sentence
        raise Conflict(f"{cause} Your edit cannot be used. It is kept here for you to copy.")
    if action.revision != revision:
        by = f"{action.votes[0].name} edited it" if action.edited and action.votes else "It changed"
        raise Conflict(f"{by} after you opened it. Review your edit against the call as it is now.")


def _refused(
    visit: Visit, card: Card, form: CallForm | PlanForm, error: SaysoError, faults: Faults
) -> Response:
    if isinstance(error, EditRefused) and not faults:
        faults = form.faults(str(error), visit.form)
    problem = " ".join(faults.values()) or in_words(error, card.action.id)
    return _render(visit, card, form, status_of(error), problem=problem, faults=faults)


def _after_approval(visit: Visit, action: Action) -> Response:
    """Only the agent's process has the tool's own checks. One that is waiting answers at once."""
    view, service, id, changed = View.of(visit), visit.service, action.id, threading.Event()

    def heard(_: str | None) -> None:
        changed.set()

    if action.attended and action.code is Code.APPROVED:
        service.watch(id, heard)
        try:
            action = service.ask(GetAction(id))
            give_up = time.monotonic() + _AGENT_ANSWERS_WITHIN
            while action.code is Code.APPROVED and changed.wait(give_up - time.monotonic()):
                changed.clear()
                action = service.ask(GetAction(id))
        finally:
            service.unwatch(id, heard)
    if action.refused_edit and action.status is Status.PENDING:
        return visit.redirect(f"/actions/{id}/edit", **view.carried, done=id)
    return onward(visit, view, id)
