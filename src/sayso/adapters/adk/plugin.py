"""The callbacks before each run, each model call and each tool call."""

import asyncio
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, Unpack

from google.adk.agents import BaseAgent, LlmAgent
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.llm.task._finish_task_tool import FinishTaskTool
from google.adk.events import Event
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.plugins.plugin_manager import PluginManager
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.exit_loop_tool import exit_loop
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.adk.tools.tool_context import ToolContext
from google.adk.tools.transfer_to_agent_tool import TransferToAgentTool, transfer_to_agent
from google.genai import types

from sayso.adapters.adk.events import (
    bring_up_to_date,
    conversation,
    repeated_since_resuming,
    repeating,
    resumed_by,
    suspended_by_sayso,
)
from sayso.adapters.adk.execution import Execution
from sayso.adapters.adk.probe import PATCHES
from sayso.adapters.bridge import (
    Answer,
    Bridge,
    FrameworkCall,
    FrameworkTool,
    Options,
    Origin,
    late_calls,
    origin_of,
)
from sayso.adapters.bridge.calls import inherited, running_tool
from sayso.agent.flows import adrive
from sayso.agent.gate import Gate
from sayso.agent.run import Run
from sayso.core.conversation import field

_CONTROL_TOOLS = ("transfer_to_agent", "exit_loop", "finish_task", "set_model_response")


class Approvals(BasePlugin):
    """Gates every tool of an app's agents: `App(..., plugins=[Approvals(gate)])`."""

    def __init__(self, gate: Gate, **options: Unpack[Options]) -> None:
        super().__init__("sayso")
        self._bridge = Bridge(gate, **options)
        self._for_the_model: set[tuple[str, str | None]] = set()
        """The calls, by invocation and id, whose response has the gate's words in it."""
        PATCHES.prove(gate)

    async def on_user_message_callback(
        self, *, invocation_context: InvocationContext, user_message: types.Content
    ) -> None:
        """Refuse before ADK stores the message, since it takes each confirmation only once."""
        if ids := resumed_by(user_message, invocation_context.session.events):
            await asyncio.to_thread(self._bridge.require_own, self._run(invocation_context), ids)

    async def before_run_callback(self, *, invocation_context: InvocationContext) -> None:
        """Refuse hosted tools as early as possible. A toolset's are found at the model call."""
        self._bridge.tools.refuse_ungated(_hosted(invocation_context.agent, set()))

    async def before_model_callback(
        self, *, callback_context: CallbackContext, llm_request: LlmRequest
    ) -> LlmResponse | None:
        known, tools = self._bridge.tools, llm_request.tools_dict
        groups = [
            group for group in llm_request.config.tools or () if isinstance(group, types.Tool)
        ]
        hosted = {kind for group in groups for kind, value in group if value is not None}
        agent = callback_context.get_invocation_context().agent
        if isinstance(agent, LlmAgent) and agent.code_executor:
            hosted.add("code_execution")
        known.refuse_ungated(hosted - {"function_declarations"})
        known.notice_misspellings(tools)
        if message := self._bridge.stop_message(self._run(callback_context)):
            return LlmResponse(content=types.ModelContent(message))
        # Asking a tool for its declaration makes a deep copy, and the request has one already.
        shown = {one.name: one for group in groups for one in group.function_declarations or ()}
        entries = {
            name: self._entry(tool, shown.get(name))
            for name, tool in tools.items()
            if not _only_passes_control(tool)
        }
        if self._bridge.suspends:
            run = self._run(callback_context)
            done = repeated_since_resuming(callback_context.session.events)
            if done is not None and (
                due := await asyncio.to_thread(late_calls.due, run, entries, done)
            ):
                return LlmResponse(content=repeating(due))
            await asyncio.to_thread(bring_up_to_date, run, llm_request.contents)
        hidden = await self._bridge.ahidden(entries)
        for declared in (group.function_declarations or [] for group in groups):
            declared[:] = [one for one in declared if one.name not in hidden]
            for index, declaration in enumerate(declared):
                if entry := entries.get(declaration.name or ""):
                    update = {"parameters": None, "parameters_json_schema": entry.fields.schema()}
                    declared[index] = declaration.model_copy(update=update)
        if hidden:
            # Gemini refuses a group that declares nothing.
            empty, offered = types.Tool(function_declarations=[]), llm_request.config.tools or []
            llm_request.config.tools = [group for group in offered if group != empty] or None
        return None

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> Any:
        if _only_passes_control(tool):
            return None
        entry = self._entry(tool)
        given = dict(tool_args)
        own = entry.fields.split(given).arguments
        reasons = {name: given[name] for name in given.keys() - own.keys()}
        for name in reasons:
            del tool_args[name]
        execution = Execution(tool, tool_args, tool_context)
        if (intercepted := await execution.callbacks_after(self)) is not None:
            return intercepted
        # ADK asks to confirm a call only once.
        resumed = tool_context.tool_confirmation is not None
        if resumed and suspended_by_sayso(
            tool_context.session.events, tool_context.function_call_id
        ):
            tool_context.tool_confirmation = None
        elif self._bridge.suspends and (refusal := await execution.confirm()):
            return refusal

        call = FrameworkCall(
            self._run(tool_context),
            entry,
            tool_context.function_call_id or "",
            {**reasons, **tool_args},
            list(conversation(tool_context.session.events)),
            # ADK discards an AgentTool's session, so a sub-agent could not be resumed.
            can_suspend=not (resumed or running_tool()),
            bypassing=_CONTROL_TOOLS,
            read=tool._preprocess_args if isinstance(tool, FunctionTool) else None,
            context=tool_context,
        )
        run = partial(execution.run, call)
        answer = await adrive(self._bridge.answer(call, run, execution.stored))
        answer.raise_if_paused()
        if answer.paused and not (resumed and tool_context.actions.requested_tool_confirmations):
            return _response(tool, execution.while_paused)
        execution.drop_requests()
        return await self._respond(execution, call, answer)

    async def _respond(self, execution: Execution, call: FrameworkCall, answer: Answer) -> Any:
        context, has_value, value = execution.context, answer.has_value, answer.value
        # A workflow's tool node has no model, and what it returns may be the final answer.
        has_model = isinstance(context.get_invocation_context().agent, LlmAgent)
        has_model |= bool(call.conversation)
        if error := answer.unhandled:
            value = await execution.error_callbacks(error)
            has_value = value is not None
            if answer.read_only and not (has_value or has_model):
                raise error
        note = answer.note if has_model else ""
        if answer.notice:
            context.request_confirmation(hint=answer.notice["summary"], payload=answer.notice)
            context.actions.skip_summarization = True
        elif has_model and (note or not has_value):
            self._for_the_model.add((context.invocation_id, call.id))
        if has_value:
            return _response(execution.tool, _with_note(execution.replay(value), note))
        return {
            "error" if answer.failed else "result": answer.text if has_model else answer.user_text
        }

    async def on_event_callback(
        self, *, invocation_context: InvocationContext, event: Event
    ) -> None:
        """A tool, a sibling or a callback may have made the gate's words the final answer."""
        calls = {(event.invocation_id, response.id) for response in event.get_function_responses()}
        if calls & self._for_the_model and not event.actions.requested_tool_confirmations:
            event.actions.skip_summarization = None
        self._for_the_model -= calls

    def _run(self, context: CallbackContext | InvocationContext) -> Run:
        """A session's id is unique only for its user."""
        session = context.session
        return self._bridge.run(f"{session.user_id}/{session.id}", session.user_id)

    def _entry(
        self, tool: BaseTool, declaration: types.FunctionDeclaration | None = None
    ) -> FrameworkTool:
        if type(tool) is BaseTool:
            return self._bridge.tools.refusing(tool.name, "there is no such tool")
        declaration = declaration or tool._get_declaration() or types.FunctionDeclaration()
        schema = declaration.parameters_json_schema or {"type": "object"}
        if declaration.parameters:
            converted = declaration.parameters.json_schema
            schema = converted.model_dump(mode="json", by_alias=True, exclude_none=True)
        return self._bridge.tools.entry(
            tool.name,
            tool.description,
            schema,
            function=field(tool, "func"),
            origin=_origin(tool),
            delegates=isinstance(tool, AgentTool) and isinstance(tool.agent, LlmAgent),
        )


@PATCHES.wrap(PluginManager, "run_before_run_callback")
def _gate_sub_agents(
    own: Any, manager: PluginManager, *, invocation_context: InvocationContext
) -> Any:
    """A `Runner` that a gated tool starts does not get the app's plugins by itself."""
    if running_tool() and not any(isinstance(plugin, Approvals) for plugin in manager.plugins):
        manager = PluginManager([*manager.plugins, inherited(Approvals)])
        invocation_context.plugin_manager = manager
    return own(manager, invocation_context=invocation_context)


def _origin(tool: Any) -> Origin | None:
    # That module needs packages which an agent without MCP servers lacks.
    mcp = sys.modules.get("google.adk.tools.mcp_tool")
    if not (mcp and isinstance(tool, mcp.McpTool)):
        return None
    params = tool._mcp_session_manager._connection_params
    return origin_of(field(params, "server_params") or params, type(params))


def _hosted(agent: object, seen: set[int]) -> Iterator[str]:
    """What an agent, and those that it reaches, would run where no plugin is asked."""
    if id(agent) in seen or not isinstance(agent, BaseAgent):
        return
    seen.add(id(agent))
    for other in agent.sub_agents:
        yield from _hosted(other, seen)
    if not isinstance(agent, LlmAgent):
        return
    if agent.code_executor:
        yield "code_execution"
    for tool in agent.tools:
        if isinstance(tool, AgentTool):
            yield from _hosted(tool.agent, seen)
        elif isinstance(tool, BaseTool) and type(tool).__module__.startswith("google."):
            yield from {tool.name} & types.Tool.model_fields.keys()


def _only_passes_control(tool: BaseTool) -> bool:
    """ADK's own tools, which pass control between agents and have no other effect."""
    return (
        isinstance(tool, FinishTaskTool | SetModelResponseTool | TransferToAgentTool)
        or field(tool, "func") in (transfer_to_agent, exit_loop)
        or (isinstance(tool, AgentTool) and tool._defers_response)
    )


def _with_note(result: Any, note: str) -> Any:
    if not note:
        return result
    if isinstance(result, str):
        return note + result
    # ADK looks for media only two levels deep, so nothing may move further down.
    if isinstance(result, list | tuple):
        return [note, *result]
    return {"sayso_note": note, **(result if isinstance(result, dict) else {"result": result})}


def _response(tool: BaseTool, result: Any) -> Any:
    """None would make ADK run the tool itself."""
    # A long-running tool that returns nothing is answered later, by the application.
    nothing = {} if tool.is_long_running else {"result": None}
    return nothing if result is None else result
