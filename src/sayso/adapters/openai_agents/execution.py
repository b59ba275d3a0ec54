"""Run an approved call as the SDK would, and see how it really ended."""

import asyncio
import inspect
from contextvars import ContextVar
from copy import copy
from typing import Any, NamedTuple

from agents import FunctionTool, ToolTimeoutError
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.tool import (
    default_tool_timeout_error_message,
    maybe_invoke_function_tool_failure_error_function,
    set_function_tool_failure_error_function,
)
from agents.tool_context import ToolContext

from sayso.adapters.bridge import FrameworkCall
from sayso.core.action import Arguments
from sayso.core.conversation import field
from sayso.core.results import as_text


class _Invocation(NamedTuple):
    call: FrameworkCall
    server: Any
    error_results: list[Any]


_invocation: ContextVar[_Invocation | None] = ContextVar("sayso_invocation", default=None)


async def invoke(
    tool: FunctionTool, context: ToolContext[Any], call: FrameworkCall, approved: Arguments
) -> Any:
    # The SDK would turn an exception into a message, which would look like a result.
    raising = set_function_tool_failure_error_function(copy(tool), None)
    context.tool_arguments = as_text(approved)
    server = server_of(tool)
    if server and not isinstance(server.custom_data_extractor, _NoticingErrors):
        server.custom_data_extractor = _NoticingErrors(server.custom_data_extractor)
    if server and vars(server).get("max_retry_attempts"):
        _retry_only_reads(server)
    errors: list[Any] = []
    token = _invocation.set(_Invocation(call, server, errors))
    try:
        async with asyncio.timeout(tool.timeout_seconds) as limit:
            result = await raising.on_invoke_tool(context, context.tool_arguments)
    except TimeoutError as error:
        if tool.timeout_seconds and limit.expired():
            raise ToolTimeoutError(tool.name, tool.timeout_seconds) from error
        raise
    finally:
        _invocation.reset(token)
    if server and errors:
        call.fail(result, RuntimeError(field(result, "text") or as_text(result)))
    if tool._agent_instance and context.tool_call:
        scope = get_agent_tool_state_scope(context)
        nested = peek_agent_tool_run_result(context.tool_call, scope_id=scope)
        if nested and nested.interruptions:
            raise call.pause("an approval")
    return result


async def words_for_error(tool: FunctionTool, context: ToolContext[Any], error: Exception) -> Any:
    """What the SDK would tell the model, or None where it would end the run."""
    if not (isinstance(error, ToolTimeoutError) and error.tool_name == tool.name):
        return await maybe_invoke_function_tool_failure_error_function(
            function_tool=tool, context=context, error=error
        )
    if tool.timeout_behavior == "raise_exception":
        return None
    if tool.timeout_error_function is None:
        seconds = error.timeout_seconds
        return default_tool_timeout_error_message(tool_name=tool.name, timeout_seconds=seconds)
    words = tool.timeout_error_function(context, error)
    return await words if inspect.isawaitable(words) else words


def server_of(tool: FunctionTool) -> Any:
    """The MCP server that it comes from, if any."""
    return tool._mcp_server_ref() if tool._mcp_server_ref else None


class _NoticingErrors:
    """The SDK returns an `isError` result like any other. Only this hook of a server is told."""

    def __init__(self, own: Any) -> None:
        self._own = own

    def __call__(self, call: Any) -> Any:
        if call.is_error and (running := _invocation.get()):
            running.error_results.append(call)
        return self._own(call) if self._own else None


def _retry_only_reads(server: Any) -> None:
    """After a time-out the SDK would send a call again, and the first may have taken effect."""
    name, base = "max_retry_attempts", type(server)

    def get(server: Any) -> Any:
        running = _invocation.get()
        has_effects = running and running.server is server and not running.call.is_read_only()
        return 0 if has_effects else vars(server)[name]

    def set(server: Any, attempts: int) -> None:
        vars(server)[name] = attempts

    if not isinstance(getattr(base, name, None), property):
        server.__class__ = type(base.__name__, (base,), {name: property(get, set)})
