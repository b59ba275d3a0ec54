"""Rates and advice."""

from calendar import monthrange
from datetime import date, timedelta

from starlette.responses import Response

from sayso.core.durations import spoken
from sayso.core.errors import UsageError
from sayso.core.text import percent
from sayso.requests.insights import GetAdvice, GetStats, Period, Stretch
from sayso.requests.signals import ListSpotChecks
from sayso.server.inbox import charts
from sayso.server.inbox.views import NO_VERSION
from sayso.server.web import Visit, page

_RANGES = {"7": "7 days", "30": "30 days", "90": "90 days", "all": "All time"}


@page("/stats", for_tenants=True)
def stats(visit: Visit) -> Response:
    service, span = visit.service, visit.query.get("days", "90")
    agent, tool = visit.query.get("agent") or None, visit.query.get("tool") or None
    if span not in _RANGES:
        raise UsageError(f"`days` must be one of {', '.join(_RANGES)}.")
    found = service.ask(GetStats(None if span == "all" else int(span), agent, tool))

    def calls(ending: str, **narrowed: str | None) -> str:
        """The address of the calls that a figure counts."""
        query = {"agent": agent, "tool": tool, "since": found.since, **narrowed}
        return visit.url("/history", ending=ending, **query)

    def days_of(stretch: Stretch) -> dict[str, str]:
        last = _last_day(date.fromisoformat(stretch.start), found.period)
        return {"since": max(stretch.start, found.since or ""), "until": str(last)}

    return visit.render(
        "stats.html",
        stats=found,
        advice=[] if visit.me.tenant else service.ask(GetAdvice(agent=agent, tool=tool)),
        spot_checks=bool(service.ask(ListSpotChecks(limit=1))),
        starts=charts.timeline(found.over_time, found.period) if found.rates else [],
        chosen={"days": span, "agent": agent, "tool": tool},
        ranges=_RANGES,
        calls=calls,
        days_of=days_of,
        no_version=NO_VERSION,
        charts=charts,
        percent=percent,
        spoken=spoken,
    )


def _last_day(first: date, period: Period) -> date:
    length = {"day": 1, "week": 7, "month": monthrange(first.year, first.month)[1]}[period]
    return first + timedelta(length - 1)
