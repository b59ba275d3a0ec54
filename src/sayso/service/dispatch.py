"""From a request to its handler.

Each module of `sayso.requests` has its handlers in a `HANDLERS` table. They are imported on first
use, so that a short-lived process loads only the features that it needs.
"""

from functools import cache
from typing import Any

from sayso.requests.protocol import Request
from sayso.service.engine.commands import Handler, Handlers


@cache
def handler_for(kind: type[Request[Any]]) -> Handler:
    return _handlers(kind.__module__.removeprefix("sayso.requests."))[kind]


def _handlers(requests: str) -> Handlers:
    match requests:
        case "calls":
            from sayso.service.actions.proposals import HANDLERS
        case "decisions":
            from sayso.service.actions.decisions import HANDLERS
        case "confirmations":
            from sayso.service.actions.confirmations import HANDLERS
        case "actions":
            from sayso.service.actions.queries import HANDLERS
        case "cards":
            from sayso.service.actions.cards import HANDLERS
        case "timelines":
            from sayso.service.actions.timelines import HANDLERS
        case "runs":
            from sayso.service.actions.runs import HANDLERS
        case "policies":
            from sayso.service.policies.versions import HANDLERS
        case "accounts":
            from sayso.service.accounts.administration import HANDLERS
        case "tokens":
            from sayso.service.accounts.tokens import HANDLERS
        case "delivery":
            from sayso.service.delivery.health import HANDLERS
        case "signals":
            from sayso.service.learning.spot_checks import HANDLERS
        case "judge":
            from sayso.service.judge.questions import HANDLERS
        case "insights":
            from sayso.service.learning.reports import HANDLERS
        case "audit":
            from sayso.service.audit.log import HANDLERS
        case "execution":
            from sayso.service.actions import claims, results

            return claims.HANDLERS | results.HANDLERS
        case "controls":
            from sayso.service.controls import grants, pauses

            return grants.HANDLERS | pauses.HANDLERS
    return HANDLERS
