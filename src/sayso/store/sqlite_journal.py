"""Checkpoints that are safe on every SQLite, and that show when the file has been overwritten.

Before SQLite 3.51.3, a checkpoint that overlaps another connection's write can lose commits (the
"WAL-reset bug"). The automatic ones can, and so can a truncating one, which goes on without the
write lock when it has waited for that in vain. So there is one kind here, under the write lock.

The file's `application_id` counts them from a random start. It is odd from before a checkpoint, and
even once the file itself has that odd number. So the journal says which number the file must have.
The count is negative. A positive number marks the file as an application's own, and is left alone.
"""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing

from sayso.store.base import SqlRow

Read = Callable[[str], list[SqlRow]]
"""Runs a statement on a connection other than the writer's."""
_COUNT, _SCHEMA = "PRAGMA application_id", "PRAGMA schema_version"
_HEADERS = 32 + 24


def uri(path: str) -> str:
    """SQLite needs only these signs escaped, so no command has to load `pathlib` and `urllib`."""
    return "file:" + path.replace("%", "%25").replace("?", "%3f").replace("#", "%23")


def begin(path: str, db: sqlite3.Connection, read: Read) -> None:
    """Call before a connection's first write. The last one to close checkpoints with no count."""
    if db.execute(_COUNT).fetchall() == [(0,)] or not _size(path):
        checkpoint(db, read)


def checkpoint(db: sqlite3.Connection, read: Read) -> None:
    with db:
        db.execute("BEGIN IMMEDIATE")
        [(count,)] = db.execute(_COUNT)
        if count <= 0 and not count & 1:
            db.execute(f"{_COUNT} = {(count or _first_count()) | 1}")
    with db:
        db.execute("BEGIN IMMEDIATE")
        [(count,)] = db.execute(_COUNT)
        [(busy, frames, copied)] = read("PRAGMA wal_checkpoint(PASSIVE)")
    if busy or copied < frames or (count < 0 and not count & 1):
        return
    # The first write after a whole checkpoint starts the journal again, and cuts it to the limit.
    with db:
        db.execute("BEGIN IMMEDIATE")
        if db.execute(_COUNT).fetchall() == [(count,)]:
            db.execute(f"{_COUNT} = {count + 1 if count < 0 else count}")


def _first_count() -> int:
    return -(2**31) + (int.from_bytes(os.urandom(4)) >> 2)


def empty(path: str, db: sqlite3.Connection, read: Read, patience: float) -> bool:
    """Drop the journal's old copies of pages. Returns False if a reader kept needing them."""
    give_up = time.monotonic() + patience
    [(page,)], [(limit,)] = db.execute("PRAGMA page_size"), db.execute("PRAGMA journal_size_limit")
    try:
        db.execute("PRAGMA journal_size_limit = 0")
        while True:
            checkpoint(db, read)
            if _size(path) <= _HEADERS + page:
                return True
            if time.monotonic() > give_up:
                return False
            time.sleep(0.005)
    finally:
        db.execute(f"PRAGMA journal_size_limit = {limit}")


def was_overwritten(path: str, read: Read) -> bool:
    """Whether the file is no longer the one that its journal continues."""
    [(count,)] = read(_COUNT)
    # Closing a file that SQLite has not opened would drop the locks that it holds on it.
    with closing(sqlite3.connect(f"{uri(path)}?mode=ro&immutable=1", uri=True)) as file:
        # In the middle of a checkpoint the file is shorter than its header says.
        file.execute("PRAGMA writable_schema = ON")
        [(own_count,)], [(own_schema,)] = file.execute(_COUNT), file.execute(_SCHEMA)
    if own_schema > read(_SCHEMA)[0][0]:
        return True  # A copy that `VACUUM INTO` made has the same count, and its rows elsewhere.
    is_settled = count < 0 and not count & 1 and read(_COUNT) == [(count,)]
    return bool(is_settled and own_count not in (count - 1, count))


def _size(path: str) -> int:
    try:
        return os.path.getsize(f"{path}-wal")
    except FileNotFoundError:
        return 0
