"""What an HTML page needs: who is signed in, a checked form, links and templates."""

from collections.abc import Callable
from functools import partial
from hmac import compare_digest
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from sayso.core.accounts import Use
from sayso.core.errors import Forbidden, SaysoError, Unauthenticated, UsageError
from sayso.core.ids import digest, new_token
from sayso.core.principal import Principal, Role
from sayso.core.text import one_line
from sayso.requests.accounts import ListNames, NameKind
from sayso.requests.protocol import PEOPLE
from sayso.requests.wire import status_of
from sayso.server.site import read_body, site_of
from sayso.service.accounts import sent_forms, tenants
from sayso.service.accounts.credentials import Identity
from sayso.service.local import LocalService

SESSION_COOKIE = "sayso_session"
_CONFIRMATION_COOKIE = "sayso_confirmation"
FORM_LIMIT = 4 * 2**20
"""This leaves room for the largest arguments after percent-encoding."""
_PUBLIC_FORM_LIMIT = 16 * 1024
_FIELD_LIMIT = 10_000
_DEEPEST_PAGE = 8
"""Anyone can send a referrer, and each step of its path is tried against every page."""
_HERE = Path(__file__).parent

templates = Environment(
    loader=FileSystemLoader([_HERE / "inbox" / "templates", _HERE / "templates"]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def csrf_token(session: str) -> str:
    return digest(f"csrf {session}".encode())


class Visit:
    """One request for a page."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.site = site_of(request)
        self.path: dict[str, str] = request.path_params
        self.query = request.query_params
        self.form: ImmutableMultiDict[str, str] = ImmutableMultiDict()
        self.session = request.cookies.get(SESSION_COOKIE, "")
        self.identity: Identity | None = None
        self._to_confirm = ""
        self._has_confirmed = False

    @property
    def me(self) -> Principal:
        assert self.identity, "a public page has nobody signed in"
        return self.identity.principal

    @property
    def service(self) -> LocalService:
        return self.site.service.acting_as(self.me)

    @property
    def csrf(self) -> str:
        return csrf_token(self.session) if self.identity else ""

    @property
    def here(self) -> str:
        """This page's path and query, without the prefix."""
        scope, prefix = self.request.scope, self.site.prefix
        path = scope["path"]
        path = path[len(prefix) :] if f"{path}/".startswith(f"{prefix}/") else path
        query = scope["query_string"].decode("latin-1")
        return quote(path or "/") + (f"?{query}" if query else "")

    def back(self, said: str | None = None) -> str:
        """The page that a form was on, without the prefix. `said` names a notice for it."""
        referrer = self.request.headers.get("referer", "")
        path, _, query = ("/" + "".join(referrer.split("/", 3)[3:])).partition("?")
        steps = path.removeprefix(self.site.prefix).split("/")[: _DEEPEST_PAGE + 1]
        # A refused form is shown at the address that it was sent to, below that of its page.
        while (path := "/".join(steps)) and not any(one.shows(path) for one in pages):
            steps.pop()
        query = urlencode([*parse_qsl(query), *([("said", said)] if said else [])])
        return (path or "/") + (f"?{query}" if query else "")

    def url(self, path: str, /, **query: Any) -> str:
        """A link within the server. Parameters that are None or empty are left out."""
        given = {name: value for name, value in query.items() if value not in (None, "")}
        return self.site.prefix + path + (f"?{urlencode(given, doseq=True)}" if given else "")

    def full_url(self, path: str) -> str:
        return (self.site.public_url or str(self.request.base_url).rstrip("/")) + path

    def redirect(self, path: str, /, **query: Any) -> Response:
        """A visitor can supply `path`, so one that leads off this server goes to the inbox."""
        within = path.startswith("/") and path[1:2] not in ("/", "\\") and path.isprintable()
        response = RedirectResponse(self.url(path if within else "/", **query), 303)
        if self._to_confirm:
            self.with_cookie(response, _CONFIRMATION_COOKIE, quote(self._to_confirm, safe=""), 30)
        return response

    def confirm(self, words: str) -> None:
        """Say on the next page what was done. A cookie carries it, so that no link can forge it."""
        self._to_confirm = one_line(words, 300)

    def confirmation(self) -> str:
        """What the last form did. The page that shows it uses it up."""
        words = unquote(self.request.cookies.get(_CONFIRMATION_COOKIE, ""))
        self._has_confirmed = bool(words)
        return words

    def with_cookie(self, response: Response, name: str, value: str, lasts: float) -> Response:
        # SameSite is lax, so that a link in a chat message opens the card without a new sign-in.
        response.set_cookie(
            name,
            value,
            max_age=int(lasts),
            path=self.site.prefix or "/",
            secure=self.full_url("").startswith("https:"),
            httponly=True,
            samesite="lax",
        )
        return response

    def names(self, of: NameKind, agent: str | None = None, tenant: str | None = None) -> list[str]:
        return self.service.ask(ListNames(of, agent, tenant))

    def render(self, template: str, /, status: int = 200, **context: Any) -> Response:
        me = self.identity.principal if self.identity else None
        # The part after the dot tells a form that is sent twice from one that was filled in twice.
        nonce = new_token()
        csrf = f"{self.csrf}.{nonce}"
        shared = {"visit": self, "url": self.url, "csrf": csrf, "me": me, "nonce": nonce}
        html = templates.get_template(template).render(shared | context)
        response = HTMLResponse(html.encode(errors="backslashreplace"), status)
        if self._has_confirmed:
            self.with_cookie(response, _CONFIRMATION_COOKIE, "", 0)
        return response

    def form_page(self, template: str, error: SaysoError | None, /, **context: Any) -> Response:
        """A page with a form, which shows why it was refused if there is an `error`."""
        return self.render(template, status_of(error) if error else 200, error=error, **context)

    def refuse(self, status: int, message: str) -> Response:
        return self.render("refused.html", status, code=status, message=message)


Handler = Callable[[Visit], Response]
H = TypeVar("H", bound=Handler)


class PageRoute(Route):
    """A route to an HTML page, whose handler runs in a thread. With `roles=None` it is public."""

    def __init__(
        self,
        path: str,
        handler: Handler,
        method: str,
        roles: frozenset[Role] | None,
        for_tenants: bool,
    ) -> None:
        super().__init__(path, self._answer, methods=[method])
        self.handler = handler
        self.roles = roles
        self.for_tenants = for_tenants

    def shows(self, path: str) -> bool:
        return "GET" in (self.methods or ()) and bool(self.path_regex.match(path))

    async def _answer(self, request: Request) -> Response:
        visit = Visit(request)
        in_thread = partial(visit.site.off_loop, pool="pages" if self.roles else "public")
        try:
            if request.method == "POST":
                _require_same_origin(visit)
                # Check the session first, so that a stranger cannot make the server read much.
                await in_thread(self._admit, visit)
                await self._read_form(visit)
            return await in_thread(self._handle, visit)
        except SaysoError as error:
            if isinstance(error, Unauthenticated) and self.roles and not visit.identity:
                back = visit.here if request.method != "POST" else visit.back("signed-out")
                return visit.redirect("/sign-in", next=None if back == "/" else back)
            return await in_thread(visit.refuse, status_of(error), str(error))

    def _admit(self, visit: Visit) -> None:
        if self.roles and not visit.identity:
            visit.identity = visit.site.identify(Use.SESSION, visit.session)
            if visit.me.role not in self.roles:
                needed = " or ".join(sorted(self.roles))
                raise Forbidden(f"You have the {visit.me.role} role, and this needs {needed}.")
            tenants.admit(visit.me, self.for_tenants)

    async def _read_form(self, visit: Visit) -> None:
        body = await read_body(visit.request, FORM_LIMIT if self.roles else _PUBLIC_FORM_LIMIT)
        try:
            fields = parse_qsl(body.decode(), True, errors="strict", max_num_fields=_FIELD_LIMIT)
        except ValueError as error:
            raise UsageError(f"The form cannot be read: {error}.") from None
        visit.form = ImmutableMultiDict(fields)
        sent = visit.form.get("csrf") or visit.request.headers.get("x-csrf-token", "")
        if self.roles and not compare_digest(sent.partition(".")[0].encode(), visit.csrf.encode()):
            raise Forbidden("This form is from an earlier sign-in, so nothing was done.")

    def _handle(self, visit: Visit) -> Response:
        self._admit(visit)
        # A form with a `nonce` gives the service a request id, which makes a repeat harmless.
        if self.roles and "." in visit.form.get("csrf", "") and "nonce" not in visit.form:
            return self._handle_once(visit)
        return self.handler(visit)

    def _handle_once(self, visit: Visit) -> Response:
        """A form that was refused did nothing, so it may be sent again."""
        form = digest(repr((visit.here, visit.form.multi_items())).encode())[:32]
        if not visit.service.commit(sent_forms.note, visit.me.name, form):
            return visit.redirect(visit.back("repeated"))
        response = None
        try:
            response = self.handler(visit)
            return response
        finally:
            if response is None or response.status_code >= 400:
                visit.service.commit(sent_forms.forget, visit.me.name, form)


pages: list[PageRoute] = []
"""Every page of the modules that have been imported."""


def page(
    path: str,
    method: str = "GET",
    *,
    roles: frozenset[Role] | None = PEOPLE,
    for_tenants: bool = False,
) -> Callable[[H], H]:
    """Serve `handler(visit)` at a path. A `SaysoError` that it raises becomes a page.

    Set `for_tenants` once all that it shows comes through `visit.service.ask`.
    """

    def register(handler: H) -> H:
        pages.append(PageRoute(path, handler, method, roles, for_tenants))
        return handler

    return register


def _require_same_origin(visit: Visit) -> None:
    """Refuse a form from another site. This also guards signing in, which has no CSRF token."""
    headers = visit.request.headers
    if site := headers.get("sec-fetch-site"):
        same = site in ("same-origin", "none")
    else:
        hosts = (headers.get("host"), urlsplit(visit.site.public_url or "").netloc or None)
        same = "origin" not in headers or headers["origin"].partition("://")[2] in hosts
    if not same:
        raise Forbidden("This form was sent from another site, so nothing was done.")


@page("/live", for_tenants=True)
def live(visit: Visit) -> Response:
    """The API's event stream, for a signed-in browser."""
    return visit.site.streams.response(Use.SESSION, visit.session, visit.me)
