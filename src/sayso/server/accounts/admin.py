"""People and tokens."""

from typing import Any

from starlette.responses import Response

from sayso.core.accounts import Issued
from sayso.core.durations import seconds
from sayso.core.errors import Conflict, NotFound, SaysoError, UsageError
from sayso.core.principal import Role
from sayso.core.text import not_one_of
from sayso.requests import accounts, tokens
from sayso.requests.protocol import ADMINS
from sayso.server.accounts import absences
from sayso.server.web import Visit, page, templates
from sayso.service.accounts import people

_REFUSED = (UsageError, Conflict, NotFound)
"""After one of these a form comes back as it was typed, with the cause."""


def _role(visit: Visit) -> Role:
    role = visit.form.get("role", "")
    if role not in tuple(Role):
        raise UsageError(not_one_of("role", role[:40], Role))
    return Role(role)


def _typed_details(visit: Visit) -> dict[str, Any]:
    def several(field: str) -> tuple[str, ...]:
        others = map(str.strip, visit.form.get(f"other_{field}", "").split(","))
        return tuple(filter(None, dict.fromkeys((*visit.form.getlist(field), *others))))

    # A server with no single sign-on does not ask for the id, and must not clear it.
    asked = ("email", "slack", "sso_id") if "sso_id" in visit.form else ("email", "slack")
    lines = {field: visit.form.get(field, "").strip() or None for field in asked}
    lists = {field: several(field) for field in ("queues", "groups")}
    return {"role": visit.form.get("role"), **lines, **lists}


templates.globals["typed_details"] = _typed_details


def _details(visit: Visit) -> dict[str, Any]:
    typed, role = _typed_details(visit), _role(visit)
    return typed | {
        "role": role,
        "queues": (typed["queues"] or None) if role is Role.REVIEWER else None,
    }


def _name(visit: Visit) -> str:
    return visit.form.get("name", "").strip()


def _tenant(visit: Visit) -> str | None:
    return visit.form.get("tenant", "").strip() or None


@page("/people", roles=ADMINS)
def list_people(
    visit: Visit, issued: Issued | None = None, error: SaysoError | None = None
) -> Response:
    listed = visit.service.ask(accounts.ListPeople())
    return visit.form_page("people.html", error, people=listed, issued=issued)


@page("/people", "POST", roles=ADMINS)
def invite(visit: Visit) -> Response:
    try:
        request = accounts.AddAccount(_name(visit), **_details(visit), tenant=_tenant(visit))
        account = visit.service.ask(request)
        return list_people(visit, visit.service.ask(accounts.CreateLink(account.name)))
    except _REFUSED as error:
        return list_people(visit, error=error)


@page("/people/person", roles=ADMINS)
def show_person(
    visit: Visit, issued: Issued | None = None, error: SaysoError | None = None
) -> Response:
    account = people.load(visit.service.scratch(), visit.query.get("name", ""))
    ask = visit.service.ask
    return visit.form_page(
        "person.html",
        error,
        account=account,
        person=next(one for one in ask(accounts.ListPeople()) if one.name == account.name),
        absences=ask(accounts.GetAbsences()),
        sessions=ask(accounts.ListSessions(account.name)),
        issued=issued,
    )


@page("/people/person", "POST", roles=ADMINS)
def manage_person(visit: Visit) -> Response:
    name, ask = visit.query.get("name", ""), visit.service.ask
    try:
        match visit.form.get("do"):
            case "link":
                return show_person(visit, ask(accounts.CreateLink(name)))
            case "sign-out":
                ask(accounts.EndSessions(name))
                visit.confirm(f"{name} is signed out everywhere.")
                return visit.redirect("/people/person", name=name)
            case "away" | "back":
                absences.send(visit, name)
            case "remove":
                was_there = ask(accounts.RemoveAccount(name))
                visit.confirm(f"{name} is removed." if was_there else f"{name} has no account.")
            case _:
                saved = ask(accounts.ChangeAccount(name, **_details(visit)))
                visit.confirm(f"The account of {saved.name} is saved.")
    except _REFUSED as error:
        return show_person(visit, error=error)
    return visit.redirect("/people")


@page("/tokens", roles=ADMINS)
def list_tokens(
    visit: Visit, issued: Issued | None = None, error: SaysoError | None = None
) -> Response:
    listed = visit.service.ask(tokens.ListTokens())
    names = (account.name for account in visit.service.ask(accounts.ListAccounts()))
    holders = sorted({*visit.names("agents"), *names, *(token.name for token in listed)})
    return visit.form_page("tokens.html", error, tokens=listed, issued=issued, holders=holders)


@page("/tokens", "POST", roles=ADMINS)
def create_token(visit: Visit) -> Response:
    label, lasts = visit.form.get("label", "").strip() or None, visit.form.get("lasts")
    try:
        request = tokens.CreateToken(
            _name(visit),
            _role(visit),
            label,
            seconds(lasts) if lasts else None,
            tenant=_tenant(visit),
        )
        if request.role not in (Role.AGENT, Role.APP):
            # The People page is at hand, so here a token gives nobody an account.
            people.load(visit.service.scratch(), request.name)
        return list_tokens(visit, visit.service.ask(request))
    except _REFUSED as error:
        return list_tokens(visit, error=error)


@page("/tokens/{id}/revoke", "POST", roles=ADMINS)
def revoke_token(visit: Visit) -> Response:
    token = visit.service.ask(tokens.RevokeToken(visit.path["id"]))
    visit.confirm(f"The token {token.id} of {token.name} is revoked.")
    return visit.redirect("/tokens")
