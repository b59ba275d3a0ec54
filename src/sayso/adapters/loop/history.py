"""A loop's history, read as the turns of its model."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, takewhile
from typing import Any

from sayso.adapters.loop.formats import Format, ModelCall
from sayso.adapters.loop.late_results import Promises, promises_in
from sayso.agent.secret_arguments import masked
from sayso.agent.tool import Tool
from sayso.agent.transcript import turn_key
from sayso.core import arguments, conversation
from sayso.core.conversation import ChatMessage, ToolCall
from sayso.core.errors import UsageError
from sayso.core.ids import key_of
from sayso.core.results import as_text, storable
from sayso.core.secrets import NO_SECRETS

_MADE_ID = re.compile(r"(call_[0-9a-f]{20})_(\d{1,9})")


@dataclass(slots=True)
class ModelTurn:
    start: int
    end: int
    calls: list[ModelCall]
    results_end: int = 0
    """Where the results that it has end, and missing ones belong."""


@dataclass(frozen=True, slots=True)
class ReadSoFar:
    """A history up to the start of a turn, with every call answered. It is read only once."""

    items: list[Any] = field(default_factory=list)
    """These include that turn's first item."""
    read: list[list[ChatMessage] | None] = field(default_factory=list)
    turns: list[ModelTurn] = field(default_factory=list)
    promises: Promises = field(default_factory=dict)
    call_ids: frozenset[str] = frozenset()


class History:
    def __init__(
        self,
        items: list[Any],
        api: Format,
        tools: Mapping[str, Tool],
        past: ReadSoFar | None = None,
    ) -> None:
        if not isinstance(items, list):
            raise UsageError(
                f"Pass the whole history as a list of messages, not a {type(items).__name__}."
            )
        self.items, self._api, self._tools = items, api, tools
        past = self._past = past if past and items[: len(past.items)] == past.items else ReadSoFar()
        new = self._reading(items[len(past.read) :])
        self._read = past.read + new
        self._recent = list(self._turns())
        self.turns = past.turns + self._recent
        self.promises = past.promises | _promises(new)
        if not all(map(_has_own_ids, self._recent)):
            self._repair_ids()

    def past(self) -> ReadSoFar:
        """What the next reading of this history can skip, since the history only grows."""
        past = self._past
        closed = list(takewhile(self._is_answered, self._recent[:-1]))
        if not closed:
            return past
        end = self._recent[len(closed)].start
        return ReadSoFar(
            self.items[: end + 1],
            self._read[:end],
            past.turns + closed,
            past.promises | _promises(self._read[len(past.read) : end]),
            past.call_ids.union(call.id for turn in closed for call in turn.calls),
        )

    def _reading(self, items: list[Any]) -> list[list[ChatMessage] | None]:
        return [None if self._api.by_model(item) else conversation.read(item) for item in items]

    def _is_answered(self, turn: ModelTurn) -> bool:
        results = self._read[turn.end : turn.results_end + 1]
        return {call.id for call in turn.calls} <= {m.answers for r in results for m in r or ()}

    def _turns(self) -> Iterator[ModelTurn]:
        api, read = self._api, self._read
        unread = range(len(self._past.read), len(read))
        for by_model, group in groupby(unread, lambda index: read[index] is None):
            indexes = list(group) if by_model else []
            for span in [indexes] if indexes and api.turn_spans_items else [[i] for i in indexes]:
                calls = [call for index in span for call in api.calls(self.items[index])]
                turn = ModelTurn(span[0], span[-1] + 1, calls, results_end=span[-1] + 1)
                while turn.results_end < len(read) and _only_results(read[turn.results_end]):
                    turn.results_end += 1
                yield turn

    @property
    def model_spoke_last(self) -> bool:
        return bool(self._read) and self._read[-1] is None

    def open_turns(self) -> list[tuple[ModelTurn, list[ModelCall]]]:
        """The turns with calls that lack a result, each with those calls."""
        found, answered = [], set[str | None]()
        position = len(self.items)
        for turn in reversed(self._recent):
            answered.update(
                m.answers for read in self._read[turn.end : position] for m in read or ()
            )
            position = turn.start
            missing = []
            for call in turn.calls:
                # A result is used up by the nearest call before it, since ids repeat.
                if call.id in answered:
                    answered.discard(call.id)
                else:
                    missing.append(call)
            if missing:
                found.append((turn, missing))
        return found[::-1]

    def _repair_ids(self) -> None:
        """No API takes a result for a missing or shared id. The same history gets the same ids."""
        highest: dict[str, int] = {}
        for turn in self.turns:
            seen = {""}
            for call in turn.calls:
                if call.id in seen:
                    stem = f"call_{key_of(call.name, self._masked_call(call).arguments)[:20]}"
                    call.id_slot.set(f"{stem}_{highest.get(stem, 0) + 1}")
                seen.add(call.id)
                if made := _MADE_ID.fullmatch(call.id):
                    highest[made[1]] = int(made[2])

    def key(self, turn: ModelTurn) -> str:
        ids, before = {call.id for call in turn.calls}, list[ChatMessage]()
        for earlier in self._recent if ids.isdisjoint(self._past.call_ids) else self.turns:
            if earlier is turn:
                break
            if calls := tuple(self._masked_call(call) for call in earlier.calls if call.id in ids):
                # They are read again, since the application may have shortened one in place.
                results = self._reading(self.items[earlier.end : earlier.results_end + 1])
                before += [
                    ChatMessage("assistant", calls=calls),
                    *(m for r in results for m in r or ()),
                ]
        return turn_key([self._masked_call(call) for call in turn.calls], before)

    def text(self, turn: ModelTurn) -> str:
        return _joined(
            t for item in self.items[turn.start : turn.end] for t in self._api.text(item)
        )

    def thinking(self, turn: ModelTurn) -> str:
        items = self.items[turn.start : turn.end]
        return _joined(thought for item in items for thought in self._api.thinking(item))

    def _masked_call(self, call: ModelCall) -> ToolCall:
        shown = masked(call.name, call.arguments, self._tools)[0]
        try:
            text = arguments.canonical(arguments.parse(shown or {})).decode()
        except arguments.BadArguments:
            text = as_text(storable(shown, NO_SECRETS))
        return ToolCall(storable(call.id, NO_SECRETS), storable(call.name, NO_SECRETS), text)


def _promises(reads: list[list[ChatMessage] | None]) -> Promises:
    return promises_in(message for read in reads for message in read or ())


def _has_own_ids(turn: ModelTurn) -> bool:
    return len({call.id for call in turn.calls} - {""}) == len(turn.calls)


def _only_results(read: list[ChatMessage] | None) -> bool:
    return bool(read) and all(message.role == "tool" for message in read or ())


def _joined(parts: Iterator[Any]) -> str:
    return "\n".join(part for part in parts if isinstance(part, str) and part.strip())
