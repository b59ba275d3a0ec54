"""Limits on guessing passwords. The counts are in the store, so all servers share them."""

from ipaddress import IPv6Address, IPv6Network

from sayso.core.durations import spoken
from sayso.core.errors import Throttled
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext

WINDOW = 15 * 60


def _subscriber(address: str) -> str:
    """With IPv6, one connection comes with a whole network of addresses."""
    try:
        parsed = IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or IPv6Network((int(parsed), 64), strict=False))


def _limits(name: str, address: str) -> dict[str, int]:
    """The limit for one name at one address is lowest, so one stranger locks nobody out."""
    address = _subscriber(address)
    return {
        records.GUESSES.named("both", name.casefold(), address): 5,
        records.GUESSES.named("name", name.casefold()): 25,
        records.GUESSES.named("address", address): 50,
    }


def charge(ctx: CommandContext, name: str, address: str) -> None:
    """Count a guess before it is checked, so that many at once get no further than one by one."""
    for key, limit in _limits(name, address).items():
        recent = [at for at in ctx.get(key, list[float]) or () if at > ctx.now - WINDOW]
        if len(recent) >= limit:
            wait = spoken(max(recent[0] + WINDOW - ctx.now, 1))
            raise Throttled(f"Too many wrong passwords. Try again in {wait}.")
        ctx.put(key, [*recent, ctx.now])


def refund(ctx: CommandContext, name: str, address: str) -> None:
    """Take back the count of a guess that was right."""
    own, *shared = _limits(name, address)
    ctx.delete(own)
    for key in shared:
        ctx.put(key, (ctx.get(key, list[float]) or [])[:-1])


def forget_old(ctx: CommandContext) -> None:
    for key, times in ctx.store.get_all(records.GUESSES.prefix(), list[float]).items():
        if max(times, default=0) <= ctx.now - WINDOW and ctx.get(key, list[float]) == times:
            ctx.delete(key)
