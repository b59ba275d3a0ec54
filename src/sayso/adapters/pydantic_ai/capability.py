"""The hooks around each model request and each tool call."""

import asyncio
import sys
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self, Unpack

from msgspec import json
from pydantic import ValidationError
from pydantic_ai import (
    Agent,
    DeferredToolResults,
    ExternalToolset,
    RunContext,
    ToolDefinition,
    UserPromptNode,
)
from pydantic_ai import exceptions as signals
from pydantic_ai import messages as parts
from pydantic_ai._run_context import get_current_run_context
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, CombinedCapability
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.native_tools import AbstractNativeTool
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from sayso.adapters.bridge import (
    Answer,
    Bridge,
    FrameworkCall,
    FrameworkTool,
    Options,
    Origin,
    late_calls,
    origin_of,
    tool_call,
)
from sayso.adapters.bridge.calls import inherited, running_tool
from sayso.adapters.bridge.patches import unsupported
from sayso.adapters.pydantic_ai.execution import (
    CHANGED,
    ApprovedCall,
    ArgumentGuard,
    LastResort,
    snapshot,
)
from sayso.adapters.pydantic_ai.history import (
    REPEATED,
    conversation,
    open_calls,
    repeating,
    up_to_date,
)
from sayso.adapters.pydantic_ai.probe import PATCHES
from sayso.adapters.pydantic_ai.results import result_of
from sayso.agent.flows import adrive
from sayso.agent.gate import Gate
from sayso.agent.tool import described
from sayso.core.action import Arguments
from sayso.core.conversation import field
from sayso.core.errors import ToolError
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
        self._offered: dict[str, Answer] = {}
        self._repeated: set[str] | None = None
        """In a run that is resumed: the actions whose calls were made again."""
        PATCHES.prove(gate)

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def for_agent(self, agent: Any) -> Self:
        """Tools that come with a run, or from a function, are found at the model request."""
        toolsets: list[AbstractToolset[Any]] = []
        for toolset in agent.toolsets:
            toolset.apply(toolsets.append)
        external = [t for s in toolsets if isinstance(s, ExternalToolset) for t in s.tool_defs]
        self._refuse_ungated(agent.root_capability.get_native_tools(), external)
        return self

    def _refuse_ungated(self, native: Sequence[Any], external: Sequence[ToolDefinition]) -> None:
        hosted = {tool.kind for tool in native if isinstance(tool, AbstractNativeTool)}
        self._bridge.tools.refuse_ungated((hosted - {"tool_search"}) | {t.name for t in external})

    async def for_run(self, ctx: RunContext[Any]) -> AbstractCapability[Any]:
        own = copy(self)
        own._given, own._validated, own._running, own._offered = {}, {}, {}, {}
        return CombinedCapability([LastResort(own._offered), own])

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        return ArgumentGuard(toolset, self._running)

    async def before_node_run(self, ctx: RunContext[Any], *, node: Any) -> Any:
        """A history that has gone past its calls would end the resumed run at once."""
        if isinstance(node, UserPromptNode) and node.user_prompt is None and self._bridge.suspends:
            self._repeated = set()
            last = ctx.messages[-1] if ctx.messages else None
            if isinstance(last, parts.ModelResponse) and not last.tool_calls:
                run = self._bridge.run(ctx.conversation_id)
                asked = {call.name for said in conversation(ctx.messages) for call in said.calls}
                asked |= {action.tool for action in late_calls.woken_for(run)}
                if await asyncio.to_thread(late_calls.due, run, asked):
                    node.user_prompt = late_calls.NOTICE
        return node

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
        entries = {t.name: self._entry(ctx, t) for t in offered.function_tools if _is_gated(t)}
        if self._bridge.suspends:
            run, history = self._bridge.run(ctx.conversation_id), request_context.messages
            if self._repeated is not None and (
                due := await asyncio.to_thread(late_calls.due, run, entries, self._repeated)
            ):
                self._repeated |= {call.action.id for call in due}
                return repeating(due, history)
            history = await asyncio.to_thread(up_to_date, run, history)
            request_context = replace(request_context, messages=history)
        hidden = await self._bridge.ahidden(entries)
        explained = [
            replace(tool, parameters_json_schema=entries[tool.name].fields.schema())
            if tool.name in entries
            else tool
            for tool in offered.function_tools
            if tool.name not in hidden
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
        if isinstance(args, str):
            return as_text(stripped)
        return dict(stripped) if isinstance(stripped, dict) else stripped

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
        if _is_repeated(ctx) and ctx.tool_call_approved:
            raise unsupported("pydantic-ai", "resuming would count as the tool's own approval")
        if not _is_gated(tool_def):
            return await handler(args)
        id = call.tool_call_id
        entry, given = self._entry(ctx, tool_def), self._given.get(id, call.args)
        if snapshot(args) != self._validated.get(id):
            entry, given = self._bridge.tools.refusing(tool_def.name, CHANGED), {}
        gated = self._call(ctx, entry, id, given)
        gated.read = partial(_read, ctx, tool_def)
        # The gate sees a call that has `requires_approval` only once the application has approved.
        unanswered = tool_def.kind == "unapproved" and _is_repeated(ctx)
        if unanswered and not await asyncio.to_thread(self._bridge.has_seen, gated):
            raise signals.ApprovalRequired

        async def execute(approved: Arguments) -> Any:
            values = args if gated.is_as_sent(approved) else _validated(ctx, tool_def, approved)
            execution = ApprovedCall(gated, values)
            self._running[id, tool_def.name] = execution
            try:
                return await execution.through(handler)
            finally:
                self._running.pop((id, tool_def.name), None)

        answer = await adrive(self._bridge.answer(gated, execute))
        in_its_own_words = isinstance(answer.raised, signals.ToolFailedError)
        if answer.read_only and answer.unhandled and not in_its_own_words:
            # The capabilities around this one may try again.
            self._offered[id] = answer
            raise answer.unhandled
        return result_of(answer)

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
            can_suspend=not running_tool(),
            bypassing={tool.name for tool in defined if not _is_gated(tool)},
            context=ctx,
            resumed=_is_repeated(ctx),
        )

    def _entry(self, ctx: RunContext[Any], offered: ToolDefinition) -> FrameworkTool:
        tool = _tool(ctx, offered.name)
        while source := field(tool, "source_tool"):
            tool = source
        function = field(field(field(tool, "call_func"), "__self__"), "function")
        return self._bridge.tools.entry(
            offered.name,
            offered.description,
            offered.parameters_json_schema,
            function=function,
            origin=tool and _origin(tool),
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
    return (ctx.tool_manager.tools or {}).get(name) if ctx.tool_manager else None


def _origin(tool: ToolsetTool[Any]) -> Origin | None:
    toolset: Any = tool.toolset
    while isinstance(toolset, WrapperToolset):
        toolset = toolset.wrapped
    # That module needs packages which an agent without MCP servers lacks.
    mcp = sys.modules.get("pydantic_ai.mcp")
    if not (mcp and isinstance(toolset, mcp.MCPToolset)):
        return None
    return origin_of(toolset.client.transport, toolset.client.transport)


def _read(ctx: RunContext[Any], tool_def: ToolDefinition, given: Arguments) -> Any:
    values = _validated(ctx, tool_def, given)
    # The fields of a function's only parameter are offered as the tool's arguments.
    is_flattened = len(values) == 1 and not values.keys() & given.keys()
    return next(iter(values.values())) if is_flattened else values


def _validated(ctx: RunContext[Any], tool_def: ToolDefinition, approved: Arguments) -> Any:
    """The arguments as the values that the function takes."""
    validator = _tool(ctx, tool_def.name).args_validator
    try:
        return validator.validate_json(json.encode(approved), context=ctx.validation_context)
    except ValidationError as error:
        raise ToolError(described(error)) from None


@PATCHES.wrap(Agent, "_bind_run_capabilities")
def _gate_sub_agents(own: Any, agent: Agent[Any, Any], added: list[AbstractCapability[Any]]) -> Any:
    """Pydantic AI passes no capability down to an agent that a gated tool runs, so add one.

    Runs and realtime sessions have no public method in common.
    """
    if running_tool():
        present: list[AbstractCapability[Any]] = []
        for capability in (agent.effective_root_capability, *added):
            capability.apply(present.append)
        if not any(isinstance(capability, Approvals) for capability in present):
            added = [*added, inherited(Approvals)]
    return own(agent, added)
