"""The tools that a model is offered, and what its call to one asks of the gate."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from functools import cache, cached_property
from typing import Any

from sayso.adapters.loop.calls import ModelCall
from sayso.adapters.loop.formats import Format
from sayso.adapters.loop.replies import whole_calls
from sayso.adapters.loop.schemas import plain_schema, without_nulls
from sayso.adapters.reasoning_fields import ReasoningFields, SplitArguments
from sayso.agent.gate import Gate
from sayso.agent.prepared_calls import ToolRequest
from sayso.agent.run import QUESTION_TOOL
from sayso.agent.tool import Tool
from sayso.core.action import Kind
from sayso.core.arguments import Written
from sayso.core.errors import UsageError
from sayso.core.plans import PLAN_TOOL, STEP_LIMIT
from sayso.core.risk import Tier
from sayso.core.schema_types import Schema
from sayso.core.secret_arguments import plan_steps
from sayso.core.text import suggestion
from sayso.core.tools import ToolSpec

_API_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")
_NOT_OFFERED = "it is not one of the tools that you were given"


class OfferedTools:
    def __init__(
        self,
        gate: Gate,
        api: Format,
        only: Iterable[str | Callable[..., Any]] | None,
        *,
        reasoning: bool,
        confidence: bool,
        strict: bool,
        plans: bool,
        questions: bool | str,
    ) -> None:
        self._gate, self._api, self._wants_strict = gate, api, strict
        self._only = None if only is None else [_name_of(gate, tool) for tool in only]
        self._reasoning, self._confidence, self._plans = reasoning, confidence, plans
        queue = questions if isinstance(questions, str) else None
        self._question = _question_tool(queue) if questions else None
        for name, offered in ((PLAN_TOOL, plans), (QUESTION_TOOL, questions)):
            if offered and name in gate.tools:
                raise UsageError(f"{gate.name} has a tool '{name}' of its own. Rename that one.")

    @cached_property
    def _specs(self) -> dict[str, ToolSpec]:
        tools = self._gate.tools
        specs = {name: tools[name].spec for name in (tools if self._only is None else self._only)}
        if self._plans:
            specs[PLAN_TOOL] = _plan_spec(list(specs))
        if self._question:
            specs[QUESTION_TOOL] = self._question.spec
        return specs

    @cached_property
    def _strict(self) -> dict[str, Schema]:
        """The schemas that are offered in strict mode. Where room is short, writes come first."""
        specs = sorted(self._specs.values(), key=lambda spec: spec.read_only)
        wanted = [spec for spec in specs if self._wants_strict and "properties" in spec.schema]
        return self._api.strict_mode.schemas({spec.name: self._shown(spec) for spec in wanted})

    def schemas(self) -> list[dict[str, Any]]:
        schemas, hidden = [], self._gate.hidden()
        specs = {name: spec for name, spec in self._specs.items() if name not in hidden}
        if self._plans:
            specs[PLAN_TOOL] = _plan_spec([name for name in specs if name in self._gate.tools])
        for name, spec in specs.items():
            if not _API_NAME.fullmatch(name):
                raise UsageError(
                    f"Model APIs refuse the tool name '{name}'. Give it a `name` of up to 64 "
                    "letters, digits, underscores and hyphens."
                )
            schema = self._strict.get(name) or plain_schema(self._shown(spec))
            schemas.append(self._api.schema(name, spec.description, schema, name in self._strict))
        return schemas

    def request(self, call: ModelCall, said: str) -> ToolRequest:
        """`said` is the turn's text, which stands in for missing reasoning."""
        spec, name = self._specs.get(call.name), call.name
        if spec is None:
            return ToolRequest(self._withheld(name) or name, call.arguments, call.id, said)
        arguments, reasoning, confidence = self._split(spec, call.arguments)
        tool: str | Tool = name
        kind = Kind.CALL
        if self._question and name == QUESTION_TOOL:
            tool, kind = self._question, Kind.QUESTION
        elif self._plans and name == PLAN_TOOL:
            arguments, kind = self._plan(arguments), Kind.PLAN
        return ToolRequest(tool, arguments, call.id, reasoning or said, confidence, kind=kind)

    def samples(self, replies: Any) -> Any:
        """The calls in other replies of the model. This is awaitable if `replies` is."""

        async def awaited() -> Any:
            return self.samples(await replies)

        if inspect.isawaitable(replies):
            return awaited()
        if isinstance(replies, str | Mapping) or hasattr(replies, "model_dump"):
            raise UsageError("`sample` must return a list of the model's replies.")
        return [
            [
                {"name": call.name, "arguments": self.request(call, "").arguments}
                for call in whole_calls(reply, self._api)
            ]
            for reply in replies
        ]

    def _shown(self, spec: ToolSpec) -> Schema:
        # Nobody reads the reasons for a look-up, and they would cost tokens in every call.
        look_up = spec.read_only and spec.tier in (None, Tier.AUTO) and not spec.risk
        fields = ReasoningFields(spec.schema, reasoning=False) if look_up else self._fields(spec)
        return fields.schema()

    def _split(self, spec: ToolSpec, given: Any) -> SplitArguments:
        split = self._fields(spec).split(given)
        if self._wants_strict and self._api.strict_mode.requires_all and spec.name in self._strict:
            own = without_nulls(split.arguments, [spec.schema], spec.schema)
            return split._replace(arguments=own)
        return split

    def _fields(self, spec: ToolSpec) -> ReasoningFields:
        judged = self._confidence and spec.name in self._gate.tools
        return ReasoningFields(spec.schema, reasoning=self._reasoning, confidence=judged)

    def _withheld(self, name: str) -> Tool | None:
        """A stand-in for a tool of the gate that this model may not call. It refuses."""
        tool = self._gate.tools.get(name)
        return tool and Tool(None, name=name, secret=tool.spec.secret, check=lambda: _NOT_OFFERED)

    def _plan(self, arguments: Any) -> Any:
        """Models copy a tool's whole schema into a step, with the fields that were added to it."""
        for step in plan_steps(arguments):
            spec = self._specs.get(str(step.get("name")))
            if spec is None and str(step.get("name")) in self._gate.tools:
                step["name"] = f"{step['name']} (not offered)"
            elif spec and "arguments" in step:
                step["arguments"] = self._split(spec, step["arguments"]).arguments
        # The steps have changed, so they have to be parsed again.
        return dict(arguments) if isinstance(arguments, Written) else arguments


def _name_of(gate: Gate, given: str | Callable[..., Any]) -> str:
    tool = Tool.of(given)
    name = tool.name if tool else str(getattr(given, "__name__", given))
    if name not in gate.tools:
        raise UsageError(f"{gate.name} has no tool '{name}'.{suggestion(name, gate.tools)}")
    return name


@cache
def _question_tool(queue: str | None) -> Tool:
    options = "The answers to choose from. Leave it empty for a free answer."
    properties = {
        "question": {"type": "string", "description": "It must make sense by itself."},
        "options": {
            "type": "array",
            "items": {"type": "string"},
            "default": [],
            "description": options,
        },
    }
    return Tool(
        None,
        name=QUESTION_TOOL,
        description=(
            "Ask a member of staff, not the user, about something that you cannot look up or "
            "decide yourself. The answer may take a while."
        ),
        schema={"type": "object", "properties": properties, "required": ["question"]},
        tier="human_only",
        queue=queue,
    )


def _plan_spec(names: list[str]) -> ToolSpec:
    step = {
        "type": "object",
        "properties": {
            "name": {"type": "string", "enum": names},
            "arguments": {"type": "object", "description": "Exactly as the call will give them."},
            "open": {
                "type": "object",
                "description": (
                    "Each argument that is not known yet, with a bound made of minimum, maximum, "
                    'enum, prefix or max_length. For example {"amount": {"maximum": 50}}.'
                ),
            },
        },
        "required": ["name", "arguments"],
    }
    steps = {"type": "array", "items": step, "minItems": 1, "maxItems": STEP_LIMIT}
    return ToolSpec(
        name=PLAN_TOOL,
        description=(
            "Before several calls that change things, ask a person to approve them together. "
            "This runs nothing: once the plan is approved, make its calls yourself, in order."
        ),
        schema={"type": "object", "properties": {"steps": steps}, "required": ["steps"]},
    )
