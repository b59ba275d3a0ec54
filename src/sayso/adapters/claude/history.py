"""The end of a session's transcript, for the reviewer. A call works without it."""

import contextlib
import os
from pathlib import Path

from msgspec import json

from sayso.adapters.claude.events import HostEvent
from sayso.core import conversation
from sayso.core.conversation import ChatMessage, ToolCall
from sayso.core.text import clip

# Each call sends its own copy, since a hook remembers nothing.
_TAIL = 1024 * 1024
_MESSAGES = 30
_TEXT = 2000
# A card finds the records of identifiers in results, so these keep more.
_RESULT = 64 * 1024
_LEFT_OUT = ChatMessage("system", f"{conversation.CUT}earlier messages left out]")


def recent(event: HostEvent) -> list[ChatMessage]:
    messages: list[ChatMessage] = []
    lines = _last_lines(event)
    for line in reversed(lines):
        if len(messages) >= _MESSAGES:
            return [_LEFT_OUT, *messages]
        with contextlib.suppress(ValueError, RecursionError):
            if message := conversation.field(json.decode(line), "message"):
                messages[:0] = map(_short, conversation.read(message))
    is_all = sum(len(line) + 1 for line in lines) < _TAIL
    return messages if is_all else [_LEFT_OUT, *messages]


def reasoning(event: HostEvent, messages: list[ChatMessage]) -> str | None:
    """What the model has said since the last message to it, and its description of the call."""
    said = [event.description]
    # The transcript may lag, and what led to another call would mislead.
    if any(call.id == event.tool_use_id for message in messages for call in message.calls):
        for message in reversed(messages):
            if message.role != "assistant":
                break
            said.insert(0, message.text)
    return "\n".join(filter(None, said)) or None


def _last_lines(event: HostEvent) -> list[bytes]:
    try:
        path = Path(event.transcript_path or "")
        if event.agent_id:
            path = path.with_suffix("") / "subagents" / f"agent-{event.agent_id}.jsonl"
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _TAIL, 0))
            return file.read(_TAIL).splitlines()
    except (OSError, ValueError):
        return []


def _short(message: ChatMessage) -> ChatMessage:
    calls = tuple(
        ToolCall(call.id, call.name, clip(call.arguments, _TEXT)) for call in message.calls
    )
    limit = _RESULT if message.role == "tool" else _TEXT
    return ChatMessage(message.role, clip(message.text, limit), calls, message.answers)
