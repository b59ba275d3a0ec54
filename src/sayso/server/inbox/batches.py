"""Decide several reversible calls at once, after seeing each in full."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from starlette.responses import Response

from sayso.core.action import Action, Kind
from sayso.core.errors import NotFound, UsageError
from sayso.core.status import UNDECIDED, Status
from sayso.requests.actions import GetAction
from sayso.requests.cards import GetCard
from sayso.requests.decisions import Approve, Reject
from sayso.requests.protocol import DECIDERS
from sayso.server.inbox.decision_forms import REFUSALS, bound, in_words, typed
from sayso.server.inbox.views import View
from sayso.server.web import Visit, page

_LIMIT = 200
_OUTCOMES = {
    "approve": "Approved {} in a batch.",
    "voted": "Your approval is in for {}, still waiting for another approver.",
    "reject": "Rejected {} in a batch.",
}


def batchable(action: Action) -> bool:
    is_open = action.status is Status.PENDING and not action.awaits_requester
    return action.reversible and action.kind is Kind.CALL and is_open


def outcome(query: Mapping[str, Any]) -> str:
    """What a batch did, from its counts. A call that needs another approver is not approved."""
    counts = {name: str(query.get(name, "")) for name in _OUTCOMES}
    return " ".join(_OUTCOMES[name].format(n) for name, n in counts.items() if n.isdecimal())


def _chosen(visit: Visit, ids: list[str]) -> list[Action]:
    if not 0 < len(ids) <= _LIMIT:
        raise UsageError(f"Select 1 to {_LIMIT} calls for a batch.")
    actions = [visit.service.ask(GetAction(id)) for id in dict.fromkeys(ids)]
    for action in actions:
        if not action.reversible:
            raise UsageError(f"{action.id} cannot be undone, so it has to be decided by itself.")
    return actions


def _render(visit: Visit, status: int = 200, **context: Any) -> Response:
    now = visit.service.now()
    return visit.render("batch.html", status, view=View.of(visit), now=now, **context)


@page("/batch", roles=DECIDERS, for_tenants=True)
def batch(visit: Visit) -> Response:
    actions = _chosen(visit, visit.query.getlist("pick"))
    cards = [visit.service.ask(GetCard(action.id)) for action in actions]
    return _render(visit, cards=cards, refused=None)


@page("/batch", "POST", roles=DECIDERS, for_tenants=True)
def decide_batch(visit: Visit) -> Response:
    verb, reason = visit.form.get("verb"), typed(visit, "reason")
    if verb not in ("approve", "reject"):
        raise UsageError("A batch is either approved or rejected.")
    picks = [pick.partition(":") for pick in visit.form.getlist("pick")]
    bindings = {id: bound(visit, revision) for id, _, revision in picks}
    actions, refused = _chosen(visit, list(bindings)), []
    counts: Counter[str] = Counter()
    for action in actions:
        decision = Approve if verb == "approve" else Reject
        try:
            decided = visit.service.ask(decision(action.id, reason=reason, **bindings[action.id]))
            counts["voted" if decided.status in UNDECIDED and not decided.approver else verb] += 1
        except (*REFUSALS, NotFound) as error:
            refused.append((action, in_words(error, action.id)))
    if refused:
        return _render(visit, 409, actions=actions, refused=refused, counts=counts)
    return visit.redirect("/", **View.of(visit).params(), **counts)
