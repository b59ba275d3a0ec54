"""The hooks around each model call and each tool call."""

import inspect
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ModelResponse
from langchain_core import messages as lc
from langchain_core.runnables.config import run_in_executor
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_function
from langgraph._internal._constants import CONFIG_KEY_RESUMING
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest
from pydantic import BaseModel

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
from sayso.adapters.bridge.coercions import Reader
from sayso.adapters.bridge.patches import unsupported
from sayso.adapters.langchain.errors import offer_error
from sayso.adapters.langchain.execution import GuardedToolCall
from sayso.adapters.langchain.probe import PATCHES
from sayso.adapters.langchain.results import Reply, Result, for_the_model, stored, suspend
from sayso.agent.flows import adrive, drive
from sayso.agent.gate import Gate
from sayso.agent.run import Run
from sayso.core.action import Arguments
from sayso.core.conversation import ChatMessage, field
from sayso.core.errors import UsageError
from sayso.core.ids import new_token

_ROLES = {"human": "user", "ai": "assistant", "tool": "tool"}


class Approvals(AgentMiddleware[Any, Any, Any]):
    """Gates every tool of an agent: `create_agent(..., middleware=[..., Approvals(gate)])`."""

    _messages_key = "messages"

    def __init__(self, gate: Gate, **options: Unpack[Options]) -> None:
        self._bridge = Bridge(gate, **options)
        PATCHES.prove(gate)

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any] | lc.AIMessage:
        prepared = self._for_the_model(request)
        return prepared if isinstance(prepared, lc.AIMessage) else handler(prepared)

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any] | lc.AIMessage:
        prepared = await run_in_executor(None, self._for_the_model, request)
        return prepared if isinstance(prepared, lc.AIMessage) else await handler(prepared)

    def _for_the_model(self, request: ModelRequest[Any]) -> ModelRequest[Any] | lc.AIMessage:
        known = self._bridge.tools
        hosted = [tool for tool in request.tools if isinstance(tool, dict)]
        known.refuse_ungated(t.get("name") or t.get("type") or next(iter(t)) for t in hosted)
        known.notice_misspellings([t.name for t in request.tools if isinstance(t, BaseTool)])
        run = self._run(_thread(request.runtime), request.state)
        if message := self._bridge.stop_message(run):
            return lc.AIMessage(message)
        return request.override(
            tools=self._offered(request.tools),
            messages=self._answered(run, request.messages),
        )

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Result]
    ) -> Result:
        def execute(approved: Arguments) -> Any:
            with GuardedToolCall(request, call, approved) as execution:
                execution.result = handler(execution.request)
            return execution.result

        call = self._call(request)
        return self._reply(request, call, drive(self._bridge.answer(call, execute, stored)))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Result]]
    ) -> Result:
        async def execute(approved: Arguments) -> Any:
            with GuardedToolCall(request, call, approved) as execution:
                execution.result = await handler(execution.request)
            return execution.result

        call = self._call(request)
        return self._reply(request, call, await adrive(self._bridge.answer(call, execute, stored)))

    def _reply(self, request: ToolCallRequest, call: FrameworkCall, answer: Answer) -> Result:
        if answer.notice:
            self._suspend(answer.notice)
        reply = Reply(request, call, answer, self._messages_key)
        offer_error(reply)
        result: Result = reply.result()
        return result

    def _suspend(self, notice: dict[str, Any]) -> None:
        suspend([notice])

    def _call(self, request: ToolCallRequest) -> FrameworkCall:
        asked, thread = request.tool_call, _thread(request.runtime)
        if self._bridge.suspends and thread is None:
            raise UsageError(
                "`suspend=True` needs a checkpointer, and a `thread_id` in the config."
            )
        if request.tool:
            entry = self._entry(request.tool)
        else:
            entry = self._bridge.tools.refusing(asked["name"], "there is no such tool")
        conversation = [_message(message) for message in self._messages(request.state)]
        run = self._run(thread, request.state)
        read = _reader(request.tool) if request.tool else None
        return FrameworkCall(
            run,
            entry,
            asked["id"] or "",
            asked["args"],
            conversation,
            read=read,
            context=request.runtime,
            resumed=bool(request.runtime.config.get("configurable", {}).get(CONFIG_KEY_RESUMING)),
        )

    def _messages(self, state: Any) -> list[lc.BaseMessage]:
        found = state if isinstance(state, list) else field(state, self._messages_key) or ()
        return [message for message in found if isinstance(message, lc.BaseMessage)]

    def _run(self, thread: object, state: Any) -> Run:
        """Without a thread, a run lasts from one user message to the next."""
        latest = () if thread else reversed(self._messages(state))
        asked = (message.id for message in latest if isinstance(message, lc.HumanMessage))
        return self._bridge.run(thread or next(asked, None) or self._nameless_run())

    def _nameless_run(self) -> str:
        return f"run-{new_token()}"

    def _entry(self, tool: BaseTool) -> FrameworkTool:
        model = tool.tool_call_schema
        if isinstance(model, type) and issubclass(model, BaseModel) and tool.args_schema:
            schema = model.model_json_schema()
        else:
            schema = convert_to_openai_function(tool)["parameters"]
        # The description is no part of what the arguments mean.
        schema = {k: v for k, v in schema.items() if k not in ("title", "description")}
        function = field(tool, "func") or field(tool, "coroutine")
        return self._bridge.tools.entry(
            tool.name, tool.description, schema, function=function, origin=_origin(tool)
        )

    def _offered(self, tools: Sequence[Any]) -> list[Any]:
        entries = {tool.name: self._entry(tool) for tool in tools if isinstance(tool, BaseTool)}
        hidden = self._bridge.hidden(entries)
        return [
            tool.model_copy(update={"args_schema": entries[tool.name].fields.schema()})
            if isinstance(tool, BaseTool)
            else tool
            for tool in tools
            if not (isinstance(tool, BaseTool) and tool.name in hidden)
        ]

    def _answered(self, run: Run, messages: Sequence[Any]) -> list[Any]:
        """Model APIs refuse a history in which a call has no result before the next message."""
        answered: list[Any] = []
        open_calls: dict[str | None, lc.ToolCall] = {}
        results = (message for message in messages if isinstance(message, lc.ToolMessage))
        repeated = late_calls.repeated_by(result.tool_call_id for result in results)
        for message in (*messages, None):
            if isinstance(message, lc.ToolMessage):
                open_calls.pop(message.tool_call_id, None)
                message = for_the_model(message)
            else:
                if open_calls:
                    calls = [tool_call(id, c["name"], c["args"]) for id, c in open_calls.items()]
                    texts = self._bridge.texts_for_suspended(run, calls, repeated)
                    answered += [lc.ToolMessage(t, tool_call_id=id) for id, t in texts.items()]
                open_calls = {call["id"]: call for call in _calls(message)}
            answered.append(message)
        return answered[:-1]


def _thread(runtime: Any) -> str | None:
    return runtime.execution_info.thread_id if runtime.execution_info else None


def _reader(tool: BaseTool) -> Reader | None:
    """LangChain passes the arguments of a tool with a plain JSON schema on unread."""
    whole: Any = tool.args_schema
    shown: Any = tool.tool_call_schema
    if not (isinstance(whole, type) and issubclass(whole, BaseModel)):
        return None
    # Only the whole model has the validators, but it also requires any injected arguments.
    model = whole if whole.model_fields.keys() == shown.model_fields.keys() else shown
    return model.model_validate


def _origin(tool: BaseTool) -> Origin | None:
    """An MCP tool keeps its connection only in its function's closure."""
    function, about = field(tool, "coroutine"), field(tool.metadata, "mcp")
    package = str(field(function, "__module__")).split(".")
    if package[0] != "langchain" or not (about or "mcp" in package):
        return None
    client = inspect.getclosurevars(function).nonlocals.get("client")
    if client is None:
        raise unsupported("langchain", f"the MCP server of {tool.name} was not found")
    transport = field(client, "transport")  # A group of clients has none.
    server = field(about, "server")
    return origin_of(transport, transport or server, field(server, "name"))


def _calls(message: Any) -> list[lc.ToolCall]:
    # Asking a pydantic model for a field that it lacks is slow.
    return field(getattr(message, "__dict__", message), "tool_calls") or []


def _message(message: lc.BaseMessage) -> ChatMessage:
    fields, made = vars(message), _calls(message)
    text = message.content if isinstance(message.content, str) else str(message.text)
    # Blocks are slow to make, and only the reasoning for a call needs them.
    if made and (message.additional_kwargs or not isinstance(message.content, str)):
        said = (block.get("text") or block.get("reasoning") for block in message.content_blocks)
        text = "\n".join(str(part) for part in said if part)
    return ChatMessage(
        _ROLES.get(message.type)
        or ("assistant" if isinstance(message, lc.AIMessage) else "system"),
        text,
        tuple([tool_call(call["id"], call["name"], call["args"]) for call in made]),
        fields.get("tool_call_id"),
    )


def _gate_sub_agents(method: str, hook: str) -> None:
    """LangGraph passes no middleware down to a sub-agent, so every `ToolNode` is patched."""

    @PATCHES.wrap(ToolNode, method)
    def execute(
        own: Any, node: ToolNode, request: ToolCallRequest, input_type: str, config: Any
    ) -> Any:
        handler = partial(own, node, input_type=input_type, config=config)
        if not running_tool() or GuardedToolCall.guards(request):
            return handler(request)
        approvals = inherited(Approvals)
        approvals._messages_key = node._messages_key
        return getattr(approvals, hook)(request, handler)


_gate_sub_agents("_execute_tool_sync", "wrap_tool_call")
_gate_sub_agents("_execute_tool_async", "awrap_tool_call")
