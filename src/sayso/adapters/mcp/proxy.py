"""The server that clients see: tools go through the gate, and the rest passes through."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any

from mcp import Client, types
from mcp.client._input_required import run_input_required_driver
from mcp.client.oauth import OAuthError
from mcp.server import Server
from mcp.server.context import CallNext, HandlerResult
from mcp.server.lowlevel.server import NotificationOptions
from mcp.server.subscriptions import ListenHandler
from mcp.shared.exceptions import MCPError
from mcp.shared.subscriptions import (
    ResourceUpdated,
    ServerEvent,
    ToolsListChanged,
    event_to_notification,
)
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import TypeAdapter

from sayso.adapters.mcp import abilities, sign_in
from sayso.adapters.mcp.address import Address
from sayso.adapters.mcp.answers import is_structured
from sayso.adapters.mcp.back_channel import LOG_LEVELS, Exchange, on_behalf_of
from sayso.adapters.mcp.callers import Caller, Callers, Context
from sayso.adapters.mcp.calls import CallHandler
from sayso.adapters.mcp.mending import mended, mended_result
from sayso.adapters.mcp.server_tools import ServerTools
from sayso.adapters.mcp.upstream import Unreachable, Upstream
from sayso.agent.gate import Gate

log = logging.getLogger("sayso")
_NULL = "sayso/null"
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
        self.callers = Callers()
        self.middleware.append(self._around)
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
        if offers.logging:
            self.add_request_handler(
                "logging/setLevel", types.SetLevelRequestParams, self._set_level
            )
        self.add_notification_handler(
            "notifications/roots/list_changed", types.NotificationParams, self._roots_changed
        )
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

    async def _around(self, ctx: Context, call_next: CallNext) -> HandlerResult:
        self._upstream.declare(abilities.declared(ctx.session.client_capabilities))
        if (level := dict(ctx.meta or {}).get(types.LOG_LEVEL_META_KEY)) in LOG_LEVELS:
            self._upstream.want_logs(level)
        result = await call_next(ctx)
        # The SDK leaves out every null when it writes a result.
        if isinstance(result, dict) and (result.get("_meta") or {}).pop(_NULL, False):
            result["structuredContent"] = None
        return result

    async def _call_tool(
        self, context: Context, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        result = await self.callers.serve(context, params, lambda c: self._calls.answer(c, params))
        if isinstance(result, types.InputRequiredResult):
            return result
        written = result.model_dump(by_alias=True, exclude_none=True)
        is_null = is_structured(result) and result.structured_content is None
        if is_null and context.protocol_version in MODERN_PROTOCOL_VERSIONS:
            written["_meta"][_NULL] = True
        return types.CallToolResult.model_validate(mended_result(written, context.protocol_version))

    async def _pass(
        self, kind: Any, adapter: TypeAdapter[Any], context: Context, params: types.RequestParams
    ) -> Any:
        channel = self._upstream.back_channel

        async def ask(client: Client, exchange: Exchange) -> Any:
            def send(answers: Any = None, state: str | None = None) -> Awaitable[Any]:
                # `_meta` describes the client's connection, which may be of another revision.
                own = {"meta": self._upstream.meta(client, exchange)}
                if may_ask:
                    own |= {"input_responses": answers, "request_state": state}
                request = kind(params=params.model_copy(update=own))
                report = partial(channel.report, exchange)
                return client.session.send_request(request, adapter, progress_callback=report)

            result = await send()
            if isinstance(result, types.InputRequiredResult):
                return await run_input_required_driver(
                    result, dispatch=lambda _, question: channel.answer(question), retry=send
                )
            return result

        async def work(caller: Caller) -> Any:
            try:
                with on_behalf_of(caller):
                    return await self._upstream.ask(ask)
            except Unreachable as error:
                raise MCPError(types.INTERNAL_ERROR, str(error)) from None
            except OAuthError as error:
                raise MCPError(types.INTERNAL_ERROR, sign_in.explained(error)) from None

        may_ask = isinstance(params, types.InputResponseRequestParams)
        return await self.callers.serve(context, params, work)

    async def _set_level(
        self, context: Context, params: types.SetLevelRequestParams
    ) -> types.EmptyResult:
        self._upstream.back_channel.set_level(Caller(context), params.level)
        self._upstream.want_logs(params.level)
        with contextlib.suppress(Unreachable):
            await self._upstream.client()
        return types.EmptyResult()

    async def _roots_changed(self, context: Context, params: object) -> None:
        with contextlib.suppress(Unreachable):
            await self._upstream.roots_changed()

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
        send = context.session.send_notification
        try:
            with self._upstream.back_channel.connection(Caller(context)):
                async with _events(self._tools.changes.subscribe) as events:
                    while event := await events.get():
                        if not isinstance(event, ResourceUpdated) or event.uri in uris:
                            await send(event_to_notification(event, {}))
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
    gate: Gate,
    address: Address,
    *,
    wait: float,
    run_id: str | None = None,
    folders: dict[str, str] | None = None,
    reasoning: bool = True,
    known: abilities.Abilities = frozenset(),
) -> AsyncIterator[ProxyServer]:
    """Connect to the server, and run its approved calls until the block ends.

    `folders` is each run's metadata. `known` is what the client can do, if it has said so already.
    """
    async with Upstream(address, known) as upstream:
        tools = ServerTools(gate, upstream, reasoning=reasoning)
        calls = CallHandler(
            gate, tools, upstream.back_channel, wait=wait, run_id=run_id, folders=folders
        )
        server = ProxyServer(await upstream.client(), upstream, tools, calls)
        relay = asyncio.create_task(server.relay_changes())
        try:
            await tools.refresh()
            gate.start_worker(asyncio.get_running_loop())
            yield server
        finally:
            relay.cancel()
            server.callers.close()
            upstream.back_channel.close()
            await asyncio.gather(asyncio.to_thread(gate.close), calls.finish())
