"""A run's timeline, from which its staged calls are promoted and the run is cancelled."""

from starlette.responses import Response

from sayso.cards import run_steps
from sayso.core.errors import Conflict, UsageError
from sayso.core.ids import new_token
from sayso.core.status import UNDECIDED, Status
from sayso.requests.cards import GetCard
from sayso.requests.decisions import Promote
from sayso.requests.protocol import DECIDERS
from sayso.requests.runs import CancelRun
from sayso.requests.timelines import GetTimeline, Step
from sayso.server.inbox.decision_forms import typed
from sayso.server.web import Visit, page


def _run(visit: Visit) -> dict[str, str]:
    """A run is named in the query and not the path, since its id may hold slashes and dots."""
    if not (visit.query.get("agent") and visit.query.get("id")):
        raise UsageError("A run is named by its `agent` and its `id`.")
    return {name: visit.query[name] for name in ("agent", "id", "tenant") if visit.query.get(name)}


@page("/run", for_tenants=True)
def timeline(visit: Visit) -> Response:
    run, cursor = _run(visit), visit.query.get("cursor")
    found = visit.service.ask(
        GetTimeline(run["agent"], run["id"], cursor=cursor, tenant=run.get("tenant"))
    )
    actions = [step.action for step in found.steps]
    own = [action for action in actions if action.run.id == run["id"]]
    return visit.render(
        "run.html",
        run=run,
        actions=actions,
        info=own[-1].run if own else None,
        stretches=_stretches(found.steps),
        earlier=found.earlier,
        staged={a.id: visit.service.ask(GetCard(a.id)) for a in own if a.status is Status.STAGED},
        cancellable=any(
            a.agent == run["agent"] and a.status in (*UNDECIDED, Status.APPROVED) for a in actions
        ),
        run_steps=run_steps,
        now=visit.service.now(),
    )


def _stretches(steps: list[Step]) -> list[list[Step]]:
    """Each step alone, except that routine look-ups with no word between them go together."""
    found: list[list[Step]] = []
    for before, step in zip([None, *steps], steps, strict=False):
        follows = before and before.action.run_key == step.action.run_key and not step.said
        if before and follows and all(run_steps.is_routine(s.action) for s in (before, step)):
            found[-1].append(step)
        else:
            found.append([step])
    return found


@page("/run/promote", "POST", roles=DECIDERS, for_tenants=True)
def promote(visit: Visit) -> Response:
    run, nonce = _run(visit), visit.form.get("nonce", "")[:64] or new_token()
    visit.service.ask(Promote(visit.form.getlist("pick"), repr((visit.me.name, nonce))))
    return visit.redirect("/run", **run)


@page("/run/cancel", "POST", roles=DECIDERS, for_tenants=True)
def cancel(visit: Visit) -> Response:
    run = _run(visit)
    try:
        visit.service.ask(
            CancelRun(run["id"], run["agent"], typed(visit, "reason"), run.get("tenant"))
        )
    except Conflict as partly:
        visit.confirm(str(partly))
    return visit.redirect("/run", **run)
