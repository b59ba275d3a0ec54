"""The proof that the installed SDK still lets `mending` at a server's replies.

If an upgrade left the patched parser aside, a tool that has run could lose its result, and its
call would wait for ever.
"""

import asyncio
import json
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import httpx2
from mcp import StdioServerParameters, types
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage

from sayso.adapters.mcp import mending
from sayso.core.errors import MissingExtra

_REPLY = json.dumps({"jsonrpc": "2.0", "id": 1, "result": {"half": "\ud83d"}})
_BODIES = {"application/json": _REPLY, "text/event-stream": f"data: {_REPLY}\n\n"}
_PATIENCE = 60
_proven: dict[bool, object] = {}


async def prove(*, over_http: bool) -> None:
    """Once in a process, and again if other code has replaced the parser since."""
    try:
        mending.parse_leniently()
        parser = types.jsonrpc_message_adapter.validate_json
        if _proven.get(over_http) is parser:
            return
        async with asyncio.timeout(_PATIENCE):
            for transport in map(_http, _BODIES) if over_http else [_stdio()]:
                if not await _is_mended(transport):
                    raise ValueError("it does not read a reply with the parser that sayso patches")
    except Exception as error:
        raise _unsupported(error) from error
    _proven[over_http] = parser


def _unsupported(error: Exception) -> MissingExtra:
    from sayso.adapters.bridge.patches import unsupported

    return unsupported("mcp", str(error) or type(error).__name__)


async def _is_mended(transport: Any) -> bool:
    async with transport as (output, input):
        await input.send(SessionMessage(types.JSONRPCRequest(jsonrpc="2.0", id=1, method="ping")))
        read = await output.receive()
    is_reply = isinstance(read, SessionMessage) and isinstance(read.message, types.JSONRPCResponse)
    return is_reply and read.message.result == {"half": "\ufffd"}


def _stdio() -> Any:
    code = f"input(); print({_REPLY!r})"
    return stdio_client(StdioServerParameters(command=sys.executable, args=["-ISc", code]))


@asynccontextmanager
async def _http(kind: str) -> AsyncIterator[Any]:
    """The reply is made in this process, and no socket is opened."""
    reply = httpx2.Response(200, headers={"content-type": kind}, content=_BODIES[kind])
    async with (
        httpx2.AsyncClient(transport=httpx2.MockTransport(lambda _: reply)) as http,
        streamable_http_client("http://proof.invalid", http_client=http) as streams,
    ):
        yield streams
