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
            from sayso.service.actions import proposals

            return proposals.HANDLERS
        case "decisions":
            from sayso.service.actions import decisions

            return decisions.HANDLERS
        case "execution":
            from sayso.service.actions import claims, results

            return claims.HANDLERS | results.HANDLERS
        case "actions":
            from sayso.service.actions import queries

            return queries.HANDLERS
        case "cards":
            from sayso.service.actions import cards

            return cards.HANDLERS
        case "runs":
            from sayso.service.actions import runs

            return runs.HANDLERS
        case "controls":
            from sayso.service.controls import grants, pauses

            return grants.HANDLERS | pauses.HANDLERS
        case "policies":
            from sayso.service.policies import versions

            return versions.HANDLERS
        case "accounts":
            from sayso.service.accounts import administration

            return administration.HANDLERS
        case "tokens":
            from sayso.service.accounts import tokens

            return tokens.HANDLERS
        case "delivery":
            from sayso.service.delivery import health

            return health.HANDLERS
        case "signals":
            from sayso.service.learning import spot_checks

            return spot_checks.HANDLERS
        case "insights":
            from sayso.service.learning import reports

            return reports.HANDLERS
        case "audit":
            from sayso.service.audit import log

            return log.HANDLERS
    return {}
