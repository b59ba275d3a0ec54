"""Answer a tool call in time, whatever the reviewer and the tool are doing."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from mcp import types

from sayso.adapters.mcp import answers
from sayso.adapters.mcp.back_channel import BackChannel, on_behalf_of
from sayso.adapters.mcp.callers import Caller
from sayso.adapters.mcp.server_tools import ServerTools
from sayso.adapters.mcp.sessions import Sessions
from sayso.adapters.mcp.upstream import Unreachable
from sayso.agent import execution
from sayso.agent.flows import Flow, adrive
from sayso.agent.gate import Gate
from sayso.agent.prepared_calls import Prepared, ToolRequest, prepare
from sayso.agent.run import Run
from sayso.agent.sightings import asking
from sayso.agent.tool import Tool
from sayso.core.action import Action
from sayso.core.errors import SaysoError
from sayso.core.ids import new_token
from sayso.core.outcome import Outcome
from sayso.core.status import Status
from sayso.requests.calls import Propose

T = TypeVar("T")
log = logging.getLogger("sayso")
RUN_KEY = "sayso/run"
_ANSWERS_REMEMBERED = 1024
_AT_ONCE = (
    "An identical call was made at the same time. The two count as one, which runs at most once. "
    "If it is needed twice, call again after this one has ended."
)
# It has no function, so whoever waits with it runs nothing.
_WAIT_ONLY = Tool(None, name="wait-only")
_RESULT_TOOL = types.Tool(
    name="sayso_result",
    description=(
        "Get the result of a call that is waiting for a person's approval or is still running. "
        "Waits a little, and never runs the call again."
    ),
    input_schema={
        "type": "object",
        "properties": {"id": {"type": "string", "description": "The action's id, act_..."}},
        "required": ["id"],
        "additionalProperties": False,
    },
    annotations=types.ToolAnnotations(read_only_hint=True, open_world_hint=False),
)


class CallHandler:
    """A client that gives up cancels its request, so no call with side effects runs in one.

    Such calls run in tasks of their own or in the gate's worker. Their outcomes count as
    undelivered, so that a retry joins them, until a request is there to take the answer.
    """

    def __init__(
        self,
        gate: Gate,
        tools: ServerTools,
        channel: BackChannel,
        *,
        wait: float,
        run_id: str | None,
        folders: dict[str, str] | None,
    ) -> None:
        self._gate = gate
        self._tools = tools
        self._channel = channel
        self._wait = wait
        self._run_id = run_id
        self._folders = folders
        self._sessions = Sessions(gate)
        self._answered_at: dict[str, float] = {}
        self._under_way: set[asyncio.Task[Any]] = set()

    @property
    def result_tool(self) -> types.Tool:
        name = _RESULT_TOOL.name
        while name in self._tools.entries:
            name += "_"
        return _RESULT_TOOL.model_copy(update={"name": name})

    async def answer(
        self, caller: Caller, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        began, result_tool = time.monotonic(), self.result_tool.name
        ends = began + self._wait
        try:
            if params.name == result_tool:
                id = str((params.arguments or {}).get("id"))
                return answers.answer(await self._follow(caller, id, ends), None, result_tool)
            if params.name not in self._tools.entries:
                await self._tools.refresh()
            entry = self._tools.entries.get(params.name)
            request = ToolRequest(params.name, params.arguments)
            if entry:
                arguments, reasoning, _ = entry.fields.split(params.arguments)
                request = ToolRequest(entry.tool, arguments, reasoning=reasoning)
            outcome = await self._call(caller, request, ends)
            result = answers.answer(outcome, entry.listed if entry else _RESULT_TOOL, result_tool)
            if self._answered_since(outcome.id, began):
                result.content.append(types.TextContent(text=_AT_ONCE))
            return result
        except Unreachable as error:
            return answers.text(f"Nothing ran. {error}", error=True)
        except SaysoError as error:
            log.warning("%s", error)
            return answers.text(f"sayso has no result to give: {error}", error=True)

    def _answered_since(self, id: str, began: float) -> bool:
        """Note this answer. True if a call that overlapped this one got the same action.

        MCP does not say whether that was a retry or a second order, so it runs once, and says so.
        """
        earlier = self._answered_at.pop(id, None)
        self._answered_at[id] = time.monotonic()
        if len(self._answered_at) > _ANSWERS_REMEMBERED:
            del self._answered_at[next(iter(self._answered_at))]
        return earlier is not None and earlier > began

    async def finish(self) -> None:
        """Let the tools that have started end."""
        while self._under_way:
            await asyncio.wait(self._under_way)

    async def _call(self, caller: Caller, request: ToolRequest, ends: float) -> Outcome:
        run_id = self._run_id or dict(caller.context.meta or {}).get(RUN_KEY)
        started = self._in_own_task(self._start(caller, run_id, request))
        run, prepared, action, task = await asyncio.shield(started)
        if action is None:
            with on_behalf_of(caller):
                return await adrive(execution.read(run, prepared))
        outcome = await self._follow(caller, action.id, ends, task)
        if task and outcome.status in (Status.SUCCEEDED, Status.FAILED):
            # The store keeps 8 MiB of a result, and this is all of it.
            own = await asyncio.shield(task)
            return Outcome(outcome.action, own.result, own.exception)
        return outcome

    async def _start(
        self, caller: Caller, run_id: Any, request: ToolRequest
    ) -> tuple[Run, Prepared, Action | None, asyncio.Task[Outcome] | None]:
        executor, task = new_token(), None
        run, prepared, action = await adrive(self._propose(run_id, request, executor))
        if action and prepared.tool and action.executor == executor:
            self._channel.follow(action.id, caller)
            flow = execution.execute(run, action, prepared.tool, prepared.reading, deliver=False)
            task = self._in_own_task(adrive(flow))
        return run, prepared, action, task

    def _propose(
        self, run_id: Any, request: ToolRequest, executor: str
    ) -> Flow[tuple[Run, Prepared, Action | None]]:
        gate = self._gate
        run = gate.run(
            self._sessions.current() if run_id is None else run_id, metadata=self._folders
        )
        prepared = yield from prepare(run, request, None, None)
        proposal = Propose(prepared.call, executor, gate.leases.length)
        return run, prepared, asking(gate.service.ask, proposal)

    async def _follow(
        self, caller: Caller, id: str, ends: float, task: asyncio.Task[Outcome] | None = None
    ) -> Outcome:
        async def wait(until: float) -> Outcome:
            if task:
                await asyncio.wait([task], timeout=max(until - time.monotonic(), 0))
            return await self._gate.aresume(id, max(until - time.monotonic(), 0), tool=_WAIT_ONLY)

        self._channel.follow(id, caller)
        # The time that a client takes over a question is its own, so the wait starts anew.
        while (outcome := await caller.unless_asked(wait(ends))) is None:
            ends = time.monotonic() + self._wait
        return outcome

    def _in_own_task(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._under_way.add(task)
        task.add_done_callback(self._under_way.discard)
        return task
