"""The callbacks before each run, each model call and each tool call."""

from collections.abc import Iterator
from typing import Any, Unpack

from google.adk.agents import LlmAgent
from google.adk.agents._callback_metadata import CallbackType
from google.adk.agents.callback_context import CallbackContext
from google.adk.agents.invocation_context import InvocationContext
from google.adk.agents.llm.task._finish_task_tool import FinishTaskTool
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.adk.plugins import BasePlugin
from google.adk.plugins.plugin_manager import PluginManager
from google.adk.tools._confirmation_utils import apply_confirmation_gate
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.exit_loop_tool import exit_loop
from google.adk.tools.set_model_response_tool import SetModelResponseTool
from google.adk.tools.tool_context import ToolContext
from google.adk.tools.transfer_to_agent_tool import TransferToAgentTool, transfer_to_agent
from google.adk.utils._callback_pipeline import _run_callbacks, _stop_on_non_none
from google.adk.workflow._errors import NodeInterruptedError
from google.genai import types

from sayso.adapters.adk.events import conversation, suspended_by_sayso
from sayso.adapters.bridge import Bridge, FrameworkCall, FrameworkTool, Options, origin_of
from sayso.adapters.bridge.calls import in_a_tool, inherited
from sayso.agent.flows import adrive
from sayso.agent.gate import Gate
from sayso.agent.run import Run
from sayso.core.action import Arguments
from sayso.core.conversation import field
from sayso.core.errors import ToolError, ToolPaused
from sayso.core.results import as_text, storable
from sayso.core.secrets import NO_SECRETS

_CONTROL_TOOLS = ("transfer_to_agent", "exit_loop", "finish_task", "set_model_response")


class Approvals(BasePlugin):
    """Gates every tool of an app's agents: `App(..., plugins=[Approvals(gate)])`."""

    def __init__(self, gate: Gate, **options: Unpack[Options]) -> None:
        super().__init__("sayso")
        self._bridge = Bridge(gate, **options)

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
        if field(callback_context._invocation_context.agent, "code_executor"):
            hosted.add("code_execution")
        known.refuse_ungated(hosted - {"function_declarations"})
        known.notice_misspellings(tools)
        if message := self._bridge.stop_message(self._run(callback_context)):
            return LlmResponse(content=types.ModelContent(message))
        for declared in (group.function_declarations or [] for group in groups):
            for index, declaration in enumerate(declared):
                if (tool := tools.get(declaration.name or "")) and not _only_passes_control(tool):
                    schema = self._entry(tool).fields.schema()
                    update = {"parameters": None, "parameters_json_schema": schema}
                    declared[index] = declaration.model_copy(update=update)
        return None

    async def before_tool_callback(
        self, *, tool: BaseTool, tool_args: dict[str, Any], tool_context: ToolContext
    ) -> dict[str, Any] | None:
        if _only_passes_control(tool):
            return None
        entry = self._entry(tool)
        given = dict(tool_args)
        own = entry.fields.split(given).arguments
        reasons = {name: given[name] for name in given.keys() - own.keys()}
        for name in reasons:
            del tool_args[name]
        # The answer of this callback stands for the tool's, so the callbacks after it come first.
        if (intercepted := await self._later_callbacks(tool, tool_args, tool_context)) is not None:
            return intercepted
        # ADK asks to confirm a call only once.
        resumed = tool_context.tool_confirmation is not None
        if resumed and suspended_by_sayso(
            tool_context.session.events, tool_context.function_call_id
        ):
            tool_context.tool_confirmation = None
        elif self._bridge.suspends and (own := await _confirm(tool, tool_args, tool_context)):
            return dict(own)

        async def execute(approved: Arguments) -> Any:
            return await _invoke(tool, approved, tool_context)

        call = FrameworkCall(
            self._run(tool_context),
            entry,
            tool_context.function_call_id or "",
            {**reasons, **tool_args},
            list(conversation(tool_context.session.events)),
            # ADK discards an AgentTool's session, so a sub-agent could not be resumed.
            can_suspend=not (resumed or in_a_tool()),
            bypassing=_CONTROL_TOOLS,
        )
        answer = await adrive(self._bridge.answer(call, execute))
        if answer.pause and answer.pause.__cause__:
            raise answer.pause.__cause__
        if answer.pause and resumed and tool_context.actions.requested_tool_confirmations:
            tool_context.actions.requested_tool_confirmations.clear()
            tool_context.actions.skip_summarization = None
            return {"result": answer.text}
        if answer.pause:
            return _response(answer.pause.args[0])
        if answer.waits_for:
            tool_context.request_confirmation(hint=answer.notice["summary"], payload=answer.notice)
            tool_context.actions.skip_summarization = True
        if not answer.as_asked:
            return {"error" if answer.failed else "result": answer.text}
        result = call.returned[0] if call.returned else answer.outcome.result
        # A long-running tool that returns nothing is answered later, by the application.
        return {} if tool.is_long_running and not result else _response(result)

    async def _later_callbacks(
        self, tool: BaseTool, args: dict[str, Any], context: ToolContext
    ) -> dict[str, Any] | None:
        invocation = context._invocation_context
        plugins = invocation.plugin_manager.plugins
        for plugin in plugins[plugins.index(self) + 1 :]:
            found = await plugin.before_tool_callback(
                tool=tool, tool_args=args, tool_context=context
            )
            if found is not None:
                return found
        return await _run_callbacks(
            field(invocation.agent, "canonical_before_tool_callbacks") or (),
            _stop_on_non_none,
            tool=tool,
            args=args,
            tool_context=context,
            callback_type=CallbackType.BEFORE_TOOL,
        )

    def _run(self, context: CallbackContext) -> Run:
        """A session's id is unique only for its user."""
        session = context.session
        return self._bridge.run(f"{session.user_id}/{session.id}", session.user_id)

    def _entry(self, tool: BaseTool) -> FrameworkTool:
        if type(tool) is BaseTool:
            return self._bridge.tools.refusing(tool.name, "there is no such tool")
        declaration = tool._get_declaration() or types.FunctionDeclaration()
        schema = declaration.parameters_json_schema or {"type": "object"}
        if declaration.parameters:
            converted = declaration.parameters.json_schema
            schema = converted.model_dump(mode="json", by_alias=True, exclude_none=True)
        params = field(field(tool, "_mcp_session_manager"), "_connection_params")
        return self._bridge.tools.entry(
            tool.name,
            tool.description,
            schema,
            function=field(tool, "func"),
            origin=params and origin_of(field(params, "server_params") or params, type(params)),
            delegates=isinstance(tool, AgentTool) and isinstance(tool.agent, LlmAgent),
        )


def gate_sub_agents() -> None:
    """A `Runner` that a gated tool starts does not get the app's plugins by itself."""
    own = PluginManager.run_before_run_callback

    async def before_run(manager: PluginManager, *, invocation_context: InvocationContext) -> Any:
        if in_a_tool() and not any(isinstance(plugin, Approvals) for plugin in manager.plugins):
            manager = PluginManager([*manager.plugins, inherited(Approvals)])
            invocation_context.plugin_manager = manager
        return await own(manager, invocation_context=invocation_context)

    PluginManager.run_before_run_callback = before_run  # type: ignore[method-assign, assignment]


def _hosted(agent: Any, seen: set[int]) -> Iterator[str]:
    """What an agent, and those that it reaches, would run where no plugin is asked."""
    if id(agent) in seen:
        return
    seen.add(id(agent))
    if field(agent, "code_executor"):
        yield "code_execution"
    for tool in field(agent, "tools") or ():
        if isinstance(tool, AgentTool):
            yield from _hosted(tool.agent, seen)
        elif (
            type(tool).__module__.startswith("google.")
            and field(tool, "name") in types.Tool.model_fields
        ):
            yield tool.name
    for other in field(agent, "sub_agents") or ():
        yield from _hosted(other, seen)


def _only_passes_control(tool: BaseTool) -> bool:
    """ADK's own tools, which pass control between agents and have no other effect."""
    return (
        isinstance(tool, FinishTaskTool | SetModelResponseTool | TransferToAgentTool)
        or field(tool, "func") in (transfer_to_agent, exit_loop)
        or (isinstance(tool, AgentTool) and tool._defers_response)
    )


async def _confirm(tool: BaseTool, args: Arguments, context: ToolContext) -> dict[str, str] | None:
    """None unless the tool has `require_confirmation`, and the application has not said yes."""
    refusal = await apply_confirmation_gate(tool, args, context)
    if refusal and not context.tool_confirmation:
        context.actions.skip_summarization = True
    return refusal


async def _invoke(tool: BaseTool, approved: Arguments, context: ToolContext) -> Any:
    result: Any = await _confirm(tool, approved, context)
    if result is None:
        try:
            result = await tool.run_async(args=approved, tool_context=context)
        except NodeInterruptedError as interruption:
            raise ToolPaused from interruption
    elif context.tool_confirmation:
        raise ToolError(result["error"])
    if context.actions.requested_tool_confirmations or context.actions.requested_auth_configs:
        raise ToolPaused(result)
    # ADK's tools, MCP's among them, report a failure in their result.
    if isinstance(result, dict) and (result.keys() == {"error"} or result.get("isError")):
        raise RuntimeError(as_text(storable(result.get("error", result), NO_SECRETS)))
    return result


def _response(result: Any) -> dict[str, Any]:
    return result if isinstance(result, dict) else {"result": result}
