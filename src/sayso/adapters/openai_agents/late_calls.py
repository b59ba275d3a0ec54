"""Calls that the conversation went past: making them again, and what the model reads of them."""

import asyncio
from collections.abc import Collection
from typing import Any

from agents.run_internal import run_loop
from agents.testing import ScriptedModel
from openai.types.responses import ResponseFunctionToolCall

from sayso.adapters.bridge import Bridge, late_calls
from sayso.adapters.openai_agents.probe import PATCHES
from sayso.adapters.openai_agents.runs import SdkRun, current_run
from sayso.agent.run import Run
from sayso.core.conversation import field
from sayso.core.model_messages import is_provisional
from sayso.core.results import as_text


async def due(bridge: Bridge, run: SdkRun, tools: Collection[str]) -> list[Any]:
    if not (run.is_resumed or bridge.gate.unheard):
        return []
    own = run.gate_run(bridge)
    if not (run.is_resumed or late_calls.woken_for(own)):
        return []
    return await asyncio.to_thread(late_calls.due, own, tools, run.repeated)


@PATCHES.wrap(run_loop, "get_model")
def _get_model(own: Any, *arguments: Any) -> Any:
    if not ((run := current_run.get()) and run.late):
        return own(*arguments)
    calls: list[Any] = []
    for call in run.late:
        namespace, _, name = call.tool.rpartition(".")
        said = {"name": name, "arguments": as_text(call.arguments), "call_id": call.id}
        said |= {"namespace": namespace} if namespace else {}
        calls.append(ResponseFunctionToolCall.model_validate({"type": "function_call", **said}))
    return ScriptedModel([calls])


async def mend(bridge: Bridge, run: SdkRun, items: list[Any]) -> None:
    """Make the model's input true and valid after a saved state was resumed late."""
    items[:] = _in_order(items)
    outputs = (field(item, "output") for item in items)
    if any(isinstance(output, str) and is_provisional(output) for output in outputs):
        await asyncio.to_thread(_bring_up_to_date, run.gate_run(bridge), items)


def _in_order(items: list[Any]) -> list[Any]:
    """A session stores a late result last, and APIs want it before the user's next message."""
    exchanges: list[list[Any]] = [[]]
    asked_in: dict[str, list[Any]] = {}
    for item in items:
        if field(item, "role") == "user":
            exchanges.append([])
        kind, home = field(item, "type"), exchanges[-1]
        if kind == "function_call":
            asked_in[field(item, "call_id")] = home
        elif kind == "function_call_output":
            home = asked_in.pop(field(item, "call_id"), home)
        home.append(item)
    return [item for exchange in exchanges for item in exchange]


def _bring_up_to_date(run: Run, items: list[Any]) -> None:
    repeated = late_calls.repeated_by(field(item, "call_id") for item in items)
    for index, item in enumerate(items):
        if text := late_calls.brought_up_to_date(run, field(item, "output"), repeated):
            items[index] = {**item, "output": text}
