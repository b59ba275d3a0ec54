"""The page behind a customer's link: one card, with no account. Only a POST answers it."""

from starlette.responses import Response

from sayso.core.errors import Conflict, NotFound, SaysoError
from sayso.requests.confirmations import Accept, Decline
from sayso.requests.wire import status_of
from sayso.server.web import Visit, page
from sayso.service.actions import confirmations

_ANSWERS: dict[str, type[Accept | Decline]] = {"yes": Accept, "no": Decline}


@page("/confirm/{secret}", roles=None)
@page("/confirm/{secret}", "POST", roles=None)
def confirm(visit: Visit) -> Response:
    """An error's own words are for operators, so the page has words of its own."""
    try:
        return _respond(visit)
    except SaysoError as error:
        is_gone = isinstance(error, NotFound)
        return visit.render("confirm.html", status_of(error), card=None, is_gone=is_gone)


def _respond(visit: Visit) -> Response:
    app, wanted = confirmations.open_link(visit.site.service.scratch(), visit.path["secret"])
    service, status = visit.site.service.acting_as(app), 200
    if visit.request.method == "POST":
        kind, revision = _ANSWERS.get(visit.form.get("answer", "")), visit.form.get("revision", "")
        status = 400
        if kind and revision.isdecimal() and len(revision) < 10:
            try:
                service.ask(kind(wanted.id, wanted.acting_for, revision=int(revision)))
                return visit.redirect(visit.here)
            except Conflict:
                status = 409
    return visit.render("confirm.html", status, card=service.ask(wanted), refused=status != 200)
