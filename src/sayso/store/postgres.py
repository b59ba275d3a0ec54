"""The store for many machines. The database's clock rules."""

import contextlib
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from importlib.resources import files
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from sayso.core.errors import StoreError, StoreUnavailable, UsageError
from sayso.core.text import one_line
from sayso.store import migrations, postgres_batch
from sayso.store.base import SqlRow, Store, T, changed
from sayso.store.rows import Changes, Key

Connection = psycopg.Connection[SqlRow]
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
_SESSION = """
    SET default_transaction_isolation = 'read committed'; SET lock_timeout = '10s'; SET jit = off;
    SELECT set_config('synchronous_commit', 'on', false)
    WHERE current_setting('synchronous_commit') = 'off'"""
_COMMIT = b"SELECT sayso_commit(%d, $1, $2, $3)" % migrations.FORMAT
_COMMITS = {
    b"synced": _COMMIT,
    b"unsynced": _COMMIT + b", set_config('synchronous_commit', 'off', true)",
}
_LOCK_SPACE = 1935767923  # "says" as four bytes; `commit.sql` has it too
_SUCCESSES = (ExecStatus.TUPLES_OK, ExecStatus.COMMAND_OK)
_SHUTDOWNS = ("57P01", "57P02")
_POOL_SIZE = 4
_SLOW_POLL = 2.0
_CLOCK_TRUSTED = 5.0
_inherited: list[IdleConnections] = []


class PostgresStore(Store):
    def __init__(self, url: str, *, create: bool) -> None:
        self.url = re.sub(
            r"(://[^:/@]*):.*@", r"\1@", re.sub(r"(?<=[?&])password=[^&]*&?", "", url)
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
        try:
            with self._connect() as db:
                self._prepare(db, create)
        except psycopg.Error as error:
            raise self._explained(error) from None

    def reset(self) -> None:
        super().reset()
        # A forked child keeps its parent's sockets untouched: closing them would end both.
        _inherited.extend(self._pools)
        self._pools[:] = [], []
        self._writer, self._readers = self._pools
        # Writers need no such limit, because they share one commit at a time.
        self._reading = threading.Semaphore(_POOL_SIZE)
        self._clock = (0.0, -_CLOCK_TRUSTED, 0.0)
        self._this_thread = threading.local()

    def _prepare(self, db: Connection, create: bool) -> None:
        def exists(finder: str, name: str) -> bool:
            return db.execute(f"SELECT {finder}('{name}') IS NOT NULL").fetchall() == [(True,)]

        if exists("to_regclass", "sayso_format"):
            current = migrations.stored_format(db.execute, self.url) == migrations.FORMAT
            if current and exists("to_regproc", "sayso_commit"):
                return
        elif not create:
            raise migrations.missing(self.url)
        # The session takes this lock first, so its transaction sees what another has migrated.
        db.execute(f"SELECT pg_advisory_lock({_LOCK_SPACE}, -1)")
        with db.transaction():
            # Every writer shares this lock, so no commit overlaps a migration.
            db.execute(f"SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {postgres_batch.LOG_STRIPE})")
            migrations.migrate(db.execute, _DIALECT, self.url)
            db.execute((files("sayso.store") / "commit.sql").read_bytes())

    def _connect(self) -> Connection:
        db: Connection = psycopg.connect(
            **self._settings, autocommit=True, cursor_factory=psycopg.RawCursor
        )
        db.execute(_SESSION)
        return db

    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> list[SqlRow]:
        return self._read(sql, parameters, prepare=True)

    def scan(self, sql: str, parameters: Sequence[Any] = ()) -> list[SqlRow]:
        # It is planned afresh, because the best plan for a list depends on its filters' values.
        return self._read(sql, parameters, prepare=False)

    def _read(self, sql: str, parameters: Sequence[Any], *, prepare: bool) -> list[SqlRow]:
        def read(db: Connection) -> list[SqlRow]:
            return db.execute(_numbered(sql), parameters, prepare=prepare).fetchall()

        pinned = getattr(self._this_thread, "snapshot", None)
        return read(pinned) if pinned else self._with_reader(read)

    def snapshot(self, read: Callable[[], T]) -> T:
        def pin(db: Connection) -> T:
            db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
            try:
                self._this_thread.snapshot = db
                return read()
            finally:
                self._this_thread.snapshot = None
                db.execute("COMMIT")

        return self._with_reader(pin)

    def aside(self, write: Callable[[Callable[..., Any]], T]) -> T:
        def transact(db: Connection) -> T:
            def execute(sql: str, parameters: Sequence[Any] = ()) -> Any:
                return db.execute(_numbered(sql), parameters, prepare=False)

            with db.transaction():
                return write(execute)

        return self._with_reader(transact)

    def vacuum(self) -> None:
        # The planner's statistics quote rows too.
        sql = "VACUUM (ANALYZE) sayso_actions, sayso_events, sayso_state, sayso_texts, sayso_terms"
        self._with_reader(lambda db: db.execute(sql))

    def holds(self, guards: dict[Key, str | None]) -> bool:
        return self._with_reader(partial(self._commit, [Changes(guards)]))[0]

    def _with_reader(self, use: Callable[[Connection], T]) -> T:
        with self._reading:
            return self._run(self._readers, use)

    def _run(self, pool: IdleConnections, use: Callable[[Connection], T]) -> T:
        try:
            db = pool.pop()
        except IndexError:
            db = None
        try:
            if db is not None:
                try:
                    return use(db)
                except psycopg.OperationalError as error:
                    # An idle connection dies with a restart. Guards make a repeated write harmless.
                    if error.sqlstate not in (None, *_SHUTDOWNS) and not db.closed:
                        raise
                    db.close()
            db = self._connect()
            for name, statement in _COMMITS.items():
                _checked(db.pgconn.prepare(name, statement))
            return use(db)
        except psycopg.Error as error:
            raise self._explained(error) from None
        finally:
            if db is not None and not db.closed:
                pool.append(db)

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
        # Positions are drawn before their commits, out of order. Every writer shares this lock,
        # so whoever has it alone sees the sequence with no write in flight.
        sql = f"""
            WITH barrier AS MATERIALIZED
                (SELECT pg_advisory_xact_lock({_LOCK_SPACE}, {postgres_batch.LOG_STRIPE}))
            SELECT pg_sequence_last_value(pg_get_serial_sequence('sayso_events', 'position'))
            FROM barrier"""
        return self.fetch(sql)[0][0] or 0

    def using(self, index: str) -> str:
        return ""

    def _write(self, batch: list[Changes]) -> list[bool]:
        return self._run(self._writer, partial(self._commit, batch))

    def _commit(self, batch: list[Changes], db: Connection) -> list[bool]:
        # This goes straight to libpq, as a cursor would cost more than the rest of the command.
        name = b"synced" if any(changes.synced for changes in batch) else b"unsynced"
        result = db.pgconn.exec_prepared(name, postgres_batch.parameters(batch), (0, 1, 0))
        written, there = bytes(_checked(result).get_value(0, 0) or b"").decode().split()
        self._set_clock(there)
        return [flag == "1" for flag in written]

    def _follow(self) -> Iterator[list[str | None]]:
        try:
            with self._connect() as db:
                db.execute("LISTEN sayso")
                position = self.log_end()
                yield [None]
                while True:
                    heard = False
                    for notice in db.notifies(timeout=_SLOW_POLL):
                        heard = True
                        yield [changed(int(n)) for n in notice.payload.split() if n.isdecimal()]
                    # Behind a pooler that drops notifications, only this poll sees changes.
                    position, action_ids = self._changed_since(position)
                    yield [] if heard else action_ids
        except psycopg.Error as error:
            raise self._explained(error) from None

    def close(self) -> None:
        _close(self._pools)

    def _explained(self, error: psycopg.Error) -> StoreError:
        cause = one_line(str(error).partition("\n")[0].rpartition("failed: ")[2])
        if isinstance(error, psycopg.OperationalError | psycopg.errors.ReadOnlySqlTransaction):
            return StoreUnavailable(
                f"Cannot use PostgreSQL at {self.url}: {cause}. Check the URL and the server."
            )
        return StoreError(f"PostgreSQL at {self.url} refused a statement: {cause}.")


def _checked(result: PGresult) -> PGresult:
    if result.status not in _SUCCESSES:
        if result.error_field(DiagnosticField.SQLSTATE) is None:  # the connection broke
            raise psycopg.OperationalError(result.get_error_message())
        raise psycopg.errors.error_from_result(result)
    return result


def _close(pools: list[IdleConnections]) -> None:
    for pool in pools:
        with contextlib.suppress(IndexError):
            while True:
                pool.pop().close()


@lru_cache(maxsize=512)
def _numbered(sql: str) -> bytes:
    first, *rest = sql.split("?")
    return (first + "".join(f"${n}{part}" for n, part in enumerate(rest, 1))).encode()
