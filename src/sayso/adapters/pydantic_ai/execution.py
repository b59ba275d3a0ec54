"""Run an approved call through the other capabilities, and see how it really ended."""

from dataclasses import dataclass
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai import exceptions as signals
from pydantic_ai.toolsets import ToolsetTool, WrapperToolset

from sayso.core.errors import ToolError, ToolPaused
from sayso.core.results import storable
from sayso.core.secrets import NO_SECRETS

RETRIES = (signals.ModelRetry, signals.ToolRetryError, signals.ToolRetriesExceeded)
DEFERRALS = (signals.ApprovalRequired, signals.CallDeferred)
CHANGED = (
    "A capability changed its arguments where the gate cannot see them. "
    "Change them in `before_tool_validate`."
)


def snapshot(values: dict[str, Any]) -> Any:
    """A copy to compare with later, since validated arguments can be changed in place."""
    return storable(values, NO_SECRETS)


class ApprovedCall:
    """One approved run of a tool, whatever the capabilities between here and the tool do."""

    def __init__(self, values: dict[str, Any], *, over_mcp: bool) -> None:
        self._over_mcp = over_mcp
        self._values, self._approved, self._started = values, snapshot(values), False
        self._error: Exception | None = None

    async def through(self, handler: Any) -> Any:
        try:
            result = await handler(self._values)
        except signals.SkipToolExecution as skipped:
            result = skipped.result
        except DEFERRALS + RETRIES as signal:
            # After the tool has returned, no signal can mean that nothing happened.
            cause = self._error if self._started else signal
            if isinstance(cause, DEFERRALS):
                raise ToolPaused from signal
            # A retry that stands for a server's error or another exception may follow an effect.
            stands_in = self._started and self._over_mcp
            if isinstance(cause, signals.ModelRetry) and not (stands_in or cause.__context__):
                raise ToolError(cause.message) from signal
            if isinstance(cause, ToolError):
                raise cause from None
            raise
        if self._error:
            raise self._error
        return result

    async def once(self, values: dict[str, Any], call_tool: Any) -> Any:
        if self._started:
            raise self._error or RuntimeError("A capability tried to run it a second time.")
        self._started = True
        try:
            if snapshot(values) != self._approved:
                raise ToolError(CHANGED)
            return await call_tool()
        except Exception as error:
            # A capability may turn it into a value, which would look like a result.
            self._error = error
            raise


@dataclass
class ArgumentGuard(WrapperToolset[Any]):
    """Checks the arguments once more, below the hooks of every capability."""

    running: dict[tuple[str | None, str], ApprovedCall]
    """The approved calls that are running, by call id and tool name."""

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        def call_tool() -> Any:
            return self.wrapped.call_tool(name, tool_args, ctx, tool)

        execution = self.running.get((ctx.tool_call_id, name))
        return await (execution.once(tool_args, call_tool) if execution else call_tool())
