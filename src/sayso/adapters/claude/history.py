"""A session's transcript, for the reviewer. A call works without it.

The server remembers how far it has read, so that a call brings only the lines that are new. One
that has forgotten asks for the transcript's end again.
"""

import contextlib
import threading
from collections.abc import Hashable
from itertools import accumulate, takewhile
from typing import Any

from msgspec import Struct, json

from sayso.adapters.claude.events import HostEvent, Tail
from sayso.adapters.claude.terms import TAIL
from sayso.core import conversation
from sayso.core.conversation import ChatMessage, Excerpt, ToolCall
from sayso.core.text import clip
from sayso.service.actions.credential_masks import masked

_SESSIONS = 128
_MESSAGES = 200
_TEXT = 2000
# A card finds the records of identifiers in results, so these keep more.
_RESULT = 64 * 1024


class _Line(Struct):
    message: dict[str, Any] | None = None


class History(Struct, frozen=True):
    start: int = 0
    end: int = 0
    """The bytes of the transcript that have been read."""
    base: str | None = None
    unstored: tuple[ChatMessage, ...] = ()
    """What came after `base`. A read-only call stores nothing, so these wait for the next."""
    turn: tuple[ChatMessage, ...] = ()
    """What the model has said since the last message to it."""

    def extended(self, tail: Tail) -> "History":
        if tail.end < tail.asked and self.end:
            # The file has been written anew.
            return History().extended(tail)
        if tail.end <= self.end:
            return self
        new = _messages(tail.text.encode()[max(self.end - tail.start, 0) :])
        if tail.start > self.end:
            new.insert(0, conversation.LEFT_OUT)
        said = takewhile(lambda m: m.role == "assistant", reversed((*self.turn, *new)))
        start, unstored = self.start if self.end else tail.start, _newest([*self.unstored, *new])
        return History(start, tail.end, self.base, unstored, (*said,)[::-1])

    @property
    def excerpt(self) -> Excerpt | None:
        has_any = self.unstored or self.base
        return Excerpt(self.unstored, self.base, masked=True) if has_any else None

    def stored(self) -> "History":
        if self.end - self.start > 2 * TAIL:
            # A card reads its whole conversation, so a long one starts again from its end.
            return History()
        return History(self.start, self.end, Excerpt(self.unstored, self.base).key, (), self.turn)

    def reasoning(self, event: HostEvent) -> str | None:
        """What the model said as it made the call, and its description of it."""
        # The transcript may lag, and what led to another call would mislead.
        is_own = any(call.id == event.tool_use_id for said in self.turn for call in said.calls)
        texts = [said.text for said in self.turn if is_own]
        return "\n".join(filter(None, [*texts, event.description])) or None


class Histories:
    """Those of the sessions that were last heard from."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: dict[Hashable, History] = {}

    def get(self, session: Hashable) -> History:
        return self._known.get(session) or History()

    def put(self, session: Hashable, history: History) -> None:
        with self._lock:
            self._known.pop(session, None)
            self._known[session] = history
            if len(self._known) > _SESSIONS:
                del self._known[next(iter(self._known))]


def _messages(lines: bytes) -> list[ChatMessage]:
    messages: list[ChatMessage] = []
    for line in reversed(lines.splitlines()):
        if len(messages) > _MESSAGES:
            break
        with contextlib.suppress(ValueError, RecursionError):
            if message := json.decode(line, type=_Line).message:
                # A credential that had been cut or escaped would no longer be recognised.
                messages[:0] = map(_short, conversation.read(masked(message)))
    return messages


def _newest(messages: list[ChatMessage]) -> tuple[ChatMessage, ...]:
    sizes = accumulate(len(message.text) for message in reversed(messages[-_MESSAGES:]))
    kept = sum(size <= TAIL for size in sizes)
    return (*messages,) if kept == len(messages) else (conversation.LEFT_OUT, *messages[-kept:])


def _short(message: ChatMessage) -> ChatMessage:
    calls = tuple(
        ToolCall(call.id, call.name, clip(call.arguments, _TEXT)) for call in message.calls
    )
    limit = _RESULT if message.role == "tool" else _TEXT
    return ChatMessage(message.role, clip(message.text, limit), calls, message.answers)
