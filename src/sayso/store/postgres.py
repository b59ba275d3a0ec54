"""The store for many machines. The database's clock rules."""

import contextlib
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from importlib.resources import files
from queue import SimpleQueue
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from sayso.core.errors import StoreError, StoreUnavailable, UsageError
from sayso.core.text import one_line
from sayso.store import migrations, postgres_batch
from sayso.store.base import SqlRow, Store, T, changed, log
from sayso.store.postgres_connection import READING, WRITING, Connection
from sayso.store.rows import Changes, Key

IdleConnections = list[Connection]
"""The one that was used last is taken first, so that few are ever opened."""

_DIALECT = {
    "integer": "BIGINT",
    "serial": "BIGINT GENERATED ALWAYS AS IDENTITY",
    "real": "DOUBLE PRECISION",
    "key": 'TEXT COLLATE "C"',
    "and_id": ", id",
    "clustered": "",
    "terms": "CREATE TABLE sayso_terms (id BIGINT PRIMARY KEY, terms tsvector NOT NULL);"
    "CREATE INDEX sayso_by_terms ON sayso_terms USING gin (terms)",
    # A process of format 1 writes through this function.
    "turn_away": "DROP FUNCTION IF EXISTS sayso_commit_1;"
    "CREATE FUNCTION sayso_commit_1(integer[], text[], text) RETURNS text LANGUAGE plpgsql"
    f" IMMUTABLE AS $$ BEGIN RAISE '{migrations.UPGRADED}'; END $$;"
    "CREATE VIEW sayso_records (key, doc) AS SELECT sayso_commit_1(NULL, NULL, NULL), ''",
    "mark": "$",
}
_CONNECTION_DEFAULTS = {
    "connect_timeout": 5,
    "application_name": "sayso",
    "client_encoding": "utf8",
    # Notice a peer that vanished without closing the connection.
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 30_000,
}
_LOCK_SPACE = 1935767923  # "says" as four bytes; `commit.sql` has it too
_BARRIER = f"pg_advisory_xact_lock({_LOCK_SPACE}, {postgres_batch.LOG_STRIPE})"
"""Every writer shares this lock, so whoever takes it alone waits for the writes in flight."""
# The server is shutting down, or is no longer the primary.
_MOVED = ("57P01", "57P02", "25006")
_POOL_SIZE = 4
_SLOW_POLL = 2.0
_POOLED_POLL = 0.05
_CLOCK_TRUSTED = 5.0
_inherited: list[IdleConnections] = []


class PostgresStore(Store):
    writers = 2

    def __init__(self, url: str, *, create: bool, upgrade: bool = True) -> None:
        self.url = re.sub(
            r"(://[^:/@]*):.*@", r"\1@", re.sub(r"(?<=[?&])(ssl)?password=[^&]*&?", "", url)
        )
        try:
            self._settings: dict[str, Any] = {**_CONNECTION_DEFAULTS, **conninfo_to_dict(url)}
        except psycopg.Error:
            raise UsageError(
                f"{self.url} is not a PostgreSQL URL: write postgresql://USER:PASSWORD@HOST/DATABASE"
            ) from None
        self._pools: list[IdleConnections] = []
        super().__init__()
        weakref.finalize(self, _close, self._pools)
        self._run(self._writer, partial(self._prepare, create, upgrade))

    def reset(self) -> None:
        super().reset()
        # A forked child keeps its parent's sockets untouched: closing them would end both.
        _inherited.extend(self._pools)
        self._pools[:] = [], []
        self._writer, self._readers = self._pools
        # Writers need no such limit, because callers share their commits.
        self._turns: SimpleQueue[None] = SimpleQueue()
        for _ in range(_POOL_SIZE):
            self._turns.put(None)
        self._clock = (0.0, -_CLOCK_TRUSTED, 0.0)
        self._this_thread = threading.local()

    def _prepare(self, create: bool, upgrade: bool, connection: Connection) -> None:
        db = connection.db

        def exists(finder: str, name: str) -> bool:
            return db.execute(f"SELECT {finder}('{name}') IS NOT NULL").fetchall() == [(True,)]

        if exists("to_regclass", "sayso_format"):
            current = migrations.stored_format(db.execute, self.url, upgrade) == migrations.FORMAT
            if current and exists("to_regproc", "sayso_commit"):
                return
        elif not create:
            raise migrations.missing(self.url)
        connection.begin(WRITING)
        # No commit and no other migration overlaps this one.
        db.execute(f"SELECT {_BARRIER}")
        migrations.migrate(db.execute, _DIALECT, self.url)
        db.execute((files("sayso.store") / "commit.sql").read_bytes())
        db.execute("COMMIT")

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> list[SqlRow]:
        return self._read(sql, parameters, prepare=True)

    def scan(self, sql: str, parameters: Sequence[Any] = ()) -> list[SqlRow]:
        # It is planned afresh, because the best plan for a list depends on its filters' values.
        return self._read(sql, parameters, prepare=False)

    def _read(self, sql: str, parameters: Sequence[Any], *, prepare: bool) -> list[SqlRow]:
        def read(connection: Connection) -> list[SqlRow]:
            return connection.query(_numbered(sql), parameters, prepare)

        pinned = getattr(self._this_thread, "snapshot", None)
        return read(pinned) if pinned else self._with_reader(read)

    def snapshot(self, read: Callable[[], T]) -> T:
        def pin(connection: Connection) -> T:
            connection.begin(READING)
            try:
                self._this_thread.snapshot = connection
                found = read()
            finally:
                self._this_thread.snapshot = None
            connection.db.execute("COMMIT")
            return found

        return self._with_reader(pin)

    def aside(self, write: Callable[[Callable[..., Any]], T]) -> T:
        def transact(connection: Connection) -> T:
            def execute(sql: str, parameters: Sequence[Any] = ()) -> Any:
                return connection.db.execute(_numbered(sql), parameters, prepare=False)

            connection.begin(WRITING)
            written = write(execute)
            connection.db.execute("COMMIT")
            return written

        return self._with_reader(transact)

    def vacuum(self) -> None:
        # The planner's statistics quote rows too.
        sql = "VACUUM (ANALYZE) sayso_actions, sayso_events, sayso_state, sayso_texts, sayso_terms"

        def vacuum(connection: Connection) -> None:
            # A role that does not own a table gets no error, only a warning that it was skipped.
            connection.db.add_notice_handler(_warn)
            connection.db.execute(sql)
            connection.db.remove_notice_handler(_warn)

        self._with_reader(vacuum)

    def holds(self, guards: dict[Key, str | None]) -> bool:
        return self._with_reader(partial(self._commit, [Changes(guards)]))[0]

    def _with_reader(self, use: Callable[[Connection], T]) -> T:
        # A signal handler can raise between any two calls, which makes a semaphore lose a place
        # for good. So one call into C both takes the turn and notes it.
        taken: list[None] = []
        try:
            taken.extend(map(SimpleQueue.get, (self._turns,)))
            return self._run(self._readers, use)
        finally:
            if taken:
                self._turns.put(None)

    def _run(self, pool: IdleConnections, use: Callable[[Connection], T]) -> T:
        try:
            idle = pool.pop()
        except IndexError:
            idle = None
        try:
            if idle is not None:
                try:
                    return _lend(idle, use, pool)
                except (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction) as error:
                    # An idle connection dies with a restart. Guards make a repeated write harmless.
                    if (state := error.sqlstate) and state not in _MOVED and state[:2] != "08":
                        raise
            return _lend(Connection(self._settings), use, pool)
        except psycopg.Error as error:
            raise self._explained(error) from None

    def now(self) -> float:
        there, steady, wall = self._clock
        passed = time.monotonic() - steady
        # The steady clock stops while the machine is suspended, which the wall clock reveals.
        if passed < _CLOCK_TRUSTED and abs(time.time() - wall - passed) < 1:
            return there + passed
        return self._set_clock(self.fetch("SELECT extract(epoch FROM clock_timestamp())")[0][0])

    def _set_clock(self, there: Any) -> float:
        self._clock = (float(there), time.monotonic(), time.time())
        return float(there)

    def log_end(self) -> int:
        # Positions are drawn before their commits, out of order. The barrier comes after this
        # statement's view of the table, and waits for whoever may hold an earlier position.
        sql = f"""
            SELECT (SELECT max(position) FROM sayso_events),
                set_config('lock_timeout', '10s', true), {_BARRIER}"""
        return self.fetch(sql)[0][0] or 0

    def using(self, index: str) -> str:
        return ""

    def _write(self, batch: list[Changes]) -> list[bool]:
        return self._run(self._writer, partial(self._commit, batch))

    def _commit(self, batch: list[Changes], connection: Connection) -> list[bool]:
        written, there = connection.commit(batch).split()
        self._set_clock(there)
        return [flag == "1" for flag in written]

    def _follow(self) -> Iterator[list[str | None]]:
        try:
            connection = Connection(self._settings)
            with contextlib.closing(connection.db):
                if not connection.pooled:
                    yield from self._listen(connection.db)
        except psycopg.Error as error:
            raise self._explained(error) from None
        yield from self._poll()

    def _listen(self, db: psycopg.Connection[SqlRow]) -> Iterator[list[str | None]]:
        db.execute("LISTEN sayso")
        position = self.log_end()
        yield [None]
        while True:
            heard = False
            for notice in db.notifies(timeout=_SLOW_POLL):
                heard = True
                yield [changed(int(n)) for n in notice.payload.split() if n.isdecimal()]
            # If something on the way drops notifications, only this poll sees changes.
            position, action_ids = self._changed_since(position)
            yield [] if heard else action_ids

    def _poll(self) -> Iterator[list[str | None]]:
        sql = "SELECT position, action FROM sayso_events WHERE position > ? ORDER BY 1 LIMIT 2000"
        position = self.log_end()
        yield [None]
        while True:
            time.sleep(_POOLED_POLL)
            rows = self.fetch(sql, (position,))
            if rows and rows[-1][0] != position + len(rows):
                # Only a gap can hide a write in flight, so only a gap is worth the barrier.
                position, action_ids = self._changed_since(position)
                yield action_ids
            else:
                position += len(rows)
                yield list({changed(number) for _, number in rows})

    def close(self) -> None:
        _close(self._pools)

    def _explained(self, error: psycopg.Error) -> StoreError:
        cause = one_line(str(error).partition("\n")[0].rpartition("failed: ")[2])
        if isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction):
            return StoreUnavailable(
                f"Cannot use PostgreSQL at {self.url}: {cause}. Check the URL and the server."
            )
        if isinstance(error, psycopg.errors.InsufficientPrivilege):
            return StoreError(
                f"PostgreSQL at {self.url} refused a statement: {cause}. Run `sayso migrate` as "
                "the tables' owner, and grant this role SELECT, INSERT, UPDATE and DELETE on them."
            )
        return StoreError(f"PostgreSQL at {self.url} refused a statement: {cause}.")


def _lend(connection: Connection, use: Callable[[Connection], T], pool: IdleConnections) -> T:
    """After any exception the connection's state is unknown. Closing it also rolls back."""
    try:
        result = use(connection)
    except BaseException:
        connection.db.pgconn.finish()
        raise
    pool.append(connection)
    return result


def _warn(notice: psycopg.errors.Diagnostic) -> None:
    log.warning("PostgreSQL keeps old rows until it next vacuums: %s", notice.message_primary)


def _close(pools: list[IdleConnections]) -> None:
    for pool in pools:
        with contextlib.suppress(IndexError):
            while True:
                pool.pop().db.close()


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    first, *rest = sql.split("?")
    return (first + "".join(f"${n}{part}" for n, part in enumerate(rest, 1))).encode()
