"""The audit log: to read, to verify and to download."""

from contextlib import suppress
from functools import partial
from itertools import chain
from typing import Any

from msgspec import ValidationError, convert
from msgspec.structs import replace
from starlette.responses import Response, StreamingResponse

from sayso.cards.shown_values import Field, as_line, fields, shown
from sayso.core.dates import iso
from sayso.core.errors import UsageError
from sayso.core.plans import PLAN_TOOL, Step
from sayso.core.text import one_line
from sayso.core.transitions import Move
from sayso.requests.audit import Entry, ListEvents, Verification, VerifyLog
from sayso.requests.protocol import AUDITORS
from sayso.review.export import Format, exported
from sayso.server.inbox.decision_forms import whole_number
from sayso.server.web import Visit, page

_SHOWN = 100
_CHOICES = ("since", "since_time", "until", "until_time", "arguments")
_TOLD = ("code", "arguments", "as_sent", "result_digest")
_TIMES = ("until", "ended_before")
_MEDIA_TYPES: dict[Format, str] = {"csv": "text/csv", "jsonl": "application/jsonl"}


def _chosen(visit: Visit) -> dict[str, str]:
    return {name: visit.query.get(name, "").strip() for name in _CHOICES}


def _wanted(chosen: dict[str, str]) -> ListEvents:
    def moment(name: str) -> str | None:
        day, time = chosen[name], chosen[f"{name}_time"]
        if time and not day:
            raise UsageError(f"Give a date with the time {one_line(time, 20)}.")
        return f"{day}T{time}" if time else day or None

    hidden = chosen["arguments"]
    return ListEvents(since=moment("since"), until=moment("until"), arguments=not hidden)


@page("/audit", roles=AUDITORS)
def log(
    visit: Visit, verification: Verification | None = None, problem: str | None = None
) -> Response:
    before = whole_number("before", visit.query["before"]) if "before" in visit.query else None
    chosen, entries = _chosen(visit), []
    try:
        request = replace(_wanted(chosen), before=before, newest_first=True, limit=_SHOWN + 1)
        entries = visit.service.ask(request)
    except UsageError as error:
        problem = str(error)
    return visit.render(
        "audit.html",
        400 if problem else 200,
        problem=problem,
        chosen=chosen,
        entries=entries[:_SHOWN],
        older=entries[_SHOWN - 1].position if entries[_SHOWN:] else None,
        verification=verification,
        anchor=visit.form.get("anchor", "").strip(),
        arguments_of=_arguments_of,
        details_of=_details_of,
        briefly=_briefly,
    )


def _details_of(entry: Entry) -> dict[str, Any]:
    """What the row does not say already. A proposal's details are on its card."""
    details = {} if entry.event.type == Move.PROPOSE else entry.details or {}
    if isinstance(grant := details.get("grant"), dict):
        details = {name: v for name, v in grant.items() if name not in ("by", "at")}
    return {
        name: f"{iso(v)[:19]}Z" if name in _TIMES and isinstance(v, float | int) else v
        for name, v in details.items()
        if name not in _TOLD and v is not None
    }


def _arguments_of(entry: Entry) -> dict[str, Any] | None:
    """A plan is told by its steps' sentences. One that was refused as invalid has none."""
    if entry.tool == PLAN_TOOL:
        with suppress(ValidationError):
            steps = convert((entry.arguments or {}).get("steps"), list[Step])
            if steps and all(step.summary for step in steps):
                return {
                    f"Step {number}{' (struck)' if step.struck else ''}": step.summary
                    for number, step in enumerate(steps, 1)
                }
    return entry.arguments


def _briefly(values: dict[str, Any]) -> list[Field]:
    """Each value cut to one line. Cards and exports have them whole."""
    return fields({n: one_line(as_line(shown(v)), 300) for n, v in values.items()})


@page("/audit", "POST", roles=AUDITORS)
def verify(visit: Visit) -> Response:
    try:
        found = visit.service.ask(VerifyLog(visit.form.get("anchor", "").strip() or None))
    except UsageError as error:
        return log(visit, problem=str(error))
    return log(visit, found)


def download(format: Format, visit: Visit) -> Response:
    pieces = exported(visit.service, format, _wanted(_chosen(visit)))
    # Read the first piece now, while an error can still be answered with an error page.
    return StreamingResponse(
        chain([next(pieces)], pieces),
        media_type=_MEDIA_TYPES[format],
        headers={"content-disposition": f'attachment; filename="sayso-audit.{format}"'},
    )


for format in _MEDIA_TYPES:
    page(f"/audit.{format}", roles=AUDITORS)(partial(download, format))
