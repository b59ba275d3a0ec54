"""Run an approved call as the SDK would, and see how it really ended."""

import asyncio
from contextvars import ContextVar
from copy import copy
from typing import Any

from agents import FunctionTool
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool import set_function_tool_failure_error_function
from agents.tool_context import ToolContext

from sayso.core.conversation import field
from sayso.core.errors import ToolPaused
from sayso.core.results import as_text

_errors: ContextVar[list[Any]] = ContextVar("sayso_mcp_errors")


async def invoke(tool: FunctionTool, context: ToolContext[Any], arguments: str) -> Any:
    # The SDK would turn an exception into a message, which would look like a result.
    raising = set_function_tool_failure_error_function(copy(tool), None)
    context.tool_arguments = arguments
    server = server_of(tool)
    if server and not isinstance(server.custom_data_extractor, _NoticingErrors):
        server.custom_data_extractor = _NoticingErrors(server.custom_data_extractor)
    errors: list[Any] = []
    token = _errors.set(errors)
    try:
        result = await asyncio.wait_for(
            raising.on_invoke_tool(context, arguments), tool.timeout_seconds
        )
    finally:
        _errors.reset(token)
    if server and errors:
        raise RuntimeError(field(result, "text") or as_text(result))
    if tool._agent_instance and context.tool_call:
        scope = get_agent_tool_state_scope(context)
        nested = peek_agent_tool_run_result(context.tool_call, scope_id=scope)
        if field(nested, "interruptions"):
            raise ToolPaused
    return result


def server_of(tool: FunctionTool) -> Any:
    """The MCP server that it comes from, if any."""
    return tool._mcp_server_ref() if tool._mcp_server_ref else None


class _NoticingErrors:
    """The SDK returns an `isError` result like any other. Only this hook of a server is told."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def __call__(self, call: Any) -> Any:
        if call.is_error:
            _errors.get([]).append(call)
        return self._own(call) if self._own else None
