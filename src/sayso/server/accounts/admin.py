"""People and tokens."""

from typing import Any

from starlette.responses import Response

from sayso.core.accounts import Issued
from sayso.core.durations import seconds
from sayso.core.errors import Conflict, SaysoError, UsageError
from sayso.core.principal import Role
from sayso.core.text import not_one_of
from sayso.requests import accounts, tokens
from sayso.requests.protocol import ADMINS
from sayso.server.web import Visit, page
from sayso.service.accounts import people

_REFUSED = (UsageError, Conflict)
"""After one of these a form comes back as it was typed, with the cause."""


def _role(visit: Visit) -> Role:
    role = visit.form.get("role", "")
    if role not in tuple(Role):
        raise UsageError(not_one_of("role", role[:40], Role))
    return Role(role)


def _details(visit: Visit) -> dict[str, Any]:
    role = _role(visit)
    queues = tuple(filter(None, map(str.strip, visit.form.get("queues", "").split(","))))
    return {
        "role": role,
        "queues": queues if queues and role is Role.REVIEWER else None,
        "email": visit.form.get("email", "").strip() or None,
    }


def _name(visit: Visit) -> str:
    return visit.form.get("name", "").strip()


@page("/people", roles=ADMINS)
def list_people(
    visit: Visit, issued: Issued | None = None, error: SaysoError | None = None
) -> Response:
    listed = visit.service.ask(accounts.ListAccounts())
    return visit.form_page("people.html", error, people=listed, issued=issued)


@page("/people", "POST", roles=ADMINS)
def invite(visit: Visit) -> Response:
    try:
        account = visit.service.ask(accounts.AddAccount(_name(visit), **_details(visit)))
        return list_people(visit, visit.service.ask(accounts.CreateLink(account.name)))
    except _REFUSED as error:
        return list_people(visit, error=error)


@page("/people/person", roles=ADMINS)
def show_person(
    visit: Visit, issued: Issued | None = None, error: SaysoError | None = None
) -> Response:
    account = people.load(visit.service.scratch(), visit.query.get("name", ""))
    sessions = visit.service.ask(accounts.ListSessions(account.name))
    return visit.form_page("person.html", error, account=account, sessions=sessions, issued=issued)


@page("/people/person", "POST", roles=ADMINS)
def manage_person(visit: Visit) -> Response:
    name, ask = visit.query.get("name", ""), visit.service.ask
    try:
        match visit.form.get("do"):
            case "link":
                return show_person(visit, ask(accounts.CreateLink(name)))
            case "sign-out":
                ask(accounts.EndSessions(name))
                return visit.redirect("/people/person", name=name)
            case "remove":
                ask(accounts.RemoveAccount(name))
            case _:
                ask(accounts.ChangeAccount(name, **_details(visit)))
    except _REFUSED as error:
        return show_person(visit, error=error)
    return visit.redirect("/people")


@page("/tokens", roles=ADMINS)
def list_tokens(
    visit: Visit, issued: Issued | None = None, error: SaysoError | None = None
) -> Response:
    listed = visit.service.ask(tokens.ListTokens())
    return visit.form_page("tokens.html", error, tokens=listed, issued=issued)


@page("/tokens", "POST", roles=ADMINS)
def create_token(visit: Visit) -> Response:
    label, lasts = visit.form.get("label", "").strip() or None, visit.form.get("lasts")
    try:
        request = tokens.CreateToken(
            _name(visit), _role(visit), label, seconds(lasts) if lasts else None
        )
        return list_tokens(visit, visit.service.ask(request))
    except _REFUSED as error:
        return list_tokens(visit, error=error)


@page("/tokens/{id}/revoke", "POST", roles=ADMINS)
def revoke_token(visit: Visit) -> Response:
    visit.service.ask(tokens.RevokeToken(visit.path["id"]))
    return visit.redirect("/tokens")
