"""The few fields of a record that tell a person which thing it is."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from sayso.cards.identifiers import Candidate, is_key, words
from sayso.core.sentence import spoken_value
from sayso.core.text import label, one_line

Fields = dict[tuple[str, ...], Any]
_TITLES = (
    *("title", "subject", "summary", "full_name", "display_name", "displayName", "name"),
    *("Name", "NAME", "Title", "Subject", "label", "login", "description"),
    *("NAMES", "COMMAND", "CMD"),
)
_NAMES = frozenset({"name", "Name", "display_name", "displayName"})
_STATES = frozenset({"statu", "state", "phase", "stage"})
_TERM = re.compile(r"[^\W_]+(?:[.:-]\d+)*")
_FIELDS_READ = 200
_ROOM = 125
_MOST = 7
_ENOUGH = 2
_LONGEST = 48


def terms(text: str) -> set[str]:
    """The words and numbers by which a value is recognised in what someone said."""
    return set(_TERM.findall(text.lower().replace(",", "")))


def title_field(record: dict[str, Any]) -> str | None:
    return next((name for name in _TITLES if _as_title(record.get(name))), None)


def _as_title(value: Any) -> str:
    """A name may come in parts, such as a first and a last one."""
    parts = list(islice(value.values(), 5)) if type(value) is dict else [value]
    return " ".join(parts) if len(parts) < 5 and all(type(p) is str for p in parts) else ""


def flattened(record: dict[str, Any], depth: int = 3) -> Fields:
    """The values by their paths, with nested objects opened and lists left whole."""

    def walk(fields: dict[str, Any], path: tuple[str, ...]) -> Iterator[tuple[Any, Any]]:
        for name, value in fields.items():
            if type(value) is not dict:
                yield (*path, name), value
            elif len(path) + 1 < depth and not _is_collection(value):
                yield from walk(value, (*path, name))

    return dict(islice(walk(record, ()), _FIELDS_READ))


def _is_collection(value: dict[str, Any]) -> bool:
    """Whether it holds other records under their ids."""
    return all(
        type(item) is dict and any(map(str.isdigit, key)) for key, item in islice(value.items(), 5)
    )


def names_of(paths: list[tuple[str, ...]], record: Fields) -> dict[tuple[str, ...], str]:
    """A short label for each path. A bare number needs the name above it too, to mean anything."""
    last = [_subject(path)[-1] for path in paths]
    names = {}
    for path in paths:
        steps = _subject(path)
        # The state of a part, such as a server's monitoring, is not the state of the whole.
        is_of_part = steps[1:] and _is_state(steps) and not _is_state(steps[:-1])
        is_vague = is_of_part or last.count(steps[-1]) > 1 or type(record.get(path)) in (int, float)
        names[path] = one_line(label(" ".join(steps[-2 if is_vague else -1 :])).lower(), 40)
    return names


def _subject(path: tuple[str, ...]) -> tuple[str, ...]:
    """In {"status": {"name": "Done"}}, the name is the status."""
    return path[:-1] if path[1:] and path[-1] in _NAMES else path


def brief(value: Any) -> str:
    """A value in a few words. A list of records is given by their names."""
    if type(value) is list:
        shown = [name for item in value[:3] if (name := _name_of(item))]
        if not shown:
            return f"({len(value)})"
        return ", ".join(shown) + (f" +{more}" if (more := len(value) - len(shown)) else "")
    return one_line(spoken_value(value, 2 * _LONGEST), 2 * _LONGEST)


def _name_of(item: Any) -> str:
    if _is_tag(item):
        return one_line("=".join(map(str, item.values())), _LONGEST)
    if type(item) is dict:
        if name := title_field(item) or next((n for n in item if is_key(n) or n == "email"), None):
            item = _as_title(item[name]) or item[name]
        else:
            item = " ".join(islice((v for v in item.values() if type(v) is str), 2))
    return one_line(str(item), 30) if type(item) in (str, int, float) else ""


def _is_tag(item: Any) -> bool:
    return type(item) is dict and [name.lower() for name in islice(item, 3)] == ["key", "value"]


class Describer:
    """Prefers a record's state, the fields that the call names, and values that were spoken of."""

    def __init__(self, arguments: dict[str, Any], spoken: set[str]) -> None:
        self._values = {value for value in arguments.values() if type(value) is str}
        self._spoken = spoken

    def describe(self, record: dict[str, Any], of: Candidate) -> tuple[str, list[tuple[str, str]]]:
        """The record's title, and its telling fields as labels with their values."""
        name = title_field(record)
        title = one_line(_as_title(record[name]), 100) if name else ""
        fields = {
            path: value
            for path, value in flattened(record).items()
            # What the call itself gives is on the card already.
            if path[0] != name
            and _tells(path, value, of.text)
            and (of.beside.get(path[-1]) != value or type(value) in (int, float))
        }
        texts = {path: brief(value) for path, value in fields.items()}
        # Of prices by class, say, only the class that the call names is of interest.
        chosen = {path[:-1] for path in fields if path[1:] and path[-1] in self._values}
        # A record that says enough of itself is not described by its parts, such as an address.
        is_told = sum(len(path) == 1 for path in fields) > _ENOUGH
        worth = {
            path: self._worth(path, value, texts[path]) - 3 * (path[-1] in of.beside)
            for path, value in fields.items()
            if len(path) == 1
            or path[-1] in self._values
            or (_is_state(path) and len(texts[path]) > 2)
            or not (is_told or path[:-1] in chosen)
        }
        room, kept = _ROOM, set[tuple[str, ...]]()
        for path in sorted(worth, key=lambda path: -worth[path]):
            if len(kept) < _MOST and (size := min(len(path[-1]), 10) + len(texts[path])) <= room:
                room -= size
                kept.add(path)
        labels = names_of([path for path in fields if path in kept], fields)
        facts = [(text, texts[path]) for path, text in labels.items()]
        if not (title or facts):
            rest = (pair for pair in record.items() if str(pair[1])[:200] != of.text)
            facts = [(one_line(key, 60), brief(value)) for key, value in islice(rest, 3)]
        return "" if title == of.text else title, facts

    def _worth(self, path: tuple[str, ...], value: Any, text: str) -> float:
        worth = -1.2 * len(path) + 3 * (path[-1] in self._values)
        worth += 4 * (_is_state(path) and len(text) > 2)
        if type(value) is list:
            is_named = _is_tag(value[0]) or (type(value[0]) is dict and title_field(value[0]))
            worth += 1 if is_named else -1.5
        if type(value) is not bool and len(text) > 2 and (said := terms(text)):
            worth += 1.5 * len(said & self._spoken) / len(said)
        # Most of an API's many flags and counts are off or zero.
        return worth - (not value)


def _is_state(path: tuple[str, ...]) -> bool:
    return not _STATES.isdisjoint(words(_subject(path)[-1])[-1:])


def _tells(path: tuple[str, ...], value: Any, identifier: str) -> bool:
    if value in (None, "", []) or is_key(path[-1]) or str(value) == identifier:
        return False
    if type(value) is str:
        is_prefix = len(value) > 3 and identifier.startswith(value)
        return len(value) <= _LONGEST and "://" not in value and not is_prefix
    return type(value) is not list or bool(_name_of(value[0]))
