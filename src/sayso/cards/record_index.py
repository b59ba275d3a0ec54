"""Where values occur in the results of tools, and which place is the record of each."""

from collections import defaultdict
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from sayso.cards import telling_fields
from sayso.cards.identifiers import KEY_WORDS, Candidate, is_key, words
from sayso.cards.tool_results import data_in, unnamed_row, unwrapped, with_named_rows, wrapped_text
from sayso.core.results import as_text

_PLACES_KEPT = 50
_DEEPEST = 24
_LONGEST_UPDATE = 160
# A number that is shorter than this can be the id of several kinds of thing.
_DISTINCT = 5
_THIN = 4
_HANDLES = frozenset({"name", "login", "username", "slug", "handle", "email", "path", "code"})


class Fit(IntEnum):
    MENTION = 1  # A record of something else refers to it.
    LIKELY = 2
    FETCHED = 3  # It was asked for by the identifier, and does not repeat it.
    OWN = 4


class Result(NamedTuple):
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


class Place(NamedTuple):
    """Where a value occurs: in a field, as the key of a record, or in the call that fetched one."""

    holder: _Object
    key: str
    how: Literal["field", "listed", "key", "entry", "asked"]
    """`key` is a record's key in a map, and `entry` is the key of a plain value."""
    result: Result


class RecordIndex:
    """The places of the wanted values, from one walk over the results."""

    def __init__(self, wanted: set[str], results: list[Result]) -> None:
        self._wanted = wanted
        self._places: dict[str, dict[tuple[str, ...], list[Place]]] = defaultdict(dict)
        self._subjects = {word for result in results for word in words(result.tool)[-1:]}
        self._facts: dict[int, tuple[str | None, bool]] = {}
        for result in results:
            asked = {name: str(v) for name, v in result.asked.items() if type(v) in (str, int)}
            may_hold = "\\" in result.text or any(text in result.text for text in wanted)
            if not may_hold and wanted.isdisjoint(asked.values()):
                continue
            tops = [top for value in data_in(result.text) for top in self._walk(value, result)]
            keys = [name for name in asked if is_key(name)] or list(asked)
            if len(tops) == len(keys) == 1 and asked[keys[0]] in wanted:
                self._add(asked[keys[0]], Place(tops[0], keys[0], "asked", result))

    def _walk(
        self,
        value: Any,
        result: Result,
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
                    row = unnamed_row(item) if type(item) is list else None
                    inside += self._walk(row or item, result, name, parent, depth + 1)
                elif parent and type(item) in (str, int) and str(item) in wanted:
                    self._add(str(item), Place(parent, name, "listed", result))
            return inside if len(value) == 1 else []
        if type(value) is str:
            # Results are sometimes encoded twice. Each reading counts for much, to bound the work.
            found = (self._walk(one, result, name, parent, depth + 9) for one in data_in(value))
            return [top for tops in found for top in tops]
        if type(value) is not dict:
            return []
        if (content := unwrapped(value)) is not value:
            return self._walk(content, result, name, parent, depth + 1)
        value = with_named_rows(value)
        holder, inside = _Object(value, name, parent), []
        for key, item in value.items():
            if key in wanted:
                is_record = type(item) is dict
                keyed = _Object(item if is_record else {key: item}, name, holder)
                self._add(key, Place(keyed, name, "key" if is_record else "entry", result))
            if type(item) in (dict, list):
                inside = self._walk(item, result, key, holder, depth + 1)
            elif type(item) in (str, int) and str(item) in wanted:
                self._add(str(item), Place(holder, key, "field", result))
        if (text := wrapped_text(value)) is not None:
            return self._walk(text, result, name, parent, depth + 1)
        is_envelope = len(value) == 1 and not any(map(str.isdigit, next(iter(value))))
        return inside if is_envelope else [holder]

    def _add(self, text: str, place: Place) -> None:
        # Many mentions of one sort must not push out the one record of another.
        sorts, sort = self._places[text], (place.how, place.key, place.holder.name)
        if sort in sorts or len(sorts) < _PLACES_KEPT:
            places = sorts.setdefault(sort, [])
            places.append(place)
            del places[:-_PLACES_KEPT]

    def best(self, one: Candidate, kinds: set[str]) -> tuple[Fit, Place, dict[str, Any]] | None:
        """The most specific record, then the one that agrees with the call, then the latest.

        A write often answers with only an id and a status. That is an update to a fuller record.
        """
        is_short, ranked = is_small_number(one), []
        for places in self._places.get(one.text, {}).values():
            for place in places:
                if fit := self._fit(one, place, kinds):
                    is_kind = is_short and not stem_of(one.name).isdisjoint(self._kind(place))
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

    def is_guess(self, one: Candidate, place: Place) -> bool:
        """Whether only a small number ties them, so that it may be a thing of another kind."""
        return is_small_number(one) and stem_of(one.name).isdisjoint(self._kind(place))

    def _fit(self, one: Candidate, place: Place, kinds: set[str]) -> Fit | None:
        fit, key, stem = self._ownership(place), words(place.key), stem_of(one.name)
        is_kind = not stem.isdisjoint(self._kind(place))
        if is_small_number(one) and not is_kind:
            is_bare = place.how == "key" or (len(key) == 1 and is_key(place.key))
            is_another = not (kinds - stem).isdisjoint(self._kind(place))
            if one.doubt == "much" or is_another or not is_bare:
                return None
            if not stem.isdisjoint(self._subjects) and one.doubt == "none":
                return Fit.MENTION  # A tool for things of its kind was called, and this is another.
        if one.doubt == "none":
            return fit
        if place.how == "key":
            return fit if place.holder.parent and self._about(place.holder.parent)[1] else None
        names_it = place.how == "field" and fit is not Fit.MENTION
        if names_it or (one.doubt == "some" and place.how == "asked"):
            return fit
        return fit if one.doubt == "some" and is_key(" ".join(one.name)) else None

    def _ownership(self, place: Place) -> Fit | None:
        """How sure it is that the object is the record of the value, and not of something else."""
        if place.how != "field" and place.how != "asked":
            return {"key": Fit.OWN, "entry": Fit.LIKELY, "listed": Fit.MENTION}[place.how]
        key, (first, is_map) = words(place.key), self._about(place.holder)
        above = place.holder.parent
        is_part = bool(
            above and (self._about(above)[0] or telling_fields.title_field(above.fields))
        )
        subject = words(place.holder.name)[-1:] + (() if is_part else words(place.result.tool))
        is_subject = not stem_of(key).isdisjoint(subject)
        if place.how == "asked":
            is_other = first and is_key(place.key) and not stem_of(words(first)) <= stem_of(key)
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

    def _about(self, holder: _Object) -> tuple[str | None, bool]:
        """The field that holds its own id, and whether it only maps keys to records."""
        fields = holder.fields
        if id(fields) not in self._facts:
            keys = [name for name, v in fields.items() if type(v) in (str, int) and is_key(name)]
            first = next((name for name in keys if len(words(name)) == 1), keys and keys[0])
            is_map = all(type(value) is dict for value in fields.values())
            self._facts[id(fields)] = first or None, is_map
        return self._facts[id(fields)]

    def _kind(self, place: Place) -> set[str]:
        """Every word that may say what kind of thing the value names."""
        fields = place.holder.fields
        declared = (fields.get(name) for name in ("object", "type", "kind"))
        names = [place.key, place.holder.name, *(text for text in declared if type(text) is str)]
        is_top = not (place.holder.parent and self._about(place.holder.parent)[0])
        if is_top and not stem_of(words(place.key)) - _HANDLES:
            names.append(place.result.tool)
        return {word for name in names for word in words(name)}

    def _agreement(self, one: Candidate, place: Place) -> int:
        """It counts for a record that it shares the call's other values, such as a date."""
        score, parent = 0, place.holder.parent
        for name, value in one.beside.items() if len(one.path) > 2 and len(one.beside) < 20 else ():
            if type(value) is str and value != one.text:
                given = place.holder.fields.get(name, place.result.asked.get(name))
                score += 0 if given is None else 2 if given == value else -2
        # An item that is returned is the one in the call's own order, at the price that was paid.
        own_id = parent and (name := self._about(parent)[0] or "") and str(parent.fields[name])
        return score + (own_id in self._wanted)


def stem_of(name: tuple[str, ...]) -> set[str]:
    return set(name) - KEY_WORDS


def is_small_number(one: Candidate) -> bool:
    return one.text.isdigit() and len(one.text) < _DISTINCT


def _plain_fields(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if len(as_text(value)) < _LONGEST_UPDATE}
