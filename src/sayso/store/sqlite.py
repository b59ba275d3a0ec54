"""The default store: one file, shared by the processes of one machine."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sayso.core.errors import StoreError, StoreUnavailable
from sayso.store import migrations, sqlite_batch, sqlite_journal, sqlite_watch
from sayso.store.base import SqlRow, Store, T
from sayso.store.rows import Changes, Key

LOCK_TIMEOUT = 10.0
_DIALECT = {
    "integer": "INTEGER",
    "serial": "INTEGER",
    "real": "REAL",
    "key": "TEXT",
    "and_id": "",  # every index ends in the row's id already
    "clustered": " WITHOUT ROWID",
    "terms": "CREATE VIRTUAL TABLE sayso_terms USING fts5"
    "(terms, tokenize = ascii, detail = none, columnsize = 0)",
    # A view cannot raise, but a bad JSON path is quoted in its error.
    "turn_away": "CREATE VIEW sayso_records (key, doc) AS "
    f"SELECT json_extract('0', '{migrations.UPGRADED}'), ''",
    "mark": "?",  # followed by a parameter's number
}
_JOURNAL_BYTES = 8 * 2**20
_FILES_TRUSTED = 0.005
_READERS_AWAITED = 0.2
_TEMPORARY_FAULTS = ("BUSY", "LOCKED", "FULL", "IOERR", "PROTOCOL")


class _Link:
    """A connection, opened on first use, for one thread at a time."""

    def __init__(self, path: str, lock: Any) -> None:
        self.lock = lock
        self.synced: bool | None = True
        self.journal = 0
        """The inode of the write-ahead log that this connection holds open, once it is known."""
        self._path = path
        self._connection: sqlite3.Connection | None = None

    def connection(self) -> sqlite3.Connection:
        if self._connection is None:
            connection = sqlite3.connect(
                f"{sqlite_journal.uri(self._path)}?mode=rw",
                uri=True,
                timeout=LOCK_TIMEOUT,
                isolation_level=None,
                check_same_thread=False,
                cached_statements=512,
            )
            # Without `fullfsync`, macOS acknowledges what is still in the drive's cache.
            connection.executescript(
                "PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA secure_delete = ON;"
                "PRAGMA temp_store = MEMORY;"
                f"PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = {_JOURNAL_BYTES}"
            )
            self._connection, self.synced = connection, True
        return self._connection

    def close(self) -> None:
        connection, self._connection, self.journal = self._connection, None, 0
        if connection is not None:
            connection.close()


class SqliteStore(Store):
    gapless = True
    has_fts5 = True

    def __init__(self, path: str, *, create: bool, upgrade: bool = True) -> None:
        self.url, self._journal = path, f"{path}-wal"
        self._writer, self._reader = _Link(path, threading.Lock()), _Link(path, threading.Lock())
        # A snapshot holds this one across its scans.
        self._scanner = _Link(path, threading.RLock())
        # All three are locked in this order, since a snapshot may also read through the reader.
        self._links = self._scanner, self._writer, self._reader
        self._inode, self._lost, self._next_check = 0, False, 0.0
        self._written_at = 0
        """When the file itself had last been changed, the last time that it proved to be ours."""
        super().__init__()
        if not os.path.exists(path):
            if not create:
                raise migrations.missing(path)
            try:
                # Conversations and open secrets are for the owner's eyes only.
                os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
            except OSError as error:
                raise StoreError(
                    f"Cannot create the database {path}: {error.strerror}. Check its folder."
                ) from None
        self._inode = os.stat(path).st_ino
        try:
            self._prepare(self._writer.connection(), create, upgrade)
        except sqlite3.Error as error:
            raise self._explained(error) from None

    def _prepare(self, db: sqlite3.Connection, create: bool, upgrade: bool) -> None:
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'sayso_format'").fetchall():
            current = migrations.stored_format(db.execute, self.url, upgrade) == migrations.FORMAT
            if current and db.execute("PRAGMA journal_mode").fetchall() == [("wal",)]:
                return
        elif not create:
            raise migrations.missing(self.url)
        give_up = time.monotonic() + LOCK_TIMEOUT
        while True:
            try:
                db.executescript("PRAGMA page_size = 2048; PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                # This pragma fails at once, without the busy timeout, when two processes race.
                if "BUSY" not in error.sqlite_errorname or time.monotonic() > give_up:
                    raise
                time.sleep(0.01)
        with db:
            db.execute("BEGIN IMMEDIATE")
            migrations.migrate(db.execute, _DIALECT, self.url)

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> list[SqlRow]:
        if self._lost:
            self._check_files()
        # The writer's connection is preferred, because each commit empties the others' page caches.
        return self._read(
            self._reader if self._writer.lock.locked() else self._writer, sql, parameters
        )

    def scan(self, sql: str, parameters: Sequence[Any] = ()) -> list[SqlRow]:
        self._check_files()
        return self._read(self._scanner, sql, parameters)

    def snapshot(self, read: Callable[[], T]) -> T:
        with self._scanner.lock:
            self._check_files()
            try:
                with self._scanner.connection() as db:
                    db.execute("BEGIN")
                    return read()
            except sqlite3.Error as error:
                raise self._explained(error) from None

    def aside(self, write: Callable[[Callable[..., Any]], T]) -> T:
        with self._writer.lock:
            try:
                with self._ready_to_write(synced=False) as db:
                    db.execute("BEGIN IMMEDIATE")
                    return write(db.execute)
            except sqlite3.Error as error:
                raise self._explained(error) from None

    def vacuum(self) -> None:
        # `secure_delete` misses the copies that rows leave behind when they move between pages.
        self._check_files()
        link = _Link(self.url, None)
        with self._writer.lock, contextlib.closing(link):
            try:
                link.connection().executescript("PRAGMA temp_store = FILE; VACUUM")
                is_empty = self._empty_journal(LOCK_TIMEOUT)
            except sqlite3.Error as error:
                raise self._explained(error) from None
        if not is_empty:
            raise StoreUnavailable(
                f"Another program is reading {self.url}, so its journal still holds old rows. "
                "Close that program and try again."
            )

    def _empty_journal(self, patience: float) -> bool:
        db = self._ready_to_write(synced=False)
        return sqlite_journal.empty(self.url, db, self._read_apart, patience)

    def _read_apart(self, sql: str) -> list[SqlRow]:
        return self._read(self._reader, sql)

    def was_replaced(self) -> bool:
        return _facts(self.url)[0] != self._inode

    def _check_files(self) -> int:
        """SQLite goes on using a file that has lost its name, though no other process can see it.

        Returns the journal's size.
        """
        known = self._writer.journal
        (inode, _, written_at), (journal, size, _) = _facts(self.url), _facts(self._journal)
        # The journal may rightly go if the writer's connection is closed meanwhile.
        lost = inode != self._inode or (0 != known != journal and known == self._writer.journal)
        if not lost and written_at != self._written_at:
            try:
                lost = sqlite_journal.was_overwritten(self.url, self._read_apart)
            except sqlite3.Error as error:
                raise self._explained(error) from None
        self._lost = lost
        if lost:
            raise self._gone()
        self._written_at = written_at
        return size

    def _gone(self) -> StoreError:
        return StoreError(
            f"The database {self.url} was deleted or replaced while in use, so nothing can run. "
            "Restart this process."
        )

    def _ready_to_write(self, synced: bool, claims: bool = False) -> sqlite3.Connection:
        link, journal_size, now = self._writer, 0, time.monotonic()
        # A burst of commits shares one look at the files, but no tool starts without its own.
        if claims or self._lost or now >= self._next_check:
            journal_size, self._next_check = self._check_files(), now + _FILES_TRUSTED
        db = link.connection()
        if not link.journal:
            sqlite_journal.begin(self.url, db, self._read_apart)
            link.journal = _facts(self._journal)[0]
        if journal_size > _JOURNAL_BYTES:
            sqlite_journal.checkpoint(db, self._read_apart)
        if synced != link.synced:
            link.synced = None  # An interruption must not leave a wrong belief.
            db.execute(f"PRAGMA synchronous = {'FULL' if synced else 'NORMAL'}")
            link.synced = synced
        return db

    def _read(self, link: _Link, sql: str, parameters: Sequence[Any] = ()) -> list[SqlRow]:
        with link.lock:
            try:
                return link.connection().execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise self._explained(error) from None

    def holds(self, guards: dict[Key, str | None]) -> bool:
        self._check_files()
        return sqlite_batch.holds(self.fetch, guards)

    def now(self) -> float:
        return time.time()

    def log_end(self) -> int:
        return self.fetch("SELECT max(position) FROM sayso_events")[0][0] or 0

    def using(self, index: str) -> str:
        return f"INDEXED BY {index}" if index else "NOT INDEXED"

    def _write(self, batch: list[Changes]) -> list[bool]:
        link = self._writer
        synced = erases = claims = False
        for changes in batch:
            synced, erases = synced or changes.synced, erases or changes.erases
            for row in changes.actions:
                claims = claims or row[3] == "running"
        with link.lock:
            try:
                with self._ready_to_write(synced, claims) as db:
                    cursor = db.execute("BEGIN IMMEDIATE")
                    written = [sqlite_batch.apply(cursor, changes) for changes in batch]
                    # The connection's own commit would compile this statement each time.
                    cursor.execute("COMMIT")
            except sqlite3.Error as error:
                raise self._explained(error) from None
            if erases:
                # The commit stands whatever comes of this.
                with contextlib.suppress(sqlite3.Error, StoreError):
                    self._empty_journal(_READERS_AWAITED)
            return written

    def _follow(self) -> Iterator[list[str | None]]:
        position, seen = self.log_end(), None
        yield [None]
        for _ in sqlite_watch.moments(self.url):
            self._check_files()
            action_ids: list[str | None] = []
            if (version := self._read(self._reader, "PRAGMA data_version")) != seen:
                position, action_ids = self._changed_since(position)
            seen = version
            yield action_ids

    def close(self) -> None:
        for link in self._links:
            with link.lock:
                link.close()

    def before_fork(self) -> None:
        """A connection carried into a child breaks SQLite's file locks, so none is left open."""
        for link in self._links:
            link.lock.acquire()
            link.close()

    def after_fork(self) -> None:
        for link in self._links:
            link.lock.release()

    def _explained(self, error: sqlite3.Error) -> StoreError:
        name = getattr(error, "sqlite_errorname", "")
        if self._inode and self.was_replaced():
            return self._gone()
        if "BUSY" in name:
            return StoreUnavailable(
                f"The database {self.url} is locked by another program. Close it and try again."
            )
        if any(word in name for word in _TEMPORARY_FAULTS):
            return StoreUnavailable(f"Cannot use the database {self.url}: {error}. Check the disk.")
        return StoreError(
            f"Cannot use {self.url} as a database: {error}. Check the path and its permissions."
        )


def _facts(path: str) -> tuple[int, int, int]:
    """A file's inode, size and time of change."""
    try:
        found = os.stat(path)
    except OSError:
        return 0, 0, 0
    return found.st_ino, found.st_size, found.st_ctime_ns
