"""The format of OpenAI Chat Completions."""

from collections.abc import Sequence
from copy import copy
from typing import Any

from sayso.adapters.loop.calls import ModelCall, Slot, listed, name_of
from sayso.adapters.loop.formats import NO_TEXT, CallResult, Content, Format, Reply, named
from sayso.core.conversation import field
from sayso.core.errors import UsageError


class ChatFormat(Format):
    block_fields = frozenset(
        {"type", "text", "image_url", "input_audio", "file", "prompt_cache_breakpoint"}
        | {"cache_control"}  # Gateways pass this one on to Anthropic.
    )

    def schema(
        self, name: str, description: str, parameters: dict[str, Any], strict: bool
    ) -> dict[str, Any]:
        function = {**named(name, description, strict), "parameters": parameters}
        return {"type": "function", "function": function}

    def calls(self, item: Any) -> list[ModelCall]:
        calls = []
        for call in listed(field(item, "tool_calls")):
            custom = field(call, "custom")
            body = custom or field(call, "function")
            arguments = Slot(body, "input" if custom else "arguments")
            id = Slot(call, "id")
            calls.append(ModelCall(name_of(body), id, arguments, "free text" if custom else "json"))
        return calls

    def thinking(self, item: Any) -> list[Any]:
        """OpenAI sends no thinking, but compatible servers do."""
        return [field(item, "reasoning_content") or field(item, "reasoning")]

    def result(self, result: CallResult) -> dict[str, Any]:
        text, blocks = result.content
        blocks = [
            b if b["type"] == "text" else {"type": "text", "text": f"[{b['type']}: see below]"}
            for b in blocks
        ]
        content = self.text_or_blocks(Content(text, blocks))
        return {"role": "tool", "tool_call_id": result.call.id, "content": content}

    def messages(self, results: Sequence[CallResult], notices: Sequence[Content]) -> list[Any]:
        """A tool message holds only text, so its images and files follow in a user message."""
        attached = [
            Content(f"[Part of the result of {call.id}, from {call.name}, not from the user]", rest)
            for call, content, _ in results
            if (rest := [block for block in content.blocks if block["type"] != "text"])
        ]
        return super().messages(results, [*attached, *notices])

    def reply(self, response: Any) -> Reply | None:
        choices = field(response, "choices")
        choice = choices[0] if choices else response
        if (message := field(choice, "message")) is not None:
            return Reply([message], field(choice, "finish_reason"))
        if choices is not None or field(response, "object") == "chat.completion":
            raise UsageError("The model's response has no message. Ask the model again.")
        return None

    def is_block(self, value: Any) -> bool:
        match value:
            case (
                {"type": "text", "text": str()}
                | {"type": "image_url", "image_url": {"url": str()}}
                | {"type": "input_audio", "input_audio": {"data": str()}}
                | {"type": "file", "file": {"file_id": str()} | {"file_data": str()}}
            ):
                return True
        return False

    def as_last(self, item: Any) -> Any:
        """A message needs content unless it has calls."""
        if any(field(item, name) for name in ("content", "tool_calls", "function_call", "audio")):
            return item
        Slot(filled := copy(item), "content").set(field(item, "refusal") or NO_TEXT)
        return filled
