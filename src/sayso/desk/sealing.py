"""Seals bind the log's separate chains into one, in batches, so writers never queue on a head."""

from collections.abc import Iterable
from hashlib import sha256
from itertools import count, islice

from sayso.core.events import Seal
from sayso.desk.local import LocalDesk
from sayso.desk.work import Work
from sayso.store.base import Row

LATEST = "audit/seal"
PREFIX = "seal/"
BATCH = 10_000


def seal_hash(previous: Seal | None, rows: Iterable[Row]) -> str:
    text = "".join(f"\n{position} {body}" for position, body in rows)
    return sha256(f"{previous.hash if previous else ''}{text}".encode()).hexdigest()


def seal(desk: LocalDesk, *, batches: int | None = None) -> Seal | None:
    """Seal what has been logged so far. Returns the latest seal."""
    end = desk.store.log_end()

    def extend(work: Work) -> tuple[Seal | None, bool]:
        latest = work.unit.get(LATEST, Seal)
        rows = desk.store.event_bodies(latest.last if latest else 0, end, BATCH)
        if rows:
            latest = Seal(rows[-1][0], len(rows), work.now, seal_hash(latest, rows))
            work.unit.put(LATEST, latest)
            work.unit.put(f"{PREFIX}{latest.last:019d}", latest)
        return latest, len(rows) == BATCH

    latest = None
    for _ in islice(count(), batches):
        latest, more = desk.commit(extend, guess=False)
        if not more:
            break
    return latest
