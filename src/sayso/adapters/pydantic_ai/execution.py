"""Run an approved call through the other capabilities, and see how it really ended."""

from dataclasses import dataclass, replace
from functools import partial
from traceback import walk_tb
from typing import Any

from pydantic_ai import RunContext
from pydantic_ai import exceptions as signals
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.toolsets import ApprovalRequiredToolset, ToolsetTool, WrapperToolset
from pydantic_ai.toolsets.function import FunctionToolsetTool

from sayso.adapters.bridge import Answer, FrameworkCall
from sayso.adapters.pydantic_ai.results import RETRIES, Deferred, read_out
from sayso.core.errors import OutcomeUnknown, ToolError
from sayso.core.results import storable
from sayso.core.secrets import NO_SECRETS

CHANGED = (
    "A capability changed its arguments where the gate cannot see them. "
    "Change them in `before_tool_validate`."
)


def snapshot(values: dict[str, Any]) -> Any:
    """A copy to compare with later, since validated arguments can be changed in place."""
    return storable(values, NO_SECRETS)


class ApprovedCall:
    """One approved run of a tool, whatever the capabilities between here and the tool do."""

    def __init__(self, call: FrameworkCall, values: dict[str, Any]) -> None:
        self._call = call
        self._values, self._approved, self._started = values, snapshot(values), False
        self._entered = False
        self._error: Exception | None = None

    async def through(self, handler: Any) -> Any:
        try:
            result = await handler(self._values)
        except signals.SkipToolExecution as skipped:
            result = skipped.result
        except signals.CallDeferred as deferred:
            result = Deferred(deferred.metadata, deferred.kind)
            if self._error is deferred:
                return result
        except signals.ApprovalRequired as signal:
            entered = self._started and not _raised_by_a_toolset_first(signal)
            raise self._call.pause(signal.metadata or "an approval", entered=entered) from signal
        except RETRIES as signal:
            # After the tool has returned, no signal can mean that nothing happened.
            cause = self._error if self._started else signal
            if isinstance(cause, ToolError):
                raise cause from None
            # A retry that stands for a server's error or another exception may follow an effect.
            over_mcp = self._started and self._call.entry.tool.spec.origin is not None
            if isinstance(cause, signals.ModelRetry) and not (over_mcp or cause.__context__):
                raise ToolError(cause.message) from signal
            if self._call.is_read_only():
                raise ToolError(str(signal)) from signal
            raise
        if isinstance(self._error, ToolError | OutcomeUnknown):
            raise self._error
        if self._error:
            self._call.fail(result, self._error)
        return result

    async def once(self, values: dict[str, Any], call_tool: Any) -> Any:
        self._refuse_repeat(self._started)
        self._started, self._error = True, None
        try:
            if snapshot(values) != self._approved:
                raise ToolError(CHANGED)
            return read_out(await call_tool())
        except Exception as error:
            # A capability may turn it into a value, which would look like a result.
            self._error = error
            raise

    def entered_once(self, tool: Any) -> Any:
        """The same tool, whose function a toolset that retries cannot enter again."""
        if source := getattr(tool, "source_tool", None):
            return replace(tool, source_tool=self.entered_once(source))
        if not isinstance(tool, FunctionToolsetTool):
            return tool

        async def call_func(values: dict[str, Any], ctx: RunContext[Any]) -> Any:
            self._refuse_repeat(self._entered)
            self._entered, self._error = True, None
            try:
                return await tool.call_func(values, ctx)
            except Exception as error:
                self._error = error
                raise

        return replace(tool, call_func=call_func)

    def _refuse_repeat(self, is_repeat: bool) -> None:
        if is_repeat and not self._call.is_read_only():
            raise self._error or RuntimeError("A retry tried to run it a second time.")


def _raised_by_a_toolset_first(signal: signals.ApprovalRequired) -> bool:
    """`toolset.approval_required()` asks before it calls the tool."""
    *_, (innermost, _) = walk_tb(signal.__traceback__)
    return innermost.f_code is ApprovalRequiredToolset.call_tool.__code__


@dataclass
class ArgumentGuard(WrapperToolset[Any]):
    """Checks the arguments once more, below the hooks of every capability."""

    running: dict[tuple[str | None, str], ApprovedCall]
    """The approved calls that are running, by call id and tool name."""

    async def call_tool(
        self, name: str, tool_args: dict[str, Any], ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> Any:
        call_tool = partial(self.wrapped.call_tool, name, tool_args, ctx)
        if execution := self.running.get((ctx.tool_call_id, name)):
            return await execution.once(tool_args, partial(call_tool, execution.entered_once(tool)))
        return await call_tool(tool)


@dataclass
class LastResort(AbstractCapability[Any]):
    """Tells the model of a read-only tool's exception that no capability retried or handled."""

    offered: dict[str, Answer]
    """The answers in whose place the gate raised the tool's exception, by call id."""

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: Any, tool_def: Any, args: Any, handler: Any
    ) -> Any:
        try:
            return await handler(args)
        except Exception as error:
            answer = self.offered.get(call.tool_call_id)
            if answer and error is answer.unhandled:
                raise signals.ToolFailed(answer.text) from error
            raise
        finally:
            self.offered.pop(call.tool_call_id, None)
