"""Answer a request of the service for whoever holds the bearer token."""

from urllib.parse import unquote

from starlette.requests import Request
from starlette.responses import Response

from sayso.core.accounts import Use
from sayso.core.errors import Forbidden, Unauthenticated
from sayso.core.principal import Role
from sayso.core.text import one_line
from sayso.requests import wire
from sayso.server.api import bodies
from sayso.server.api.permits import permit
from sayso.server.site import Pool, read_body, site_of
from sayso.service.accounts import tenants
from sayso.service.local import LocalService

_FOR_APPS = " An app can only accept or decline for a customer, whom it names in `acting_for`."
_SMALL_BODY = 64 * 1024
_LARGE_BODY = 2**20


def bearer(request: Request) -> str:
    """The API takes no cookie, so another site cannot make a browser call it."""
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        raise Unauthenticated(
            "Send `Authorization: Bearer TOKEN`. An admin makes one with `sayso token create`."
        )
    return token.strip()


def service_for(request: Request, roles: frozenset[Role]) -> LocalService:
    site = site_of(request)
    caller = site.identify(Use.TOKEN, bearer(request)).principal
    if claim := request.headers.get(wire.CALLER_HEADER):
        kind, _, name = unquote(claim).partition(" ")
        if caller.role is Role.AGENT:
            agrees = (kind, name) == ("agent", caller.name)
        else:
            agrees = (kind, name.casefold()) == ("person", caller.name.casefold())
        if not agrees:
            wanted = "agent" if kind == "agent" else "reviewer"
            raise Forbidden(
                f"This token belongs to the {caller.role} '{caller.name}', not to the {wanted} "
                f"'{one_line(name, 80)}'. `sayso token create --{wanted} NAME` makes another."
            )
    if caller.role not in roles:
        needed = " or ".join(sorted(roles))
        hint = _FOR_APPS if caller.role is Role.APP else ""
        raise Forbidden(f"{caller.name} has the {caller.role} role, and this needs {needed}.{hint}")
    return site.service.acting_as(caller)


def spend(request: Request, body: bytes, overdraft: float) -> None:
    """Count a request against its token, which `service_for` has accepted."""
    site_of(request).rates.spend(bearer(request), len(body), overdraft)


async def body_of(request: Request, roles: frozenset[Role]) -> bytes:
    """The token is checked before a large body is read, so that a stranger cannot fill memory."""
    headers = request.headers
    if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > _SMALL_BODY:
        await site_of(request).off_loop(service_for, request, roles)
    return await read_body(request, wire.BODY_LIMIT)


class Endpoint:
    def __init__(self, operation: wire.Operation) -> None:
        self._operation = operation

    async def answer(self, request: Request) -> Response:
        site, body = site_of(request), await body_of(request, self._operation.kind.roles)
        usual: Pool = "slow" if self._operation.kind.slow else "api"
        pool: Pool = "large" if len(body) > _LARGE_BODY else usual
        return await site.off_loop(self._ask, request, body, pool=pool)

    def _ask(self, request: Request, body: bytes) -> Response:
        operation = self._operation
        service = service_for(request, operation.kind.roles)
        tenants.admit(service.caller, operation.kind.for_tenants)
        spend(request, body, operation.kind.overdraft)
        asked = bodies.request_from(operation, request, body)
        reply = service.ask(asked)
        content = bodies.encoded(operation, request, reply, lambda: permit(service, asked, reply))
        return bodies.response(content, now=service.now())
