"""Where each model API keeps its calls, and how it wants schemas and results."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sayso.core.conversation import field


class Slot(NamedTuple):
    """A field of a dict or of an SDK object."""

    holder: Any
    name: str

    def get(self) -> Any:
        return field(self.holder, self.name)

    def set(self, value: Any) -> None:
        if isinstance(self.holder, MutableMapping):
            self.holder[self.name] = value
        else:
            setattr(self.holder, self.name, value)


@dataclass(frozen=True, slots=True)
class ModelCall:
    """A call where it stands in the history."""

    name: str
    id_slot: Slot
    arguments_slot: Slot

    @property
    def id(self) -> str:
        return str(self.id_slot.get() or "")

    @property
    def arguments(self) -> Any:
        return self.arguments_slot.get()


class CallResult(NamedTuple):
    call: ModelCall
    text: str
    failed: bool


class Format(ABC):
    turn_spans_items = False

    @abstractmethod
    def schema(
        self, name: str, description: str, parameters: dict[str, Any], strict: bool
    ) -> dict[str, Any]: ...

    @abstractmethod
    def calls(self, item: Any) -> list[ModelCall]: ...

    @abstractmethod
    def thinking(self, item: Any) -> list[Any]: ...

    @abstractmethod
    def result(self, result: CallResult) -> dict[str, Any]: ...

    @abstractmethod
    def items_of(self, reply: Any) -> Sequence[Any]:
        """What a whole API response adds to a history."""

    def by_model(self, item: Any) -> bool:
        return bool(field(item, "role") == "assistant")

    def text(self, item: Any) -> list[Any]:
        content = field(item, "content") if field(item, "role") else None
        if isinstance(content, str):
            return [content]
        parts = [field(part, "text") or field(part, "refusal") for part in _listed(content)]
        return [*parts, field(item, "refusal")]

    def messages(self, results: Sequence[CallResult], notices: Sequence[str]) -> list[Any]:
        # A notice quotes a tool's output, which must not get a system message's authority.
        told = [{"role": "user", "content": "\n\n".join(notices)}] if notices else []
        return [*map(self.result, results), *told]

    def after_change(self, item: Any) -> Any:
        """A plain item as the API accepts it once it, or something before it, was altered."""
        return item


class ChatFormat(Format):
    def schema(
        self, name: str, description: str, parameters: dict[str, Any], strict: bool
    ) -> dict[str, Any]:
        function = {**_named(name, description, strict), "parameters": parameters}
        return {"type": "function", "function": function}

    def calls(self, item: Any) -> list[ModelCall]:
        calls = []
        for call in _listed(field(item, "tool_calls")):
            custom = field(call, "custom")
            body = custom or field(call, "function")
            arguments = Slot(body, "input" if custom else "arguments")
            calls.append(ModelCall(_name(body), Slot(call, "id"), arguments))
        return calls

    def thinking(self, item: Any) -> list[Any]:
        """OpenAI sends no thinking, but compatible servers do."""
        return [field(item, "reasoning_content") or field(item, "reasoning")]

    def result(self, result: CallResult) -> dict[str, Any]:
        return {"role": "tool", "tool_call_id": result.call.id, "content": result.text}

    def items_of(self, reply: Any) -> Sequence[Any]:
        choices = field(reply, "choices")
        return [field(choices[0], "message") if choices else field(reply, "message") or reply]


class ResponsesFormat(Format):
    turn_spans_items = True

    def schema(
        self, name: str, description: str, parameters: dict[str, Any], strict: bool
    ) -> dict[str, Any]:
        named = _named(name, description, strict)
        return {"type": "function", **named, "parameters": parameters, "strict": strict}

    def by_model(self, item: Any) -> bool:
        if role := field(item, "role"):
            return bool(role == "assistant")
        kind = field(item, "type")
        return isinstance(kind, str) and not kind.endswith(("_call_output", "_response"))

    def calls(self, item: Any) -> list[ModelCall]:
        kind = field(item, "type")
        if kind not in ("function_call", "custom_tool_call"):
            return []
        arguments = Slot(item, "arguments" if kind == "function_call" else "input")
        return [ModelCall(_name(item, "namespace"), Slot(item, "call_id"), arguments)]

    def thinking(self, item: Any) -> list[Any]:
        if field(item, "type") != "reasoning":
            return []
        parts = field(item, "summary") or field(item, "content")
        return [field(part, "text") for part in _listed(parts)]

    def result(self, result: CallResult) -> dict[str, Any]:
        kind = field(result.call.id_slot.holder, "type")
        return {"type": f"{kind}_output", "call_id": result.call.id, "output": result.text}

    def items_of(self, reply: Any) -> Sequence[Any]:
        return reply if isinstance(reply, list | tuple) else field(reply, "output") or [reply]


class MessagesFormat(Format):
    def schema(
        self, name: str, description: str, parameters: dict[str, Any], strict: bool
    ) -> dict[str, Any]:
        return {**_named(name, description, strict), "input_schema": parameters}

    def calls(self, item: Any) -> list[ModelCall]:
        return [
            ModelCall(_name(block, "toolset_name"), Slot(block, "id"), Slot(block, "input"))
            for block in _listed(field(item, "content"))
            if field(block, "type") == "tool_use"
        ]

    def thinking(self, item: Any) -> list[Any]:
        return [field(block, "thinking") for block in _listed(field(item, "content"))]

    def result(self, result: CallResult) -> dict[str, Any]:
        block = {"type": "tool_result", "tool_use_id": result.call.id, "content": result.text}
        return {**block, "is_error": True} if result.failed else block

    def messages(self, results: Sequence[CallResult], notices: Sequence[str]) -> list[Any]:
        blocks = [*map(self.result, results), *({"type": "text", "text": n} for n in notices)]
        return [{"role": "user", "content": blocks}] if blocks else []

    def items_of(self, reply: Any) -> Sequence[Any]:
        return [reply]

    def after_change(self, item: Any) -> Any:
        """Drop thinking blocks, whose signatures cover everything that came before them."""
        content = field(item, "content")
        if not isinstance(content, list):
            return item
        kept = [b for b in content if field(b, "type") not in ("thinking", "redacted_thinking")]
        return {**item, "content": kept or "(no text)"}


def _listed(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else ()


def _name(body: Any, group: str | None = None) -> str:
    """The name with its namespace, if any, since a tool in a namespace is never the gate's."""
    parts = (group and field(body, group), field(body, "name"))
    return ".".join(str(part) for part in parts if part)


def _named(name: str, description: str, strict: bool) -> Mapping[str, Any]:
    given = {"name": name, "description": description, "strict": strict}
    return {key: value for key, value in given.items() if value}
