"""Keep the values of `secret` arguments out of all that is stored or shown."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus

from sayso.core.action import Arguments, Marks
from sayso.core.as_sent import sent

MASK = "[secret]"
VERBATIM = "sayso/verbatim"
# Shorter values are masked only where they stand alone, or they would shred ordinary words.
_SHORT = 4
# A value that is shorter than this can occur by chance in the base64 of an image or a file.
_BY_CHANCE = 8
_MEDIA_TYPES = ("media_type", "mime_type", "mimeType", "format")
_ATTACHMENT = re.compile(r"(data:[^,\s]*;base64,)?[A-Za-z0-9+/]{64,}=*")


def split(arguments: Arguments, names: tuple[str, ...]) -> tuple[Arguments, Arguments]:
    """The arguments as they may be shown, and the secret ones."""
    hidden = names and {name: arguments[name] for name in names if arguments.get(name) is not None}
    if not hidden:
        return arguments, {}
    # A secret repeated inside another argument is hidden there too, and restored for the tool.
    scrubber = Scrubber(hidden.values())
    shown = {name: MASK if name in hidden else scrubber.strings(v) for name, v in arguments.items()}
    return shown, {name: v for name, v in arguments.items() if name in hidden or shown[name] != v}


def split_marks(arguments: Arguments, marks: Marks, names: tuple[str, ...]) -> tuple[Marks, Marks]:
    """The marks that may be shown, and those that could hold a secret as it was sent."""
    if not (names and marks):
        return marks, {}
    scrubber = Scrubber(values_of(arguments, marks, names))
    hidden = {
        name: mark
        for name, mark in marks.items()
        # An argument that the tool ignores may be a secret under a misspelt name.
        if not isinstance(mark, str)
        and (name in names or name not in arguments or scrubber.value(mark) != mark)
    }
    return {name: mark for name, mark in marks.items() if name not in hidden}, hidden


def values_of(arguments: Arguments, marks: Marks, names: Iterable[str]) -> list[Any]:
    """The secrets, both as the tool reads them and as they were sent."""
    return [
        form for n in names for form in (arguments.get(n), sent(arguments.get(n), marks.get(n)))
    ]


class Scrubber:
    """Replaces the given values, also in their escaped forms."""

    def __init__(self, values: Iterable[Any] = ()) -> None:
        self._forms: set[str] = set()
        self._lengths: frozenset[int] = frozenset()
        if values:
            self.add(values)

    def add(self, values: Iterable[Any]) -> None:
        if forms := {form for leaf in _leaves(list(values)) for form in _forms(leaf)}:
            self._lengths |= set(map(len, forms))
            self._forms |= forms

    def __len__(self) -> int:
        return len(self._forms)

    def __iter__(self) -> Iterator[str]:
        return iter(self._forms)

    def text(self, text: str) -> str:
        found = self._forms and self._found_in(text)
        return _pattern(found).sub(MASK, text) if found else text

    def _found_in(self, text: str) -> set[str]:
        """Search from the smaller side, so that a long run's many secrets do not slow each call."""
        lengths = [length for length in self._lengths if length <= len(text)]
        if len(self._forms) <= len(text) * len(lengths):
            # Another thread may add to the set meanwhile.
            return {form for form in tuple(self._forms) if form in text}
        parts = (text[at : at + n] for n in lengths for at in range(len(text) - n + 1))
        return {part for part in parts if part in self._forms}

    def strings(self, value: Any) -> Any:
        return self._walk(value, numbers=False)

    def checkpoint(self, state: Any) -> Any:
        """Mask all but the `VERBATIM` entry, in whose ids and base64 a PIN can occur by chance."""
        if not (isinstance(state, dict) and VERBATIM in state):
            return self.strings(state)
        return {k: v if k == VERBATIM else self.strings(v) for k, v in state.items()}

    def value(self, value: Any) -> Any:
        return self._walk(value, numbers=True) if self._forms else value

    def _walk(self, value: Any, *, numbers: bool) -> Any:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            spared = {k for k in value if numbers and self._is_attachment(value, k)}
            return {
                self.text(k): v if k in spared else self._walk(v, numbers=numbers)
                for k, v in value.items()
            }
        if isinstance(value, list):
            return [self._walk(item, numbers=numbers) for item in value]
        if numbers and type(value) in (int, float) and self.text(str(value)) != str(value):
            return MASK
        return value

    def _is_attachment(self, holder: dict[str, Any], key: str) -> bool:
        """Whether a field is a file that holds no long secret. Masking a PIN would corrupt it."""
        text = holder[key]
        found = isinstance(text, str) and _ATTACHMENT.fullmatch(text)
        is_typed = key == "data" and not holder.keys().isdisjoint(_MEDIA_TYPES)
        if not (found and (found[1] or is_typed or key == "file_data")):
            return False
        return all(len(secret) < _BY_CHANCE for secret in self._found_in(text))


def texts_in(value: Any) -> Iterator[str]:
    """The strings of some JSON, with the keys of its objects."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from texts_in(item)


def _pattern(forms: set[str]) -> re.Pattern[str]:
    patterns = [
        re.escape(form) if len(form) >= _SHORT else rf"(?<!\w){re.escape(form)}(?!\w)"
        for form in sorted(forms, key=len, reverse=True)
    ]
    return re.compile("|".join([re.escape(MASK), *patterns]))


def _leaves(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _leaves(item)
    elif isinstance(value, float) and value.is_integer():
        yield str(int(value))
    elif value is not None and not isinstance(value, bool) and str(value).strip():
        yield str(value)


def _forms(secret: str) -> set[str]:
    raw = secret.encode(errors="backslashreplace")
    escaped = {json.dumps(secret, ensure_ascii=ascii)[1:-1] for ascii in (True, False)}
    return {secret, repr(secret)[1:-1], quote(raw, safe=""), quote_plus(raw), *escaped}


NO_SECRETS = Scrubber()
