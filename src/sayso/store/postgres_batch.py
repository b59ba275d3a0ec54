"""Lay out a batch of changes for `commit.sql`."""

from functools import lru_cache
from struct import Struct
from typing import Any
from zlib import crc32

from sayso.core.ids import digest
from sayso.store.rows import DEPLOYMENT, NULL, Changes

LOG_STRIPE = 0
"""Every writer shares this lock. Whoever takes it alone knows that no write is under way."""
_STRIPES = 2048
_NOTIFICATION_LIMIT = 7900
_TEXT_OID = 25
_length = Struct("!i").pack
_NO_VALUE = _length(-1)
_array_header = Struct("!iiiii").pack


def parameters(batch: list[Changes]) -> tuple[bytes, bytes, bytes]:
    """The stripes to lock, the steps (in binary, which needs no escaping), and whom to notify."""
    steps: list[Any] = []
    writes, changed = {LOG_STRIPE: False}, set()
    for changes in batch:
        guards = {key: doc and digest(doc.encode()) for key, doc in changes.guards.items()}
        # An update checks its own guard, which is enough if nothing is written before it.
        first = changes.actions[0][0] if changes.actions else None
        for key, expected in guards.items():
            if key != first or expected is None:
                steps += ("guard action" if type(key) is int else "guard record", key, expected)
            writes.setdefault(_stripe(key), False)
        for row in changes.actions:
            expected = guards[row[0]]
            steps += ("insert", *row) if expected is None else ("update", *row, expected)
            writes[_stripe(row[0])] = True
        for event in changes.events:
            steps += ("event", *event)
            changed.add(event[0])
        for key, doc in changes.records.items():
            steps += ("record", key, doc)
            writes[_stripe(key)] = True
        for step, texts in (("text", changes.texts), ("rewrite", changes.rewrites)):
            for name, body in texts.items():
                steps += (step, name, body)
                writes[_stripe(name.rpartition("/")[0])] = True
        for number in changes.purges:
            steps += ("purge", number)
        for number in changes.blanks:
            steps += ("blank", DEPLOYMENT, number)
        steps.append("end")
    stripes = ",".join([str(stripe * 2 + writes[stripe]) for stripe in sorted(writes)])
    names = " ".join(map(str, changed))
    if len(names) > _NOTIFICATION_LIMIT:
        names = str(DEPLOYMENT)  # This wakes every listener.
    return f"{{{stripes}}}".encode(), _text_array(steps), names.encode()


@lru_cache(maxsize=1024)
def _stripe(key: object) -> int:
    return 1 + crc32(str(key).encode()) % _STRIPES


def _text_array(items: list[Any]) -> bytes:
    parts = [_array_header(1, 1, _TEXT_OID, len(items), 1)]
    for item in items:
        if item is None or item is NULL:
            parts.append(_NO_VALUE)
        else:
            data = f"{item}".encode()
            parts += (_length(len(data)), data)
    return b"".join(parts)
