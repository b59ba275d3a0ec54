"""People and tokens."""

from collections.abc import Callable
from typing import Any

from starlette.responses import Response

from sayso.core.durations import seconds
from sayso.core.errors import Conflict, UsageError
from sayso.core.principal import Role
from sayso.core.text import not_one_of
from sayso.requests import accounts, tokens
from sayso.requests.protocol import ADMINS
from sayso.requests.wire import status_of
from sayso.server.web import Visit, page
from sayso.service.accounts import people

Screen = Callable[..., Response]


def _people(visit: Visit, status: int = 200, **shown: Any) -> Response:
    return _render(
        visit, "people.html", status, shown, people=visit.service.ask(accounts.ListAccounts())
    )


def _person(visit: Visit, status: int = 200, **shown: Any) -> Response:
    account = people.load(visit.service.scratch().transaction, visit.query.get("name", ""))
    sessions = visit.service.ask(accounts.ListSessions(account.name))
    return _render(visit, "person.html", status, shown, account=account, sessions=sessions)


def _tokens(visit: Visit, status: int = 200, **shown: Any) -> Response:
    return _render(
        visit, "tokens.html", status, shown, tokens=visit.service.ask(tokens.ListTokens())
    )


def _render(
    visit: Visit, template: str, status: int, shown: dict[str, Any], **context: Any
) -> Response:
    return visit.render(template, status, **{"error": None, "issued": None} | shown, **context)


def _or_again(screen: Screen, visit: Visit, change: Callable[[], Response]) -> Response:
    """A refused form comes back as it was typed, with the cause."""
    try:
        return change()
    except (UsageError, Conflict) as error:
        return screen(visit, status_of(error), error=error)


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
def list_people(visit: Visit) -> Response:
    return _people(visit)


@page("/people", "POST", roles=ADMINS)
def invite(visit: Visit) -> Response:
    def add() -> Response:
        account = visit.service.ask(accounts.AddAccount(_name(visit), **_details(visit)))
        return _people(visit, issued=visit.service.ask(accounts.CreateLink(account.name)))

    return _or_again(_people, visit, add)


@page("/people/person", roles=ADMINS)
def show_person(visit: Visit) -> Response:
    return _person(visit)


@page("/people/person", "POST", roles=ADMINS)
def manage_person(visit: Visit) -> Response:
    name, ask = visit.query.get("name", ""), visit.service.ask

    def manage() -> Response:
        match visit.form.get("do"):
            case "link":
                return _person(visit, issued=ask(accounts.CreateLink(name)))
            case "sign-out":
                ask(accounts.EndSessions(name))
                return visit.redirect("/people/person", name=name)
            case "remove":
                ask(accounts.RemoveAccount(name))
            case _:
                ask(accounts.ChangeAccount(name, **_details(visit)))
        return visit.redirect("/people")

    return _or_again(_person, visit, manage)


@page("/tokens", roles=ADMINS)
def list_tokens(visit: Visit) -> Response:
    return _tokens(visit)


@page("/tokens", "POST", roles=ADMINS)
def create_token(visit: Visit) -> Response:
    def create() -> Response:
        lasts = visit.form.get("lasts")
        request = tokens.CreateToken(
            _name(visit),
            _role(visit),
            label=visit.form.get("label", "").strip() or None,
            seconds=seconds(lasts) if lasts else None,
        )
        return _tokens(visit, issued=visit.service.ask(request))

    return _or_again(_tokens, visit, create)


@page("/tokens/{id}/revoke", "POST", roles=ADMINS)
def revoke_token(visit: Visit) -> Response:
    visit.service.ask(tokens.RevokeToken(visit.path["id"]))
    return visit.redirect("/tokens")


routes = [list_people, invite, show_person, manage_person, list_tokens, create_token, revoke_token]
