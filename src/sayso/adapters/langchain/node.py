"""LangGraph's `ToolNode`, for graphs that are built by hand."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple, Unpack

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.base import RunnableBinding
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode

from sayso.adapters.bridge import Options
from sayso.adapters.langchain.errors import RETRIED_RUN
from sayso.adapters.langchain.middleware import Approvals
from sayso.adapters.langchain.results import suspend
from sayso.agent.gate import Gate
from sayso.agent.run import Run
from sayso.core.ids import key_of, new_token


class _NodeRun(NamedTuple):
    """One execution of the node."""

    name: str
    notices: list[dict[str, Any]]


_step: ContextVar[_NodeRun] = ContextVar("sayso_node_step")


class _NodeApprovals(Approvals):
    def _suspend(self, notice: dict[str, Any]) -> None:
        _step.get().notices.append(notice)

    def _nameless_run(self) -> str:
        return step.name if (step := _step.get(None)) else super()._nameless_run()


class GatedToolNode(ToolNode):
    """In place of `ToolNode(tools)`."""

    def __init__(
        self,
        functions: Sequence[BaseTool | Callable[..., Any]],
        gate: Gate,
        /,
        *,
        name: str = "tools",
        tags: list[str] | None = None,
        messages_key: str = "messages",
        handle_tool_errors: Any = None,
        **options: Unpack[Options],
    ) -> None:
        self._approvals = approvals = _NodeApprovals(gate, **options)
        approvals._messages_key = messages_key
        handling = {} if handle_tool_errors is None else {"handle_tool_errors": handle_tool_errors}
        super().__init__(
            functions,
            name=name,
            tags=tags,
            messages_key=messages_key,
            wrap_tool_call=approvals.wrap_tool_call,
            awrap_tool_call=approvals.awrap_tool_call,
            **handling,
        )
        approvals._bridge.tools.notice_misspellings(self.tools_by_name)

    @property
    def model_tools(self) -> list[BaseTool]:
        """For `model.bind_tools`: the tools that are not hidden, with the `reasoning` field."""
        return self._approvals._offered(list(self.tools_by_name.values()))

    def answered(self, messages: Sequence[Any], config: RunnableConfig) -> list[Any]:
        """For the model: the messages, with a result for each call that was left suspended."""
        return self._approvals._answered(self._run(messages, config), messages)

    def stop_message(self, messages: Sequence[Any], config: RunnableConfig) -> str | None:
        """What to tell the user instead of asking the model, if the run has to end."""
        return self._approvals._bridge.stop_message(self._run(messages, config))

    def _run(self, messages: Sequence[Any], config: RunnableConfig) -> Run:
        return self._approvals._run(config.get("configurable", {}).get("thread_id"), list(messages))

    def with_retry(self, **options: Any) -> Runnable[Any, Any]:
        """Read-only tools are tried again. Calls with effects give their stored outcome."""
        retried = super().with_retry(**options)
        return RunnableBinding(bound=retried, config_factories=[_as_retried])

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with _one_interrupt(config):
            return super().invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        with _one_interrupt(config):
            return await super().ainvoke(input, config, **kwargs)


def _as_retried(config: RunnableConfig) -> RunnableConfig:
    return {"configurable": {RETRIED_RUN: new_token()}}


@contextlib.contextmanager
def _one_interrupt(config: RunnableConfig | None) -> Iterator[None]:
    """Interrupt once, after all the calls, since an interrupt abandons the node's other calls."""
    whole = ensure_config(config)
    # Each try of a retried node has to find the calls of the tries before it.
    task = whole["metadata"].get("langgraph_checkpoint_ns"), whole["configurable"].get(RETRIED_RUN)
    step = _NodeRun(f"run-{key_of(repr(task)) if any(task) else new_token()}", [])
    token = _step.set(step)
    try:
        yield
    finally:
        _step.reset(token)
    if step.notices:
        suspend(step.notices)
