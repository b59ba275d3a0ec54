"""What the user asked for and agreed to, picked from a conversation by position and by values."""

import re
from typing import NamedTuple

from sayso.cards.card import Card
from sayso.cards.identifiers import words
from sayso.cards.telling_fields import terms
from sayso.core.results import as_text
from sayso.core.text import one_line, visible

_SENTENCE_END = re.compile(r"(?<=[^\d\s][.!?])\s+|(?<=\d\d[.!?])\s+|\n")
_DECORATION = re.compile(r"\*\*|^\s*+(?:[-*•]|#+)\s+")
_NAME = re.compile(r'"\w+":')
_ANSWERED = "The user answered"
_MESSAGES_READ = 60
_TEXT_READ = 20_000
_CLEARLY_MORE = 2


class Said(NamedTuple):
    label: str
    role: str
    gist: str
    """The sentences that bear most on the call, word for word. An ellipsis stands for the rest."""
    text: str
    is_cut: bool


def agreement(card: Card) -> list[Said]:
    """The request, the agent's last proposal and the answer, with what else names the call."""
    spoken = [m for m in card.conversation if m.role in ("user", "assistant") and m.text.strip()]
    users = [at for at, message in enumerate(spoken) if message.role == "user"]
    if not users:
        return []
    wanted = call_terms(card)
    first, last = users[0], users[-1]
    picked = {first: ("The user asked", 200)}
    proposal = next((at for at in range(last, first, -1) if spoken[at].role == "assistant"), None)
    if proposal is None and first:
        # The agent spoke first, or the history was trimmed.
        proposal = first - 1
    answers = [at for at in users if at > (first if proposal is None else proposal)]
    if proposal is not None:
        picked[proposal] = "The agent said", 380
    for at in dict.fromkeys(answers[:1] + answers[-1:]):
        picked[at] = _ANSWERED if at - 1 == proposal else "The user added", 280

    def named(at: int) -> set[str]:
        return wanted & terms(spoken[at].text[:_TEXT_READ])

    # The last exchange may be about a detail, and the first may be a greeting. A message that
    # only gives the id of an account or an order says nothing of what is wanted.
    ids = terms(" ".join(one.identifier for one in card.look_ups if not one.path[1:]))
    verb = set(words(card.action.tool)[:1])

    def gain(new: set[str]) -> int:
        return len(new - ids) + bool(new & ids) + len(new & verb)

    for role, label, room in (("user", "Later", 200), ("assistant", "Earlier, the agent", 260)):
        counted = (at for at in picked if role in ("assistant", spoken[at].role))
        shown = {term for at in counted for term in named(at)}
        middle = range(proposal or first, max(first, last - _MESSAGES_READ), -1)
        gains = {at: gain(named(at) - shown) for at in middle if spoken[at].role == role}
        best = max(gains, key=gains.__getitem__, default=first)
        needed = _CLEARLY_MORE if role == "user" else 1 + 2 * len(named(proposal or first))
        if gains.get(best, 0) >= needed:
            picked[best] = label, room
    return [
        _said(label, spoken[at].role, spoken[at].text, wanted, room)
        for at, (label, room) in sorted(picked.items())
    ]


def call_terms(card: Card) -> set[str]:
    """The words by which a sentence shows that it is about this call."""
    action = card.action
    values = [action.tool, _NAME.sub("", as_text(action.arguments)[:_TEXT_READ]).replace(",", " ")]
    for one in card.look_ups:
        # The facts of a whole account or order say little about what is to be done with it.
        values += [one.title, *(text for _, text in one.facts)] if one.path[1:] else []
    found = terms(" ".join(values)[:_TEXT_READ])
    return {term for term in found if len(term) > 3 or (len(term) > 1 and not term.isalpha())}


def _said(label: str, role: str, text: str, wanted: set[str], room: int) -> Said:
    short, is_cut = gist(text, wanted, room, with_start=label == _ANSWERED)
    return Said(label, role, short, visible(text.strip("\n ")), is_cut)


def gist(text: str, wanted: set[str], room: int, *, with_start: bool = False) -> tuple[str, bool]:
    """A text in about `room` characters, and whether anything was left out.

    An answer keeps its start, because that is where a yes or a no usually is.
    """
    read = text if len(text) <= _TEXT_READ else f"{text[:_TEXT_READ]}\n{text[-room:]}"
    parts = [" ".join(_DECORATION.sub("", part).split()) for part in _SENTENCE_END.split(read)]
    parts = list(filter(None, parts))
    if read is text and sum(map(len, parts)) <= room * 1.25:
        return _joined(parts, set(range(len(parts))), room * 2), False
    found = [terms(part) for part in parts]
    kept, covered, left = set[int](), set[str](), room

    def worth(at: int) -> float:
        named = found[at] & wanted
        has_number = any(map(str.isdigit, parts[at]))
        is_last_question = at == len(parts) - 1 and parts[at].endswith("?")
        gain = len(named - covered) + 0.3 * len(named) + 0.8 * has_number + 0.5 * is_last_question
        return (gain + 0.2) / (len(parts[at]) + 60)

    fitting = list(range(len(parts)))
    while fitting and left > 0:
        best = 0 if with_start and not kept else max(fitting, key=worth)
        kept.add(best)
        covered |= found[best]
        left -= len(parts[best]) + 10
        fitting = [at for at in fitting if at != best and len(parts[at]) <= left + 40]
    return _joined(parts, kept, room), True


def _joined(parts: list[str], kept: set[int], room: int) -> str:
    pieces = []
    for at, part in enumerate(parts):
        if at in kept:
            runs_on = at + 1 in kept and part[-1] not in ".!?:,;"
            pieces.append(one_line(part, room) + " ·" * runs_on)
        elif at == 0 or at - 1 in kept:
            pieces.append("…")
    return " ".join(pieces)
