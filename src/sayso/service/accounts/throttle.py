"""Limits on guessing passwords. The counts are in the store, so all servers share them."""

from ipaddress import IPv6Address, IPv6Network

from msgspec import json

from sayso.core.durations import spoken
from sayso.core.errors import Throttled
from sayso.core.ids import key_of
from sayso.service.engine import records
from sayso.store.transaction import Transaction

WINDOW = 15 * 60


def _subscriber(address: str) -> str:
    """With IPv6, one connection comes with a whole network of addresses."""
    try:
        parsed = IPv6Address(address)
    except ValueError:
        return address
    return str(parsed.ipv4_mapped or IPv6Network((int(parsed), 64), strict=False))


def _limits(name: str, address: str) -> dict[str, int]:
    """The first is the lowest, so that one stranger cannot lock a person out."""
    address = _subscriber(address)
    return {
        records.GUESSES.key(key_of("both", name.casefold(), address)): 5,
        records.GUESSES.key(key_of("name", name.casefold())): 25,
        records.GUESSES.key(key_of("address", address)): 50,
    }


def charge(transaction: Transaction, name: str, address: str, now: float) -> None:
    """Count a guess before it is checked, so that many at once get no further than one by one."""
    for key, limit in _limits(name, address).items():
        recent = [at for at in transaction.get(key, list[float]) or () if at > now - WINDOW]
        if len(recent) >= limit:
            wait = spoken(max(recent[0] + WINDOW - now, 1))
            raise Throttled(f"Too many wrong passwords. Try again in {wait}.")
        transaction.put(key, [*recent, now])


def refund(transaction: Transaction, name: str, address: str) -> None:
    """The guess was right."""
    own, *shared = _limits(name, address)
    transaction.delete(own)
    for key in shared:
        transaction.put(key, (transaction.get(key, list[float]) or [])[:-1])


def forget_old(transaction: Transaction, now: float) -> None:
    for key, doc in transaction.store.records(records.GUESSES.prefix()):
        if max(json.decode(doc), default=0) <= now - WINDOW and transaction.doc(key) == doc:
            transaction.delete(key)
