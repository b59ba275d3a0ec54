"""A list beside a card, and the parts of that page that change by themselves."""

from functools import partial
from typing import Any
from urllib.parse import urlsplit

from starlette.responses import Response

from sayso.cards.agreement import agreement
from sayso.cards.card import LookUp
from sayso.core.action import Action
from sayso.core.errors import NotFound, UsageError
from sayso.core.query import Page
from sayso.core.status import NEEDS_PERSON
from sayso.requests.actions import GetAction, ListRefusedEdits
from sayso.requests.cards import GetCard
from sayso.requests.signals import GetSignals
from sayso.server.inbox import chat
from sayso.server.inbox.folds import folded
from sayso.server.inbox.views import TITLES, View
from sayso.server.web import Visit, page


def show(
    visit: Visit, view: View, id: str | None, status: int = 200, problem: str | None = None
) -> Response:
    """With no `id`, wide screens show the list's first card."""
    rows = _list(visit, view)
    shown = id or next((action.id for action in rows["listed"].actions), None)
    return visit.render(
        "inbox.html",
        400 if rows["bad_filter"] else status,
        **rows,
        current=shown,
        opened=id is not None,
        now=visit.service.now(),
        done=found(visit, visit.query.get("done")),
        problem=problem,
        **(_card(visit, shown) if shown else {"card": None}),
    )


def _list(visit: Visit, view: View) -> dict[str, Any]:
    try:
        read, bad_filter = partial(view.page, visit), None
        listed, folds = folded(read) if view.folds else (read(), {})
    except UsageError as error:
        listed, folds, bad_filter = Page([]), {}, str(error)
    return {
        "view": view,
        "listed": listed,
        "folds": folds,
        "bad_filter": bad_filter,
        "refused_edits": visit.service.ask(ListRefusedEdits()),
    }


def _card(visit: Visit, id: str) -> dict[str, Any]:
    card = visit.service.ask(GetCard(id))
    link = card.action.run.link or ""
    shown = chat.of(card.conversation, whole="whole" in visit.query)
    return {
        "card": card,
        "agreed": agreement(card),
        "link_to": partial(_look_up_address, visit, id, shown.left_out),
        "signals": visit.service.ask(GetSignals(id)),
        "chat": shown,
        "waits": card.action.status in NEEDS_PERSON,
        "link": link if _is_web_address(link) else None,
    }


def _look_up_address(visit: Visit, id: str, left_out: int, one: LookUp) -> str:
    if one.message is None:
        return visit.url(f"/actions/{one.action}")
    page = visit.url(f"/actions/{id}", whole=1) if one.message < left_out else ""
    return f"{page}#result-{one.message}"


def _is_web_address(link: str) -> bool:
    try:
        return urlsplit(link).scheme in ("http", "https")
    except ValueError:
        return False


def found(visit: Visit, id: str | None) -> Action | None:
    try:
        return visit.service.ask(GetAction(id)) if id else None
    except NotFound:
        return None


def listing(name: str, visit: Visit) -> Response:
    return show(visit, View.of(visit, name), None)


for name in TITLES:
    page(View(name).home, for_tenants=True)(partial(listing, name))


@page("/actions/{id}", for_tenants=True)
def card(visit: Visit) -> Response:
    return show(visit, View.of(visit), visit.path["id"])


@page("/updates", for_tenants=True)
def updates(visit: Visit) -> Response:
    view, action = View.of(visit), found(visit, visit.query.get("card"))
    return visit.render(
        "updates.html",
        **_list(visit, view),
        action=action,
        current=action and action.id,
        now=visit.service.now(),
    )
