"""Do for an approved call what ADK does between its callbacks before and after a tool.

ADK has no hook around a tool, and takes the gate's answer before a tool for the tool's own.
"""

from dataclasses import dataclass
from typing import Any

from google.adk.agents import LlmAgent
from google.adk.agents._callback_metadata import CallbackType
from google.adk.plugins import BasePlugin
from google.adk.tools._confirmation_utils import apply_confirmation_gate
from google.adk.tools.base_tool import BaseTool
from google.adk.tools.function_tool import FunctionTool
from google.adk.tools.tool_context import ToolContext
from google.adk.utils._callback_pipeline import _run_callbacks, _stop_on_non_none
from google.adk.workflow._errors import NodeInterruptedError

from sayso.adapters.bridge import FrameworkCall
from sayso.agent.typed_results import typed
from sayso.core.action import Arguments
from sayso.core.errors import ToolError
from sayso.core.results import TypedResult, as_text, storable
from sayso.core.secrets import NO_SECRETS

# The session's state is left out, since tools keep their credentials there.
_REPLAYED_ACTIONS = ("artifact_delta", "escalate", "skip_summarization", "transfer_to_agent")


@dataclass
class WithActions:
    """A stored result, with what its tool asked ADK to do."""

    result: Any
    actions: dict[str, Any]


@dataclass
class Execution:
    tool: BaseTool
    args: dict[str, Any]
    context: ToolContext
    while_paused: Any = None
    """What the tool answered when it asked for a confirmation or a credential."""

    async def callbacks_after(self, plugin: BasePlugin) -> Any:
        """What a later plugin or the agent's `before_tool_callback` puts in the tool's place."""
        invocation = self.context.get_invocation_context()
        plugins = invocation.plugin_manager.plugins
        for later in plugins[plugins.index(plugin) + 1 :]:
            found = await later.before_tool_callback(
                tool=self.tool, tool_args=self.args, tool_context=self.context
            )
            if found is not None:
                return found
        agent = invocation.agent
        own = agent.canonical_before_tool_callbacks if isinstance(agent, LlmAgent) else []
        return await self._agent_callbacks(own, CallbackType.BEFORE_TOOL)

    async def error_callbacks(self, error: Exception) -> Any:
        """What a plugin or the agent's `on_tool_error_callback` makes of the tool's exception."""
        invocation = self.context.get_invocation_context()
        found = await invocation.plugin_manager.run_on_tool_error_callback(
            tool=self.tool, tool_args=self.args, tool_context=self.context, error=error
        )
        if found is not None or not isinstance(invocation.agent, LlmAgent):
            return found
        own = invocation.agent.canonical_on_tool_error_callbacks
        return await self._agent_callbacks(own, CallbackType.ON_TOOL_ERROR, error=error)

    async def _agent_callbacks(self, callbacks: Any, kind: CallbackType, **more: Any) -> Any:
        given = {"tool": self.tool, "args": self.args, "tool_context": self.context, **more}
        return await _run_callbacks(callbacks, _stop_on_non_none, callback_type=kind, **given)

    async def confirm(self) -> dict[str, str] | None:
        """None unless the tool has `require_confirmation`, and the application has not said yes."""
        refusal = await apply_confirmation_gate(self.tool, self.args, self.context)
        if refusal and not self.context.tool_confirmation:
            self.context.actions.skip_summarization = True
        return refusal

    async def run(self, call: FrameworkCall, approved: Arguments) -> Any:
        # The callbacks after the tool read the arguments that it ran with from this mapping.
        self.args.clear()
        self.args.update(approved)
        if refusal := await self.confirm():
            if self.context.tool_confirmation:
                call.fail(refusal, ToolError(refusal["error"]))
            self.while_paused = refusal
            raise call.pause(None, entered=False)
        try:
            result = await self.tool.run_async(args=self.args, tool_context=self.context)
        except NodeInterruptedError as interruption:
            raise call.pause("an input") from interruption
        self.while_paused, actions = result, self.context.actions
        if asked := actions.requested_tool_confirmations:
            raise call.pause(" ".join(request.hint for request in asked.values()))
        if actions.requested_auth_configs:
            raise call.pause("a credential", entered=not _signs_in_first(self.tool))
        # ADK's tools, MCP's among them, report a failure in their result.
        if isinstance(result, dict) and (result.keys() == {"error"} or result.get("isError")):
            cause = as_text(storable(result.get("error", result), NO_SECRETS))
            call.fail(result, RuntimeError(cause))
        return result

    def drop_requests(self) -> None:
        """The tool will not be entered again, so nobody should be asked for its sake."""
        self.context.actions.requested_tool_confirmations.clear()
        self.context.actions.requested_auth_configs.clear()

    def stored(self, result: Any) -> TypedResult:
        asked = {name: getattr(self.context.actions, name) for name in _REPLAYED_ACTIONS}
        actions = {name: value for name, value in asked.items() if value}
        return typed(WithActions(result, actions) if actions else result)

    def replay(self, kept: Any) -> Any:
        if not isinstance(kept, WithActions):
            return kept
        for name, value in kept.actions.items():
            setattr(self.context.actions, name, value)
        return kept.result


def _signs_in_first(tool: BaseTool) -> bool:
    """ADK's own tools ask for a credential before they do anything. A plain function may not."""
    is_adks = type(tool).run_async.__module__.startswith("google.adk.")
    return is_adks and type(tool).run_async is not FunctionTool.run_async
