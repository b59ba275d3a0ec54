"""The ASGI application."""

import time

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sayso.core.errors import SaysoError
from sayso.server import accounts, api, confirm, hook, inbox, metrics, slack, web  # noqa: F401 - adds pages
from sayso.server.refusals import refuse
from sayso.server.routing import RouterByEnding
from sayso.server.site import Site

_JSON = b"application/json"
_DATA_HEADERS = {b"x-content-type-options": b"nosniff", b"cache-control": b"no-store"}
_PAGE_HEADERS = _DATA_HEADERS | {
    b"content-security-policy": b"default-src 'none'; script-src 'self'; style-src 'self'; "
    b"img-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; "
    b"frame-ancestors 'none'",
    b"referrer-policy": b"same-origin",
}


def create_app(site: Site) -> Starlette:
    measured = metrics.Metrics(site)
    app = Starlette(
        middleware=[Middleware(_Surround, site, measured)],
        exception_handlers=dict.fromkeys((SaysoError, HTTPException, Exception), refuse),
    )
    app.router = RouterByEnding(
        [
            *hook.routes(),
            *api.routes,
            *metrics.routes(measured),
            *slack.routes,
            *web.pages,
            inbox.static,
        ]
    )
    app.state.site = site
    return app


class _Surround:
    """Counts replies, adds safety headers, and restores a path prefix that a proxy stripped."""

    def __init__(self, app: ASGIApp, site: Site, measured: metrics.Metrics) -> None:
        self._app = app
        self._metrics = measured
        self._prefix = site.prefix

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                own = dict(message["headers"])
                wanted = _DATA_HEADERS if own.get(b"content-type") == _JSON else _PAGE_HEADERS
                added = (header for header in wanted.items() if header[0] not in own)
                message["headers"] = [*message["headers"], *added]
                # Count by the route's pattern. Counting by path would make endless labels.
                route = scope.get("route")
                known = scope["method"] in (getattr(route, "methods", None) or ())
                name = f"{scope['method']} {route.path}" if route and known else "other"
                self._metrics.observe(name, message["status"], time.perf_counter() - began)
            await send(message)

        if self._prefix and scope["type"] == "http":
            path = scope["path"]
            if not path.startswith(f"{self._prefix}/"):
                scope["path"] = self._prefix + ("/" if path == self._prefix else path)
            scope["root_path"] = self._prefix
        await self._app(scope, receive, send_with_headers)
