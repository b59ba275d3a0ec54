"""Lay out a batch of changes for `commit.sql`."""

from struct import Struct
from typing import Any
from zlib import crc32

from sayso.core.ids import digest
from sayso.store.rows import DEPLOYMENT, Changes

LOG_STRIPE = 0
"""Shared by every writer."""
_STRIPES = 2048
_NOTIFICATION_LIMIT = 7900
_TEXT_OID = 25
_length = Struct("!i").pack
_NULL = _length(-1)
_array_header = Struct("!iiiii").pack


def parameters(batch: list[Changes]) -> tuple[bytes, bytes, bytes]:
    """The stripes to lock, the steps (in binary, which needs no escaping), and whom to notify."""
    steps: list[Any] = []
    writes, changed = {LOG_STRIPE: False}, set()
    for changes in batch:
        for key, doc in changes.guards.items():
            kind = "guard action" if type(key) is int else "guard record"
            steps += (kind, key, doc and digest(doc.encode()))
            writes.setdefault(_stripe(key), False)
        for row in changes.actions:
            steps += ("insert" if changes.guards[row[0]] is None else "update", *row)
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
        steps.append("end")
    stripes = ",".join(map(str, sorted(stripe * 2 + write for stripe, write in writes.items())))
    names = " ".join(map(str, changed))
    if len(names) > _NOTIFICATION_LIMIT:
        names = str(DEPLOYMENT)  # which wakes every listener
    return f"{{{stripes}}}".encode(), _text_array(steps), names.encode()


def _stripe(key: object) -> int:
    return 1 + crc32(str(key).encode()) % _STRIPES


def _text_array(items: list[Any]) -> bytes:
    parts = [_array_header(1, 1, _TEXT_OID, len(items), 1)]
    for item in items:
        if item is None:
            parts.append(_NULL)
        else:
            data = str(item).encode()
            parts += (_length(len(data)), data)
    return b"".join(parts)
