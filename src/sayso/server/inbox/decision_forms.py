"""A card's forms. Each is bound to the revision that the card showed."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypedDict

from starlette.responses import Response

from sayso.core.action import Action
from sayso.core.durations import seconds, spoken
from sayso.core.errors import Conflict, Forbidden, SaysoError, UsageError
from sayso.core.parts import entries_of
from sayso.core.sentence import headline
from sayso.core.status import UNDECIDED
from sayso.requests import decisions
from sayso.requests.actions import GetAction
from sayso.requests.controls import GiveGrant
from sayso.requests.protocol import DECIDERS
from sayso.requests.signals import SpotCheck
from sayso.requests.wire import status_of
from sayso.server.inbox.filters import opened
from sayso.server.inbox.list_page import found, show
from sayso.server.inbox.views import View
from sayso.server.web import Visit, page
from sayso.service.controls import grants

REFUSALS = (UsageError, Conflict, Forbidden)
Decide = Callable[[Visit, str], Action]


class Binding(TypedDict):
    revision: int
    request_id: str


def bound(visit: Visit, revision: str | None = None) -> Binding:
    """The revision that a form showed, and a request id that makes sending it twice harmless."""
    form = visit.form
    seen = whole_number("revision", revision or form.get("revision"))
    if not (nonce := form.get("nonce", "")[:64]):
        raise UsageError("The form has no `nonce`. Reload the page and try again.")
    return {"revision": seen, "request_id": repr((visit.me.name, visit.request.url.path, nonce))}


def whole_number(name: str, text: str | None) -> int:
    if not (text and text.isascii() and text.isdigit() and len(text) < 19):
        raise UsageError(f"`{name}` must be a whole number. Reload the page and try again.")
    return int(text)


def typed(visit: Visit, name: str) -> str | None:
    return visit.form.get(name, "").replace("\r\n", "\n").strip() or None


def in_words(error: SaysoError, id: str) -> str:
    """An error's message for the action's own card, with "this action" in place of its id."""
    message = str(error)
    lead = "This action" if message.startswith(id) else ""
    return lead + message.removeprefix(id).replace(id, "this action")


def onward(visit: Visit, view: View, id: str) -> Response:
    """Go to the most urgent card that waits for this person. Those passed over come last."""
    if view.name != "inbox":
        return visit.redirect(view.home, **view.params(), done=id)
    view, passed = replace(view, cursor=None), set(visit.form.get("opened", "").split())
    waiting = [
        action
        for action in view.page(visit).actions
        if action.id != id and all(vote.name != visit.me.name for vote in action.votes)
    ]
    following = min(waiting, key=lambda action: opened(action) in passed, default=None)
    return visit.redirect(
        f"/actions/{following.id}" if following else "/", **view.params(), done=id
    )


def _form(
    verb: str, *, stays: bool = False, for_tenants: bool = False
) -> Callable[[Decide], Decide]:
    def register(decide: Decide) -> Decide:
        @page(f"/actions/{{id}}/{verb}", "POST", roles=DECIDERS, for_tenants=for_tenants)
        def handle(visit: Visit) -> Response:
            view, id = View.of(visit), visit.path["id"]
            try:
                decide(visit, id)
            except REFUSALS as error:
                return show(visit, view, id, status_of(error), in_words(error, id))
            if stays and not found(visit, id):
                return visit.redirect(view.home, **view.params())
            if stays or view.name in ("history", "in-progress"):
                return visit.redirect(f"/actions/{id}", **view.carried, done=None if stays else id)
            return onward(visit, view, id)

        return decide

    return register


@_form("approve", for_tenants=True)
def approve(visit: Visit, id: str) -> Action:
    return visit.service.ask(decisions.Approve(id, **bound(visit)))


def _commands(visit: Visit, call: Action) -> tuple[str, ...]:
    """An empty field must not allow a whole shell, so that takes a `*`."""
    given = (
        typed(visit, "commands") if "commands" in visit.form else ", ".join(entries_of(call.parts))
    )
    named = tuple(filter(None, map(str.strip, (given or "").split(","))))
    if not named and any(part.text for part in call.parts):
        raise UsageError("Name the commands to allow, such as npm test *, or write * for all.")
    return () if named == ("*",) else named


@_form("allow", for_tenants=True)
def approve_and_allow(visit: Visit, id: str) -> Action:
    span, condition = visit.form.get("span", ""), typed(visit, "condition")
    length = None if span == "run" else seconds(span)
    call = visit.service.ask(GetAction(id))
    run_id, request_id = None if length else call.run.id, bound(visit)["request_id"]
    grant = GiveGrant(
        call.agent,
        call.tool,
        run_id,
        length,
        condition,
        request_id=request_id,
        like=call.id,
        commands=_commands(visit, call),
        tenant=call.run.tenant,
    )
    if call.status in UNDECIDED:
        grants.checked(visit.service.scratch(), grant)
    # Approve first, so that no grant is given if someone else has already decided the call.
    action = approve(visit, id)
    try:
        visit.service.ask(grant)
    except REFUSALS as error:
        raise Conflict(f"You approved this call, but later ones will still ask. {error}") from None
    return action


@_form("reject", for_tenants=True)
def reject(visit: Visit, id: str) -> Action:
    return visit.service.ask(decisions.Reject(id, typed(visit, "reason"), **bound(visit)))


@_form("complete", for_tenants=True)
def complete(visit: Visit, id: str) -> Action:
    result: Any = typed(visit, "result")
    if "option" in visit.form:
        options = dict(enumerate(visit.service.ask(GetAction(id)).arguments.get("options") or ()))
        result = options.get(whole_number("option", visit.form["option"]))
    return visit.service.ask(decisions.Complete(id, result, **bound(visit)))


@_form("resolve", for_tenants=True)
def resolve(visit: Visit, id: str) -> Action:
    happened, note = _yes_or_no(visit, "happened"), typed(visit, "finding")
    return visit.service.ask(decisions.Resolve(id, happened, note, note, **bound(visit)))


@_form("spot-check", for_tenants=True)
def spot_check(visit: Visit, id: str) -> Action:
    return visit.service.ask(SpotCheck(id, _yes_or_no(visit, "ok"), typed(visit, "reason")))


@_form("cancel", for_tenants=True)
def cancel(visit: Visit, id: str) -> Action:
    return visit.service.ask(decisions.Cancel(id, typed(visit, "why"), **bound(visit)))


@_form("reassign", stays=True, for_tenants=True)
def reassign(visit: Visit, id: str) -> Action:
    action = visit.service.ask(decisions.Reassign(id, typed(visit, "to") or "", **bound(visit)))
    visit.confirm(f"{action.owner} now owns it.")
    return action


@_form("move", stays=True)
def move(visit: Visit, id: str) -> Action:
    action = visit.service.ask(decisions.Transfer(id, visit.form.get("queue", ""), **bound(visit)))
    visit.confirm(f"Moved to the queue {action.queue}: {headline(action, 90)}")
    return action


@_form("extend", stays=True, for_tenants=True)
def extend(visit: Visit, id: str) -> Action:
    length = seconds(visit.form.get("by", ""))
    action = visit.service.ask(decisions.Extend(id, length, **bound(visit)))
    visit.confirm(f"The deadline was extended by {spoken(length)}.")
    return action


@_form("lift", stays=True, for_tenants=True)
def lift(visit: Visit, id: str) -> Action:
    return visit.service.ask(decisions.Lift(id, **bound(visit)))


def _yes_or_no(visit: Visit, name: str) -> bool:
    if visit.form.get(name) not in ("yes", "no"):
        raise UsageError(f"`{name}` must be yes or no.")
    return visit.form[name] == "yes"
