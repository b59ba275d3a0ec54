"""Keep the gate's words, which are for the model, out of a run's final output."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

from agents import FunctionToolResult, RunContextWrapper, ToolsToFinalOutputResult

from sayso.adapters.openai_agents.runs import SdkRun
from sayso.core.conversation import field

HAS_GATES_WORDS = "sayso_for_the_model"
"""Marks an output in its `custom_data`, which outlives a suspension."""
_ASK_THE_MODEL = ToolsToFinalOutputResult(is_final_output=False)


@dataclass
class GatedBehavior:
    """Stands for an agent's `tool_use_behavior` while it runs."""

    own: Any
    run: SdkRun

    async def __call__(
        self, context: RunContextWrapper[Any], results: list[FunctionToolResult]
    ) -> ToolsToFinalOutputResult:
        if message := self.run.stop_message:
            self.run.stop_message = None
            return ToolsToFinalOutputResult(True, message)
        plain = []
        for result in results:
            if field(field(result.run_item, "custom_data"), HAS_GATES_WORDS):
                call_id = field(field(result.run_item, "raw_item"), "call_id")
                own = self.run.own_output(call_id, result.output)
                if own is result.output:
                    return _ASK_THE_MODEL
                result = replace(result, output=own)
            plain.append(result)
        if callable(self.own):
            verdict = self.own(context, plain)
            return await verdict if inspect.isawaitable(verdict) else verdict  # type: ignore[no-any-return]
        for result in plain:
            if self._stops_at(result):
                return ToolsToFinalOutputResult(True, result.output)
        return _ASK_THE_MODEL

    def _stops_at(self, result: FunctionToolResult) -> bool:
        if isinstance(self.own, dict):
            names = self.own.get("stop_at_tool_names", ())
            return result.tool.name in names or result.tool.qualified_name in names
        return bool(self.own == "stop_on_first_tool")
