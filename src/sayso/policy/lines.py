"""Find the line of a key in TOML text that is known to be valid. `tomllib` keeps no positions."""

import re
import tomllib
from collections import Counter, deque
from collections.abc import Iterator

Path = tuple[str | int, ...]
"""Keys and list indexes, from the top of the file."""

_TOKEN = re.compile(
    r'''"""(?:\\.|[^\\])*?"{3,5}|"(?:\\.|[^"\\])*"'''
    r"""|'''.*?'{3,5}|'[^']*'|#[^\n]*|[\n\[\]{}=,.]|[^\s"'#\[\]{}=,.]+""",
    re.DOTALL,
)


class Lines:
    def __init__(self, text: str) -> None:
        self._lines: dict[Path, int] = {}
        self._tokens = deque(_tokens(text))
        self._entries: Counter[Path] = Counter()
        table: Path = ()
        while self._tokens:
            if self._take("["):
                table = self._header()
            elif not self._take("\n"):
                self._pair(table)

    def of(self, path: Path) -> int:
        """For a key that is missing, the line of the table that lacks it."""
        while path and path not in self._lines:
            path = path[:-1]
        return self._lines.get(path, 1)

    def _take(self, token: str) -> bool:
        if found := bool(self._tokens) and self._tokens[0][0] == token:
            self._tokens.popleft()
        return found

    def _header(self) -> Path:
        is_entry, line = self._take("["), self._tokens[0][1]
        path = self._key(())
        if is_entry:
            self._entries[path] += 1
            path = (*path, self._entries[path] - 1)
        self._lines[path] = line
        while self._take("]"):
            pass
        return path

    def _key(self, path: Path) -> Path:
        while True:
            token, line = self._tokens.popleft()
            path = (*path, tomllib.loads(f"k={token}")["k"] if token[0] in "\"'" else token)
            self._lines.setdefault(path, line)
            if not self._take("."):
                return path
            if path in self._entries:
                path = (*path, self._entries[path] - 1)

    def _pair(self, table: Path) -> None:
        path = self._key(table)
        self._take("=")
        self._value(path)

    def _value(self, path: Path) -> None:
        self._lines.setdefault(path, self._tokens[0][1])
        if self._take("["):
            for index in self._items("]"):
                self._value((*path, index))
        elif self._take("{"):
            for _ in self._items("}"):
                self._pair(path)
        else:
            while self._tokens and self._tokens[0][0] not in ("\n", ",", "]", "}"):
                self._tokens.popleft()

    def _items(self, closer: str) -> Iterator[int]:
        index = 0
        while not self._take(closer):
            if not (self._take(",") or self._take("\n")):
                yield index
                index += 1


def _tokens(text: str) -> Iterator[tuple[str, int]]:
    line = 1
    for token in _TOKEN.findall(text):
        if token[0] != "#":
            yield token, line
        line += token.count("\n")
