"""Which rules hold for an agent in a run. Several gates may reach one agent.

A guarded agent gets a subclass, since `clone` keeps only the class and the fields. The subclass
acts only during a run, and with that run's rules.
"""

import contextlib
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any

import agents
from agents import Agent, FunctionTool, RunContextWrapper, RunState
from agents.run import AgentRunner
from agents.run_internal import turn_resolution

from sayso.adapters.bridge import Bridge
from sayso.adapters.bridge.calls import inherited_bridge, running_tool
from sayso.adapters.bridge.patches import unsupported
from sayso.adapters.openai_agents.final_output import GatedBehavior
from sayso.adapters.openai_agents.late_calls import due, mend
from sayso.adapters.openai_agents.probe import PATCHES
from sayso.adapters.openai_agents.runs import SdkRun, current_run, runs_by_context
from sayso.adapters.openai_agents.tool_wrapper import GatedTool
from sayso.agent.base import entered_runs
from sayso.core import conversation
from sayso.core.conversation import ChatMessage
from sayso.core.errors import UsageError

_ONLY_REACH_OTHER_TOOLS = (agents.ToolSearchTool, agents.ProgrammaticToolCallingTool)


@dataclass
class _Rules:
    """Kept on a guarded agent's class."""

    own: Bridge | None = None
    """Those that it was guarded with. They hold in every run."""
    reached_by: dict[object, Bridge | None] = field(default_factory=dict)
    """By gate, those of the guarded agents that lead to it, or None where they differ."""


def guard(agent: Agent[Any], bridge: Bridge) -> None:
    if _own_bridge(agent) not in (None, bridge):
        raise UsageError(f"{agent.name} is guarded already, and would keep its first rules.")
    _spread(agent, bridge, lasting=True)
    # A class of its own, since the agent may be the clone of one that is only reached.
    _give_class(agent, _Rules(bridge))


def _spread(agent: Agent[Any], bridge: Bridge, *, lasting: bool) -> None:
    """`lasting` rules also hold for a later run that starts at one of the agents."""
    found = list(_reachable(agent, set()))
    tools = [tool for each in found for tool in each.tools]
    _refuse_ungated(bridge, tools)
    bridge.tools.notice_misspellings([tool.name for tool in tools])
    for each in found:
        rules = _rules(each) or _give_class(each, _Rules())
        if lasting:
            first = rules.reached_by.setdefault(bridge.gate, bridge)
            if first and first.options != bridge.options:
                rules.reached_by[bridge.gate] = None


def _reachable(agent: Agent[Any], seen: set[int], *, all: bool = False) -> Iterator[Agent[Any]]:
    """Without `all`, it stops at any further agent that has rules of its own to spread."""
    if id(agent) in seen or (seen and not all and _own_bridge(agent)):
        return
    seen.add(id(agent))
    yield agent
    targets = [
        h._agent_ref and h._agent_ref() if isinstance(h, agents.Handoff) else h
        for h in agent.handoffs
    ]
    inner = [tool._agent_instance for tool in agent.tools if isinstance(tool, FunctionTool)]
    for other in (*targets, *inner):
        if isinstance(other, Agent):
            yield from _reachable(other, seen, all=all)


def _refuse_ungated(bridge: Bridge, tools: Iterable[Any]) -> None:
    passing = (FunctionTool, *_ONLY_REACH_OTHER_TOOLS)
    bridge.tools.refuse_ungated(tool.name for tool in tools if not isinstance(tool, passing))


def _rules(agent: Agent[Any]) -> _Rules | None:
    return getattr(type(agent), "sayso_rules", None)


def _own_bridge(agent: Agent[Any]) -> Bridge | None:
    return (_rules(agent) or _Rules()).own


def _bridge_for(agent: Agent[Any], run: SdkRun) -> Bridge | None:
    rules = _rules(agent) or _Rules()
    if rules.own:
        return rules.own
    if run.bridge and (run.in_a_tool or run.bridge.gate in rules.reached_by):
        return run.bridge
    entered = [each.gate for each in entered_runs.get() if each.gate in rules.reached_by]
    found = [rules.reached_by[gate] for gate in entered[-1:] or rules.reached_by]
    if len(found) > 1 or None in found:
        raise UsageError(
            f"Agents with different rules lead to {agent.name}, and this run names none of them. "
            f"Start it inside `with gate.run(id):`, or at `approvals.guard(agent.clone())`."
        )
    return found[0] if found else None


def _give_class(agent: Agent[Any], rules: _Rules) -> _Rules:
    base: Any = type(agent).__base__ if "sayso_rules" in vars(type(agent)) else type(agent)

    async def get_all_tools(agent: Agent[Any], context: RunContextWrapper[Any]) -> list[Any]:
        return await _gated_tools(agent, context, await base.get_all_tools(agent, context))

    members = {
        "sayso_rules": rules,
        "get_all_tools": get_all_tools,
        "hooks": _during_runs("hooks", _Hooks),
        "tool_use_behavior": _during_runs("tool_use_behavior", GatedBehavior),
    }
    agent.__class__ = type(base.__name__, (base,), members)
    return rules


def _during_runs(name: str, stand_in: Any) -> property:
    """A field that the SDK reads wrapped, whenever the application has set it."""

    def get(agent: Agent[Any]) -> Any:
        own, run = vars(agent)[name], current_run.get()
        # The SDK is warier of any other behaviour, so the default stays until the run has to end.
        if run is None or (own == "run_llm_again" and not run.stop_message):
            return own
        return stand_in(own, run)

    def set(agent: Agent[Any], value: Any) -> None:
        vars(agent)[name] = value.own if isinstance(value, stand_in) else value

    return property(get, set)


async def _gated_tools(
    agent: Agent[Any], context: RunContextWrapper[Any], tools: list[Any]
) -> list[Any]:
    run, rules = current_run.get(), _rules(agent)
    if run is None:
        # A state is being loaded. The run that resumes it asks for the tools again.
        is_guarded = rules and (rules.own or rules.reached_by)
        return [_unusable(t) if is_guarded and isinstance(t, FunctionTool) else t for t in tools]
    runs_by_context[context], run.hidden = run, []
    if (bridge := _bridge_for(agent, run)) is None:
        return tools
    _refuse_ungated(bridge, tools)
    gated = {tool.name for tool in tools if isinstance(tool, FunctionTool)}
    own = {id(t): GatedTool(t, bridge, run, gated) for t in tools if isinstance(t, FunctionTool)}
    entries = {each.entry.tool.name: each.entry for each in own.values()}
    hidden, offered = await bridge.ahidden(entries), list[Any]()
    for tool in tools:
        if each := own.get(id(tool)):
            (run.hidden if each.entry.tool.name in hidden else offered).append(each.wrapped())
        else:
            offered.append(tool)
    if bridge.suspends and not (run.in_a_tool or run.is_kept_remotely):
        run.late = await due(bridge, run, entries)
    return offered


def _unusable(tool: FunctionTool) -> FunctionTool:
    async def refuse(context: Any, given: str) -> Any:
        raise unsupported("openai-agents", f"{tool.name} was called outside any run")

    unusable = copy(tool)
    unusable.on_invoke_tool = refuse
    return unusable


@contextlib.contextmanager
def _running(agent: Agent[Any], input: Any, options: dict[str, Any]) -> Iterator[None]:
    outer, inside = current_run.get(), running_tool()
    run = SdkRun(outer.bridge if outer else None, session=options.get("session"))
    run.conversation_id = options.get("conversation_id")
    remote = ("conversation_id", "previous_response_id", "auto_previous_response_id")
    run.is_kept_remotely = any(
        options.get(name) or getattr(input, f"_{name}", None) for name in remote
    )
    if isinstance(input, RunState):
        run.is_resumed = True
        run.conversation_id = run.conversation_id or input._conversation_id
        # The state may go on at a hand-off that was added after its source was guarded.
        for each in _reachable(agent, set(), all=True):
            if own := _own_bridge(each):
                _spread(each, own, lasting=True)
    if inside and not _own_bridge(agent):
        # Only an agent as a tool passes its sub-agent's suspension on.
        run.bridge = inside.bridge if inside.call.entry.delegates else inherited_bridge()
        run.in_a_tool = True
        _spread(agent, run.bridge, lasting=False)
    run.bridge = _bridge_for(agent, run)
    if outer := current_run.get():
        # A sub-agent's interruptions come out in the outermost result.
        run.suspended = outer.suspended
    token = current_run.set(run)
    try:
        yield
    finally:
        current_run.reset(token)


# Each method of `Runner` comes through these, even one that was imported before sayso was.
@PATCHES.wrap(AgentRunner, "run")
async def _run(own: Any, runner: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
    with _running(starting_agent, input, options):
        return await own(runner, starting_agent, input, **options)


@PATCHES.wrap(AgentRunner, "run_streamed")
def _run_streamed(own: Any, runner: Any, starting_agent: Any, input: Any, **options: Any) -> Any:
    with _running(starting_agent, input, options):
        return own(runner, starting_agent, input, **options)


@PATCHES.wrap(turn_resolution, "process_model_response")
def _process_model_response(own: Any, *, all_tools: list[Any], **others: Any) -> Any:
    """The SDK ends a run whose model calls an unknown tool. A hidden one has to reach the gate."""
    run = current_run.get()
    return own(all_tools=[*all_tools, *run.hidden] if run and run.hidden else all_tools, **others)


class _Hooks(agents.AgentHooks[Any]):
    """Captures each turn, and passes everything on to the agent's own hooks."""

    def __init__(self, own: agents.AgentHooks[Any] | None, run: SdkRun) -> None:
        self.own, self._next, self._run = own, own or agents.AgentHooks(), run
        for name in ("on_start", "on_end", "on_tool_start", "on_tool_end"):
            setattr(self, name, getattr(self._next, name))

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("own"), name)

    async def on_handoff(self, context: Any, agent: Any, source: Any) -> None:
        # A hand-off may choose its agent only now.
        if not _own_bridge(agent) and (bridge := _bridge_for(source, self._run)):
            _spread(agent, bridge, lasting=not self._run.in_a_tool)
        await self._next.on_handoff(context, agent=agent, source=source)

    async def on_llm_start(
        self, context: Any, agent: Any, system_prompt: str | None, input_items: list[Any]
    ) -> None:
        if (bridge := _bridge_for(agent, self._run)) and bridge.suspends:
            await mend(bridge, self._run, input_items)
        self._run.read = list(input_items)
        await self._next.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: agents.ModelResponse) -> None:
        run = self._run
        run.repeated |= {call.action.id for call in run.late}
        run.late = []
        said = [message for item in response.output for message in conversation.read(item)]
        text = "\n".join(m.text for m in said if m.role == "assistant" and m.text)
        reply = ChatMessage(
            "assistant", text, tuple(call for message in said for call in message.calls)
        )
        before = run.read if reply.calls else ()
        run.conversation = [*(m for item in before for m in conversation.read(item)), reply]
        await self._next.on_llm_end(context, agent, response)
