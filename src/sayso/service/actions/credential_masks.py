"""Mask the credentials that Kingfisher's rules recognise, for a host's tools, which declare none.

The rules only scan. Nothing here asks a provider whether a credential works.
"""

import re
import threading
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, Any

from sayso.core import secrets
from sayso.core.action import Arguments
from sayso.core.secrets import MASK, Scrubber
from sayso.core.tools import Runner, ToolSpec

if TYPE_CHECKING:
    from kingfisher_sdk import Scanner

Span = tuple[int, int]
# One rule takes quadratic time on unfinished keys, so it is given a window at a time. Windows
# overlap by the length of the longest credential.
_STEP, _OVERLAP = 32 * 1024, 16 * 1024
_SHORTEST = 8
_KEY_CONTEXT = 64
_REPEATS_MASKED = 100
_URL = re.compile(rb"[\w+.-]+://(?:([^/]*)@)?[^/]*(.*)", re.DOTALL)
# A model could dress a command up as a credential, so what a shell acts on always stays in sight.
_WORD = re.compile(rb"""[^\s'"`$\\;|&<>(){}]+""")
_CODE = re.compile(rb"[\s`]|\$[({]")
_LONG_WORD = re.compile(rb"[\w+/=-]{16,}")
_loading = threading.Lock()


class Masks(Scrubber):
    """Also masks the long credentials of a call where they recur without what gave them away.

    It is false, since earlier messages were masked when they came and need no rewriting.
    """

    def __init__(self, arguments: Arguments | None = None) -> None:
        found: list[str] = []
        masked(arguments, found=found)
        long = [word for word in found if _LONG_WORD.match(word.encode())]
        super().__init__()
        self._repeats = Scrubber(long[:_REPEATS_MASKED])

    def text(self, text: str) -> str:
        return self._repeats.text(masked(text))

    def value(self, value: Any) -> Any:
        return self._repeats.value(masked(value))


def applies(spec: ToolSpec) -> bool:
    return spec.runner is Runner.HOST and not spec.secret


def split(spec: ToolSpec, arguments: Arguments) -> tuple[Arguments, Arguments]:
    """The arguments as they may be shown, and those that hold a secret."""
    if not applies(spec):
        return secrets.split(arguments, spec.secret)
    shown = masked(arguments)
    return shown, {name: value for name, value in arguments.items() if shown[name] != value}


def masked(value: Any, key: str = "", found: list[str] | None = None) -> Any:
    """A copy of some JSON. Some rules know a credential only by the `key` that it stands under."""
    if isinstance(value, dict):
        return {name: masked(item, name, found) for name, item in value.items()}
    if isinstance(value, list):
        return [masked(item, key, found) for item in value]
    if not isinstance(value, str) or len(value) < _SHORTEST:
        return value
    label = f"{key[-_KEY_CONTEXT:]}= ".encode(errors="replace")
    data, done, parts = label + value.encode(errors="backslashreplace"), len(label), list[bytes]()
    for start, end in sorted(_spans(data)):
        if end > done:
            if start > done or not parts:
                parts += [data[done:start], MASK.encode()]
            if found is not None:
                found.append(data[start:end].decode(errors="ignore"))
            done = end
    return b"".join([*parts, data[done:]]).decode(errors="replace") if parts else value


def _spans(data: bytes) -> Iterator[Span]:
    scan = scanner().scan
    # The scanner would take text with many NULs for UTF-16, and count its offsets otherwise.
    data = data.replace(b"\0", b" ")
    for at in range(0, max(len(data) - _OVERLAP, 1), _STEP):
        for finding in scan(data[at : at + _STEP + _OVERLAP]):
            place = finding.location
            start, end = at + place["start_offset"], at + place["end_offset"]
            if url := _URL.match(data, start, end):
                # A reviewer has to see where a call goes.
                start, end = url.span(1 if url[1] else 2)
            words = _LONG_WORD if _CODE.search(data, start, end) else _WORD
            yield from (word.span() for word in words.finditer(data, start, end))


def scanner() -> "Scanner":
    """Its rules take seconds to compile the first time on a machine, and half of one after that."""
    with _loading:
        return _scanner()


@cache
def _scanner() -> "Scanner":
    from kingfisher_sdk import Scanner

    return Scanner(base64=False)
