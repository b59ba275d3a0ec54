"""Rates, advice and backtests."""

from collections.abc import Callable
from functools import cache

from msgspec.structs import replace

from sayso.core.errors import UsageError
from sayso.core.principal import Role
from sayso.core.tools import ToolSpec
from sayso.policy.rulebook import DAY
from sayso.requests.insights import Advice, Backtest, Backtested, GetAdvice, GetStats, Stats
from sayso.service.accounts import permissions
from sayso.service.actions.sweeper import sweep
from sayso.service.engine import records
from sayso.service.engine.commands import Engine, Handlers
from sayso.service.learning import advice, judge_report, learned_records, rates
from sayso.service.learning.advice import Subject
from sayso.service.learning.argument_values import choices_in
from sayso.service.learning.drift import DriftDetector
from sayso.service.learning.learned_records import ToolHistory
from sayso.service.learning.learner import catch_up
from sayso.service.learning.rates import Day

Wanted = Callable[[str, str, str], bool]
_PRESSING = ("tighten", "warning", "relax", "keep", "wait")


def get_stats(engine: Engine, request: GetStats) -> Stats:
    first = rates.day_number(engine.now()) - request.days + 1 if request.days else 0
    days = _days(engine, _wanted(engine, request), first)
    days = [day for day in days if request.tenant in (None, day.tenant)]
    return replace(
        rates.summarise(days, request.period),
        judges=judge_report.rates(engine, days),
        since=str(rates.date_of(first)) if first > 0 else None,
    )


def get_advice(engine: Engine, request: GetAdvice) -> list[Advice]:
    if not 0.5 <= request.min_rate < 1:
        raise UsageError("The approval rate that advice needs must be from 50% to below 100%.")
    wanted, by_tool = _wanted(engine, request), dict[tuple[str, str], list[Day]]()
    # Advice is about a whole tool, so it rests on all its queues.
    for day in _days(engine, lambda agent, tool, queue: True, 0):
        by_tool.setdefault((day.agent, day.tool), []).append(day)
    ctx, found, histories = engine.scratch(), [], dict[tuple[str, str], list[ToolHistory]]()
    for known in ctx.store.get_all(records.LEARNED_TOOL.prefix(), ToolHistory).values():
        histories.setdefault((known.agent, known.tool), []).append(known)
    for key, own in histories.items():
        known, days = own[0], by_tool.get(key, [])
        if any(wanted(day.agent, day.tool, day.queue) for day in days):
            spec = ctx.spec(known.spec_key)
            subject = Subject(
                agent=known.agent,
                tool=known.tool,
                policy=ctx.rules(known.agent).for_tool(spec),
                shared_auto_if=ctx.rules(None).for_tool(ToolSpec(name=known.tool)).auto_if,
                choices=choices_in(spec.schema),
                watch=_watch_over(own),
                days=days,
            )
            found += advice.advise(subject, ctx.now, request.min_rate, request.min_days)
    return sorted(found, key=lambda one: (_PRESSING.index(one.kind), one.agent, one.tool))


def _watch_over(histories: list[ToolHistory]) -> DriftDetector:
    """One policy serves all tenants, so trouble in any of them bears on the advice."""
    alarms = {
        f"{one.scope} {trouble}": replace(alarm, text=f"{one.tenant}: {alarm.text}")
        if one.tenant
        else alarm
        for one in histories
        for trouble, alarm in one.watch.alarms.items()
    }
    checks = [check for one in histories for check in one.watch.spot_checks]
    return DriftDetector(spot_checks=checks, alarms=alarms)


def backtest(engine: Engine, request: Backtest) -> Backtested:
    from sayso.policy.loader import parse
    from sayso.service.learning.backtests import replay

    policy = parse(request.text, request.source)
    sweep(engine)
    since = engine.now() - request.days * DAY if request.days else 0
    return replay(engine, policy, request.agent, since)


def _wanted(engine: Engine, request: GetStats | GetAdvice) -> Wanted:
    ctx, caller = engine.scratch(), engine.caller

    @cache
    def wanted(agent: str, tool: str, queue: str) -> bool:
        if request.agent not in (None, agent) or request.tool not in (None, tool):
            return False
        sees_all = caller.role is not Role.REVIEWER or caller.direct
        return sees_all or permissions.reviews(ctx, ctx.rules(agent), caller, queue)

    return wanted


def _days(engine: Engine, wanted: Wanted, first: int) -> list[Day]:
    sweep(engine)
    catch_up(engine)
    after = learned_records.day_prefix(first)
    days = engine.store.get_all(records.LEARNED_DAY.prefix(), Day, after=after).values()
    return sorted(
        (day for day in days if wanted(day.agent, day.tool, day.queue)),
        key=lambda day: (day.number, day.opened_at),
    )


HANDLERS: Handlers = {GetStats: get_stats, GetAdvice: get_advice, Backtest: backtest}
