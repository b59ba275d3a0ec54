"""The data in a tool's result, whatever form it was printed in. The text is read once."""

import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from msgspec import DecodeError, json

_DEEPEST = 40
_OPENING = re.compile(r"[{\[]|\((?=\w+=)")
# A quote need not be closed, so that no stretch of the text is searched twice.
_TOKEN = re.compile(
    r""""((?:[^"\\\n]++|\\.)*+)"?|'((?:[^'\\\n]++|\\.)*+)'?|([\[\]{}(),:=])"""
    r"""|(<[^<>\n]{1,200}>|[^\s\[\]{}(),:="']++)(\()?"""
)
_ESCAPE = re.compile(r"""\\(u(?![dD][89a-fA-F])[\da-fA-F]{4}|x[\da-fA-F]{2}|[nt"'\\/])""")
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d{1,17})?")
_CONSTANTS = {
    "True": True,
    "true": True,
    "False": False,
    "false": False,
    "None": None,
    "null": None,
}
_LABELLED = re.compile(r"\s*+(- )?\**([^\W\d][\w -]{0,40})\**:\**\s++(\S.*)")
_DIVIDERS = [re.compile(pattern) for pattern in (r"\|", r"\t", r" {2,}", r",(?! )")]
_CELL = re.compile(r"\S+")
_CAPITALS = re.compile(r"[A-Z%_/+ ]+")
_HEADERS = frozenset({"columns", "cols", "column_names", "fields", "headers"})
_MCP_RESULT = frozenset({"content", "structuredContent", "isError", "_meta", "resultType"})


def data_in(text: str) -> list[Any]:
    """JSON, also amid prose or cut short, Python's reprs, tables, and lines of `name: value`."""
    try:
        return [json.decode(text)]
    except (DecodeError, RecursionError):
        return [*_bracketed(text), *_laid_out(text)]


def wrapped_text(holder: dict[str, Any]) -> str | None:
    """The result itself, if this is only a content block or a framework's wrapper around it."""
    inside = holder.get("text") if holder.get("type") == "text" else None
    if len(holder) == 1:
        [inside] = holder.values()
    return inside if type(inside) is str else None


def unwrapped(holder: dict[str, Any]) -> Any:
    """What an MCP result holds, or else the object itself."""
    blocks = holder.get("content")
    if type(blocks) is list and holder.keys() <= _MCP_RESULT:
        return holder.get("structuredContent") or blocks
    return holder


def with_named_rows(holder: dict[str, Any]) -> dict[str, Any]:
    """Rows that come beside a list of their columns, as a database gives them, become records."""
    for header in (value for name, value in holder.items() if name in _HEADERS):
        listed = header if type(header) is list else []
        names = [one.get("name") if type(one) is dict else one for one in listed]
        if names and all(type(name) is str for name in names):
            return {key: _named(value, names) for key, value in holder.items()}
    return holder


def _named(rows: Any, names: list[Any]) -> Any:
    if type(rows) is list and all(type(row) is list and len(row) == len(names) for row in rows):
        return [dict(zip(names, row, strict=True)) for row in rows]
    return rows


def unnamed_row(cells: list[Any]) -> dict[str, Any] | None:
    """A row with no header, such as one of `fetchall()`. Its id is taken to come first."""
    is_plain = not any(type(cell) in (dict, list) for cell in cells)
    if is_plain and any(type(cell) is str for cell in cells[1:]):
        return {"id": cells[0]} | {f"column {n}": cell for n, cell in enumerate(cells[1:], 2)}
    return None


class _Bracket:
    def __init__(self, name: str = "") -> None:
        self.name = name
        self.key: str | None = None
        self.items: list[Any] = []
        self.fields: dict[str, Any] = {}

    def add(self, value: Any) -> None:
        if self.key is None:
            self.items.append(value)
        else:
            self.fields[self.key], self.key = value, None

    def take_key(self) -> None:
        if self.items and type(self.items[-1]) in (str, int):
            self.key = str(self.items.pop())

    @property
    def value(self) -> Any:
        if self.fields:
            return self.fields
        if self.name and len(self.items) == 1:
            return self.items[0]  # As in Decimal('1.50') or UUID('…').
        if self.name and all(type(item) is int for item in self.items):
            return f"{self.name}({', '.join(map(str, self.items))})"
        return self.items


def _bracketed(text: str) -> Iterator[Any]:
    at = 0
    while opening := _OPENING.search(text, at):
        stack, at = [_Bracket()], len(text)
        for token in _TOKEN.finditer(text, opening.end()):
            double, single, sign, word, called = token.groups()
            if called or sign in ("[", "{", "("):
                if len(stack) == _DEEPEST:
                    break
                stack.append(_Bracket(word or ""))
            elif sign in ("]", "}", ")"):
                if len(stack) == 1:
                    at = token.end()
                    break
                closed = stack.pop()
                stack[-1].add(closed.value)
            elif sign in (":", "="):
                stack[-1].take_key()
            elif word:
                stack[-1].add(_bare(word))
            elif not sign:
                stack[-1].add(_ESCAPE.sub(_unescaped, double or single or ""))
        else:
            # The text was cut, so its last value may be only the start of one.
            if stack[-1].fields:
                stack[-1].fields.popitem()
            del stack[-1].items[-1:]
        while len(stack) > 1:
            closed = stack.pop()
            stack[-1].add(closed.value)
        yield stack[0].value


def _bare(word: str) -> Any:
    if number := _NUMBER.fullmatch(word):
        return float(word) if number[2] else int(word)
    return _CONSTANTS.get(word, word)


def _unescaped(match: re.Match[str]) -> str:
    code = match[1]
    return chr(int(code[1:], 16)) if code[1:] else {"n": "\n", "t": "\t"}.get(code, code)


def _laid_out(text: str) -> Iterator[dict[str, str]]:
    for has_text, paragraph in groupby(text.splitlines(), lambda line: bool(line.strip())):
        if has_text and len(lines := list(paragraph)) > 1:
            yield from _table(lines) or _labelled(lines)


def _table(lines: list[str]) -> list[dict[str, str]]:
    if _LABELLED.fullmatch(lines[0]) or _OPENING.search(lines[0]):
        return []
    if len(aligned := _aligned(lines)) == len(lines) - 1:
        return aligned
    for divider in _DIVIDERS:
        rows = ([cell.strip() for cell in divider.split(line.strip(" |"))] for line in lines)
        names = next(rows)
        if len(names) > 1 and all(name[:1].isalpha() for name in names):
            return [dict(zip(names, row, strict=True)) for row in rows if len(row) == len(names)]
    return aligned


def _aligned(lines: list[str]) -> list[dict[str, str]]:
    """A table as `ps` prints it, where one space may be all that parts two columns."""
    heads = list(_CELL.finditer(lines[0])) if _CAPITALS.fullmatch(lines[0]) else []
    found = []
    for line in lines[1:] if len(heads) > 2 else ():
        pairs = list(zip(heads, _CELL.finditer(line), strict=False))
        is_under = all(a.start() < b.end() and b.start() < a.end() for a, b in pairs)
        if is_under and len(pairs) == len(heads):
            last = {heads[-1][0]: line[pairs[-1][1].start() :].strip()}
            found.append({head[0]: cell[0] for head, cell in pairs} | last)
    return found


def _labelled(lines: list[str]) -> list[dict[str, str]]:
    """A name that comes again starts the next record."""
    found: list[dict[str, str]] = [{}]
    for match in filter(None, map(_LABELLED.fullmatch, lines)):
        if match[2] in found[-1]:
            found.append({})
        found[-1][match[2]] = match[3].strip()
    return [record for record in found if len(record) > 1]
