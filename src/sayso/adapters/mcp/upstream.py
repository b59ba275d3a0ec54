"""The connection to the server behind the gate. After it breaks, the next request opens another."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextvars import Context
from functools import partial
from typing import Any, Self, TypeVar

import anyio
import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.oauth import OAuthError
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.server.subscriptions import InMemorySubscriptionBus
from mcp.shared.exceptions import MCPError, SessionNotFoundError
from mcp.shared.subscriptions import event_from_wire
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from sayso.adapters.mcp import abilities, mending, proof, sign_in
from sayso.adapters.mcp.abilities import Abilities
from sayso.adapters.mcp.address import Address
from sayso.adapters.mcp.back_channel import LOG_LEVELS, BackChannel, Exchange, current_exchange
from sayso.core.errors import SaysoError
from sayso.core.text import one_line

T = TypeVar("T")
log = logging.getLogger("sayso")
# `npx` and `uvx` may have to download the server first.
_PATIENCE = 120
_PAGE_LIMIT = 1000
_PROBE = "sayso-probe"
_SESSION = ("accept", "mcp-session-id", "mcp-protocol-version")


class Unreachable(SaysoError):
    code = "MCP_SERVER_UNREACHABLE"


class UpstreamConnection:
    """One connection. It has a task of its own, since the SDK ties it to the one that opens it."""

    def __init__(self, upstream: "Upstream", earlier: "UpstreamConnection | None") -> None:
        self._address = upstream.address
        self._changes = upstream.changes
        self._channel = upstream.back_channel
        self._earlier = earlier.task if earlier else None
        self.abilities = upstream.abilities
        self.log_level: types.LoggingLevel | None = None
        self._listeners: list[asyncio.Task[None]] = []
        self.status = ""
        self.ended = asyncio.Event()
        self.opened: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        self.task: asyncio.Task[None] = asyncio.create_task(self._stay_open(), context=Context())

    async def _stay_open(self) -> None:
        if self._earlier:
            await asyncio.wait([self._earlier])  # Two processes of one server may need one port.
        client = Client(
            self._transport(),
            message_handler=self._on_message,
            middleware=[mending.mend_replies],
            cache=None,
            validate_tool_results=False,
            **abilities.client_options(self.abilities, self._channel.answer),
        )
        try:
            with anyio.fail_after(_PATIENCE) as patience:
                async with client:
                    await self._listen(
                        client,
                        tools_list_changed=True,
                        prompts_list_changed=True,
                        resources_list_changed=True,
                    )
                    patience.deadline = float("inf")
                    self.opened.set_result(client)
                    await self.ended.wait()
        except Exception as error:
            failure = Unreachable(
                f"Cannot reach the MCP server {self._address.label}: {_why(error, self.status)}"
            )
            if self.opened.done():
                log.warning("%s", failure)
            else:
                self.opened.set_exception(failure)
        finally:
            self.ended.set()
            for listener in self._listeners:
                listener.cancel()

    @contextlib.asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        address = self._address
        if address.url:
            # A tool may be silent for long, and giving up on it would make its outcome unknown.
            timeout = httpx2.Timeout(30, read=None)
            auth = sign_in.SignIn(address) if address.can_sign_in else None
            http = httpx2.AsyncClient(headers=dict(address.headers), timeout=timeout, auth=auth)
            http.event_hooks = {"response": [partial(self._on_response, http)]}
            async with (
                http,
                streamable_http_client(
                    address.url,
                    http_client=http,
                    max_sse_event_size=None,
                    keep_open_on_network_error=True,
                ) as streams,
            ):
                yield streams
            return
        command, *arguments = address.words
        server = StdioServerParameters(command=command, args=arguments, env=address.environment)
        async with stdio_client(server) as (output, input), anyio.create_task_group() as tasks:
            # The SDK does not say when an idle server exits, so its output is watched on the way.
            inlet, outlet = anyio.create_memory_object_stream[Any]()

            async def relay() -> None:
                with inlet, contextlib.suppress(anyio.BrokenResourceError):
                    async for message in output:
                        await inlet.send(message)
                self.ended.set()

            tasks.start_soon(relay)
            with outlet:
                yield outlet, input
            tasks.cancel_scope.cancel()

    async def _on_response(self, http: httpx2.AsyncClient, response: httpx2.Response) -> None:
        status, request = response.status_code, response.request
        if request.method == "POST":
            self.status = f" (HTTP {status})" if status >= 300 else ""
            self.status += f". {sign_in.ADVICE}" if status == 401 else ""
        session = {name: request.headers[name] for name in _SESSION if name in request.headers}
        # After a restart some servers refuse an old session with 400, where the standard says 404.
        # A ping in that session tells this from a refusal of the one request.
        is_message = request.method == "POST" and _PROBE not in request.extensions
        if is_message and (exchange := current_exchange.get()):
            exchange.response = response
        if status == 400 and is_message and "mcp-session-id" in session:
            ping = {"jsonrpc": "2.0", "id": _PROBE, "method": "ping"}
            async with http.stream(
                "POST", request.url, json=ping, headers=session, timeout=30, extensions={_PROBE: 1}
            ) as reply:
                if reply.status_code in (400, 404):
                    response.status_code = 404

    async def _on_message(self, message: Any) -> None:
        if isinstance(message, Exception):
            return
        if isinstance(message, types.LoggingMessageNotification | types.ElicitCompleteNotification):
            await self._channel.tell(message)
        params = message.params.model_dump() if message.params else None
        if event := event_from_wire(message.method, params):
            await self._changes.publish(event)

    async def subscribe(self, uri: str) -> None:
        client = await self.opened
        if client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            return await self._listen(client, resource_subscriptions=[uri])
        request = types.SubscribeRequest(params=types.SubscribeRequestParams(uri=uri))
        await client.session.send_request(request, types.EmptyResult)
        return None

    async def _listen(self, client: Client, **wanted: Any) -> None:
        """A new server reports changes only while asked to. They too arrive at `_on_message`."""
        if client.protocol_version not in MODERN_PROTOCOL_VERSIONS:
            return
        answered = asyncio.Event()

        async def listen() -> None:
            try:
                while True:
                    try:
                        async with client.listen(**wanted) as events:
                            answered.set()
                            async for _ in events:
                                pass
                    except Exception:
                        if not answered.is_set():
                            return  # The server has no changes to report.
                    await asyncio.sleep(1)
            finally:
                answered.set()

        self._listeners.append(asyncio.create_task(listen()))
        await answered.wait()


class Upstream:
    def __init__(self, address: Address, known: Abilities = frozenset()) -> None:
        self.address = address
        self.abilities = known
        """All that the proxy's clients have declared so far."""
        self.back_channel = BackChannel()
        self._log_level: types.LoggingLevel | None = None
        self.changes = InMemorySubscriptionBus()
        self._connection: UpstreamConnection | None = None
        self._subscribed: dict[str, UpstreamConnection] = {}

    async def __aenter__(self) -> Self:
        await proof.prove(over_http=bool(self.address.url))
        await self.client()
        return self

    async def __aexit__(self, *exception: object) -> None:
        if connection := self._connection:
            connection.ended.set()
            await connection.task

    async def client(self) -> Client:
        connection = self._connection
        if renewed := connection is None or connection.ended.is_set():
            connection = self._connection = UpstreamConnection(self, connection)
        assert connection
        client = await asyncio.shield(connection.opened)
        for uri in list(self._subscribed) if renewed else ():
            with contextlib.suppress(MCPError):
                await self.subscribe(uri)
        if self._log_level and connection.log_level != self._log_level:
            connection.log_level = self._log_level
            if _has_sessions(client) and client.server_capabilities.logging:
                params = types.SetLevelRequestParams(level=self._log_level)
                with contextlib.suppress(MCPError, OAuthError):
                    request = types.SetLevelRequest(params=params)
                    await client.session.send_request(request, types.EmptyResult)
        return client

    def declare(self, more: Abilities) -> None:
        """A server hears of a capability only on connecting, which waits until it is idle."""
        self.abilities |= more
        connection = self._connection
        is_idle = connection and connection.opened.done() and not self.back_channel.exchanges
        if connection and is_idle and connection.abilities != self.abilities:
            connection.ended.set()

    def want_logs(self, level: types.LoggingLevel) -> None:
        """An older server has one level, so it gets the lowest that any client has asked for."""
        self._log_level = min(level, self._log_level or level, key=LOG_LEVELS.index)

    def meta(self, client: Client, exchange: Exchange) -> Any:
        return None if _has_sessions(client) else self.back_channel.meta(exchange)

    async def roots_changed(self) -> None:
        client = await self.client()
        if _has_sessions(client):
            await client.session.send_notification(types.RootsListChangedNotification())

    def drop(self, client: Client) -> None:
        """Give up a connection whose session the server has forgotten."""
        connection = self._connection
        is_open = connection and connection.opened.done() and not connection.ended.is_set()
        if connection and is_open and connection.opened.result() is client:
            connection.ended.set()

    async def ask(self, question: Callable[[Client, Exchange], Awaitable[T]]) -> T:
        """Send a request that changes nothing. It is sent again if the session was lost."""
        with self.back_channel.exchange() as exchange:
            client = await self.client()
            try:
                return await question(client, exchange)
            except SessionNotFoundError:
                self.drop(client)
            return await question(await self.client(), exchange)

    async def subscribe(self, uri: str) -> None:
        await self.client()
        connection = self._connection
        assert connection
        if self._subscribed.get(uri) is not connection:
            await connection.subscribe(uri)
            self._subscribed[uri] = connection

    async def tools(self) -> tuple[Client, list[types.Tool]]:
        """Every page of the list, and the connection that gave it."""
        try:
            async with asyncio.timeout(_PATIENCE):
                return await self.ask(_all_tools)
        except (MCPError, OAuthError, ValueError, TimeoutError) as error:
            status = self._connection.status if self._connection else ""
            raise Unreachable(
                f"The MCP server {self.address.label} did not list its tools: {_why(error, status)}"
            ) from None


def _has_sessions(client: Client) -> bool:
    return client.protocol_version not in MODERN_PROTOCOL_VERSIONS


async def _all_tools(client: Client, _: Exchange) -> tuple[Client, list[types.Tool]]:
    """An empty cursor is a cursor. A server that ends its list so refuses it, or starts over."""
    tools: dict[str, types.Tool] = {}
    cursor, pages = None, 0
    while client.server_capabilities.tools is not None:
        if (pages := pages + 1) > _PAGE_LIMIT:
            raise ValueError(f"the list goes on for more than {_PAGE_LIMIT} pages")
        try:
            page = await client.list_tools(cursor=cursor)
        except MCPError as error:
            if cursor == "" and error.code == types.INVALID_PARAMS:
                break
            raise
        is_new = any(tool.name not in tools for tool in page.tools)
        tools |= {tool.name: tool for tool in page.tools}
        has_wrapped = cursor == "" and not is_new and (page.tools or page.next_cursor == "")
        if page.next_cursor is None or has_wrapped:
            break
        cursor = page.next_cursor
    return client, list(tools.values())


def _why(error: BaseException, status: str) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, TimeoutError):
        return f"it did not answer within {_PATIENCE} seconds"
    if isinstance(error, OAuthError):
        return sign_in.explained(error)
    return one_line(str(error) or type(error).__name__, 300) + status
