"""Identifiers and digests."""

import os
import re
import threading
from functools import lru_cache
from hashlib import sha256
from random import Random

from sayso.core.errors import NotFound, UsageError
from sayso.core.text import one_line

NAME_LIMIT = 512
_TENANT_LIMIT = 128
ACTION_ID = re.compile(r"act_[0-7][0-9a-f]{15}")
_lock = threading.Lock()
_latest = 0
# No `random.seed` can reach this generator. Asking the system each time would give up the GIL.
_chance = Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_chance.seed)


def new_number(now: float, after: int = 0) -> int:
    """Milliseconds, then 21 random bits. `now` is the store's time, so all hosts agree on order."""
    global _latest
    number = max(int(now * 1000), (after >> 21) + 1) << 21 | _chance.getrandbits(21)
    with _lock:
        _latest = number = max(number, _latest + 1 + (number & 0xFF))
    return number


def action_id(number: int) -> str:
    return f"act_{number:016x}"


def action_number(id: str) -> int:
    if not isinstance(id, str) or not ACTION_ID.fullmatch(id):
        raise no_such_action(id)
    return int(id[4:], 16)


def no_such_action(id: object) -> NotFound:
    return NotFound(f"There is no action '{one_line(str(id), 60)}'. `sayso list` shows the ids.")


def new_token() -> str:
    """A unique token that is not secret. Credentials come from the `secrets` module."""
    return _chance.getrandbits(96).to_bytes(12).hex()


def digest(data: bytes) -> str:
    return sha256(data).hexdigest()


def key_of(*names: str) -> str:
    """128 bits that stand for the names, in a form that any database can index."""
    return sha256(repr(names).encode()).hexdigest()[:32]


@lru_cache(maxsize=1024)
def run_key(agent: str, run_id: str, tenant: str | None = None) -> str:
    """Two agents may use the same run id, and so may two tenants."""
    return key_of(agent, run_id) if tenant is None else key_of(agent, run_id, tenant)


def alias(*names: str) -> str:
    """Stands where an id has been erased. Whoever has the id can work it out, as a replay must."""
    return f"erased-{key_of(*names)[:16]}"


def checked_tenant(tenant: str | None) -> str | None:
    if tenant is not None and len(checked_name("tenant's name", tenant)) > _TENANT_LIMIT:
        raise UsageError(f"A tenant's name has at most {_TENANT_LIMIT} characters.")
    return tenant


def checked_name(what: str, name: str) -> str:
    if not (isinstance(name, str) and 0 < len(name) <= NAME_LIMIT and name.isprintable()):
        raise UsageError(
            f"The {what} must be 1 to {NAME_LIMIT} printable characters, not {name!r:.60}"
        )
    return name
