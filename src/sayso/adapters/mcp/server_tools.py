"""The server's tools as the gate's tools, kept in step with the server's list."""

import asyncio
import logging
from dataclasses import dataclass
from functools import partial
from typing import Any

import httpx2
from mcp import Client, types
from mcp.client.oauth import OAuthError
from mcp.server.subscriptions import InMemorySubscriptionBus, ToolsListChanged
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
from msgspec.structs import replace

from sayso.adapters.mcp import answers
from sayso.adapters.mcp.back_channel import Exchange
from sayso.adapters.mcp.refusals import refusal
from sayso.adapters.mcp.upstream import Unreachable, Upstream
from sayso.adapters.reasoning_fields import ReasoningFields
from sayso.agent.gate import Gate
from sayso.agent.run import ToolContext
from sayso.agent.tool import Tool, ToolOptions, usable_name
from sayso.core.errors import OutcomeUnknown, ToolError, UsageError
from sayso.core.text import one_line

log = logging.getLogger("sayso")
_CHANGED = "the server changed or withdrew the tool after this call was proposed"


@dataclass(frozen=True, slots=True)
class ServerTool:
    listed: types.Tool
    """The tool as the server gave it."""
    offered: types.Tool
    """The tool as clients see it."""
    fields: ReasoningFields
    tool: Tool
    """This makes proposals, and runs the calls that need nobody."""
    approved: Tool
    """This runs the calls that have waited. It first asks the server if the tool has changed."""


class ServerTools:
    def __init__(self, gate: Gate, upstream: Upstream, *, reasoning: bool) -> None:
        self.entries: dict[str, ServerTool] = {}
        self.changes = InMemorySubscriptionBus()
        self._gate = gate
        self._upstream = upstream
        self._reasoning = reasoning
        self._listed: list[types.Tool] = []
        self._listed_by: Client | None = None
        self._refreshing = asyncio.Lock()

    async def refresh(self) -> None:
        async with self._refreshing:
            self._listed_by, listed = await self._upstream.tools()
            if listed == self._listed:
                return
            self._listed = listed
            entries = filter(None, map(self._entry, listed))
            self.entries = {entry.listed.name: entry for entry in entries}
            # The dict is replaced and not changed, since workers read it in their threads.
            self._gate.tools = {entry.tool.name: entry.approved for entry in self.entries.values()}
        await self.changes.publish(ToolsListChanged())

    async def offered(self) -> list[types.Tool]:
        entries = list(self.entries.values())
        hidden = await asyncio.to_thread(self._gate.hidden, [entry.tool.spec for entry in entries])
        return [entry.offered for entry in entries if entry.tool.name not in hidden]

    def _entry(self, listed: types.Tool) -> ServerTool | None:
        if (known := self.entries.get(listed.name)) and known.listed == listed:
            return known

        async def unchanged() -> str | None:
            # A server need not announce a change, so it is asked before an approved call runs.
            await self.refresh()
            return None if self._offers(listed) else _CHANGED

        async def call(_sayso_context: ToolContext, /, **arguments: Any) -> Any:
            return await self._call(listed, arguments, _sayso_context.action_id)

        try:
            if listed.execution and listed.execution.task_support == "required":
                raise UsageError("It runs only as an MCP task.")
            options: ToolOptions = {
                "name": usable_name(listed.name),
                "description": listed.description or "",
                "schema": listed.input_schema,
            }
            tool = Tool(call, **options)
            options["check"] = unchanged
            approved = Tool(call, **options)
            tool.spec = approved.spec = replace(tool.spec, server=self._upstream.address.label)
        except UsageError as error:
            log.warning("The tool '%s' is left out. %s", one_line(listed.name, 80), error)
            return None
        fields = ReasoningFields(listed.input_schema, reasoning=self._reasoning)
        schema = fields.schema(required=False) if self._reasoning else listed.input_schema
        offered = listed.model_copy(update={"input_schema": schema, "execution": None})
        return ServerTool(listed, offered, fields, tool, approved)

    def _offers(self, listed: types.Tool) -> bool:
        entry = self.entries.get(listed.name)
        return entry is not None and entry.listed.input_schema == listed.input_schema

    async def _call(self, listed: types.Tool, arguments: dict[str, Any], id: str | None) -> Any:
        channel = self._upstream.back_channel
        with channel.exchange(id) as exchange:
            client = await self._client_for(listed)
            report, meta = partial(channel.report, exchange), self._upstream.meta(client, exchange)
            try:
                result = await client.call_tool(listed.name, arguments, None, report, meta=meta)
            except (MCPError, OAuthError) as error:
                raise self._ending(error, client, exchange, listed) from None
        if result.is_error:
            raise answers.failure(result)
        return answers.stored(result)

    async def _client_for(self, listed: types.Tool) -> Client:
        try:
            if await self._upstream.client() is not self._listed_by:
                await self.refresh()
        except Unreachable as error:
            raise ToolError(str(error)) from None
        if not (self._listed_by and self._offers(listed)):
            raise ToolError(_CHANGED)
        return self._listed_by

    def _ending(
        self, error: MCPError | OAuthError, client: Client, exchange: Exchange, tool: types.Tool
    ) -> Exception:
        """Only a `ToolError` says that nothing happened."""
        if isinstance(error, SessionNotFoundError):
            self._upstream.drop(client)
            if not exchange.has_begun:
                return ToolError("the MCP server had ended its session; call the tool again")
        if isinstance(error, ConnectionClosedError):
            unsent = isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout)
            if unsent and not exchange.has_begun:
                return ToolError("the MCP server cannot be reached")
            return OutcomeUnknown("the MCP server went away before it answered")
        return refusal(error, exchange, tool) or error
