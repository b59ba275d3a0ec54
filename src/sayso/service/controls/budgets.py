"""Limits on how much may be asked for. A share is reserved in the commit of the proposal."""

from fractions import Fraction
from typing import Any

from sayso.core.action import Arguments, Reservation
from sayso.core.arguments import canonical
from sayso.core.durations import seconds, spoken
from sayso.core.ids import key_of
from sayso.core.risk import Tier
from sayso.core.sentence import spoken_value
from sayso.policy.model import Budget
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext

# Reservations close in time share a bucket, which counts until its latest leaves the window.
# The record stays small, and any error is on the side of asking a person.
_BUCKETS = 120
Ledger = dict[str, tuple[float, str]]
Overflow = tuple[Tier, str]


def reserve(
    ctx: CommandContext, budgets: dict[str, Budget], agent: str, run_key: str, arguments: Arguments
) -> tuple[tuple[Reservation, ...], Overflow | None]:
    """Take the call's share of each budget. Also returns the strictest overflow, if any."""
    reservations, overflows = [], []
    for name, budget in budgets.items():
        tier = Tier(budget.overflow)
        amount, scope = _amount(budget, arguments), _scope(budget, agent, run_key, arguments)
        if amount is None or scope is None:
            needs = f"a number in `{budget.sum}`" if amount is None else f"`{budget.per}`"
            overflows.append((tier, f"The budget '{name}' needs {needs}, which this call lacks."))
            continue
        operators = name in ctx.rules(None).budgets
        key = records.BUDGET.key(key_of("" if operators else agent, name, budget.sum or "", scope))
        window = seconds(budget.window) if budget.window else None
        ledger = {
            bucket: entry
            for bucket, entry in (ctx.transaction.get(key, Ledger) or {}).items()
            if window is None or entry[0] + window > ctx.now
        }
        used = sum(Fraction(total) for _, total in ledger.values())
        if used + amount > Fraction(str(budget.limit)):
            overflows.append((tier, _explain(name, budget, used + amount, window)))
        bucket = str(int(ctx.now / window * _BUCKETS)) if window else ""
        ledger[bucket] = (ctx.now, str(Fraction(ledger.get(bucket, (0, "0"))[1]) + amount))
        ctx.transaction.put(key, ledger)
        reservations.append(Reservation(key, bucket, str(amount)))
    strictest = max(overflows, key=lambda found: found[0] is Tier.HUMAN_ONLY, default=None)
    return tuple(reservations), strictest


def release(ctx: CommandContext, reservations: tuple[Reservation, ...]) -> None:
    for share in reservations:
        ledger = ctx.transaction.get(share.key, Ledger) or {}
        if share.bucket in ledger:
            at, total = ledger[share.bucket]
            ledger[share.bucket] = (at, str(max(Fraction(total) - Fraction(share.amount), 0)))
            ctx.transaction.put(share.key, ledger)


def _amount(budget: Budget, arguments: Arguments) -> Fraction | None:
    if budget.sum is None:
        return Fraction(1)
    value = _argument(budget.sum, arguments)
    try:
        # Through text, so that 0.1 + 0.2 is exactly 0.3. A `Decimal` argument arrives as text.
        number = float(value) if type(value) is str else value
        return max(Fraction(str(number)), Fraction(0)) if type(number) in (int, float) else None
    except ValueError:
        return None


def _scope(budget: Budget, agent: str, run_key: str, arguments: Arguments) -> str | None:
    if budget.per in (None, "run", "agent"):
        return {None: "", "run": f"run {run_key}", "agent": f"agent {agent}"}[budget.per]
    value = _argument(budget.per, arguments)
    if value is None:
        return None
    # A backend may well read " a1", "A1" or 1 and "1" as one thing, so the budget does too.
    text = value if type(value) is str else canonical(value).decode()
    return f"{budget.per} {text.strip().casefold()}"


def _argument(path: str, arguments: Arguments) -> Any:
    value: Any = arguments
    for step in path.removeprefix("args.").split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value


def _explain(name: str, budget: Budget, total: Fraction, window: float | None) -> str:
    per = f" per {budget.per.removeprefix('args.')}" if budget.per else ""
    within = f" in {spoken(window)}" if window else ""
    shown = spoken_value(float(min(total, Fraction(10**300))))
    return (
        f"It would take the budget '{name}' to {shown}, "
        f"past its limit of {spoken_value(budget.limit)}{per}{within}."
    )
