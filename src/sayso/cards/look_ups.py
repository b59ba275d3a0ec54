"""Find, for each identifier of a call, the record that the agent looked up earlier."""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import IntEnum
from typing import Any, NamedTuple

from msgspec import json

from sayso.cards import telling_fields
from sayso.cards.card import Card, LookUp, Source
from sayso.cards.identifiers import KEY_WORDS, Candidate, candidates, is_key, surest, words
from sayso.cards.tool_results import data_in, wrapped_text
from sayso.core.action import Kind
from sayso.core.conversation import CUT, ToolCall
from sayso.core.ids import ACTION_ID
from sayso.core.plans import steps_of
from sayso.core.results import as_text
from sayso.core.status import Status
from sayso.core.text import label, one_line

_MOST_IDENTIFIERS = 300
_PLACES_KEPT = 50
_RECORDS_ROOM = 1_000_000
_DEEPEST = 24
_LINE_REACH = 160
# A number that is shorter than this can be the id of several kinds of thing.
_DISTINCT = 5
_THIN = 4
_HANDLES = frozenset({"name", "login", "username", "slug", "handle", "email", "path", "code"})
_RESULT_ROLES = ("tool", "function")


class Fit(IntEnum):
    MENTION = 1  # A record of something else refers to it.
    LIKELY = 2
    FETCHED = 3  # It was asked for by the identifier, and does not repeat it.
    OWN = 4


class _Result(NamedTuple):
    text: str
    tool: str = ""
    asked: dict[str, Any] = {}
    message: int | None = None
    action: str | None = None


class _Object(NamedTuple):
    """An object in a result, with the name that it stands under."""

    fields: dict[str, Any]
    name: str
    parent: "_Object | None"


class _Place(NamedTuple):
    """Where a value occurs: in a field, as the key of a record, or in the call that fetched one."""

    holder: _Object
    key: str
    how: str
    result: _Result


def look_ups_of(card: Card) -> list[LookUp]:
    wanted = surest(_candidates(card), _MOST_IDENTIFIERS)
    results = list(_results(card)) if wanted else []
    if not (results or (wanted and card.conversation)):
        return []
    index = _Index({one.text for one in wanted}, results)
    said = {role: _said(card, role) for role in ("user", "system", "assistant")}
    run = card.action.run
    said["system"] += f" {run.id} {run.on_behalf_of} {as_text(run.metadata)}".lower()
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


def _results(card: Card) -> Iterator[_Result]:
    """Oldest first. An agent that sends no conversation still leaves its results in its run."""
    told = {message.text for message in card.conversation if message.role in _RESULT_ROLES}
    for other in card.run:
        ran = other.status is Status.SUCCEEDED and other.kind is Kind.CALL
        earlier = ran and other.result is not None and other.id < card.action.id
        if earlier and (text := as_text(other.result)) not in told:
            yield _Result(text, other.tool, other.arguments, action=other.id)
    calls: dict[str | None, ToolCall] = {}
    for at, message in enumerate(card.conversation):
        calls.update((call.id, call) for call in message.calls)
        if message.role in _RESULT_ROLES:
            call = calls.pop(message.answers, None) or ToolCall("", "", "")
            asked = next((one for one in data_in(call.arguments) if type(one) is dict), {})
            yield _Result(message.text, call.name, asked, at)


def _said(card: Card, role: str) -> str:
    return "\n".join(one.text for one in card.conversation if one.role == role).lower()


class _Index:
    """The places of the wanted values, from one walk over the results."""

    def __init__(self, wanted: set[str], results: list[_Result]) -> None:
        self._wanted = wanted
        self._places: dict[str, dict[tuple[str, ...], list[_Place]]] = defaultdict(dict)
        self._facts: dict[int, tuple[str | None, bool, set[str]]] = {}
        for result in results:
            asked = {name: str(v) for name, v in result.asked.items() if type(v) in (str, int)}
            may_hold = "\\" in result.text or any(text in result.text for text in wanted)
            if not may_hold and wanted.isdisjoint(asked.values()):
                continue
            tops = [top for value in data_in(result.text) for top in self._walk(value, result)]
            keys = [name for name in asked if is_key(name)] or list(asked)
            if len(tops) == len(keys) == 1 and asked[keys[0]] in wanted:
                self._add(asked[keys[0]], _Place(tops[0], keys[0], "asked", result))

    def _walk(
        self,
        value: Any,
        result: _Result,
        name: str = "",
        parent: _Object | None = None,
        depth: int = 0,
    ) -> list[_Object]:
        """Note each wanted value. The answer is the object that the value is, if it is one."""
        if depth > _DEEPEST:
            return []
        wanted = self._wanted
        if type(value) is list:
            inside = []
            for item in value:
                if type(item) in (dict, list):
                    inside += self._walk(item, result, name, parent, depth + 1)
                elif parent and type(item) in (str, int) and str(item) in wanted:
                    self._add(str(item), _Place(parent, name, "listed", result))
            return inside if len(value) == 1 else []
        if type(value) is str:
            # Results are sometimes encoded twice. Each reading counts for much, to bound the work.
            found = (self._walk(one, result, name, parent, depth + 9) for one in data_in(value))
            return [top for tops in found for top in tops]
        if type(value) is not dict:
            return []
        holder, inside = _Object(value, name, parent), []
        for key, item in value.items():
            if key in wanted:
                fields = item if type(item) is dict else {key: item}
                how = "key" if type(item) is dict else "entry"
                self._add(key, _Place(_Object(fields, name, holder), name, how, result))
            if type(item) in (dict, list):
                inside = self._walk(item, result, key, holder, depth + 1)
            elif type(item) in (str, int) and str(item) in wanted:
                self._add(str(item), _Place(holder, key, "field", result))
        if (text := wrapped_text(value)) is not None:
            return self._walk(text, result, name, parent, depth + 1)
        is_envelope = len(value) == 1 and not any(map(str.isdigit, next(iter(value))))
        return inside if is_envelope else [holder]

    def _add(self, text: str, place: _Place) -> None:
        # Many mentions of one sort must not push out the one record of another.
        sorts, sort = self._places[text], (place.how, place.key, place.holder.name)
        if sort in sorts or len(sorts) < _PLACES_KEPT:
            places = sorts.setdefault(sort, [])
            places.append(place)
            del places[:-_PLACES_KEPT]

    def best(self, one: Candidate, kinds: set[str]) -> tuple[Fit, _Place, dict[str, Any]] | None:
        """The most specific record, then the one that agrees with the call, then the latest.

        A write often answers with only an id and a status. That is an update to a fuller record.
        """
        is_short, ranked = _is_short(one), []
        for places in self._places.get(one.text, {}).values():
            for place in places:
                if fit := self._fit(one, place, kinds):
                    is_kind = is_short and not _stem(one.name).isdisjoint(self._kind(place))
                    same_name = is_short and one.name[-1:] == words(place.key)[-1:]
                    rank = is_kind, fit, same_name, self._agreement(one, place)
                    at, size = place.result.message, len(place.holder.fields)
                    latest = -1 if at is None else at, place.result.action or "", size
                    ranked.append((rank, latest, place))
        if not ranked:
            return None
        ranked.sort(key=lambda entry: entry[:2])
        top, _, last = ranked[-1]
        peers = [place for rank, _, place in ranked if rank == top and place.key == last.key]
        size = len(last.holder.fields)
        fuller = [place for place in peers if len(place.holder.fields) > 2 * size]
        if not fuller or size > _THIN:
            return top[1], last, {}
        return top[1], fuller[-1], _plain_fields(last.holder.fields) if last.how == "field" else {}

    def _fit(self, one: Candidate, place: _Place, kinds: set[str]) -> Fit | None:
        fit, key, stem = self._ownership(place), words(place.key), _stem(one.name)
        is_kind = not stem.isdisjoint(self._kind(place))
        if _is_short(one) and not is_kind:
            is_bare = place.how == "key" or (len(key) == 1 and is_key(place.key))
            is_another = not (kinds - stem).isdisjoint(self._kind(place))
            if one.doubt == "much" or is_another or not is_bare:
                return None
        if one.doubt == "none":
            return fit
        if place.how == "key":
            return fit if place.holder.parent and self._about(place.holder.parent)[1] else None
        names_it = place.how == "field" and fit is not Fit.MENTION
        if names_it or (one.doubt == "some" and place.how == "asked"):
            return fit
        return fit if one.doubt == "some" and is_key(" ".join(one.name)) else None

    def _ownership(self, place: _Place) -> Fit | None:
        """How sure it is that the object is the record of the value, and not of something else."""
        if place.how != "field" and place.how != "asked":
            return {"key": Fit.OWN, "entry": Fit.LIKELY, "listed": Fit.MENTION}[place.how]
        key, (first, is_map, _) = words(place.key), self._about(place.holder)
        above = place.holder.parent
        is_part = bool(
            above and (self._about(above)[0] or telling_fields.title_field(above.fields))
        )
        subject = words(place.holder.name)[-1:] + (() if is_part else words(place.result.tool))
        is_subject = not _stem(key).isdisjoint(subject)
        if place.how == "asked":
            is_other = first and is_key(place.key) and not _stem(words(first)) <= _stem(key)
            if is_map or is_other or (first and is_key(place.key) and not is_subject):
                return None
            return Fit.FETCHED if is_subject else Fit.LIKELY
        if len(place.holder.fields) == 1:
            return Fit.MENTION
        if (len(key) == 1 and key[0] in KEY_WORDS | _HANDLES) or key == ("full", "name"):
            return Fit.OWN
        is_first = place.key == first
        if is_key(place.key) and is_subject and (is_first or is_part):
            return Fit.OWN
        stands_alone = not is_part or telling_fields.title_field(place.holder.fields)
        return Fit.LIKELY if is_first and stands_alone else Fit.MENTION

    def _about(self, holder: _Object) -> tuple[str | None, bool, set[str]]:
        """The field that holds its own id, whether it only maps keys to records, and its ids."""
        fields = holder.fields
        if id(fields) not in self._facts:
            keys = [name for name, v in fields.items() if type(v) in (str, int) and is_key(name)]
            first = next((name for name in keys if len(words(name)) == 1), keys and keys[0])
            is_map = all(type(value) is dict for value in fields.values())
            ids = {str(fields[name]) for name in keys}
            self._facts[id(fields)] = first or None, is_map, ids
        return self._facts[id(fields)]

    def _kind(self, place: _Place) -> set[str]:
        """Every word that may say what kind of thing the value names."""
        fields = place.holder.fields
        declared = (fields.get(name) for name in ("object", "type", "kind"))
        names = [place.key, place.holder.name, *(text for text in declared if type(text) is str)]
        is_top = not (place.holder.parent and self._about(place.holder.parent)[0])
        if is_top and not _stem(words(place.key)) - _HANDLES:
            names.append(place.result.tool)
        return {word for name in names for word in words(name)}

    def _agreement(self, one: Candidate, place: _Place) -> int:
        """It counts for a record that it shares the call's other values, such as a date."""
        score, parent = 0, place.holder.parent
        for name, value in one.beside.items() if len(one.path) > 2 and len(one.beside) < 20 else ():
            if type(value) is str and value != one.text:
                given = place.holder.fields.get(name, place.result.asked.get(name))
                score += 0 if given is None else 2 if given == value else -2
        return score + bool(parent and not self._about(parent)[2].isdisjoint(self._wanted))


def _stem(name: tuple[str, ...]) -> set[str]:
    return set(name) - KEY_WORDS


def _is_short(one: Candidate) -> bool:
    return one.text.isdigit() and len(one.text) < _DISTINCT


def _plain_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if len(as_text(value)) < _LINE_REACH}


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


def _record(place: _Place, trimmed: _Trimmer) -> dict[str, Any]:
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
    one: Candidate, card: Card, results: list[_Result], said: dict[str, str]
) -> LookUp | None:
    """For a value that no record has: the line of a result, or else who gave it."""
    is_number = one.text.isdigit()
    if one.doubt == "much" or (one.doubt == "some" and one.text.isalpha()):
        return None
    core = re.escape(bare := one.text.lstrip("#") or one.text)
    # The value comes first, because only then does the search skip quickly to it.
    alone = rf"{core}(?<![\w-]{core})(?![\w-]|\.\d)" + (rf"(?<![.$€£]{core})" * is_number)
    exact, is_short = re.compile(alone), _is_short(one)
    is_unclear = False
    for result in reversed(results):
        is_data = result.text.startswith(("{", '["', "[{"))
        if bare not in result.text or (is_data and (is_short or one.doubt != "none")):
            continue
        # What sayso tells a model about a call repeats that call's arguments.
        if (match := exact.search(result.text)) and not ACTION_ID.search(result.text):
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
    # People type ids in any case.
    loose = re.compile(rf"{core.lower()}(?<![^\W_]{core.lower()})(?![^\W_])")
    for source, text in ((Source.USER, said["user"]), (Source.APPLICATION, said["system"])):
        if loose.search(text):
            return LookUp(one.path, one.text, source) if one.doubt == "none" else None
    has_start = not any(m.role == "system" and m.text.startswith(CUT) for m in card.conversation)
    is_whole = has_start and any(m.role in ("user", *_RESULT_ROLES) for m in card.conversation)
    # A number may be a page or a line. It names a thing if the tools number things that way.
    is_numbered = one.name[-1:] == ("number",) and is_number and _numbers(one, results)
    if is_whole and not is_unclear and (one.doubt == "none" or is_numbered):
        return LookUp(one.path, one.text, Source.NOWHERE)
    return None


def _numbers(one: Candidate, results: list[_Result]) -> bool:
    stem = _stem(one.name)
    return any('number"' in r.text and not stem.isdisjoint(words(r.tool)) for r in results)


def _line(text: str, match: re.Match[str]) -> str:
    start, end = max(match.start() - _LINE_REACH, 0), match.end() + _LINE_REACH
    before, after = text[start : match.start()], text[match.end() : end]
    lead = "…" if start and "\n" not in before else ""
    tail = "…" if end < len(text) and "\n" not in after else ""
    return (lead + before.rpartition("\n")[2] + match[0] + after.partition("\n")[0] + tail).strip()
