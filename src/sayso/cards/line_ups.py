"""Set what a call gives beside what the agent looked up, so that the difference shows."""

from collections import defaultdict
from itertools import combinations, islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from sayso.cards import telling_fields
from sayso.cards.card import Card, LookUp, Source
from sayso.cards.identifiers import KEY_WORDS, is_key, words
from sayso.cards.shown_values import Field, argument_fields, labels, shown

_MOST_ROWS = 8
_MOST_ARGUMENTS = 30
_STARTS = frozenset({"old", "from", "source", "current"})
_DIRECTIONS = _STARTS | {"new", "to", "target", "destination", "replacement"}


class Pair(NamedTuple):
    old: LookUp
    new: LookUp
    changed: list[tuple[str, str, str]]
    """The label and the two values of each field that differs."""
    more: int
    """How many other fields differ."""
    same: list[tuple[str, str]]


class LineUp(NamedTuple):
    """Two arguments that name things of one kind, such as items and their replacements."""

    names: tuple[str, str]
    labels: tuple[str, str]
    pairs: list[Pair]


def line_up(card: Card) -> LineUp | None:
    action = card.action
    found: dict[str, list[LookUp]] = defaultdict(list)
    for one in card.look_ups:
        if one.source is Source.RECORD and all(type(step) is int for step in one.path[1:2]):
            found[str(one.path[0])].append(one)
    # The line-up takes the place of both arguments, so it has to show all of each.
    whole = [
        name
        for name, ones in islice(found.items(), _MOST_ARGUMENTS)
        if [one.identifier for one in ones] == _texts(action.arguments[name])
        and action.as_proposed.get(name) == action.arguments[name]
    ]
    for first, second in combinations(whole, 2):
        a, b = set(words(first)), set(words(second))
        if len(a - b) > 1 or len(b - a) > 1 or len(found[first]) != len(found[second]):
            continue
        if b < a or not _STARTS.isdisjoint(b - a):
            first, second = second, first
        both = list(zip(found[first], found[second], strict=True))
        # That both names end in "id" does not make a patient and a doctor things of one kind.
        is_one_kind = (a & b) - KEY_WORDS or (a ^ b) <= _DIRECTIONS
        if is_one_kind and all(_are_alike(*pair) for pair in both):
            named = labels([first, second])
            pairs = [_pair(*pair) for pair in both]
            return LineUp((first, second), (named[first], named[second]), pairs)
    return None


def _texts(value: Any) -> list[str]:
    return [str(item) for item in (value if type(value) is list else [value])]


def _are_alike(old: LookUp, new: LookUp) -> bool:
    was, now = set(old.record or ()), set(new.record or ())
    return 3 * len(was & now) >= 2 * max(min(len(was), len(now)), 3) or was == now


def _pair(old: LookUp, new: LookUp) -> Pair:
    was, now = (_comparable(one) for one in (old, new))
    paths = list(was | now)
    names = telling_fields.names_of(paths, was | now)
    told = {name for one in (old, new) for name, _ in one.facts}
    differing = [path for path in paths if was.get(path) != now.get(path)]
    kept = sorted(differing, key=lambda path: names[path] not in told)[:_MOST_ROWS]
    brief = telling_fields.brief
    changed = [
        (names[path], *(brief(side[path]) if path in side else "" for side in (was, now)))
        for path in sorted(kept, key=lambda path: (path not in was, -len(path)))
    ]
    same = [(names[p], brief(was[p])) for p in paths if p not in differing and names[p] in told]
    return Pair(old, new, changed, len(differing) - len(kept), same)  # type: ignore[arg-type]


def _comparable(one: LookUp) -> telling_fields.Fields:
    record = one.record or {}
    title = telling_fields.title_field(record)
    return {
        path: value
        for path, value in telling_fields.flattened(record).items()
        if path[0] != title and not is_key(path[-1]) and value not in (None, "", [])
    }


def call_fields(card: Card) -> list[Field]:
    """The arguments with their look-ups, and with the values that they would replace."""
    fields = argument_fields(card.action, card.tool.schema, card.look_ups)
    present = on_record(card)
    return [
        replace(field, on_record=shown(present[field.name])) if field.name in present else field
        for field in fields
    ]


def on_record(card: Card) -> dict[str, Any]:
    """The differing values that the call's main record has under the names of its arguments."""
    arguments = card.action.arguments
    subjects = [one for one in card.look_ups if one.source is Source.RECORD and not one.path[1:]]
    named = {one.path[0] for one in card.look_ups if len(one.path) == 1}
    best: dict[str, Any] = {}
    for one in subjects[:_MOST_ARGUMENTS]:
        record = one.record or {}
        by_name: dict[str, list[Any]] = defaultdict(list)
        for path, value in telling_fields.flattened(record, 2).items():
            by_name[path[-1]].append(value)
        # A field of the record itself counts before one of the same name inside it.
        values = {name: found[0] for name, found in by_name.items() if len(found) == 1} | record
        shared = {name: values[name] for name in arguments if name in values and name not in named}
        best = shared if len(shared) > len(best) else best
    alike = {name: _like(value, arguments[name]) for name, value in best.items()}
    return {
        name: value
        for name, value in alike.items()
        if shown(value) != shown(arguments[name])
        and all(isinstance(value, t) == isinstance(arguments[name], t) for t in (list, dict))
    }


def _like(value: Any, given: Any) -> Any:
    """Only those parts of a recorded value that the given one has."""
    if type(value) is dict and type(given) is dict:
        return {name: value[name] for name in given if name in value} or value
    if type(value) is list and type(given) is list and given:
        return [_like(item, given[0]) for item in value]
    return value
