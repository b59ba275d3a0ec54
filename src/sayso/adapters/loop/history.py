"""A loop's history, read as the turns of its model."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from sayso.adapters.loop import replies
from sayso.adapters.loop.calls import ModelCall
from sayso.adapters.loop.formats import NO_TEXT, Format
from sayso.adapters.loop.late_results import Promises, promises_in
from sayso.agent.tool import Tool, secret_names
from sayso.agent.transcript import canonical_text, turn_key
from sayso.core import conversation
from sayso.core.conversation import ChatMessage, ToolCall
from sayso.core.errors import UsageError
from sayso.core.ids import key_of
from sayso.core.results import as_text, storable
from sayso.core.secret_arguments import masked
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
    """Reading a history also repairs its calls, in the caller's own list."""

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
        self.items, self._api, self._secret_names = items, api, secret_names(tools)
        past = self._past = past if past and items[: len(past.items)] == past.items else ReadSoFar()
        self._ending = replies.unpack(items, len(past.read), api)
        new = self._reading(items[len(past.read) :])
        self._read = past.read + new
        self._recent = list(self._turns())
        self.turns = past.turns + self._recent
        self.promises = past.promises | _promises(new)
        for turn in self._recent:
            for call in turn.calls:
                call.repair()
        if not all(map(_has_own_ids, self._recent)):
            self._repair_ids()
        self.cut_off = self._mark_cut_off()
        """Why the last reply ended early, if the model has yet to be told."""

    def _mark_cut_off(self) -> str | None:
        """The calls are marked, since the history keeps no other trace of how a reply ended."""
        if not self._recent:
            return None
        last = self._recent[-1]
        endings = (*(call.cut_off for call in last.calls), self._ending)
        if not (ending := next(filter(replies.is_early, endings), None)):
            return None
        missing = [call for turn, calls in self.open_turns() if turn is last for call in calls]
        for call in missing:
            call.mark_cut_off(ending)
        return ending if missing or self.model_spoke_last else None

    @property
    def paused(self) -> bool:
        """The API goes on with the last reply if it gets the history back as it is."""
        if self.cut_off or not self.model_spoke_last or self.turns[-1].calls:
            return False
        return self._ending in replies.PAUSED or bool(self._api.open_server_calls(self.items[-1:]))

    @property
    def takes_words(self) -> bool:
        """False while the API is in the middle of a reply, when only results may be added."""
        return not (self.paused or self._api.open_server_calls(self._since_the_user_spoke()))

    def _since_the_user_spoke(self) -> list[Any]:
        start = end = self.turns[-1].end if self.turns else 0
        while start and (self._read[start - 1] is None or _only_results(self._read[start - 1])):
            start -= 1
        return self.items[start:end]

    def close_last_reply(self, *, interrupted: bool) -> None:
        """Make the last reply one that the API takes back, with more messages after it.

        `interrupted` says that words follow it, so the API will not finish the calls of its own.
        """
        if not self.turns:
            return
        last, items = self.turns[-1], self.items
        if interrupted:
            replied = self._since_the_user_spoke()
            items[last.end - len(replied) : last.end] = self._api.without_server_calls(replied)
        elif self.paused:
            return
        for index in reversed(range(last.start, last.end)):
            if (closed := self._api.as_last(items[index])) is items[index]:
                break
            items[index] = closed

    def past(self) -> ReadSoFar:
        """What the next reading of this history can skip, since the history only grows."""
        past = self._past
        closed = list(takewhile(self._is_answered, self._recent[:-1]))
        end = self._recent[len(closed)].start if self._recent else 0
        if end <= len(past.read):
            return past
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
        """The turns that have calls, and the last one."""
        api, read, spans = self._api, self._read, list[list[int]]()
        for index in range(len(self._past.read), len(read)):
            if read[index] is None:
                if api.turn_spans_items and spans and spans[-1][-1] == index - 1:
                    spans[-1].append(index)
                else:
                    spans.append([index])
        for span in spans:
            calls = [call for index in span for call in api.calls(self.items[index])]
            if calls or span is spans[-1]:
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
                    asked = canonical_text(self._masked_call(call).arguments)
                    stem = f"call_{key_of(call.name, asked)[:20]}"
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
        items = self.items[turn.start : turn.end]
        return _joined(text for item in items for text in self._api.text(item) if text != NO_TEXT)

    def thinking(self, turn: ModelTurn) -> str:
        items = self.items[turn.start : turn.end]
        return _joined(thought for item in items for thought in self._api.thinking(item))

    def _masked_call(self, call: ModelCall) -> ToolCall:
        shown = masked(call.name, call.arguments, self._secret_names)[0]
        text = as_text(storable(shown or {}, NO_SECRETS))
        return ToolCall(storable(call.id, NO_SECRETS), storable(call.name, NO_SECRETS), text)


def _promises(reads: list[list[ChatMessage] | None]) -> Promises:
    return promises_in(message for read in reads for message in read or ())


def _has_own_ids(turn: ModelTurn) -> bool:
    return len({call.id for call in turn.calls} - {""}) == len(turn.calls)


def _only_results(read: list[ChatMessage] | None) -> bool:
    return bool(read) and all(message.role == "tool" for message in read or ())


def _joined(parts: Iterator[Any]) -> str:
    return "\n".join(part for part in parts if isinstance(part, str) and part.strip())
