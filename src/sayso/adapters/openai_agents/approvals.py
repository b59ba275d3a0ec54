"""What an application calls: to guard an agent, and to go on with a suspended run."""

from typing import Any, TypeVar, Unpack

from agents import Agent, RunState
from agents.util._approvals import parse_function_tool_arguments

from sayso.adapters.bridge import Bridge, Options, tool_call
from sayso.adapters.openai_agents import guarded_agents
from sayso.adapters.openai_agents.probe import PATCHES
from sayso.adapters.openai_agents.runs import SdkRun, runs_by_context
from sayso.agent.gate import Gate

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])


class Approvals:
    """Gates every tool of an agent and of those that it reaches: `Approvals(gate).guard(agent)`."""

    def __init__(self, gate: Gate, **options: Unpack[Options]) -> None:
        self._bridge = Bridge(gate, **options)
        PATCHES.prove(gate)

    def guard(self, agent: AnyAgent) -> AnyAgent:
        """Changes the agent in place, with its hand-offs, its agents as tools and later clones."""
        guarded_agents.guard(agent, self._bridge)
        return agent

    def waiting_for(self, result: Any) -> list[str]:
        """The actions that a run suspended for, from its result."""
        return sorted({id for item in result.interruptions if (id := _waits_for(result, item))})

    def state_of(self, result: Any) -> RunState[Any]:
        """In place of `result.to_state()`: running it repeats the calls, and the store decides."""
        state: RunState[Any] = result.to_state()
        for item in state.get_interruptions():
            # The SDK pauses a call with unreadable arguments before any hook sees it.
            if _waits_for(result, item) or parse_function_tool_arguments(item.arguments) is None:
                state.approve(item)
        return state

    def left_waiting(self, result: Any) -> list[Any]:
        """In place of `result.to_input_list()`, to go on talking while calls stay suspended."""
        items = result.to_input_list()
        answered = {i.get("call_id") for i in items if i.get("type") == "function_call_output"}
        calls = [
            tool_call(item["call_id"], item["name"], None)
            for item in items
            if item.get("type") == "function_call" and item["call_id"] not in answered
        ]
        run = runs_by_context.get(result.context_wrapper, SdkRun()).gate_run(self._bridge)
        texts = self._bridge.texts_for_suspended(run, calls)
        outputs = (
            {"type": "function_call_output", "call_id": id, "output": text}
            for id, text in texts.items()
        )
        return [*items, *outputs]


def _waits_for(result: Any, item: Any) -> str | None:
    known = runs_by_context.get(result.context_wrapper, SdkRun()).suspended
    return known.get((item.call_id, tool_call("", "", item.arguments).arguments))
