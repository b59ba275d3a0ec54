"""Sub-agents with no adapter, which prove that the patches to `AgentRunner` hold."""

from collections.abc import Callable
from typing import Any

from agents import Agent, RunConfig, Runner, function_tool
from agents.testing import ScriptedModel, assistant_message, function_call

from sayso.adapters.bridge.patches import Patches


def _agent(function: Callable[[], str]) -> Agent[Any]:
    call = function_call(function.__name__, {}, call_id="probe")
    model = ScriptedModel([[call], [assistant_message("Done.")]])
    return Agent("sayso_probe", model=model, tools=[function_tool(function)])


async def _run(function: Callable[[], str]) -> None:
    await Runner.run(_agent(function), "Go.", run_config=RunConfig(tracing_disabled=True))


async def _stream(function: Callable[[], str]) -> None:
    result = Runner.run_streamed(
        _agent(function), "Go.", run_config=RunConfig(tracing_disabled=True)
    )
    async for _ in result.stream_events():
        pass


PATCHES = Patches("openai-agents", _run, _stream)
