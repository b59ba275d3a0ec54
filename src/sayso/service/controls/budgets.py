"""The ledgers of budgets. A call takes its share at once, and returns it if it never runs."""

from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from msgspec.structs import replace

from sayso.core.action import Arguments, Reservation
from sayso.core.arguments import canonical
from sayso.core.durations import seconds
from sayso.core.schema_types import decimal_of
from sayso.policy.evaluate import Facts
from sayso.policy.model import Budget
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext

# Shares that are close in time go into one bucket, which counts until its latest leaves the window.
# That keeps the ledger small, and any error is on the side of asking a person.
_BUCKETS = 120
BudgetLedger = dict[str, tuple[float, str]]
"""For each bucket, the time of its latest share and its total as a fraction."""


def measure(
    ctx: CommandContext, facts: Facts, held: Iterable[Reservation] = ()
) -> dict[str, Reservation]:
    """The call's share of each budget. One that it has `held` already keeps its total.

    That total let it go ahead of later calls. Under a lower limit, it counts all of them.
    """
    earlier, shares = {share.key: share for share in held}, {}
    for name, budget in facts.policy.budgets.items():
        amount, scope = _amount(budget, facts.arguments), _scope(budget, facts)
        if amount is not None and scope is not None:
            whose = "" if name in facts.rules.shared_budgets else facts.agent
            tenant = () if facts.run.tenant is None else (facts.run.tenant,)
            key = records.BUDGET.named(whose, name, budget.sum or "", scope, *tenant)
            share = earlier.get(key) or _new_share(ctx, budget, key, amount)
            if budget.limit < share.limit:
                share = replace(share, total=str(max(_used(ctx, budget, key), amount)))
            shares[name] = share
    return shares


def _new_share(ctx: CommandContext, budget: Budget, key: str, amount: Fraction) -> Reservation:
    bucket = str(int(ctx.now / seconds(budget.window) * _BUCKETS)) if budget.window else ""
    return Reservation(
        key, bucket, str(amount), str(_used(ctx, budget, key) + amount), budget.limit
    )


def _used(ctx: CommandContext, budget: Budget, key: str) -> Fraction:
    return sum((Fraction(total) for _, total in _ledger(ctx, budget, key).values()), Fraction(0))


def _ledger(ctx: CommandContext, budget: Budget, key: str) -> BudgetLedger:
    ledger = ctx.get(key, BudgetLedger) or {}
    if not budget.window:
        return ledger
    start = ctx.now - seconds(budget.window)
    return {bucket: entry for bucket, entry in ledger.items() if entry[0] > start}


def hold(
    ctx: CommandContext, facts: Facts, held: tuple[Reservation, ...] = ()
) -> tuple[Reservation, ...]:
    """Enter the call's shares in their ledgers. Returns them, with those already `held`."""
    for name, share in facts.shares.items():
        if all(share.key != other.key for other in held):
            ledger = _ledger(ctx, facts.policy.budgets[name], share.key)
            total = Fraction(ledger.get(share.bucket, (0, "0"))[1]) + Fraction(share.amount)
            ctx.put(share.key, {**ledger, share.bucket: (ctx.now, str(total))})
            held += (share,)
    return held


def release(ctx: CommandContext, reservations: tuple[Reservation, ...]) -> None:
    for share in reservations:
        ledger = ctx.get(share.key, BudgetLedger) or {}
        if share.bucket in ledger:
            at, total = ledger[share.bucket]
            ledger[share.bucket] = (at, str(max(Fraction(total) - Fraction(share.amount), 0)))
            ctx.put(share.key, ledger)


def _amount(budget: Budget, arguments: Arguments) -> Fraction | None:
    if budget.sum is None:
        return Fraction(1)
    # Through text, so that 0.1 + 0.2 is exactly 0.3.
    number = decimal_of(str(_argument(budget.sum, arguments)))
    return None if number is None else max(Fraction(number), Fraction(0))


def _scope(budget: Budget, facts: Facts) -> str | None:
    if budget.per in (None, "run", "agent"):
        run = facts.run.key(facts.agent)
        return {None: "", "run": f"run {run}", "agent": f"agent {facts.agent}"}[budget.per]
    value = _argument(budget.per, facts.arguments)
    if value is None:
        return None
    # A backend may well read " a1", "A1" or 1 and "1" as one thing, so the budget does too.
    text = str(value) if type(value) in (str, Decimal) else canonical(value).decode()
    return f"{budget.per} {text.strip().casefold()}"


def _argument(path: str, arguments: Arguments) -> Any:
    value: Any = arguments
    for step in path.removeprefix("args.").split("."):
        value = value.get(step) if isinstance(value, dict) else None
    return value
