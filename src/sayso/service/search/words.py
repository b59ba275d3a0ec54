"""The words of a text, of a search and of an action.

A word is a run of letters or of digits, without case or accents. Words that no space parts also
count in pairs, so `ticket-4` is not found in "4 tickets, ticket-9".
"""

import re
import unicodedata
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from msgspec import DecodeError, json

from sayso.core.action import Action, Arguments
from sayso.core.conversation import ChatMessage

# In Thai and its neighbours, Japanese and Chinese no space ends a word, so each sign is one.
_UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
# This is slow to compile, so that is left to its first use.
_PIECE = rf"[^\W\d_{_UNSPACED}]+|\s+|\d+|[{_UNSPACED}]"
_ACCENTS = re.compile(r"[\u0300-\u036f]")
_RESULT_READ = 20_000
_CONVERSATION_READ = 10_000
_SHORT_ANSWER = 200


def _pieces(text: str) -> list[str]:
    if not text.isascii():
        text = _ACCENTS.sub("", unicodedata.normalize("NFKD", text))
    return re.findall(_PIECE, " ".join(text.casefold().split()))


def _pairs(pieces: list[str]) -> set[str]:
    return {f"{a} {b}" for a, b in pairwise(pieces) if a != " " != b}


def of_text(text: str) -> set[str]:
    pieces = _pieces(text)
    return _pairs(pieces).union(pieces) - {" "}


def of_search(text: str) -> set[str]:
    """What a text must have in order to match. A pair says all that its two words would."""
    pieces = _pieces(text)
    pairs = _pairs(pieces)
    return pairs.union(pieces) - {" ", *(word for pair in pairs for word in pair.split())}


def squeezed(name: str) -> str:
    """`Issue refund` and `issue_refund` come to the same."""
    return "".join(_pieces(name)).replace(" ", "") or name


def of_action(action: Action) -> set[str]:
    run = action.run
    names = action.tool, action.agent, *run.lineage, run.on_behalf_of, action.decided_by
    said = action.summary, action.reasoning, action.reason, action.error
    own = _text([*names, *said, run.metadata, action.arguments, action.proposed])
    return of_text(f"{own} {_text([_data(action.result)])[:_RESULT_READ]}")


def has_conversation(action: Action) -> bool:
    """A look-up is found only by its own words, or a search would list every one of a run."""
    return bool(action.conversation) and not action.read_only


def of_conversation(messages: Iterable[ChatMessage], arguments: Arguments) -> set[str]:
    """What the user said, and what tools answered that bears on the call."""
    named = {str(value) for value in arguments.values() if type(value) in (str, int)}
    unread = deque(messages)

    def texts(take: Callable[[], ChatMessage]) -> Iterator[str]:
        """From one end. The middle is left unread, or each call of a long run would cost more."""
        room = _CONVERSATION_READ
        while unread and room > 0:
            if (message := take()).role in ("user", "tool"):
                text = message.text if message.role == "user" else _bearing(message.text, named)
                room -= len(text)
                yield text

    text = " ".join(filter(None, [*texts(unread.popleft), *[*texts(unread.pop)][::-1]]))
    if len(text) > 2 * _CONVERSATION_READ:
        text = f"{text[:_CONVERSATION_READ]} {text[-_CONVERSATION_READ:]}"
    return of_text(text)


def _bearing(answer: str, named: set[str]) -> str:
    """A short answer, such as a customer's id, or the plain fields of a record that is named.

    Any other answer lists many things that the call has nothing to do with.
    """
    if len(answer) <= _SHORT_ANSWER:
        return answer
    if len(answer) <= _RESULT_READ and any(name in answer for name in named):
        with suppress(DecodeError, RecursionError):
            record = json.decode(answer, type=dict[str, Any])
            plain = [str(value) for value in record.values() if type(value) in (str, int)]
            return "" if named.isdisjoint(plain) else " ".join(plain)
    return ""


def _data(result: Any) -> Any:
    """Many tools return JSON as text, whose escapes would hide words."""
    if type(result) is str and "\\" in result:
        with suppress(DecodeError, RecursionError):
            return json.decode(result)
    return result


def _text(values: list[Any]) -> str:
    # The list grows as it is read, so no depth can overflow the stack.
    texts: list[str] = []
    for value in values:
        if isinstance(value, dict):
            texts += value
            values += value.values()
        elif isinstance(value, list | tuple):
            values += value
        elif value is not None:
            texts.append(str(value))
    return " ".join(texts)
