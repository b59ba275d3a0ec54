"""The audit log as CSV or JSON Lines, a page at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Literal

from msgspec import json
from msgspec.structs import replace

from sayso.core.text import clip, visible
from sayso.requests.audit import Entry, ListEvents
from sayso.requests.protocol import Service

Format = Literal["csv", "jsonl"]
_COLUMNS = (
    *("position", "time", "action", "event", "actor", "status"),
    *("agent", "run", "tool", "arguments", "details", "hash", "previous", "tenant"),
)
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
# A spreadsheet would drop the zeros of 007, round a long id, and make a date of 1-2.
_NUMERIC = re.compile(r"(?=\D*\d)[\d\s.,:/%$()eET+-]+")
_SAFE_NUMBER = re.compile(r"0|[1-9][0-9]{0,10}")
_CELL_LIMIT = 32_000
_UTF8_MARK = "\ufeff"
_PAGE = 2000


def exported(service: Service, format: Format, wanted: ListEvents) -> Iterator[str]:
    """Pieces of the file, oldest event first. A refusal is raised before the first piece."""
    heading, wanted = _UTF8_MARK + _csv([_COLUMNS]), replace(wanted, limit=_PAGE)
    while True:
        entries = service.ask(wanted)
        if format == "csv":
            yield heading + _csv(map(_row, entries))
        else:
            yield json.Encoder().encode_lines(entries).decode()
        if len(entries) < _PAGE:
            return
        wanted, heading = replace(wanted, after=entries[-1].position), ""


def cell(text: str) -> str:
    """Text that fits a cell, and that a spreadsheet will neither run nor turn into a number."""
    text = clip(visible(text), _CELL_LIMIT)
    is_altered = _NUMERIC.fullmatch(text) and not _SAFE_NUMBER.fullmatch(text)
    return f"'{text}" if is_altered or text.lstrip().startswith(_FORMULA_STARTS) else text


def _row(entry: Entry) -> list[str]:
    event = entry.event
    texts = (
        *(event.action, event.type, event.actor, event.status, entry.agent, entry.run, entry.tool),
        None if entry.arguments is None else json.encode(entry.arguments).decode(),
        "(purged)" if entry.details is None else json.encode(entry.details).decode(),
        *(entry.hash, event.previous, entry.tenant or None),
    )
    return [str(entry.position), entry.time, *(cell(text or "") for text in texts)]


def _csv(rows: Iterable[Iterable[str]]) -> str:
    file = io.StringIO()
    csv.writer(file, quoting=csv.QUOTE_ALL).writerows(rows)
    return file.getvalue()
