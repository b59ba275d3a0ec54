"""The function that `gate.tool` returns: calling it goes through the gate."""

import functools
import inspect
import sys
from collections.abc import Awaitable, Callable, Coroutine
from contextvars import ContextVar
from typing import Any, get_origin

from sayso.agent import handover, waiting
from sayso.agent.base import BaseGate, BaseRun, entered_runs
from sayso.agent.flows import Flow, adrive, drive
from sayso.agent.prepared_calls import ToolRequest, prepare
from sayso.agent.results import run_to_end
from sayso.agent.store_watch import FOREVER
from sayso.agent.tool import Tool
from sayso.core.action import RunInfo
from sayso.core.errors import UsageError
from sayso.core.ids import new_token
from sayso.core.outcome import NotExecuted
from sayso.core.status import Status

approved_calls: ContextVar[dict[Tool, Callable[[], Any]]] = ContextVar("sayso_approved_calls")
"""The approved call that an adapter is about to make through its framework. Each is used once."""


def gated(gate: BaseGate, tool: Tool) -> Callable[..., Any]:
    assert tool.signature
    function, whole = tool.signature.function, tool.signature.whole
    shown = [p for p in whole.parameters.values() if p.name not in tool.signature.context]
    signature = whole.replace(parameters=shown)

    returns = tool.signature.hints.get("return")
    wraps_async = inspect.iscoroutinefunction(inspect.unwrap(tool.signature.original))
    is_awaited = wraps_async or (get_origin(returns) or returns) in (Awaitable, Coroutine)

    def flow(args: tuple[Any, ...], kwargs: dict[str, Any], runner: Tool = tool) -> Flow[Any]:
        if approved := approved_calls.get({}).pop(tool, None):
            return _run_approved(tool, approved)
        given: dict[str, Any] = {}
        for name, value in signature.bind(*args, **kwargs).arguments.items():
            kind = whole.parameters[name].kind
            if kind is inspect.Parameter.VAR_POSITIONAL:
                raise UsageError(f"{tool.name}'s arguments need names, which `*{name}` has not.")
            given |= value if kind is inspect.Parameter.VAR_KEYWORD else {name: value}
        return _call(_current_run(gate), runner, given)

    def call(*args: Any, **kwargs: Any) -> Any:
        if not is_awaited or tool in approved_calls.get({}):
            return drive(flow(args, kwargs))
        if (asyncio := sys.modules.get("asyncio")) and asyncio._get_running_loop():
            return acall(*args, **kwargs)
        # A decorator may pass an async function's coroutine on, or may run it to its end.
        gave_awaitable = not wraps_async

        def noting(*given: Any) -> Any:
            nonlocal gave_awaitable
            assert tool.call
            gave_awaitable = inspect.isawaitable(value := tool.call(*given))
            return value

        value = drive(flow(args, kwargs, tool.bound_to(noting)))
        return _ready(value) if gave_awaitable else value

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await adrive(flow(args, kwargs))

    wrapper: Any = functools.wraps(tool.signature.original)(acall if tool.is_async else call)
    wrapper.__sayso_tool__ = tool
    if tool.signature.context or isinstance(function, functools.partial):
        # Frameworks build schemas from these.
        wrapper.__signature__ = signature
        hints = tool.signature.hints
        wrapper.__annotations__ = {
            n: h for n, h in hints.items() if n not in tool.signature.context
        }
    return wrapper  # type: ignore[no-any-return]


async def _ready(value: Any) -> Any:
    return value


def _current_run(gate: BaseGate) -> BaseRun:
    entered = entered_runs.get()
    for run in reversed(entered):
        if run.gate is gate:
            return run
    return entered[-1].shared_with(gate) if entered else gate.run_of(RunInfo(f"call-{new_token()}"))


def _run_approved(tool: Tool, approved: Callable[[], Any]) -> Flow[Any]:
    return (yield from run_to_end(approved, is_async=tool.is_async)).value


def _call(run: BaseRun, tool: Tool, given: dict[str, Any]) -> Flow[Any]:
    prepared = yield from prepare(run, ToolRequest(tool, given), None, None)
    outcome = yield from waiting.propose(run, prepared, True, None)
    if not outcome.settled and outcome.status is not Status.HANDED_OFF:
        outcome = yield from waiting.follow(
            run, outcome.action, prepared.tool, FOREVER, run.on_hold
        )
    if outcome.exception is None and outcome.status is Status.SUCCEEDED:
        return outcome.result
    error = NotExecuted(outcome) if outcome.exception is None else outcome.exception
    handover.current.get().answer = error
    raise error
