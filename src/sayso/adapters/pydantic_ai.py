"""Pydantic AI, through a capability."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self, Unpack

from msgspec import json

from sayso.adapters.bridge import Bridge, Call, Entry, Options, tool_call
from sayso.adapters.bridge.calls import in_a_tool
from sayso.agent.flows import adrive
from sayso.agent.gate import Gate
from sayso.agent.tool import described
from sayso.core import arguments
from sayso.core.action import Arguments
from sayso.core.conversation import Message, field, read
from sayso.core.errors import MissingExtra, ToolError, ToolPaused
from sayso.core.results import as_text

try:
    from pydantic import ValidationError
    from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, ToolDefinition
    from pydantic_ai import exceptions as signals
    from pydantic_ai import messages as parts
    from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
    from pydantic_ai.models import ModelRequestContext
except ModuleNotFoundError as error:
    raise MissingExtra.named("pydantic-ai", "The Pydantic AI adapter") from error

__all__ = ["Approvals", "resumption", "waiting_for"]

_ONLY_LOAD_TOOLS = ("capability-load", "tool-search")
_RETRIES = (signals.ModelRetry, signals.ToolRetryError, signals.ToolRetriesExceeded)
_DEFERRALS = (signals.ApprovalRequired, signals.CallDeferred)
_ROLES = {"system-prompt": "system", "user-prompt": "user"}


class Approvals(AbstractCapability[Any]):
    """Gates every tool of an agent: `Agent(..., capabilities=[Approvals(gate)])`."""

    def __init__(self, gate: Gate, **options: Unpack[Options]) -> None:
        super().__init__()
        self._bridge = Bridge(gate, **options)
        self._given: dict[str, Any] = {}

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy(self)
        own._given = {}
        return own

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> parts.ModelResponse:
        catalog, offered = self._bridge.catalog, request_context.model_request_parameters
        hosted = [tool.kind for tool in offered.native_tools if tool.kind != "tool_search"]
        external = [tool.name for tool in offered.function_tools if tool.kind == "external"]
        catalog.refuse_ungated([*hosted, *external])
        catalog.notice_misspellings([tool.name for tool in offered.function_tools])
        stop = self._bridge.stop_message(self._bridge.run(ctx.conversation_id))
        if stop and offered.allow_text_output:
            return parts.ModelResponse([parts.TextPart(stop)])
        explained = [
            replace(tool, parameters_json_schema=self._entry(ctx, tool).fields.schema())
            if _is_gated(tool)
            else tool
            for tool in offered.function_tools
        ]
        offered = replace(offered, function_tools=explained)
        response: parts.ModelResponse = await handler(
            replace(request_context, model_request_parameters=offered)
        )
        return response

    async def before_tool_validate(
        self, ctx: RunContext[Any], *, call: parts.ToolCallPart, tool_def: ToolDefinition, args: Any
    ) -> Any:
        if not _is_gated(tool_def):
            return args
        self._given[call.tool_call_id] = args
        stripped = self._entry(ctx, tool_def).fields.split(args).arguments
        # Strict types read a date from JSON text, and refuse it from a mapping.
        return as_text(stripped) if isinstance(args, str) else stripped

    async def on_tool_validate_error(
        self,
        ctx: RunContext[Any],
        *,
        call: parts.ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        error: ValidationError | signals.ModelRetry,
    ) -> dict[str, Any]:
        """Later calls of the turn may be counting on this one."""
        if _is_gated(tool_def):
            entry = self._bridge.catalog.refusing(tool_def.name, "its arguments failed validation")
            await adrive(self._bridge.answer(self._call(ctx, entry, call.tool_call_id, {}), None))
        raise error

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: parts.ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
        handler: Any,
    ) -> Any:
        if not _is_gated(tool_def):
            return await handler(args)
        entry, given = self._entry(ctx, tool_def), self._given.get(call.tool_call_id, call.args)

        async def execute(approved: Arguments) -> Any:
            proposed = entry.tool.validator.validate(entry.fields.split(given).arguments)[0]
            edited = arguments.changes(proposed, approved)
            values = _validated(ctx, tool_def, approved) if edited else args
            try:
                return await handler(values)
            except signals.SkipToolExecution as skipped:
                return skipped.result
            except _DEFERRALS as signal:
                raise ToolPaused from signal
            except _RETRIES as signal:
                retry = signal.__cause__ or signal
                # One that stands for another exception, such as a timeout, may follow an effect.
                if isinstance(retry, signals.ModelRetry) and retry.__context__ is None:
                    raise ToolError(retry.message) from signal
                raise

        gated = self._call(ctx, entry, call.tool_call_id, given)
        answer = await adrive(self._bridge.answer(gated, execute, _stored))
        raised = answer.outcome.exception
        signal = raised.__cause__ if isinstance(raised, ToolPaused | ToolError) else None
        if isinstance(signal, _RETRIES + _DEFERRALS):
            raise signal
        if answer.waits_for:
            raise signals.ApprovalRequired(answer.notice)
        if answer.as_asked:
            return gated.returned[0] if gated.returned else answer.outcome.result
        if answer.failed:
            raise signals.ToolFailed(answer.text)
        if gated.returned and isinstance(gated.returned[0], parts.ToolReturn):
            return replace(gated.returned[0], return_value=answer.text)
        return answer.text

    def _call(self, ctx: RunContext[Any], entry: Entry, id: str, given: Any) -> Call:
        defined = ctx.tool_manager.tool_defs if ctx.tool_manager else ()
        return Call(
            self._bridge.run(ctx.conversation_id),
            entry,
            id,
            given,
            list(_conversation(ctx.messages)),
            # A sub-agent's history ends with the tool that runs it, so it could not be resumed.
            can_suspend=not in_a_tool(),
            bypassing={tool.name for tool in defined if not _is_gated(tool)},
        )

    def _entry(self, ctx: RunContext[Any], offered: ToolDefinition) -> Entry:
        tool = _tool(ctx, offered.name)
        while source := field(tool, "source_tool"):
            tool = source
        function = field(field(field(tool, "call_func"), "__self__"), "function")
        return self._bridge.catalog.entry(
            offered.name, offered.description, offered.parameters_json_schema, function=function
        )

    def left_waiting(self, history: Sequence[parts.ModelMessage]) -> DeferredToolResults | None:
        """`deferred_tool_results` for a new prompt on a suspended history. The calls stay open."""
        if not (calls := _open_calls(history)):
            return None
        run = self._bridge.run(history[-1].conversation_id)
        asked = [tool_call(call.tool_call_id, call.tool_name, None) for call in calls]
        return DeferredToolResults(calls=dict(self._bridge.standing(run, asked)))


def waiting_for(result: Any) -> list[str]:
    """The actions that a run suspended for, from its result or its output."""
    output = field(result, "output") or result
    notices = output.metadata.values() if isinstance(output, DeferredToolRequests) else ()
    return sorted({notice["waits_for"] for notice in notices if "sayso_action" in notice})


def resumption(history: Sequence[parts.ModelMessage]) -> DeferredToolResults:
    """`deferred_tool_results` that repeat the suspended calls. The store decides each."""
    return DeferredToolResults(approvals={call.tool_call_id: True for call in _open_calls(history)})


def _is_gated(tool: ToolDefinition) -> bool:
    return tool.kind in ("function", "unapproved") and tool.tool_kind not in _ONLY_LOAD_TOOLS


def _tool(ctx: RunContext[Any], name: str) -> Any:
    return (field(ctx.tool_manager, "tools") or {}).get(name)


def _validated(ctx: RunContext[Any], tool_def: ToolDefinition, approved: Arguments) -> Any:
    """A reviewer's edit, as the values that the function takes."""
    validator = _tool(ctx, tool_def.name).args_validator
    try:
        return validator.validate_json(json.encode(approved), context=ctx.validation_context)
    except ValidationError as error:
        raise ToolError(described(error)) from None


def _stored(result: Any) -> Any:
    return result.return_value if isinstance(result, parts.ToolReturn) else result


def _open_calls(history: Sequence[parts.ModelMessage]) -> list[parts.ToolCallPart]:
    answered = set()
    for message in reversed(history):
        if isinstance(message, parts.ModelResponse):
            return [call for call in message.tool_calls if call.tool_call_id not in answered]
        answered |= {field(part, "tool_call_id") for part in message.parts}
    return []


def _conversation(history: Sequence[parts.ModelMessage]) -> Iterator[Message]:
    for message in history:
        if isinstance(message, parts.ModelResponse):
            said = "\n".join(filter(None, (message.thinking, message.text)))
            calls = (tool_call(c.tool_call_id, c.tool_name, c.args) for c in message.tool_calls)
            yield Message("assistant", said, tuple(calls))
            continue
        for part in message.parts:
            if isinstance(part, parts.ToolReturnPart):
                yield Message("tool", part.model_response_str(), answers=part.tool_call_id)
            else:
                role = _ROLES.get(part.part_kind, "system")
                yield from read({"role": role, "content": field(part, "content")})
