"""Signing in and out."""

import secrets
from urllib.parse import quote, unquote

from starlette.responses import RedirectResponse, Response

from sayso.core.accounts import Account, Issued, Use
from sayso.core.errors import Forbidden, NotFound, Unauthenticated, UsageError
from sayso.requests.accounts import EndSessions
from sayso.server.web import SESSION_COOKIE, Visit, page, templates
from sayso.service.accounts import sign_in
from sayso.service.accounts.credentials import AccountRemoved
from sayso.service.accounts.passwords import SHORTEST
from sayso.service.accounts.sign_in import Browser

_ATTEMPT_COOKIE = "sayso_attempt"
_CALLBACK = "/sign-in/callback"
# The first match wins, since Edge also calls itself Chrome, and Chrome calls itself Safari.
_BROWSERS = {"Edg": "Edge", "Firefox": "Firefox", "Chrome": "Chrome", "Safari": "Safari"}
_SYSTEMS = ("iPhone", "iPad", "Android", "Windows", "Mac", "Linux")

templates.globals["shortest_password"] = SHORTEST


def browser_of(visit: Visit) -> Browser:
    agent, client = visit.request.headers.get("user-agent", ""), visit.request.client
    name = next((name for mark, name in _BROWSERS.items() if mark in agent), "A browser")
    system = next((f" on {system}" for system in _SYSTEMS if system in agent), "")
    return Browser(client.host if client else "", name + system)


def may_have_password(visit: Visit, account: Account) -> bool:
    return not (visit.site.provider and account.subject)


def enter(visit: Visit, session: Issued, path: str = "/") -> Response:
    response = visit.redirect(path)
    return visit.with_cookie(response, SESSION_COOKIE, session.secret, sign_in.SESSION_LASTS)


def _form(visit: Visit, next: str, error: Forbidden | None = None) -> Response:
    name = visit.form.get("name", "")
    return visit.form_page("sign_in.html", error, next=next, name=name, removal=_removal(visit))


@page("/sign-in", roles=None)
def sign_in_form(visit: Visit) -> Response:
    return _form(visit, visit.query.get("next", "/"))


def _removal(visit: Visit) -> str | None:
    """The browser's old session proves whose account was removed, so no stranger is told."""
    try:
        visit.site.identify(Use.SESSION, visit.session)
    except Unauthenticated as error:
        return str(error) if isinstance(error, AccountRemoved) else None
    return None


@page("/sign-in", "POST", roles=None)
def send_password(visit: Visit) -> Response:
    name, password = visit.form.get("name", "").strip(), visit.form.get("password", "")
    next = visit.form.get("next", "/")
    try:
        session = sign_in.with_password(visit.site.service, name, password, browser_of(visit))
    except Forbidden as error:
        return _form(visit, next, error)
    return enter(visit, session, next)


@page("/sign-in/provider", roles=None)
def leave_for_provider(visit: Visit) -> Response:
    if visit.site.provider is None:
        raise NotFound("This server has no single sign-on.")
    seed, next = secrets.token_hex(32), visit.query.get("next", "/")
    try:
        target = visit.site.provider.begin(seed, visit.full_url(_CALLBACK))
    except Unauthenticated as error:
        return _form(visit, next, error)
    attempt = f"{seed}.{quote(next[:1000], safe='')}"
    return visit.with_cookie(RedirectResponse(target, 303), _ATTEMPT_COOKIE, attempt, 900)


@page(_CALLBACK, roles=None)
def return_from_provider(visit: Visit) -> Response:
    if visit.site.provider is None:
        raise NotFound("This server has no single sign-on.")
    seed, _, next = visit.request.cookies.get(_ATTEMPT_COOKIE, "").partition(".")
    try:
        vouched = visit.site.provider.finish(seed, visit.full_url(_CALLBACK), dict(visit.query))
        session = sign_in.with_provider(visit.site.service, vouched, browser_of(visit))
    except Unauthenticated as error:
        return _form(visit, unquote(next), error)
    return visit.with_cookie(enter(visit, session, unquote(next)), _ATTEMPT_COOKIE, "", 0)


def _invited(visit: Visit) -> Account:
    account = visit.site.identify(Use.LINK, visit.path["secret"]).account
    assert account
    return account


@page("/welcome/{secret}", roles=None)
def welcome(visit: Visit, error: UsageError | None = None) -> Response:
    """Mail scanners open links and run their scripts, so only a pressed button uses one up."""
    link = visit.site.identify(Use.LINK, visit.path["secret"])
    assert link.account
    return visit.form_page(
        "welcome.html",
        error,
        account=link.account,
        asks_password=may_have_password(visit, link.account),
    )


@page("/welcome/{secret}", "POST", roles=None)
def accept(visit: Visit) -> Response:
    password = visit.form.get("password", "") if may_have_password(visit, _invited(visit)) else ""
    try:
        session = sign_in.with_link(
            visit.site.service, visit.path["secret"], password, browser_of(visit)
        )
    except UsageError as error:
        return welcome(visit, error)
    return enter(visit, session)


@page("/sign-out", "POST", for_tenants=True)
def sign_out(visit: Visit) -> Response:
    assert visit.identity
    visit.service.ask(EndSessions(id=visit.identity.credential.id))
    return visit.with_cookie(visit.redirect("/sign-in"), SESSION_COOKIE, "", 0)
