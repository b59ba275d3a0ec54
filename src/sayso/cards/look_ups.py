"""Find, for each identifier of a call, the record that the agent looked up earlier."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from msgspec import json

from sayso.cards import telling_fields
from sayso.cards.card import Card, LookUp, Source
from sayso.cards.identifiers import Candidate, candidates, is_key, surest, words
from sayso.cards.record_index import Fit, Place, RecordIndex, Result, is_small_number, stem_of
from sayso.cards.tool_results import data_in
from sayso.core.action import Kind
from sayso.core.conversation import CUT, ToolCall
from sayso.core.ids import ACTION_ID
from sayso.core.plans import steps_of
from sayso.core.results import as_text
from sayso.core.status import Status
from sayso.core.text import label, one_line

_MOST_IDENTIFIERS = 300
_RECORDS_ROOM = 1_000_000
_LINE_REACH = 160
_GROUPED_FROM = 8
_SHORT_HASH = re.compile(r"(?=\d*[a-f])[\da-f]{7,39}")
_HEADING = re.compile(r"(\W*\w+\W+)\0( \(.*\))?:?")
_RESULT_ROLES = ("tool", "function")
_UNKNOWN = ToolCall("", "", "")


def look_ups_of(card: Card) -> list[LookUp]:
    wanted = surest(_candidates(card), _MOST_IDENTIFIERS)
    results = list(_results(card)) if wanted else []
    if not (results or (wanted and card.conversation)):
        return []
    index = RecordIndex({one.text for one in wanted}, results)
    said = {role: _said(card, role) for role in ("user", "system", "assistant")}
    run = card.action.run
    said["system"] += f" {run.id} {run.on_behalf_of} {as_text(run.metadata)}".lower()
    said["ungrouped"] = _ungrouped(said["user"] + said["system"])
    spoken = telling_fields.terms((said["user"] + said["assistant"])[-200_000:])
    describer = telling_fields.Describer(card.action.arguments, spoken)
    trimmed = _Trimmer(_RECORDS_ROOM // len(wanted))
    kinds = {word for one in wanted if one.name[-1:] == ("id",) for word in one.name[-2:-1]}
    found = []
    for one in wanted:
        if best := index.best(one, kinds):
            fit, place, update = best
            record = _record(place, trimmed) | update
            title, facts = describer.describe(record, one)
            source, at = Source.RECORD, place.result
            if fit is Fit.MENTION:
                # The other record's fields would be taken for this identifier's own.
                whose = one_line(label(place.holder.name or at.tool), 60)
                is_own = telling_fields.title_field(place.holder.fields)
                source, title, facts = Source.MENTION, title if is_own else whose, []
            elif at.tool and index.is_guess(one, place):
                facts = [("found by", one_line(at.tool, 60)), *facts]
            where = at.tool, at.message, at.action, place.key
            found.append(LookUp(one.path, one.text, source, record, title, facts, *where))
        elif other := _elsewhere(one, card, results, said):
            found.append(other)
    return found


def _candidates(card: Card) -> Iterator[Candidate]:
    action = card.action
    if action.kind is Kind.CALL:
        yield from candidates(action.arguments, card.tool.schema, action.as_sent)
    elif action.kind is Kind.PLAN:
        for at, step in enumerate(steps_of(action)):
            if not step.struck:
                schema, path = card.step_tools[step.name].schema, ("steps", at, "arguments")
                yield from candidates(step.arguments, schema, step.as_sent, path)


def _results(card: Card) -> Iterator[Result]:
    """Oldest first. An agent that sends no conversation still leaves its results in its run."""
    told = {message.text for message in card.conversation if message.role in _RESULT_ROLES}
    for other in card.run:
        ran = other.status is Status.SUCCEEDED and other.kind is Kind.CALL
        earlier = ran and other.result is not None and other.id < card.action.id
        if earlier and (text := as_text(other.result)) not in told:
            yield Result(text, other.tool, other.arguments, action=other.id)
    calls: dict[str, ToolCall] = {}
    for at, message in enumerate(card.conversation):
        # Calls that share an id, or have none, cannot be told apart.
        uses = Counter(call.id for call in message.calls)
        calls.update((call.id, call if uses[call.id] == 1 else _UNKNOWN) for call in message.calls)
        if message.role in _RESULT_ROLES:
            call = calls.pop(message.answers or "", _UNKNOWN)
            asked = next((one for one in data_in(call.arguments) if type(one) is dict), {})
            yield Result(message.text, call.name, asked, at)


def _said(card: Card, role: str) -> str:
    return "\n".join(one.text for one in card.conversation if one.role == role).lower()


class _Trimmer:
    """Leaves out a record's largest fields, since many identifiers may share one huge record."""

    def __init__(self, room: int) -> None:
        self._room = room
        self._done: dict[int, dict[str, Any]] = {}

    def __call__(self, fields: dict[str, Any]) -> dict[str, Any]:
        if id(fields) not in self._done:
            sizes = {name: len(name) + len(json.encode(value)) for name, value in fields.items()}
            room, kept = self._room, set()
            for name in sorted(sizes, key=sizes.__getitem__):
                if (room := room - sizes[name]) >= 0:
                    kept.add(name)
            self._done[id(fields)] = {name: v for name, v in fields.items() if name in kept}
        return self._done[id(fields)]


def _record(place: Place, trimmed: _Trimmer) -> dict[str, Any]:
    holder = place.holder
    if holder.name == "metadata" and holder.parent:
        holder = holder.parent
    fields = holder.fields
    if place.how == "field" and len(fields) > 8 and not is_key(place.key):
        # A table from names to ids has one entry for each thing.
        text, others = str(fields.get(place.key)), zip(range(8), fields.values(), strict=False)
        if all(type(value) is str and len(value) == len(text) for _, value in others):
            return {place.key: fields[place.key]}
    record = trimmed(fields)
    above = holder.parent
    if place.how in ("key", "entry") and above and not telling_fields.title_field(above.fields):
        above = above.parent
    if above and not telling_fields.title_field(record):
        name = telling_fields.title_field(above.fields)
        if name and type(above.fields[name]) is str and name not in record:
            return {name: above.fields[name][:200], **record}
    return record


def _elsewhere(
    one: Candidate, card: Card, results: list[Result], said: dict[str, str]
) -> LookUp | None:
    """For a value that no record has: the line of a result, or else who gave it."""
    is_number = one.text.isdigit()
    if one.doubt == "much" or (one.doubt == "some" and one.text.isalpha()):
        return None
    core = re.escape(bare := one.text.lstrip("#") or one.text)
    # The value comes first, because only then does the search skip quickly to it.
    alone = rf"{core}(?<![\w-]{core})" + (rf"(?<![.$€£]{core})" * is_number)
    if _SHORT_HASH.fullmatch(bare):
        alone += rf"(?:[\da-f]{{{40 - len(bare)}}}|[\da-f]{{{64 - len(bare)}}})?"
    exact, is_short = rf"{alone}(?![\w-]|\.\d)", is_small_number(one)
    is_unclear = False
    for result in reversed(results):
        is_data = result.text.startswith(("{", '["', "[{"))
        if bare not in result.text or (is_data and (is_short or one.doubt != "none")):
            continue
        # What sayso tells a model about a call repeats that call's arguments.
        if (match := re.search(exact, result.text)) and not ACTION_ID.search(result.text):
            line, before = _line(result.text, match), result.text[: match.start()][-30:]
            # A small number in prose is a count, unless it is introduced as this kind of thing.
            if (
                is_short
                and not before.endswith("#")
                and set(one.name).isdisjoint(words(before)[-2:])
            ):
                is_unclear = True
                continue
            where = result.tool, result.message, result.action
            title = one_line(line, 400)
            return LookUp(one.path, one.text, Source.TEXT, {"text": line}, title, [], *where)
    # People type ids in any case, and long ones in groups.
    loose = rf"{core.lower()}(?<![^\W_]{core.lower()})(?![^\W_])"
    if len(bare) >= _GROUPED_FROM and bare.isalnum():
        first, rest = bare[0].lower(), bare[1:].lower()
        loose = rf"{first}(?<![^\W_].)[ -]?{'[ -]?'.join(rest)}(?![^\W_])"
    for source, text in ((Source.USER, said["user"]), (Source.APPLICATION, said["system"])):
        # Compiling a pattern takes far longer than ruling it out.
        if _ungrouped(bare.lower()) in said["ungrouped"] and re.search(loose, text):
            return LookUp(one.path, one.text, source) if one.doubt == "none" else None
    has_start = not any(m.role == "system" and m.text.startswith(CUT) for m in card.conversation)
    is_whole = has_start and any(m.role in ("user", *_RESULT_ROLES) for m in card.conversation)
    # A number may be a page or a line. It names a thing if the tools number things that way.
    is_numbered = one.name[-1:] == ("number",) and is_number and _numbers(one, results)
    if is_whole and not is_unclear and (one.doubt == "none" or is_numbered):
        return LookUp(one.path, one.text, Source.NOWHERE)
    return None


def _ungrouped(text: str) -> str:
    return text.replace(" ", "").replace("-", "")


def _numbers(one: Candidate, results: list[Result]) -> bool:
    stem = stem_of(one.name)
    return any('number"' in r.text and not stem.isdisjoint(words(r.tool)) for r in results)


def _line(text: str, match: re.Match[str]) -> str:
    start, end = max(match.start() - _LINE_REACH, 0), match.end() + _LINE_REACH
    before, after = text[start : match.start()], text[match.end() : end]
    lead = "…" if start and "\n" not in before else ""
    tail = "…" if end < len(text) and "\n" not in after else ""
    before, after = before.rpartition("\n")[2], after.partition("\n")[0]
    if heading := _HEADING.fullmatch(f"{before}\0{after}"):
        # A line that only names the thing, as in `git log`, heads what is said of it.
        below = text[match.end() : end + _LINE_REACH]
        after, following, _ = below.partition(f"\n{heading[1]}")
        tail = "…" if not following and end + _LINE_REACH < len(text) else ""
    return (lead + before + match[0] + after + tail).strip()
