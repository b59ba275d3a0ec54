"""Seals bind the log's separate chains into one, in batches, so writers never queue on a head."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import count, islice

from sayso.core.events import Seal
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.store.base import SqlRow

BATCH = 10_000


def seal_hash(previous: Seal | None, rows: Iterable[SqlRow]) -> str:
    text = "".join(f"\n{position} {body}" for position, body in rows)
    return sha256(f"{previous.hash if previous else ''}{text}".encode()).hexdigest()


def seal(engine: Engine, *, batches: int | None = None) -> Seal | None:
    """Seal what has been logged so far. Returns the latest seal."""
    end = engine.store.log_end()

    def extend(ctx: CommandContext) -> tuple[Seal | None, bool]:
        latest = ctx.get(records.LATEST_SEAL.key(), Seal)
        rows = engine.store.event_bodies(latest.last if latest else 0, end, BATCH)
        if rows:
            latest = Seal(rows[-1][0], len(rows), ctx.now, seal_hash(latest, rows))
            ctx.put(records.LATEST_SEAL.key(), latest)
            ctx.put(records.SEAL.key(f"{latest.last:019d}"), latest)
        return latest, len(rows) == BATCH

    latest = None
    for _ in islice(count(), batches):
        latest, more = engine.commit(extend)
        if not more:
            break
    return latest
