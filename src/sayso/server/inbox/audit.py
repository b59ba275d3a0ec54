"""The audit log: to read, to verify and to download."""

from itertools import chain, islice
from typing import Any

from starlette.responses import Response, StreamingResponse

from sayso.core.events import LoggedEvent
from sayso.core.sentence import spoken_value
from sayso.core.text import one_line
from sayso.desk.protocol import AUDITORS
from sayso.desk.requests.audit import ListEvents, Verification, VerifyLog
from sayso.review.export import Format, exported
from sayso.review.presenting import Field, fields
from sayso.server.inbox.deciding import whole_number
from sayso.server.web import Page, Visit, page

_SHOWN = 100
_MEDIA_TYPES: dict[Format, str] = {"csv": "text/csv", "jsonl": "application/jsonl"}


def _render(visit: Visit, verification: Verification | None = None) -> Response:
    before = whole_number("before", visit.query["before"]) if "before" in visit.query else None
    events = visit.desk.ask(ListEvents(before=before, newest_first=True, limit=_SHOWN + 1))
    older = events[_SHOWN - 1].position if len(events) > _SHOWN else None
    return visit.render(
        "audit.html",
        events=events[:_SHOWN],
        older=older,
        verification=verification,
        details_of=_details_of,
    )


def _details_of(logged: LoggedEvent) -> list[Field]:
    """In brief. The card and the exports have them whole."""
    said = ("code", "tool") if logged.event.action else ()
    details = (logged.details or {}).items()
    return fields(
        {n: one_line(_spoken(v), 300) for n, v in details if n not in said and v is not None}
    )


def _spoken(value: Any) -> str:
    if not isinstance(value, dict):
        return spoken_value(value, 300)
    return ", ".join(f"{name} {spoken_value(item)}" for name, item in islice(value.items(), 20))


@page("/audit", roles=AUDITORS)
def log(visit: Visit) -> Response:
    return _render(visit)


@page("/audit", "POST", roles=AUDITORS)
def verify(visit: Visit) -> Response:
    return _render(visit, visit.desk.ask(VerifyLog()))


def _download(format: Format) -> Page:
    @page(f"/audit.{format}", roles=AUDITORS)
    def download(visit: Visit) -> Response:
        pieces = exported(visit.desk, format)
        # The first is read here, while a fault can still be answered with a page.
        return StreamingResponse(
            chain([next(pieces)], pieces),
            media_type=_MEDIA_TYPES[format],
            headers={"content-disposition": f'attachment; filename="sayso-audit.{format}"'},
        )

    return download


routes = [log, verify, *map(_download, _MEDIA_TYPES)]
