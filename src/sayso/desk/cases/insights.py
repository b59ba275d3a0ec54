"""Rates, advice and backtests."""

from collections.abc import Callable
from functools import cache

from msgspec import json

from sayso.core.errors import UsageError
from sayso.core.principal import Role
from sayso.core.tools import ToolSpec
from sayso.desk import permissions
from sayso.desk.learning import lessons
from sayso.desk.learning.learner import catch_up
from sayso.desk.learning.lessons import ToolHistory
from sayso.desk.local import LocalDesk, answers
from sayso.desk.requests.insights import Backtest, Backtested, GetAdvice, GetStats
from sayso.desk.sweeping import sweep
from sayso.insights import advice, rates
from sayso.insights.advice import Advice, Subject
from sayso.insights.rates import Day, Stats
from sayso.policy.rulebook import DAY
from sayso.signals.values import choices_in

Wanted = Callable[[str, str, str], bool]
_PRESSING = ("tighten", "warning", "relax", "keep", "wait")
_decode_day = json.Decoder(Day).decode


@answers(GetStats)
def get_stats(desk: LocalDesk, request: GetStats) -> Stats:
    first = rates.day_number(desk.now()) - request.days + 1 if request.days else 0
    return rates.summarise(_days(desk, _wanted(desk, request), first), request.period)


@answers(GetAdvice)
def get_advice(desk: LocalDesk, request: GetAdvice) -> list[Advice]:
    if not 0.5 <= request.min_rate < 1:
        raise UsageError("The approval rate that advice needs must be from 50% to below 100%.")
    wanted, by_tool = _wanted(desk, request), dict[tuple[str, str], list[Day]]()
    # Advice is about a whole tool, so it rests on all its queues.
    for day in _days(desk, lambda agent, tool, queue: True, 0):
        by_tool.setdefault((day.agent, day.tool), []).append(day)
    work, found = desk.scratch(), []
    for _, doc in desk.store.records(lessons.TOOLS):
        known = json.decode(doc, type=ToolHistory)
        days = by_tool.get((known.agent, known.tool), [])
        if any(wanted(day.agent, day.tool, day.queue) for day in days):
            spec = work.spec(known.spec_key)
            subject = Subject(
                agent=known.agent,
                tool=known.tool,
                policy=work.rules(known.agent).for_tool(spec),
                shared_auto_if=work.rules(None).for_tool(ToolSpec(name=known.tool)).auto_if,
                choices=choices_in(spec.schema),
                watch=known.watch,
                days=days,
            )
            found += advice.advise(subject, work.now, request.min_rate, request.min_days)
    return sorted(found, key=lambda one: (_PRESSING.index(one.kind), one.agent, one.tool))


@answers(Backtest)
def backtest(desk: LocalDesk, request: Backtest) -> Backtested:
    from sayso.desk.learning.backtesting import replay
    from sayso.policy.loading import parse

    policy = parse(request.text, request.source)
    sweep(desk)
    since = desk.now() - request.days * DAY if request.days else 0
    return replay(desk, policy, request.agent, since)


def _wanted(desk: LocalDesk, request: GetStats | GetAdvice) -> Wanted:
    work, caller = desk.scratch(), desk.caller

    @cache
    def wanted(agent: str, tool: str, queue: str) -> bool:
        if request.agent not in (None, agent) or request.tool not in (None, tool):
            return False
        sees_all = caller.role is not Role.REVIEWER or caller.direct
        return sees_all or permissions.reviews(work, work.rules(agent), caller, queue)

    return wanted


def _days(desk: LocalDesk, wanted: Wanted, first: int) -> list[Day]:
    sweep(desk)
    catch_up(desk)
    stored = desk.store.records(lessons.DAYS, after=lessons.day_prefix(first))
    days = (_decode_day(doc) for _, doc in stored)
    return sorted(
        (day for day in days if wanted(day.agent, day.tool, day.queue)),
        key=lambda day: (day.number, day.opened_at),
    )
