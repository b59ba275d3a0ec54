"""The hooks around each model request and each tool call."""

import asyncio
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Self, Unpack

from msgspec import json
from pydantic import ValidationError
from pydantic_ai import Agent, DeferredToolResults, ExternalToolset, RunContext, ToolDefinition
from pydantic_ai import exceptions as signals
from pydantic_ai import messages as parts
from pydantic_ai._run_context import get_current_run_context
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.capabilities._ordering import has_capability_type
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_ai.toolsets import AbstractToolset

from sayso.adapters.bridge import (
    Bridge,
    FrameworkCall,
    FrameworkTool,
    Options,
    origin_of,
    tool_call,
)
from sayso.adapters.bridge.calls import in_a_tool, inherited
from sayso.adapters.pydantic_ai.execution import (
    CHANGED,
    DEFERRALS,
    RETRIES,
    ApprovedCall,
    ArgumentGuard,
    snapshot,
)
from sayso.adapters.pydantic_ai.history import REPEATED, conversation, open_calls
from sayso.agent.flows import adrive
from sayso.agent.gate import Gate
from sayso.agent.tool import described
from sayso.core import arguments
from sayso.core.action import Arguments
from sayso.core.conversation import field
from sayso.core.errors import ToolError, ToolPaused
from sayso.core.results import as_text

_ONLY_LOAD_TOOLS = ("capability-load", "tool-search")


class Approvals(AbstractCapability[Any]):
    """Gates every tool of an agent: `Agent(..., capabilities=[Approvals(gate)])`."""

    def __init__(self, gate: Gate, **options: Unpack[Options]) -> None:
        super().__init__()
        self._bridge = Bridge(gate, **options)
        self._given: dict[str, Any] = {}
        self._validated: dict[str, Any] = {}
        self._running: dict[tuple[str | None, str], ApprovedCall] = {}

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def for_agent(self, agent: Any) -> Self:
        """Tools that come with a run, or from a function, are found at the model request."""
        toolsets: list[AbstractToolset[Any]] = []
        for toolset in agent.toolsets:
            toolset.apply(toolsets.append)
        external = [t for s in toolsets if isinstance(s, ExternalToolset) for t in s.tool_defs]
        self._refuse_ungated(agent._root_capability.get_native_tools(), external)
        return self

    def _refuse_ungated(self, native: Sequence[Any], external: Sequence[ToolDefinition]) -> None:
        hosted = {tool.kind for tool in native if isinstance(tool, AbstractNativeTool)}
        self._bridge.tools.refuse_ungated((hosted - {"tool_search"}) | {t.name for t in external})

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        own = copy(self)
        own._given, own._validated, own._running = {}, {}, {}
        return own

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return ArgumentGuard(toolset, self._running)

    async def wrap_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, handler: Any
    ) -> parts.ModelResponse:
        known, offered = self._bridge.tools, request_context.model_request_parameters
        external = [tool for tool in offered.function_tools if tool.kind == "external"]
        self._refuse_ungated(offered.native_tools, external)
        known.notice_misspellings([tool.name for tool in offered.function_tools])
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
        if _is_repeated(ctx) and (shared := get_current_run_context()):
            # Each hook gets a copy of this context, and the tool gets the context itself.
            shared.tool_call_approved = False
        if not _is_gated(tool_def):
            return args
        self._given[call.tool_call_id] = args
        self._validated.pop(call.tool_call_id, None)
        stripped = self._entry(ctx, tool_def).fields.split(args).arguments
        # Strict types read a date from JSON text, and refuse it from a mapping.
        return as_text(stripped) if isinstance(args, str) else stripped

    async def after_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: parts.ToolCallPart,
        tool_def: ToolDefinition,
        args: dict[str, Any],
    ) -> dict[str, Any]:
        self._validated.setdefault(call.tool_call_id, snapshot(args))
        return args

    async def on_tool_validate_error(
        self,
        ctx: RunContext[Any],
        *,
        call: parts.ToolCallPart,
        tool_def: ToolDefinition,
        args: Any,
        error: ValidationError | signals.ModelRetry,
    ) -> dict[str, Any]:
        """Log the call as refused, since later calls of the turn may be counting on it."""
        if _is_gated(tool_def):
            # What another capability puts in their place is not what the gate would show.
            self._validated[call.tool_call_id] = None
            entry = self._bridge.tools.refusing(tool_def.name, "its arguments failed validation")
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
        id = call.tool_call_id
        entry, given = self._entry(ctx, tool_def), self._given.get(id, call.args)
        if snapshot(args) != self._validated.get(id):
            entry, given = self._bridge.tools.refusing(tool_def.name, CHANGED), {}
        gated = self._call(ctx, entry, id, given)
        # The gate sees a call that has `requires_approval` only once the application has approved.
        unanswered = tool_def.kind == "unapproved" and _is_repeated(ctx)
        if unanswered and not await asyncio.to_thread(self._bridge.has_seen, gated):
            raise signals.ApprovalRequired

        async def execute(approved: Arguments) -> Any:
            proposed = entry.tool.validate(entry.fields.split(given).arguments)[0]
            edited = arguments.changes(proposed, approved)
            values = _validated(ctx, tool_def, approved) if edited else args
            execution = ApprovedCall(values, over_mcp=entry.tool.spec.origin is not None)
            self._running[id, tool_def.name] = execution
            try:
                return await execution.through(handler)
            finally:
                self._running.pop((id, tool_def.name), None)

        answer = await adrive(self._bridge.answer(gated, execute, _stored))
        raised = answer.outcome.exception
        signal = raised.__cause__ if isinstance(raised, ToolPaused | ToolError) else None
        if isinstance(signal, RETRIES + DEFERRALS):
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

    def _call(
        self, ctx: RunContext[Any], entry: FrameworkTool, id: str, given: Any
    ) -> FrameworkCall:
        defined = ctx.tool_manager.tool_defs if ctx.tool_manager else ()
        return FrameworkCall(
            self._bridge.run(ctx.conversation_id),
            entry,
            id,
            given,
            list(conversation(ctx.messages)),
            # A sub-agent's history ends with the tool that runs it, so it could not be resumed.
            can_suspend=not in_a_tool(),
            bypassing={tool.name for tool in defined if not _is_gated(tool)},
        )

    def _entry(self, ctx: RunContext[Any], offered: ToolDefinition) -> FrameworkTool:
        tool = _tool(ctx, offered.name)
        while source := field(tool, "source_tool"):
            tool = source
        function = field(field(field(tool, "call_func"), "__self__"), "function")
        transport = field(field(field(tool, "toolset"), "client"), "transport")
        return self._bridge.tools.entry(
            offered.name,
            offered.description,
            offered.parameters_json_schema,
            function=function,
            origin=transport and origin_of(transport, transport),
        )

    def left_waiting(self, history: Sequence[parts.ModelMessage]) -> DeferredToolResults | None:
        """`deferred_tool_results` for a new prompt on a suspended history. The calls stay open."""
        if not (calls := open_calls(history)):
            return None
        run = self._bridge.run(history[-1].conversation_id)
        asked = [tool_call(call.tool_call_id, call.tool_name, None) for call in calls]
        return DeferredToolResults(calls=dict(self._bridge.texts_for_suspended(run, asked)))


def _is_gated(tool: ToolDefinition) -> bool:
    return tool.kind in ("function", "unapproved") and tool.tool_kind not in _ONLY_LOAD_TOOLS


def _is_repeated(ctx: RunContext[Any]) -> bool:
    return bool(field(ctx.tool_call_metadata, REPEATED))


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


def gate_sub_agents() -> None:
    """Pydantic AI passes no capability down to an agent that a gated tool runs, so add one."""
    own = Agent._bind_run_capabilities

    def bind(agent: Agent[Any, Any], added: list[AbstractCapability[Any]]) -> Any:
        present = [agent._effective_root_capability(), *added]
        if in_a_tool() and not has_capability_type(present, Approvals):
            added = [*added, inherited(Approvals)]
        return own(agent, added)

    Agent._bind_run_capabilities = bind  # type: ignore[method-assign, assignment]
