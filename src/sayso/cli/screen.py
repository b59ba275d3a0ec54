"""Terminal output. All text passes through `visible`, so none of it can act on the terminal."""

import os
import re
import sys
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import groupby
from typing import Literal

from sayso.core.text import one_line, visible

Style = Literal["", "bold", "dim", "red", "green", "yellow", "cyan", "reverse"]
Piece = str | tuple[str, Style]
_CODES = {"bold": 1, "dim": 2, "reverse": 7, "red": 31, "green": 32, "yellow": 33, "cyan": 36}
_WIDEST = 100
_CELL_LIMIT = 200


def interactive() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def width() -> int:
    return max(min(_columns(), _WIDEST), 40)


def _columns() -> int:
    """`shutil` does the same, but loads three compression libraries first."""
    given = os.environ.get("COLUMNS", "")
    if given.isdecimal() and int(given):
        return int(given)
    return (os.get_terminal_size(1).columns if os.isatty(1) else 0) or _WIDEST


def say(*pieces: Piece, end: str = "\n") -> None:
    """Print one line, made of plain and `(text, style)` pieces."""
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    line = ""
    for piece in pieces:
        text, style = (piece, "") if isinstance(piece, str) else piece
        line += (
            f"\x1b[{_CODES[style]}m{visible(text)}\x1b[0m" if style and coloured else visible(text)
        )
    print(line, end=end, flush=True)


def heading(text: str, style: Style = "cyan") -> None:
    say()
    say((text, style))


def paragraph(text: str, style: Style = "", *, indent: int = 0) -> None:
    for line in wrapped(text, width() - indent):
        say(" " * indent, (line, style))


def ask(prompt: str) -> str:
    return input(visible(prompt)).strip()


def confirm(question: str) -> bool:
    return ask(f"{question} [y/N] ").lower() in ("y", "yes")


def drop_typed_ahead() -> None:
    """Discard the keys that were pressed before an action was shown, so they cannot decide it."""
    if sys.platform != "win32":
        import termios

        termios.tcflush(sys.stdin, termios.TCIFLUSH)


def wrapped(text: str, columns: int) -> Iterator[str]:
    """Split text to fit, dropping no character. The terminal's wrapping would lose the margin."""
    fitting = re.compile(rf".{{1,{columns}}}$|.{{1,{columns - 1}}} |.{{{columns}}}")
    for line in visible(text).expandtabs(4).split("\n"):
        yield from _chopped(line, columns) or fitting.findall(line) or [""]


def _chopped(line: str, columns: int) -> list[str] | None:
    """Split a line that has characters which are not one column wide."""
    if line.isascii():
        return None
    from rich.cells import cell_len, chop_cells

    return None if cell_len(line) == len(line) else chop_cells(line, columns)


def field(
    name: str, text: str, style: Style = "", *, margin: int = 14, marked: Container[int] = ()
) -> None:
    """Print a labelled value. It stays right of the margin, so no line can pass for a label.

    The characters whose places are in `marked` are set in reverse.
    """
    if len(name := visible(name).replace("\n", "⟨U+000A⟩")) > max(margin - 4, 0):
        paragraph(name, "dim", indent=2)
        name = ""
    at = 0
    for line in wrapped(text, width() - margin):
        pieces: list[Piece] = [(line, style)]
        if marked:
            runs = groupby(enumerate(line, at), lambda place: place[0] in marked)
            pieces = [("".join(c for _, c in run), "reverse" if on else style) for on, run in runs]
        say((f"  {name}".ljust(margin), "dim"), *pieces)
        name, at = "", at + len(line)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print columns, of which the last wraps in a terminal. A cell may be `(text, style)`."""
    cells: list[list[tuple[str, Style]]] = [[(header.upper(), "dim") for header in headers]]
    for row in rows:
        styled = (cell if isinstance(cell, tuple) else (cell, "") for cell in row)
        cells.append([(one_line(str(text), _CELL_LIMIT), style) for text, style in styled])
    sizes = [max(len(row[index][0]) for row in cells) + 2 for index in range(len(headers) - 1)]
    room = _columns() - sum(sizes) if sys.stdout.isatty() else _CELL_LIMIT
    for *first, (last, style) in cells:
        start: list[Piece] = [(t.ljust(size), s) for (t, s), size in zip(first, sizes, strict=True)]
        for line in wrapped(last, room if room >= 24 else _CELL_LIMIT):
            say(*start, (line, style))
            start = [" " * sum(sizes)]
