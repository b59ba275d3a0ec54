"""The audit log as CSV or JSON Lines, a page at a time."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Literal

from msgspec import json

from sayso.core.events import LoggedEvent
from sayso.core.text import visible
from sayso.requests.audit import ListEvents
from sayso.requests.protocol import Service

Format = Literal["csv", "jsonl"]
_COLUMNS = ("position", "time", "action", "event", "actor", "status", "details", "hash", "previous")
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_PAGE = 2000


def exported(service: Service, format: Format, *, after: int = 0) -> Iterator[str]:
    """Pieces of the file, oldest event first. A refusal is raised before the first piece."""
    heading = _csv([_COLUMNS]) if format == "csv" else ""
    while True:
        events = service.ask(ListEvents(after=after, limit=_PAGE))
        if format == "csv":
            yield heading + _csv(map(_row, events))
        else:
            yield json.Encoder().encode_lines(events).decode()
        if len(events) < _PAGE:
            return
        after, heading = events[-1].position, ""


def cell(text: str) -> str:
    """Text that a spreadsheet will not take for a formula."""
    text = visible(text)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _row(logged: LoggedEvent) -> list[str]:
    event = logged.event
    return [
        str(logged.position),
        datetime.fromtimestamp(event.at, UTC).isoformat(timespec="milliseconds"),
        event.action or "",
        event.type,
        event.actor,
        event.status or "",
        "(purged)" if logged.details is None else json.encode(logged.details).decode(),
        logged.hash,
        event.previous,
    ]


def _csv(rows: Iterable[Iterable[str]]) -> str:
    file = io.StringIO()
    csv.writer(file, quoting=csv.QUOTE_ALL).writerows(map(cell, row) for row in rows)
    return file.getvalue()
