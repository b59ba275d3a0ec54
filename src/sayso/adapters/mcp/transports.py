"""Serve the proxy over stdio, or over Streamable HTTP to holders of its agent's token."""

import asyncio
import signal
import socket

from mcp.server.stdio import stdio_server
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso.adapters.mcp.agent import holder_of
from sayso.adapters.mcp.proxy import ProxyServer
from sayso.agent.gate import Gate
from sayso.connect import is_server
from sayso.core.errors import Forbidden, SaysoError
from sayso.core.principal import Principal, Role

PATH = "/mcp"
_GRACE = 3
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


async def over_stdio(server: ProxyServer) -> bool:
    """Returns False if a signal ended it, which leaves a thread waiting for input."""

    async def serve() -> None:
        async with stdio_server() as (input, output):
            await server.run(input, output, server.create_initialization_options())

    serving, signalled = asyncio.create_task(serve()), _first_signal()
    either: list[asyncio.Future[None]] = [serving, signalled]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if serving.cancel():
        return False
    serving.result()
    return True


def _first_signal() -> asyncio.Future[None]:
    """Catch the first signal, so that running tools can end and the server is stopped."""
    loop = asyncio.get_running_loop()
    signalled = loop.create_future()

    def note(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        if not loop.is_closed():
            loop.call_soon_threadsafe(signalled.set_result, None)

    for number in _SIGNALS:
        signal.signal(number, note)
    return signalled


async def over_http(server: ProxyServer, gate: Gate, listener: socket.socket) -> None:
    import uvicorn

    # With no host the SDK accepts any Host header, as a reverse proxy needs. A page that rebinds
    # its name to this address gains nothing by that, since it has no token.
    app = _guarded(server.streamable_http_app(streamable_http_path=PATH, host=""), gate)
    config = uvicorn.Config(
        app, ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=_GRACE
    )
    _first_signal()  # uvicorn raises it again once it has stopped
    await uvicorn.Server(config).serve([listener])


def _guarded(app: ASGIApp, gate: Gate) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http":
            refusal = await asyncio.to_thread(_refusal, gate, Headers(scope=scope))
        await (refusal or app)(scope, receive, send)

    return guard


def _refusal(gate: Gate, headers: Headers) -> JSONResponse | None:
    """Asks the store each time, so that a revocation holds at once."""
    scheme, _, token = headers.get("authorization", "").partition(" ")
    try:
        if scheme.lower() != "bearer" or not token.strip():
            raise Forbidden("Send `Authorization: Bearer TOKEN`, with this agent's token.")
        holder = _holder(gate, token.strip())
    except Forbidden as error:
        return JSONResponse({"error": str(error)}, 401, {"www-authenticate": "Bearer"})
    except SaysoError:
        return JSONResponse({"error": "The token cannot be checked: the store is down."}, 503)
    if (holder.role, holder.name) != (Role.AGENT, gate.name):
        return JSONResponse({"error": f"That is not a token of the agent '{gate.name}'."}, 403)
    return None


def _holder(gate: Gate, token: str) -> Principal:
    if is_server(gate.url):
        return holder_of(token, gate.url)
    from sayso.core.accounts import Use
    from sayso.service.accounts import credentials
    from sayso.service.local import LocalService

    assert isinstance(gate.service, LocalService)
    ctx = gate.service.scratch()
    return credentials.identify(ctx, Use.TOKEN, token).principal
