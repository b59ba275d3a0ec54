"""The server that clients see: tools go through the gate, and the rest passes through."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Callable
from functools import partial
from typing import Any

from mcp import Client, types
from mcp.server import Server
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel.server import NotificationOptions
from mcp.server.subscriptions import ListenHandler
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import (
    ResourceUpdated,
    ServerEvent,
    ToolsListChanged,
    event_to_notification,
)
from pydantic import TypeAdapter

from sayso.adapters.mcp.address import Address
from sayso.adapters.mcp.calls import CallHandler
from sayso.adapters.mcp.mending import mended, mended_result
from sayso.adapters.mcp.server_tools import ServerTools
from sayso.adapters.mcp.upstream import Unreachable, Upstream
from sayso.agent.gate import Gate

log = logging.getLogger("sayso")
Context = ServerRequestContext[Any]
_PAGE = types.PaginatedRequestParams
_NEEDS_INPUT = types.InputRequiredResult
# Each is listed under the capability that it needs. Other methods are refused, since they may act.
_PASSED_THROUGH: dict[str, list[tuple[Any, Any, Any]]] = {
    "prompts": [
        (types.ListPromptsRequest, _PAGE, types.ListPromptsResult),
        (
            types.GetPromptRequest,
            types.GetPromptRequestParams,
            types.GetPromptResult | _NEEDS_INPUT,
        ),
    ],
    "resources": [
        (types.ListResourcesRequest, _PAGE, types.ListResourcesResult),
        (types.ListResourceTemplatesRequest, _PAGE, types.ListResourceTemplatesResult),
        (
            types.ReadResourceRequest,
            types.ReadResourceRequestParams,
            types.ReadResourceResult | _NEEDS_INPUT,
        ),
    ],
    "completions": [(types.CompleteRequest, types.CompleteRequestParams, types.CompleteResult)],
}


class ProxyServer(Server[Any]):
    def __init__(
        self, client: Client, upstream: Upstream, tools: ServerTools, calls: CallHandler
    ) -> None:
        info = client.server_info or types.Implementation(name=upstream.address.label, version="")
        super().__init__(
            info.name,
            version=info.version,
            title=info.title,
            instructions=client.instructions,
            get_tool_input_schema=self._input_schema,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            on_subscriptions_listen=self._listen,
        )
        self._upstream, self._tools, self._calls = upstream, tools, calls
        self._streams = ListenHandler(tools.changes)
        self._subscriptions: dict[int, set[str]] = {}
        offers = client.server_capabilities
        for capability, requests in _PASSED_THROUGH.items():
            for kind, params, result in requests if getattr(offers, capability) else ():
                handler = partial(self._pass, kind, TypeAdapter(result))
                self.add_request_handler(kind.model_fields["method"].default, params, handler)
        self._subscribable = bool(offers.resources and offers.resources.subscribe)
        if self._subscribable:
            for method in ("resources/subscribe", "resources/unsubscribe"):
                self.add_request_handler(method, types.SubscribeRequestParams, self._subscribe)
        self.add_notification_handler(
            "notifications/initialized", types.NotificationParams, self._tell_changes
        )

    def get_capabilities(
        self, notification_options: NotificationOptions | None = None, *more: Any, **named: Any
    ) -> types.ServerCapabilities:
        return super().get_capabilities(NotificationOptions(True, True, True), *more, **named)

    async def relay_changes(self) -> None:
        async with _events(self._upstream.changes.subscribe) as events:
            while event := await events.get():
                if isinstance(event, ToolsListChanged):
                    await self._refresh()
                else:
                    await self._tools.changes.publish(event)

    async def _refresh(self) -> None:
        try:
            await self._tools.refresh()
        except Unreachable as error:
            log.warning("%s", error)

    def _input_schema(self, name: str) -> dict[str, Any] | None:
        entry = self._tools.entries.get(name)
        return entry.offered.input_schema if entry else None

    async def _list_tools(self, context: Context, params: object) -> types.ListToolsResult:
        await self._refresh()
        # The client's revision may allow less than the server's.
        written = (tool.model_dump(by_alias=True) for tool in await self._tools.offered())
        tools = [types.Tool.model_validate(mended(t, context.protocol_version)) for t in written]
        return types.ListToolsResult(tools=[*tools, self._calls.result_tool])

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        result = await self._calls.answer(context, params)
        written = result.model_dump(by_alias=True, exclude_none=True)
        return types.CallToolResult.model_validate(mended_result(written, context.protocol_version))

    async def _pass(
        self, kind: Any, result: TypeAdapter[Any], context: Context, params: types.RequestParams
    ) -> Any:
        # `_meta` describes the client's connection, which may be of another revision.
        request = kind(params=params.model_copy(update={"meta": None}))
        report = context.session.report_progress
        try:
            return await self._upstream.ask(
                lambda up: up.session.send_request(request, result, progress_callback=report)
            )
        except Unreachable as error:
            raise MCPError(types.INTERNAL_ERROR, str(error)) from None

    async def _listen(
        self, context: Context, params: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        if not self._subscribable:
            params.notifications.resource_subscriptions = None
        for uri in params.notifications.resource_subscriptions or ():
            await self._upstream.subscribe(uri)
        return await self._streams(context, params)

    def _uris(self, context: Context) -> set[str]:
        """The SDK gives a connection no id, but keeps one object for what its client first said."""
        return self._subscriptions.setdefault(id(context.session.client_params), set())

    async def _subscribe(
        self, context: Context, params: types.SubscribeRequestParams
    ) -> types.EmptyResult:
        if context.method == "resources/subscribe":
            await self._upstream.subscribe(params.uri)
            self._uris(context).add(params.uri)
        else:
            self._uris(context).discard(params.uri)
        return types.EmptyResult()

    async def _tell_changes(self, context: Context, params: object) -> None:
        """Send changes to a client that connected with `initialize`, until it disconnects."""
        uris = self._uris(context)
        try:
            async with _events(self._tools.changes.subscribe) as events:
                while event := await events.get():
                    if not isinstance(event, ResourceUpdated) or event.uri in uris:
                        await context.session.send_notification(event_to_notification(event, {}))
        finally:
            self._subscriptions.pop(id(context.session.client_params), None)


@contextlib.asynccontextmanager
async def _events(
    subscribe: Callable[[Callable[[ServerEvent], None]], Callable[[], None]],
) -> AsyncIterator[asyncio.Queue[ServerEvent]]:
    events: asyncio.Queue[ServerEvent] = asyncio.Queue()
    unsubscribe = subscribe(events.put_nowait)
    try:
        yield events
    finally:
        unsubscribe()


@contextlib.asynccontextmanager
async def proxy(
    gate: Gate, address: Address, *, wait: float, run_id: str | None = None, reasoning: bool = True
) -> AsyncIterator[ProxyServer]:
    """Connect to the server, and run its approved calls until the block ends."""
    async with Upstream(address) as upstream:
        tools = ServerTools(gate, upstream, reasoning=reasoning)
        calls = CallHandler(gate, tools, wait=wait, run_id=run_id)
        server = ProxyServer(await upstream.client(), upstream, tools, calls)
        relay = asyncio.create_task(server.relay_changes())
        try:
            await tools.refresh()
            gate.start_worker(asyncio.get_running_loop())
            yield server
        finally:
            relay.cancel()
            await asyncio.gather(asyncio.to_thread(gate.close), calls.finish())
