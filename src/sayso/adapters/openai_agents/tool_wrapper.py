"""The SDK has no hook around a tool call, so each function tool is wrapped."""

import asyncio
import inspect
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import agents
from agents import FunctionTool, ItemHelpers, ToolInputGuardrail, ToolOutputGuardrail
from agents.function_schema import function_schema
from agents.tool import _DEFAULT_FAILURE_HANDLED_ATTR
from agents.tool_context import ToolContext
from agents.util._approvals import evaluate_function_tool_approval

from sayso.adapters.bridge import Answer, Bridge, FrameworkCall, origin_of, tool_call
from sayso.adapters.openai_agents.execution import invoke, server_of, words_for_error
from sayso.adapters.openai_agents.final_output import HAS_GATES_WORDS
from sayso.adapters.openai_agents.runs import SdkRun
from sayso.agent.flows import adrive
from sayso.core.action import Arguments
from sayso.core.conversation import field
from sayso.core.results import as_text
from sayso.core.schema_types import properties


class GatedTool:
    """One tool in one turn of a run. `gated` names that turn's function tools."""

    def __init__(self, tool: FunctionTool, bridge: Bridge, run: SdkRun, gated: set[str]) -> None:
        self._tool, self._bridge, self._run, self._gated = tool, bridge, run, gated
        self._function = getattr(tool, "__wrapped__", None)
        self._with_gates_words: set[str] = set()
        server = server_of(tool)
        self.entry = bridge.tools.entry(
            tool.qualified_name,
            tool.description,
            tool.params_json_schema,
            function=self._function,
            delegates=tool._agent_instance is not None,
            origin=server and origin_of(field(server, "params"), server.name),
            optional=_optional(self._function, tool.params_json_schema),
        )

    def wrapped(self) -> FunctionTool:
        tool, suspends = self._tool, self._bridge.suspends
        wrapped = copy(tool)
        wrapped.params_json_schema = self.entry.fields.schema()
        wrapped.on_invoke_tool = self._on_invoke_tool
        wrapped.custom_data_extractor = self._custom_data
        if suspends or callable(tool.needs_approval):
            wrapped.needs_approval = self._needs_approval
        if suspends and tool.tool_input_guardrails:
            wrapped.tool_input_guardrails = list(map(self._withdrawing, tool.tool_input_guardrails))
        if tool.tool_output_guardrails:
            wrapped.tool_output_guardrails = list(
                map(self._on_own_output, tool.tool_output_guardrails)
            )
        # The time limit must not count the wait for a reviewer, so `invoke` applies it.
        wrapped.timeout_seconds = None
        return wrapped

    def _call(self, context: Any, id: str, given: Any, *, can_suspend: bool) -> FrameworkCall:
        run, said = self._run.gate_run(self._bridge), self._run.conversation
        handoffs = {asked.name for message in said[-1:] for asked in message.calls} - self._gated
        read = self._read if self._function else None
        return FrameworkCall(run, self.entry, id, given, said, can_suspend, handoffs, read, context)

    def _read(self, given: Arguments) -> Any:
        assert self._function
        schema = function_schema(self._function, strict_json_schema=False)
        return schema.params_pydantic_model.model_validate(given)

    async def _needs_approval(self, context: Any, given: dict[str, Any], id: str) -> bool:
        own = as_text(self.entry.fields.split(given).arguments)
        if (
            await evaluate_function_tool_approval(self._tool, context, own, id)
        ).outcome != "invoke":
            return True
        if not self._bridge.suspends:
            return False
        # The SDK has read the numbers as floats, and the model's own text has every digit.
        parsed, said = tool_call(id, "", given), self._run.conversation[-1:]
        texts = (asked.arguments for m in said for asked in m.calls if asked.id == id)
        written = next((text for text in texts if tool_call(id, "", text) == parsed), given)
        answer = await adrive(
            self._bridge.answer(self._call(context, id, written, can_suspend=True), None)
        )
        if answer.notice:
            self._run.suspended[id, parsed.arguments] = answer.notice["waits_for"]
        return answer.notice is not None

    async def _on_invoke_tool(self, context: ToolContext[Any], given: str) -> Any:
        # The SDK asks whether to pause only once, and that was before this.
        call = self._call(context, context.tool_call_id, given, can_suspend=False)
        call.resumed = self._run.is_resumed
        answer = await adrive(self._bridge.answer(call, partial(invoke, self._tool, context, call)))
        if (stop := self._bridge.stop_message(call.run)) and _answers_in_text(context.agent):
            self._run.stop_message = stop
        if error := answer.unhandled:
            words = await words_for_error(self._tool, context, error)
            answer = replace(answer, has_value=words is not None, value=words)
        output = self._output(context, answer)
        if output is not answer.value:
            self._with_gates_words.add(call.id)
            if answer.has_value:
                self._run.noted[call.id] = output, answer.value
        if output is not answer.value or answer.failed:
            # This keeps the SDK from checking the message against the tool's output schema.
            setattr(context, _DEFAULT_FAILURE_HANDLED_ATTR, True)
        return output

    def _output(self, context: ToolContext[Any], answer: Answer) -> Any:
        if not answer.has_value:
            return answer.text
        # A program that the model wrote needs the result in the shape that the tool declares.
        by_a_program = field(field(context.tool_call, "caller"), "type") == "program"
        if not answer.note or (by_a_program and not answer.failed):
            return answer.value
        assert context.tool_call
        schema = None if answer.failed else self._tool.output_json_schema
        sent = ItemHelpers.tool_call_output_item(
            context.tool_call, answer.value, output_json_schema=schema
        )["output"]
        if isinstance(sent, str):
            return answer.note + sent
        parts = answer.value if isinstance(answer.value, list | tuple) else [answer.value]
        return [agents.ToolOutputText(text=answer.note), *parts]

    async def _custom_data(self, data: agents.FunctionToolCustomDataContext) -> Any:
        id = data.tool_context.tool_call_id
        found: Any = None
        if extract := self._tool.custom_data_extractor:
            found = extract(replace(data, output=self._run.own_output(id, data.output)))
            found = await found if inspect.isawaitable(found) else found
        return {**(found or {}), HAS_GATES_WORDS: True} if id in self._with_gates_words else found

    def _withdrawing(self, guardrail: ToolInputGuardrail[Any]) -> ToolInputGuardrail[Any]:
        """The SDK asks whether to pause, which proposes the call, before it runs guardrails."""

        async def check(data: agents.ToolInputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
            verdict = await guardrail.run(data)
            if verdict.behavior["type"] != "allow":
                run, reason = (
                    self._run.gate_run(self._bridge),
                    f"{guardrail.get_name()} stopped it.",
                )
                await asyncio.to_thread(
                    self._bridge.withdraw, run, data.context.tool_call_id, reason
                )
            return verdict

        return ToolInputGuardrail(check, guardrail.get_name())

    def _on_own_output(self, guardrail: ToolOutputGuardrail[Any]) -> ToolOutputGuardrail[Any]:
        """A guardrail is written for what its tool returns, which a note would disguise."""

        async def check(data: agents.ToolOutputGuardrailData) -> agents.ToolGuardrailFunctionOutput:
            own = self._run.own_output(data.context.tool_call_id, data.output)
            return await guardrail.run(replace(data, output=own))

        return ToolOutputGuardrail(check, guardrail.get_name())


def _optional(function: Any, schema: dict[str, Any]) -> tuple[str, ...]:
    """The parameters with a plain default. A strict schema requires them, and drops a null one."""
    parameters = inspect.signature(function).parameters if function else {}
    return tuple(
        name
        for name, said in properties(schema).items()
        if name in parameters and (parameters[name].default is None or "default" in said)
    )


def _answers_in_text(agent: Any) -> bool:
    return agent.output_type in (None, str)
