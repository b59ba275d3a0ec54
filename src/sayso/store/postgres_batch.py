"""Lay out a batch of changes for `commit.sql`."""

from functools import lru_cache
from struct import Struct
from typing import Any
from zlib import crc32

from sayso.store.rows import DEPLOYMENT, NULL, Changes

Step = tuple[Any, ...]
LOG_STRIPE = 0
"""Every writer shares this lock. Whoever takes it alone knows that no write is under way."""
_STRIPES = 2048
_NOTIFICATION_LIMIT = 7900
_TEXT_OID = 25
_WIDEST_STEP = 12
_length = Struct("!i").pack
_NO_VALUE = _length(-1)
_array_header = Struct("!iiiiiii").pack


def parameters(batch: list[Changes]) -> list[bytes]:
    """The stripes to lock, the steps (in binary, which needs no escaping), and whom to notify."""
    steps: list[Step] = []
    read: set[object] = set()
    written: set[object] = set()
    changed: set[int] = set()
    for changes in batch:
        guards = changes.guards
        # An update checks its own guard, which is enough if nothing is written before it.
        first = changes.actions[0][0] if changes.actions else None
        for key, doc in guards.items():
            if key != first or doc is None:
                steps.append(("guard action" if type(key) is int else "guard record", key, doc))
        for row in changes.actions:
            doc = guards[row[0]]
            steps.append(("insert", *row) if doc is None else ("update", *row, doc))
            written.add(row[0])
        for event in changes.events:
            steps.append(("event", *event))
            changed.add(event[0])
        for key, doc in changes.records.items():
            steps.append(("delete record" if doc is None else "record", key, doc))
        for key, doc in changes.texts.items():
            steps.append(("text", key, doc))
            written.add(key.rpartition("/")[0])
        for key, doc in changes.rewrites.items():
            steps.append(("delete text" if doc is None else "rewrite", key, doc))
            written.add(key.rpartition("/")[0])
        for number in changes.purges:
            steps.append(("purge", number))
        for number in changes.blanks:
            steps.append(("blank", DEPLOYMENT, number))
        steps.append(("end",))
        read.update(guards)
        written.update(changes.records)
    names = " ".join(map(str, changed))
    if len(names) > _NOTIFICATION_LIMIT:
        names = str(DEPLOYMENT)  # This wakes every listener.
    return [_locks(read, written), _table(steps), names.encode()]


def _locks(read: set[object], written: set[object]) -> bytes:
    alone = {*map(_stripe, written)}
    stripes = sorted({LOG_STRIPE, *map(_stripe, read), *alone})
    return b"{%s}" % b",".join([b"%d" % (-one if one in alone else one) for one in stripes])


@lru_cache(maxsize=1024)
def _stripe(key: object) -> int:
    return 1 + crc32(str(key).encode()) % _STRIPES


def _table(steps: list[Step]) -> bytes:
    """A text array of two dimensions, whose short rows are filled with NULL."""
    parts = [_array_header(2, 1, _TEXT_OID, len(steps), 1, _WIDEST_STEP, 1)]
    for step in steps:
        for item in step:
            if item is None or item is NULL:
                parts.append(_NO_VALUE)
            else:
                data = f"{item}".encode()
                parts += (_length(len(data)), data)
        parts.append(_NO_VALUE * (_WIDEST_STEP - len(step)))
    return b"".join(parts)
