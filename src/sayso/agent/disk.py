"""Examine paths for the rules, on the machine that has the files. It reads names, and no file."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase

from sayso.core.api import PATTERN

_ENTRY_LIMIT = 200_000
_LINK_LIMIT = 1000
_CUT = re.compile(r"""[\s'"\\*?[]""")
# Where these lead depends on which process looks.
_PER_PROCESS = ("/proc/", "/dev/fd/")


class _Unexaminable(Exception):
    pass


def examine(questions: Iterable[str]) -> dict[str, dict[str, object]]:
    """The fields of each `Sighting`. They are plain, so that `sayso hook` loads no library."""
    disk, found = _Disk(), dict[str, dict[str, object]]()
    for question in questions:
        try:
            pattern = question.removeprefix(PATTERN)
            found[question] = (
                {"real": _real(question)} if pattern == question else disk.sight(pattern)
            )
        except (_Unexaminable, OSError, ValueError, RecursionError):
            found[question] = {}
    return found


def _real(path: str) -> str:
    if ("/" + os.path.normpath(path).lstrip("/")).startswith(_PER_PROCESS):
        raise _Unexaminable
    try:
        real = os.path.realpath(path, strict=True)
    except (FileNotFoundError, NotADirectoryError):
        real = os.path.realpath(path)
    return real.encode().decode()  # A name that is not Unicode cannot be sent.


class _Disk:
    def __init__(self) -> None:
        self._entries = 0

    def sight(self, pattern: str) -> dict[str, object]:
        steps = pattern.split("/")
        first = next((n for n, step in enumerate(steps) if re.search(r"[*?]", step)), len(steps))
        folder, links = "/".join(steps[:first]) or "/", set[str]()
        dashed = spaced = False
        for path, passed in self._matches(folder, [step for step in steps[first:] if step], ()):
            name = path[len(folder) :].lstrip("/")
            dashed, spaced = dashed or name.startswith("-"), spaced or bool(_CUT.search(name))
            links.update(passed)
            if len(links) > _LINK_LIMIT:
                raise _Unexaminable
        ends = sorted({*map(_real, links)})
        return {"real": _real(folder), "links": ends, "dashed": dashed, "spaced": spaced}

    def _matches(
        self, path: str, steps: list[str], passed: tuple[str, ...]
    ) -> Iterator[tuple[str, tuple[str, ...]]]:
        """Each match, with the links and `..` on its way. It finds at least what a shell would."""
        if not steps:
            yield path, passed
            return
        step, *rest = steps
        if step in (".", ".."):
            yield from self._matches(f"{path}/{step}", rest, (*passed, f"{path}/{step}"))
            return
        is_deep = step.startswith("**")
        if is_deep and rest:
            yield from self._matches(path, rest, passed)
        # A shell may ignore case, and count bytes where Python counts letters.
        wanted = step.replace("?", "*").casefold()
        for entry in self._list(path):
            is_link = entry.is_symlink()
            is_folder = os.path.isdir(entry.path) if is_link else entry.is_dir()
            way = (*passed, entry.path) if is_link else passed
            # As in zsh, only `***` goes on down through links. They may run in a circle.
            descends = is_deep and is_folder and not is_link
            if step == "***" and is_folder and is_link:
                descends = _real(entry.path) not in map(_real, passed)
            if descends:
                yield from self._matches(entry.path, steps, way)
            if (not rest or (is_folder and not descends)) and fnmatchcase(
                entry.name.casefold(), wanted
            ):
                yield from self._matches(entry.path, rest, way)

    def _list(self, folder: str) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    self._entries += 1
                    if self._entries > _ENTRY_LIMIT:
                        raise _Unexaminable
                    yield entry
        except (FileNotFoundError, NotADirectoryError):
            return
