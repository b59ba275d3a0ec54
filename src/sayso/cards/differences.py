"""What changed between two texts, by line and by word.

`difflib` can take cubic time, and a model writes these texts. So parts are matched only where they
are unique, as in a patience diff.
"""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Literal, NamedTuple

from sayso.core.text import visible

Mark = Literal["same", "added", "removed", "heading"]
_HUNK = re.compile(r"@@ -\d+(?:,(\d{1,9}))? \+\d+(?:,(\d{1,9}))? @@")
_WORD = re.compile(r"\w+|[^\S\n]+|.", re.DOTALL)
_SIGNS = {"added": "+ ", "removed": "- ", "same": "  "}
_PASSES = 4
_CONTEXT = 3


class Line(NamedTuple):
    mark: Mark
    sign: str
    pieces: list[tuple[str, bool]]
    """Its text, and for each piece whether that is what changed."""

    @property
    def text(self) -> str:
        return "".join(text for text, _ in self.pieces)


def of_patch(diff: str) -> list[Line]:
    """Each line of a unified diff, whole, with what kind of line it is."""
    lines = []
    # Inside a hunk, "--- x" is the removal of "-- x" and not a file's name.
    left = 0
    for line in visible(diff).removesuffix("\n").split("\n"):
        mark: Mark = "added" if line[:1] == "+" else "removed" if line[:1] == "-" else "same"
        if hunk := _HUNK.match(line):
            mark, left = "heading", int(hunk[1] or 1) + int(hunk[2] or 1)
        elif left <= 0 and line.startswith(("--- ", "+++ ")):
            mark = "heading"
        elif not line.startswith("\\"):
            left -= 2 if mark == "same" else 1
        lines.append(Line(mark, "", [(line, False)]))
    return lines


def hunks(old: list[str], new: list[str]) -> Iterator[str]:
    """The body of a unified diff, from lines that have their endings."""
    lines = [
        sign + line
        for stretch in _stretches(old, new)
        for sign, side in zip(" -+", stretch, strict=True)
        for line in side
    ]
    changed = (at for at, line in enumerate(lines) if line[0] != " ")
    shown = {near for at in changed for near in range(at - _CONTEXT, at + _CONTEXT + 1)}
    old_before = new_before = 0
    for is_shown, places in groupby(range(len(lines)), shown.__contains__):
        run = [lines[at] for at in places]
        was, now = (sum(line[0] != other for line in run) for other in "+-")
        if is_shown:
            yield f"@@ -{_range(old_before, was)} +{_range(new_before, now)} @@\n"
            yield from run
        old_before, new_before = old_before + was, new_before + now


def _range(before: int, length: int) -> str:
    """An empty range is named after the line before it."""
    start = before + 1 if length else before
    return f"{start}" if length == 1 else f"{start},{length}"


def between(old: str, new: str) -> list[Line]:
    """Every line of both texts. Within lines that replace others, the changed words are marked."""
    # `visible` takes a carriage return for part of a line's end, but here it may be the change.
    was, now = (
        visible(text.replace("\r", "⟨U+000D⟩")).split("\n") if text else [] for text in (old, new)
    )
    lines: list[Line] = []
    for same, removed, added in _stretches(was, now):
        lines += (Line("same", _SIGNS["same"], [(line, False)]) for line in same)
        before, after = (_WORD.findall("\n".join(side)) for side in (removed, added))
        words = list(_stretches(before, after))
        # Marks would be noise in lines that have little in common.
        shared = sum(len(word.strip()) for same, *_ in words for word in same)
        is_alike = shared * 5 > min(len("".join(removed)), len("".join(added))) > 0
        if removed:
            lines += _lines("removed", [(same, gone) for same, gone, _ in words], is_alike)
        if added:
            lines += _lines("added", [(same, come) for same, _, come in words], is_alike)
    return lines


def _lines(mark: Mark, stretches: list[tuple[list[str], list[str]]], marked: bool) -> list[Line]:
    lines = [Line(mark, _SIGNS[mark], [])]
    for same, changed in stretches:
        for words, is_changed in ((same, False), (changed, marked)):
            for number, text in enumerate("".join(words).split("\n")):
                if number:
                    lines.append(Line(mark, _SIGNS[mark], []))
                if text:
                    lines[-1].pieces.append((text, is_changed))
    return lines


def _stretches(
    old: list[str], new: list[str], passes: int = _PASSES
) -> Iterator[tuple[list[str], list[str], list[str]]]:
    """Both lists in stretches of what is the same, then what was removed and what was added."""
    head = _shared(old, new)
    tail = _shared(old[head:][::-1], new[head:][::-1])
    was, now = old[head : len(old) - tail], new[head : len(new) - tail]
    anchors = _anchors(was, now) if passes and was and now else []
    if not anchors:
        yield old[:head], was, now
    else:
        yield old[:head], [], []
        i = j = 0
        for at, to in [*anchors, (len(was), len(now))]:
            if at > i or to > j:
                yield from _stretches(was[i:at], now[j:to], passes - 1)
            yield was[at : at + 1], [], []
            i, j = at + 1, to + 1
    yield old[len(old) - tail :], [], []


def _shared(old: list[str], new: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b)
    return next(differing, min(len(old), len(new)))


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """The longest run, in the order of both, of parts that occur once in each."""
    in_old, in_new = Counter(old), Counter(new)
    places = {part: to for to, part in enumerate(new) if in_new[part] == 1 and part.strip()}
    ends: list[int] = []
    before: dict[int, tuple[int, int | None]] = {}
    for at, part in enumerate(old):
        if in_old[part] == 1 and (to := places.get(part)) is not None:
            length = bisect_left(ends, to)
            before[to] = at, ends[length - 1] if length else None
            ends[length : length + 1] = [to]
    found, last = [], ends[-1] if ends else None
    while last is not None:
        found.append((before[last][0], last))
        last = before[last][1]
    return found[::-1]
