"""The audit log: to read, to verify and to download."""

from functools import partial
from itertools import chain

from starlette.responses import Response, StreamingResponse

from sayso.cards.shown_values import Field, as_lines, fields, shown
from sayso.core.action import Action
from sayso.core.events import LoggedEvent
from sayso.core.text import one_line
from sayso.core.transitions import Move
from sayso.requests.audit import ListEvents, Verification, VerifyLog
from sayso.requests.protocol import AUDITORS
from sayso.review.export import Format, exported
from sayso.server.inbox.decision_forms import whole_number
from sayso.server.inbox.list_page import found
from sayso.server.web import Visit, page

_SHOWN = 100
_MEDIA_TYPES: dict[Format, str] = {"csv": "text/csv", "jsonl": "application/jsonl"}


@page("/audit", roles=AUDITORS)
def log(visit: Visit, verification: Verification | None = None) -> Response:
    before = whole_number("before", visit.query["before"]) if "before" in visit.query else None
    events = visit.service.ask(ListEvents(before=before, newest_first=True, limit=_SHOWN + 1))
    older = events[_SHOWN - 1].position if len(events) > _SHOWN else None
    actions = {id: found(visit, id) for id in {logged.event.action for logged in events}}
    return visit.render(
        "audit.html",
        events=events[:_SHOWN],
        older=older,
        actions=actions,
        verification=verification,
        details_of=_details_of,
    )


def _details_of(logged: LoggedEvent, action: Action | None) -> list[Field]:
    """An event's details, each cut to one line. Cards and exports have them whole."""
    details = logged.details or {}
    if logged.event.type == Move.PROPOSE:
        # The action's sentence says what was proposed, unless it has been edited since.
        details = {"asked_for": action and action.proposed}
    given = {name: value for name, value in details.items() if name != "code" and value is not None}
    return fields(
        {name: one_line(" · ".join(as_lines(shown(v))), 300) for name, v in given.items()}
    )


@page("/audit", "POST", roles=AUDITORS)
def verify(visit: Visit) -> Response:
    return log(visit, visit.service.ask(VerifyLog()))


def download(format: Format, visit: Visit) -> Response:
    pieces = exported(visit.service, format)
    # Read the first piece now, while an error can still be answered with an error page.
    return StreamingResponse(
        chain([next(pieces)], pieces),
        media_type=_MEDIA_TYPES[format],
        headers={"content-disposition": f'attachment; filename="sayso-audit.{format}"'},
    )


for format in _MEDIA_TYPES:
    page(f"/audit.{format}", roles=AUDITORS)(partial(download, format))
