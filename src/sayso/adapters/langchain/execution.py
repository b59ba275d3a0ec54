"""Run an approved call through the rest of LangGraph's pipeline, and see how it really ended."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core import messages as lc
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.prebuilt.tool_node import ToolCallRequest
from pydantic import ValidationError

from sayso.adapters.bridge import FrameworkCall
from sayso.core.action import Arguments
from sayso.core.arguments import copied
from sayso.core.conversation import field
from sayso.core.errors import OutcomeUnknown, ToolError


class GuardedToolCall:
    """One approved run of a tool, whatever the middleware between here and the tool does."""

    result: Any = None

    def __init__(self, request: ToolCallRequest, call: FrameworkCall, approved: Arguments) -> None:
        assert request.tool
        self._tool, self._approved, self._started = request.tool, approved, False
        self._call = call
        self._error: Exception | None = None
        guarded = request.tool.model_copy()
        vars(guarded).update(invoke=self._invoke, ainvoke=self._ainvoke)
        asked = lc.ToolCall(**{**request.tool_call, "args": copied(approved)})
        self.request = request.override(tool=guarded, tool_call=asked)

    @staticmethod
    def guards(request: ToolCallRequest) -> bool:
        return isinstance(field(field(request.tool, "invoke"), "__self__"), GuardedToolCall)

    def _invoke(self, asked: Any, *args: Any, **kwargs: Any) -> Any:
        with self._once(asked["args"]):
            return self._tool.invoke(asked, *args, **kwargs)

    async def _ainvoke(self, asked: Any, *args: Any, **kwargs: Any) -> Any:
        with self._once(asked["args"]):
            return await self._tool.ainvoke(asked, *args, **kwargs)

    @contextlib.contextmanager
    def _once(self, given: Mapping[str, Any]) -> Iterator[None]:
        if self._started and not self._call.is_read_only():
            raise self._error or RuntimeError("A middleware tried to run it a second time.")
        self._started, self._error = True, None
        try:
            if any(given.get(name) != self._approved.get(name) for name in self._tool.args):
                raise ToolError(
                    "A middleware changed its arguments after the gate had passed them. "
                    "List Approvals last."
                )
            yield
        except Exception as error:
            # LangGraph may turn it into a message, which would look like a result.
            self._error = error
            raise

    def __enter__(self) -> "GuardedToolCall":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, ParentCommand):
            self.result = error
            return True
        if isinstance(error, GraphBubbleUp):
            asked = error.args[0] if isinstance(error, GraphInterrupt) else ()
            raise self._call.pause([interrupt.value for interrupt in asked]) from error
        if error is None:
            self._check_result()
        return False

    def _check_result(self) -> None:
        error, result = self._error, self.result
        if isinstance(error, ToolError | OutcomeUnknown):
            raise error
        if isinstance(error, ValidationError) and self._refused_arguments():
            self._call.fail(result, ToolError(result.text))
        if error:
            self._call.fail(result, error)
        if field(result, "status") == "error":
            self._call.fail(result, (RuntimeError if self._started else ToolError)(result.text))

    def _refused_arguments(self) -> bool:
        """Whether it is about the arguments. An error from the tool's body may follow an effect."""
        return bool(field(self._error, "title") == field(self._tool.args_schema, "__name__"))
