"""Pauses and grants."""

from starlette.responses import Response

from sayso.core.errors import UsageError
from sayso.requests.controls import ListBrakes, RevokeGrant, SetPause, Unpause
from sayso.requests.protocol import DECIDERS
from sayso.server.inbox.decision_forms import typed
from sayso.server.web import Visit, page


@page("/brakes", for_tenants=True)
def brakes(visit: Visit, error: UsageError | None = None) -> Response:
    return visit.form_page(
        "brakes.html", error, brakes=visit.service.ask(ListBrakes()), now=visit.service.now()
    )


@page("/pause", "POST", roles=DECIDERS, for_tenants=True)
def pause(visit: Visit) -> Response:
    # A card names its own tool in the query, where no character is spelled out.
    tool, agent = (visit.query.get(name) or typed(visit, name) for name in ("tool", "agent"))
    if "everything" in visit.form:
        tool = agent = None
    elif not (tool or agent):
        return brakes(visit, UsageError("Name a tool or an agent, or press Pause everything."))
    try:
        visit.service.ask(SetPause(tool, agent, typed(visit, "reason")))
    except UsageError as error:
        return brakes(visit, error)
    return visit.redirect("/brakes")


@page("/unpause", "POST", roles=DECIDERS, for_tenants=True)
def unpause(visit: Visit) -> Response:
    visit.service.ask(Unpause(*map(visit.query.get, ("tool", "agent", "by", "tenant"))))
    return visit.redirect("/brakes")


@page("/grants/{id}/revoke", "POST", roles=DECIDERS, for_tenants=True)
def revoke(visit: Visit) -> Response:
    visit.service.ask(RevokeGrant(visit.path["id"]))
    visit.confirm("The grant is revoked, so those calls ask again.")
    return visit.redirect("/brakes")
