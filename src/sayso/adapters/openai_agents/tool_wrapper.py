"""The SDK has no hook around a tool call, so each function tool is wrapped."""

import asyncio
from collections.abc import Iterable, Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any, TypeVar, Unpack
from weakref import WeakKeyDictionary

import agents
from agents import Agent, FunctionTool, RunContextWrapper, RunState, ToolInputGuardrail
from agents.tool import _DEFAULT_FAILURE_HANDLED_ATTR
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_needs_approval_setting, parse_function_tool_arguments

from sayso.adapters.bridge import Bridge, FrameworkCall, Options, origin_of, tool_call
from sayso.adapters.bridge.calls import entered_run, in_a_tool, inherited
from sayso.adapters.openai_agents.execution import invoke, server_of
from sayso.agent.flows import adrive
from sayso.agent.gate import Gate
from sayso.agent.run import Run
from sayso.core import conversation
from sayso.core.action import Arguments
from sayso.core.conversation import ChatMessage
from sayso.core.errors import UsageError
from sayso.core.ids import new_token
from sayso.core.results import as_text

AnyAgent = TypeVar("AnyAgent", bound=Agent[Any])
_ONLY_REACH_OTHER_TOOLS = (agents.ToolSearchTool, agents.ProgrammaticToolCallingTool)
_SUSPENSIONS_REMEMBERED = 16_384


@dataclass
class _ModelExchange:
    """What the model of one `Runner.run` last read and said. No tool's context has it."""

    name: str = field(default_factory=lambda: f"run-{new_token()}")
    read: list[Any] = field(default_factory=list)
    conversation: list[ChatMessage] = field(default_factory=list)


class Approvals:
    """Gates every tool of an agent and of those that it reaches: `Approvals(gate).guard(agent)`."""

    def __init__(self, gate: Gate, **options: Unpack[Options]) -> None:
        self._bridge = Bridge(gate, **options)
        self._turns: WeakKeyDictionary[object, _ModelExchange] = WeakKeyDictionary()
        self._suspended: dict[tuple[str, str], str] = {}
        self._classes: dict[type, type] = {}

    def guard(self, agent: AnyAgent) -> AnyAgent:
        """Changes the agent in place, with its hand-offs, its agents as tools and later clones."""
        if isinstance(agent, _Guarded) and type(agent) not in self._classes.values():
            raise UsageError(f"{agent.name} is guarded already, and would keep its first rules.")
        self._spread(agent)
        return agent

    def _spread(self, agent: Agent[Any]) -> None:
        """An agent that has rules of its own keeps them."""
        found = list(_reachable(agent, set()))
        for each in found:
            self._refuse_ungated(each.tools)
        self._bridge.tools.notice_misspellings([t.name for each in found for t in each.tools])
        for each in found:
            if not isinstance(each, _Guarded):
                each.__class__ = self._guarded_class(type(each))
                each.hooks = _Hooks(self, each.hooks)
                if each.tool_use_behavior == "run_llm_again" and each.output_type in (None, str):
                    each.tool_use_behavior = self._stop_if_blocked

    def waiting_for(self, result: Any) -> list[str]:
        """The actions that a run suspended for, from its result."""
        return sorted({id for item in result.interruptions if (id := self._waits_for(item))})

    def state_of(self, result: Any) -> RunState[Any]:
        """In place of `result.to_state()`: running it repeats the calls, and the store decides."""
        state: RunState[Any] = result.to_state()
        for item in state.get_interruptions():
            # The SDK pauses a call with unreadable arguments before any hook sees it.
            if self._waits_for(item) or parse_function_tool_arguments(item.arguments) is None:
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
        texts = self._bridge.texts_for_suspended(self._run(result.context_wrapper), calls)
        outputs = (
            {"type": "function_call_output", "call_id": id, "output": text}
            for id, text in texts.items()
        )
        return [*items, *outputs]

    def _waits_for(self, item: Any) -> str | None:
        return self._suspended.get((item.call_id, tool_call("", "", item.arguments).arguments))

    def _guarded_class(self, base: type) -> type:
        """The wrapping lives in a subclass, since `clone` keeps only the class and the fields."""

        async def get_all_tools(agent: Any, context: RunContextWrapper[Any]) -> list[Any]:
            tools = await base.get_all_tools(agent, context)  # type: ignore[attr-defined]
            self._refuse_ungated(tools)
            gated = {tool.name for tool in tools if isinstance(tool, FunctionTool)}
            return [
                self._wrapped(tool, context, gated) if isinstance(tool, FunctionTool) else tool
                for tool in tools
            ]

        if base not in self._classes:
            members = {"get_all_tools": get_all_tools}
            self._classes[base] = type(base.__name__, (base, _Guarded), members)
        return self._classes[base]

    def _refuse_ungated(self, tools: Iterable[Any]) -> None:
        passing = (FunctionTool, *_ONLY_REACH_OTHER_TOOLS)
        self._bridge.tools.refuse_ungated(t.name for t in tools if not isinstance(t, passing))

    def _turn(self, context: RunContextWrapper[Any]) -> _ModelExchange:
        return self._turns.setdefault(context, _ModelExchange())

    def _run(self, context: RunContextWrapper[Any]) -> Run:
        if self._bridge.suspends and not entered_run(self._bridge.gate):
            raise UsageError(
                "`suspend=True` needs a run id that outlives the process: "
                "call the Runner inside `with gate.run(id):`."
            )
        return self._bridge.run(self._turn(context).name)

    def _stop_if_blocked(
        self, context: RunContextWrapper[Any], results: object
    ) -> agents.ToolsToFinalOutputResult:
        message = self._bridge.stop_message(self._run(context))
        return agents.ToolsToFinalOutputResult(message is not None, message)

    def _wrapped(
        self, tool: FunctionTool, run_context: RunContextWrapper[Any], gated: set[str]
    ) -> FunctionTool:
        if tool._agent_instance and not isinstance(tool._agent_instance, _Guarded):
            self._spread(tool._agent_instance)
        server = server_of(tool)
        entry = self._bridge.tools.entry(
            tool.qualified_name,
            tool.description,
            tool.params_json_schema,
            function=getattr(tool, "__wrapped__", None),
            delegates=tool._agent_instance is not None,
            origin=server and origin_of(conversation.field(server, "params"), server.name),
        )

        def call(id: str, given: Any, *, can_suspend: bool) -> FrameworkCall:
            said = self._turn(run_context).conversation
            handoffs = {asked.name for message in said[-1:] for asked in message.calls} - gated
            return FrameworkCall(
                self._run(run_context), entry, id, given, said, can_suspend, handoffs
            )

        async def needs_approval(context: Any, given: dict[str, Any], id: str) -> bool:
            own = entry.fields.split(given).arguments
            if await evaluate_needs_approval_setting(tool.needs_approval, context, own, id):
                return True
            if not self._bridge.suspends:
                return False
            # The SDK has read the numbers as floats, and the model's own text has every digit.
            parsed, said = tool_call(id, "", given), self._turn(run_context).conversation[-1:]
            texts = (asked.arguments for m in said for asked in m.calls if asked.id == id)
            written = next((text for text in texts if tool_call(id, "", text) == parsed), given)
            answer = await adrive(self._bridge.answer(call(id, written, can_suspend=True), None))
            if answer.waits_for:
                self._suspended[id, parsed.arguments] = answer.waits_for
                if len(self._suspended) > _SUSPENSIONS_REMEMBERED:
                    del self._suspended[next(iter(self._suspended))]
            return answer.waits_for is not None

        async def on_invoke_tool(context: ToolContext[Any], given: str) -> Any:
            async def execute(approved: Arguments) -> Any:
                return await invoke(tool, context, as_text(approved))

            # The SDK asks whether to pause only once, and that was before this.
            gated = call(context.tool_call_id, given, can_suspend=False)
            answer = await adrive(self._bridge.answer(gated, execute))
            if answer.as_asked:
                return gated.returned[0] if gated.returned else answer.outcome.result
            # This keeps the SDK from checking the message against the tool's output schema.
            setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)
            return answer.text

        wrapped = copy(tool)
        wrapped.params_json_schema = entry.fields.schema()
        wrapped.on_invoke_tool = on_invoke_tool
        if self._bridge.suspends or callable(tool.needs_approval):
            wrapped.needs_approval = needs_approval
        if self._bridge.suspends and tool.tool_input_guardrails:
            wrapped.tool_input_guardrails = list(map(self._withdrawing, tool.tool_input_guardrails))
        # The time limit must not count the wait for a reviewer, so `invoke` applies it.
        wrapped.timeout_seconds = None
        return wrapped

    def _withdrawing(self, guardrail: ToolInputGuardrail[Any]) -> ToolInputGuardrail[Any]:
        """The SDK asks whether to pause, which proposes the call, before it runs guardrails."""

        async def check(data: agents.ToolInputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
            verdict = await guardrail.run(data)
            if verdict.behavior["type"] != "allow":
                run, reason = self._run(data.context), f"{guardrail.get_name()} stopped it."
                await asyncio.to_thread(
                    self._bridge.withdraw, run, data.context.tool_call_id, reason
                )
            return verdict

        return ToolInputGuardrail(check, guardrail.get_name())


def gate_sub_agents() -> None:
    """`guard` cannot find an agent that a gated function gives to `Runner.run`."""
    own = Agent.get_all_tools

    async def get_all_tools(agent: Agent[Any], run_context: RunContextWrapper[Any]) -> Any:
        if in_a_tool() and not isinstance(agent, _Guarded):
            return await inherited(Approvals).guard(agent).get_all_tools(run_context)
        return await own(agent, run_context)

    Agent.get_all_tools = get_all_tools  # type: ignore[method-assign, assignment]


class _Guarded:
    """Marks the class of an agent whose tools are wrapped."""


def _reachable(agent: Agent[Any], seen: set[int]) -> Iterator[Agent[Any]]:
    if id(agent) in seen:
        return
    seen.add(id(agent))
    yield agent
    targets = [
        h._agent_ref and h._agent_ref() if isinstance(h, agents.Handoff) else h
        for h in agent.handoffs
    ]
    for other in (*targets, *(conversation.field(t, "_agent_instance") for t in agent.tools)):
        if isinstance(other, Agent):
            yield from _reachable(other, seen)


class _Hooks(agents.AgentHooks[Any]):
    """Captures each turn, and passes everything on to the agent's own hooks."""

    def __init__(self, approvals: Approvals, own: agents.AgentHooks[Any] | None) -> None:
        self._approvals, self._own = approvals, own or agents.AgentHooks()
        for name in ("on_start", "on_end", "on_tool_start", "on_tool_end"):
            setattr(self, name, getattr(self._own, name))

    async def on_handoff(self, context: Any, agent: Any, source: Any) -> None:
        # A hand-off may choose its agent only now.
        self._approvals._spread(agent)
        await self._own.on_handoff(context, agent=agent, source=source)

    async def on_llm_start(
        self, context: Any, agent: Any, system_prompt: str | None, input_items: list[Any]
    ) -> None:
        self._approvals._turn(context).read = list(input_items)
        await self._own.on_llm_start(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Any, response: agents.ModelResponse) -> None:
        turn = self._approvals._turn(context)
        said = [message for item in response.output for message in conversation.read(item)]
        text = "\n".join(m.text for m in said if m.role == "assistant" and m.text)
        reply = ChatMessage(
            "assistant", text, tuple(call for message in said for call in message.calls)
        )
        turn.conversation = [*(m for item in turn.read for m in conversation.read(item)), reply]
        await self._own.on_llm_end(context, agent, response)
