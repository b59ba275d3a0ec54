"""A conversation in one neutral shape, read from the formats that model APIs use."""

import os
import re
from collections.abc import Mapping
from functools import partial
from itertools import accumulate, count
from typing import Any

from msgspec import Struct, json

from sayso.core.ids import digest
from sayso.core.results import STORED_LIMIT, as_text, storable
from sayso.core.secrets import NO_SECRETS, Scrubber
from sayso.core.text import clip

CUT = "[cut: "
"""Starts the system message that stands where messages were left out."""
_BLOCK_TYPE = re.compile(r"text|image|audio|video|file|document|resource|refusal|thinking")
_LEAST_KEPT = 4096
SALT = os.urandom(12).hex()
"""This process's, for the names of excerpts."""


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: str


class ChatMessage(Struct, frozen=True, omit_defaults=True):
    role: str
    """system, user, assistant or tool."""
    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    answers: str | None = None
    """The id of the call that a tool message answers."""


LEFT_OUT = ChatMessage("system", f"{CUT}earlier messages left out]")


class Excerpt(Struct, frozen=True, omit_defaults=True):
    """New messages, on top of an excerpt of the same run that was sent before."""

    messages: tuple[ChatMessage, ...] = ()
    base: str | None = None
    """The `conversation` of the earlier action whose messages come before these."""
    masked: bool = False
    """The agent has masked the secret arguments of all its tools, and their values."""
    salt: str = ""
    """Goes into its name and is not stored, so that nobody can check a guess at its words."""

    @property
    def key(self) -> str | None:
        content = Excerpt(self.messages, self.base, salt=self.salt or SALT)
        return digest(json.encode(content))[:20] if self.messages else self.base


def read(item: Any) -> list[ChatMessage]:
    """One entry of a Chat Completions, Responses, Anthropic or AI SDK history: dict or object."""
    if isinstance(item, ChatMessage):
        return [item]
    if isinstance(item, str):
        return [ChatMessage("user", _text(item))]
    get = item.get if type(item) is dict else partial(field, item)
    if (role := get("role")) is None:
        return _read_item(item, get("type"))
    role = "system" if role == "developer" else _text(role)
    content, made = get("content") or get("refusal"), get("tool_calls")
    calls = [_chat_call(call) for call in _items(made) if call] if made else []
    if not calls and (only := get("function_call")):
        calls.append(_chat_call(only))
    answered = _text(get("tool_call_id")) or None
    if content is None or isinstance(content, str):
        return [ChatMessage(role, _text(content), tuple(calls), answered)]
    results, texts = [], []
    for block in content if isinstance(content, list | tuple) else [content]:
        if (kind := field(block, "type")) == "tool_use":
            calls.append(_call(field(block, "id"), field(block, "name"), field(block, "input")))
        elif kind == "tool_result":
            answers = _text(field(block, "tool_use_id"))
            results.append(ChatMessage("tool", _result(field(block, "content")), answers=answers))
        elif kind == "tool-call":
            calls.append(_call(*(field(block, key) for key in ("toolCallId", "toolName", "input"))))
        elif kind == "tool-result":
            output, answers = field(block, "output"), _text(field(block, "toolCallId"))
            value = field(output, "value")
            told = _result(output if value is None else value)
            results.append(ChatMessage("tool", told, answers=answers))
        else:
            texts.append(block)
    if not calls:
        # Thinking is the reason for a call. The user never saw it, so a yes does not answer it.
        texts = [block for block in texts if field(block, "type") not in ("thinking", "reasoning")]
    text = _result(texts) if role == "tool" else _text(texts)
    if results and not text:
        return results
    return [*results, ChatMessage(role, text, tuple(calls), answered)]


def field(item: Any, name: str) -> Any:
    if type(item) is dict or isinstance(item, Mapping):
        return item.get(name)
    return getattr(item, name, None)


def _items(value: Any) -> list[Any] | tuple[Any, ...]:
    return value if isinstance(value, list | tuple) else ()


def _read_item(item: Any, kind: Any) -> list[ChatMessage]:
    call_id = field(item, "call_id")
    if kind in ("function_call", "custom_tool_call"):
        arguments = field(item, "arguments") or field(item, "input")
        return [ChatMessage("assistant", calls=(_call(call_id, field(item, "name"), arguments),))]
    if kind in ("function_call_output", "custom_tool_call_output"):
        return [ChatMessage("tool", _result(field(item, "output")), answers=_text(call_id))]
    if kind == "reasoning":
        summary = _text(field(item, "summary"))
        return [ChatMessage("assistant", summary)] if summary else []
    return [ChatMessage("system", _text(item))]


def _chat_call(call: Any) -> ToolCall:
    body = field(call, "function") or field(call, "custom") or call
    arguments = field(body, "arguments") or field(body, "input") or field(body, "args")
    return _call(field(call, "id"), field(body, "name"), arguments)


def _call(id: Any, name: Any, arguments: Any) -> ToolCall:
    return ToolCall(_text(id), _text(name), as_text(storable(arguments or {}, NO_SECRETS)))


def _text(content: Any) -> str:
    if content is None:
        return ""
    if isinstance(content, str):
        return content if content.isascii() else content.encode(errors="backslashreplace").decode()
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(_text, content)))
    for name in ("text", "thinking", "refusal"):
        if isinstance(text := field(content, name), str):
            return _text(text)
    if isinstance(kind := field(content, "type"), str):
        return f"[{_text(kind)}]"
    return as_text(storable(content, NO_SECRETS))


def _result(content: Any) -> str:
    """A tool may return a record that has a `type` or a `text`, and is no content block."""
    if type(content) is list and len(content) == 1:
        content = content[0]
    if isinstance(content, list | tuple):
        return "\n".join(filter(None, map(_result, content)))
    if type(content) is dict and len(content) > 1:
        kind = content.get("type")
        if not (isinstance(kind, str) and _BLOCK_TYPE.search(kind)):
            return as_text(storable(content, NO_SECRETS))
    return _text(content)


def scrubbed(message: ChatMessage, scrubber: Scrubber) -> ChatMessage:
    calls = tuple(ToolCall(c.id, c.name, scrubber.text(c.arguments)) for c in message.calls)
    return ChatMessage(message.role, scrubber.text(message.text), calls, message.answers)


def within_limit(messages: list[ChatMessage]) -> list[ChatMessage]:
    """The messages within the stored limit. The longest are cut before the oldest are left out."""
    # The list's commas and brackets are not stored.
    if len(json.encode(messages)) - len(messages) - 1 <= STORED_LIMIT:
        return messages
    sizes = [len(json.encode(message)) for message in messages]
    # The mark needs a little room.
    room, start = STORED_LIMIT - 256, len(messages)
    least = accumulate(min(size, _LEAST_KEPT) for size in reversed(sizes))
    start -= sum(total <= room for total in least)
    share = _LEAST_KEPT
    for left, size in zip(count(len(sizes) - start, -1), sorted(sizes[start:]), strict=False):
        share = room // left
        if size > share:
            break
        room -= size
    pairs = zip(messages[start:], sizes[start:], strict=True)
    kept = [message if size <= share else _shortened(message, share) for message, size in pairs]
    lost = start + sum(size > share for size in sizes[start:])
    return [ChatMessage("system", f"{CUT}{lost} message(s) shortened or left out]"), *kept]


def _shortened(message: ChatMessage, room: int) -> ChatMessage:
    text = " ".join([message.text, *(f"{c.name}({c.arguments})" for c in message.calls)])
    answers, limit = message.answers and message.answers[:200], room
    # Escapes make a text longer as JSON, by an amount that only encoding it tells.
    while True:
        short = ChatMessage(message.role[:32], clip(text, limit), answers=answers)
        if (size := len(json.encode(short))) <= room:
            return short
        limit = limit * room // size - 64
