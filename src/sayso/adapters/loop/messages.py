"""The format of Anthropic Messages."""

from collections.abc import Sequence
from typing import Any

from sayso.adapters.loop import schemas
from sayso.adapters.loop.calls import ModelCall, Slot, listed, name_of
from sayso.adapters.loop.formats import NO_TEXT, Block, CallResult, Content, Format, Reply, named
from sayso.core.conversation import field
from sayso.core.results import as_text

_THINKING = ("thinking", "redacted_thinking")


class MessagesFormat(Format):
    strict_mode = schemas.ANTHROPIC
    block_fields = frozenset(
        {"type", "text", "source", "title", "content", "context", "citations", "cache_control"}
        | {"transformations", "tool_name"}
    )

    def schema(
        self, name: str, description: str, parameters: dict[str, Any], strict: bool
    ) -> dict[str, Any]:
        return {**named(name, description, strict), "input_schema": parameters}

    def calls(self, item: Any) -> list[ModelCall]:
        return [
            ModelCall(name_of(use, "toolset_name"), Slot(use, "id"), Slot(use, "input"), "object")
            for use in listed(field(item, "content"))
            if field(use, "type") == "tool_use"
        ]

    def thinking(self, item: Any) -> list[Any]:
        return [field(block, "thinking") for block in listed(field(item, "content"))]

    def result(self, result: CallResult) -> dict[str, Any]:
        content = self.text_or_blocks(result.content)
        match content:
            # Search results cannot stand beside other blocks, so the words go into the first.
            case [{"type": "text"} as words, {"type": "search_result"} as first, *rest]:
                content = [{**first, "content": [words, *first["content"]]}, *rest]
        block = {"type": "tool_result", "tool_use_id": result.call.id, "content": content}
        return {**block, "is_error": True} if result.failed else block

    def messages(self, results: Sequence[CallResult], notices: Sequence[Content]) -> list[Any]:
        blocks = [*map(self.result, results), *self.user_blocks(notices)]
        return [{"role": "user", "content": blocks}] if blocks else []

    def blocks(self, content: Content) -> list[Block]:
        """Blank text is refused, and so is a reference to a tool that has words beside it."""
        return [
            {"type": "text", "text": as_text(block)}
            if content.text and block["type"] == "tool_reference"
            else block
            for block in super().blocks(content)
            if not _is_blank(block)
        ]

    def reply(self, response: Any) -> Reply | None:
        ending = field(response, "stop_reason")
        if self.by_model(response) and (ending or field(response, "type") == "message"):
            return Reply([{"role": "assistant", "content": field(response, "content")}], ending)
        return None

    def is_block(self, value: Any) -> bool:
        match value:
            case (
                {"type": "text", "text": str()}
                | {"type": "image" | "document", "source": {"type": str()}}
                | {"type": "search_result", "source": str(), "title": str(), "content": list()}
                | {"type": "tool_reference", "tool_name": str()}
            ):
                return True
        return False

    def open_server_calls(self, items: Sequence[Any]) -> list[Any]:
        blocks = [block for item in items for block in listed(field(item, "content"))]
        answered = {field(block, "tool_use_id") for block in blocks}
        uses = [b for b in blocks if field(b, "type") in ("server_tool_use", "mcp_tool_use")]
        return [use for use in uses if field(use, "id") not in answered]

    def without_server_calls(self, items: list[Any]) -> list[Any]:
        dropped, kept, changed = self.open_server_calls(items), [], False
        for item in items:
            if changed:
                item = self.after_change(item)
            blocks = listed(field(item, "content"))
            if len(rest := [block for block in blocks if block not in dropped]) < len(blocks):
                item, changed = self.as_last({"role": "assistant", "content": rest}), True
            kept.append(item)
        return kept

    def as_last(self, item: Any) -> Any:
        """A message may not be empty, and may not end in thinking or in empty text."""
        content = field(item, "content")
        kept = list(listed(content))
        while kept and (field(kept[-1], "type") in _THINKING or _is_blank(kept[-1])):
            kept.pop()
        if content and len(kept) == len(listed(content)):
            return item
        return {"role": "assistant", "content": kept or NO_TEXT}

    def after_change(self, item: Any) -> Any:
        """Drop thinking blocks, whose signatures cover everything that came before them."""
        content = field(item, "content")
        if not isinstance(content, list):
            return item
        kept = [b for b in content if field(b, "type") not in _THINKING]
        return {**item, "content": kept or NO_TEXT}


def _is_blank(block: Any) -> bool:
    return field(block, "type") == "text" and not str(field(block, "text") or "").strip()
