"""Serve the proxy over stdio, or over Streamable HTTP to holders of its agent's token."""

import asyncio
import contextlib
import io
import json
import select
import signal
import socket
import sys
from collections.abc import Sequence
from typing import cast

import anyio
from mcp import types
from mcp.server.stdio import stdio_server
from mcp.server.transport_security import TransportSecurityMiddleware, TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from sayso.adapters.mcp import abilities
from sayso.adapters.mcp.agent import holder_of
from sayso.adapters.mcp.proxy import ProxyServer
from sayso.agent.gate import Gate
from sayso.connect import is_server
from sayso.core.errors import Forbidden, SaysoError
from sayso.core.principal import Principal, Role

PATH = "/mcp"
_GRACE = 3
_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_LOOPBACK = [f"http://{host}:*" for host in ("127.0.0.1", "localhost", "[::1]")]


def waiting_client() -> abilities.Abilities:
    """What the client on standard input can do, which spares its server a second start.

    Its first message has usually arrived by now, and is left there to be read.
    """
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        if select.select([sys.stdin], [], [], 0)[0]:
            line = cast(io.BufferedReader, sys.stdin.buffer).peek().partition(b"\n")[0]
            params = json.loads(line)["params"]
            said = params.get("capabilities") or params["_meta"][types.CLIENT_CAPABILITIES_META_KEY]
            return abilities.declared(types.ClientCapabilities.model_validate(said))
    return frozenset()


async def over_stdio(server: ProxyServer) -> bool:
    """Returns False if a signal ended it, which leaves a thread waiting for input."""

    async def serve() -> None:
        # Left to itself the SDK would open the descriptor anew, and miss what was peeked at.
        lines = io.TextIOWrapper(sys.stdin.buffer, encoding="utf-8", errors="replace")
        async with stdio_server(anyio.wrap_file(lines)) as (input, output):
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


async def over_http(
    server: ProxyServer, gate: Gate, listener: socket.socket, origins: Sequence[str] = ()
) -> None:
    import uvicorn

    # With no host the SDK accepts any Host header, as a reverse proxy needs. A page that rebinds
    # its name to this address is refused for its Origin.
    app = _guarded(server.streamable_http_app(streamable_http_path=PATH, host=""), gate, origins)
    config = uvicorn.Config(
        app, ws="none", log_config=None, access_log=False, timeout_graceful_shutdown=_GRACE
    )
    _first_signal()  # uvicorn raises it again once it has stopped
    await uvicorn.Server(config).serve([listener])


def _guarded(app: ASGIApp, gate: Gate, origins: Sequence[str]) -> ASGIApp:
    allowed = TransportSecuritySettings(validate_host=False, allowed_origins=[*_LOOPBACK, *origins])
    browsers = TransportSecurityMiddleware(allowed)

    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None
        if scope["type"] == "http":
            refusal = await browsers.validate_request(Request(scope))
            refusal = refusal or await asyncio.to_thread(_refusal, gate, Headers(scope=scope))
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
