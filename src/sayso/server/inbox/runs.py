"""A run's timeline, from which its staged calls are promoted and the run is cancelled."""

from starlette.responses import Response

from sayso.core.errors import NotFound, UsageError
from sayso.core.ids import new_token
from sayso.core.status import UNDECIDED, Status
from sayso.requests.actions import ListActions
from sayso.requests.cards import GetCard
from sayso.requests.decisions import Promote
from sayso.requests.protocol import DECIDERS
from sayso.requests.runs import CancelRun
from sayso.server.inbox.decision_forms import typed
from sayso.server.web import Visit, page

_SHOWN = 200


def _run(visit: Visit) -> dict[str, str]:
    """A run is named in the query and not the path, since its id may hold slashes and dots."""
    if not (visit.query.get("agent") and visit.query.get("id")):
        raise UsageError("A run is named by its `agent` and its `id`.")
    return {"agent": visit.query["agent"], "id": visit.query["id"]}


@page("/run")
def timeline(visit: Visit) -> Response:
    run, cursor = _run(visit), visit.query.get("cursor")
    request = ListActions(agent=run["agent"], run_id=run["id"], limit=_SHOWN, cursor=cursor)
    listed = visit.service.ask(request)
    if not listed.actions:
        raise NotFound("That run has no calls that you may see.")
    actions = listed.actions[::-1]
    return visit.render(
        "run.html",
        run=run,
        actions=actions,
        earlier=listed.next,
        staged={
            a.id: visit.service.ask(GetCard(a.id)) for a in actions if a.status is Status.STAGED
        },
        cancellable=sum(action.status in (*UNDECIDED, Status.APPROVED) for action in actions),
        now=visit.service.now(),
    )


@page("/run/promote", "POST", roles=DECIDERS)
def promote(visit: Visit) -> Response:
    run, nonce = _run(visit), visit.form.get("nonce", "")[:64] or new_token()
    visit.service.ask(Promote(visit.form.getlist("pick"), repr((visit.me.name, nonce))))
    return visit.redirect("/run", **run)


@page("/run/cancel", "POST", roles=DECIDERS)
def cancel(visit: Visit) -> Response:
    run = _run(visit)
    visit.service.ask(CancelRun(run["id"], run["agent"], typed(visit, "reason")))
    return visit.redirect("/run", **run)
