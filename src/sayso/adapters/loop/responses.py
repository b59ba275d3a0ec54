"""The format of OpenAI Responses."""

from collections.abc import Sequence
from typing import Any

from sayso.adapters.loop.calls import ModelCall, Slot, listed, name_of
from sayso.adapters.loop.formats import NO_TEXT, Block, CallResult, Content, Format, Reply, named
from sayso.core.conversation import field
from sayso.core.errors import UsageError


class ResponsesFormat(Format):
    turn_spans_items = True
    text_type = "input_text"
    block_fields = frozenset(
        {"type", "text", "image_url", "audio_url", "detail", "format", "prompt_cache_breakpoint"}
        | {"file_id", "file_data", "file_url", "filename"}
    )

    def schema(
        self, name: str, description: str, parameters: dict[str, Any], strict: bool
    ) -> dict[str, Any]:
        shared = named(name, description, strict)
        return {"type": "function", **shared, "parameters": parameters, "strict": strict}

    def by_model(self, item: Any) -> bool:
        if role := field(item, "role"):
            return bool(role == "assistant")
        kind = field(item, "type")
        return isinstance(kind, str) and not kind.endswith(("_call_output", "_response"))

    def calls(self, item: Any) -> list[ModelCall]:
        kind, id = field(item, "type"), Slot(item, "call_id")
        if kind == "function_call":
            return [ModelCall(name_of(item, "namespace"), id, Slot(item, "arguments"), "json")]
        if kind == "custom_tool_call":
            return [ModelCall(name_of(item, "namespace"), id, Slot(item, "input"), "free text")]
        return []

    def thinking(self, item: Any) -> list[Any]:
        if field(item, "type") != "reasoning":
            return []
        parts = field(item, "summary") or field(item, "content")
        return [field(part, "text") for part in listed(parts)]

    def result(self, result: CallResult) -> dict[str, Any]:
        kind = field(result.call.id_slot.holder, "type")
        output = self.text_or_blocks(result.content)
        return {"type": f"{kind}_output", "call_id": result.call.id, "output": output}

    def user_blocks(self, notices: Sequence[Content]) -> list[Block]:
        """An image may lack its `detail` in a result, but not in a message."""
        blocks = super().user_blocks(notices)
        return [{"detail": "auto", **b} if b["type"] == "input_image" else b for b in blocks]

    def reply(self, response: Any) -> Reply | None:
        if field(response, "type") or (output := field(response, "output")) is None:
            return None
        status = field(response, "status")
        if status in ("queued", "in_progress"):
            raise UsageError(f"The model's response is still {status}. Wait until it has ended.")
        ending = field(field(response, "incomplete_details"), "reason") or status
        return Reply(output or [{"role": "assistant", "content": NO_TEXT}], ending)

    def ending(self, item: Any) -> str | None:
        return "incomplete" if field(item, "status") == "incomplete" else None

    def is_block(self, value: Any) -> bool:
        match value:
            case {"type": "input_text", "text": str()} | {
                "type": "input_image" | "input_file" | "input_audio"
            }:
                return True
        return False

    def as_last(self, item: Any) -> Any:
        """A reasoning item is refused without the item that it led to."""
        is_reasoning = field(item, "type") == "reasoning"
        return {"role": "assistant", "content": NO_TEXT} if is_reasoning else item
