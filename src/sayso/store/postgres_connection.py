"""One connection to the primary, made directly or through a pooler.

A pooler may give each transaction another session. Nothing can be kept in one then: no setting,
no prepared statement and no `LISTEN`.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_attempts
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

from sayso.store import migrations, postgres_batch
from sayso.store.base import SqlRow
from sayso.store.rows import Changes

# The guards of a commit must see what was written while it waited for its locks.
WRITING = "ISOLATION LEVEL READ COMMITTED"
READING = "ISOLATION LEVEL REPEATABLE READ READ ONLY"
_SETTINGS = """
    SELECT set_config('lock_timeout', '10s', {local}), set_config('jit', 'off', {local}),
        CASE current_setting('synchronous_commit')
            WHEN 'off' THEN set_config('synchronous_commit', 'on', {local}) END"""
_FOR_TRANSACTION = _SETTINGS.format(local="true")
_FOR_SESSION = f"SET SESSION CHARACTERISTICS AS TRANSACTION {WRITING};" + _SETTINGS.format(
    local="false"
)
_COMMIT = b"SELECT sayso_commit(%d, $1, $2, $3)" % migrations.FORMAT
_COMMITS = {
    b"synced": _COMMIT,
    b"unsynced": _COMMIT + b", set_config('synchronous_commit', 'off', true)",
}
# One message holds it all, so a client that freezes cannot keep the locks.
_POOLED_COMMIT = (
    f"WITH settings AS MATERIALIZED ({_FOR_TRANSACTION}) %s FROM settings"
    " WHERE current_setting('transaction_isolation') = 'read committed'"
).encode()
_FORMATS = [0, 1, 0]
_SUCCESSES = (ExecStatus.TUPLES_OK, ExecStatus.COMMAND_OK)


class Connection:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.db, process = _primary(settings)
        # A pooler greets its client with a process id of its own making.
        self.pooled = process != self.db.info.backend_pid
        self._prepared = False
        if self.pooled:
            self.db.prepare_threshold = None
        else:
            self.db.execute(_FOR_SESSION)

    def begin(self, mode: str) -> None:
        self.db.execute(f"BEGIN {mode}; {_FOR_TRANSACTION if self.pooled else ''}")

    def query(self, sql: bytes, parameters: Sequence[Any], prepare: bool) -> list[SqlRow]:
        return self.db.execute(sql, parameters, prepare=prepare and not self.pooled).fetchall()

    def commit(self, batch: list[Changes]) -> str:
        """What `commit.sql` answers."""
        name = b"synced" if True in [changes.synced for changes in batch] else b"unsynced"
        # This goes straight to libpq, as a cursor would cost more than the rest of the command.
        libpq, values = self.db.pgconn, postgres_batch.parameters(batch)
        if self.pooled:
            send = partial(
                libpq.exec_params, _POOLED_COMMIT % _COMMITS[name], values, None, _FORMATS
            )
            if not (result := _checked(send())).ntuples:  # The session has another isolation level.
                self.begin(WRITING)
                result = _checked(send())
                self.db.execute("COMMIT")
        else:
            if not self._prepared:
                for statement in _COMMITS.items():
                    _checked(libpq.prepare(*statement))
                self._prepared = True
            result = _checked(libpq.exec_prepared(name, values, _FORMATS))
        return bytes(result.get_value(0, 0) or b"").decode()


def _primary(settings: dict[str, Any]) -> tuple[psycopg.Connection[SqlRow], int]:
    """The first of the URL's addresses that is no standby, and the id of its server process.

    The server itself is asked, because `target_session_attrs` believes a pooler's stale greeting.
    """
    failure = psycopg.OperationalError("it is a standby, and sayso needs the primary")
    for attempt in conninfo_attempts(settings):
        address: dict[str, Any] = attempt
        try:
            db = psycopg.connect(**address, autocommit=True, cursor_factory=psycopg.RawCursor)
            ((standby, process),) = db.execute("SELECT pg_is_in_recovery(), pg_backend_pid()")
        except psycopg.OperationalError as error:
            failure = error
            continue
        if not standby:
            return db, process
        db.close()
    raise failure


def _checked(result: PGresult) -> PGresult:
    if result.status not in _SUCCESSES:
        if result.error_field(DiagnosticField.SQLSTATE) is None:  # the connection broke
            raise psycopg.OperationalError(result.error_message.decode(errors="replace"))
        raise psycopg.errors.error_from_result(result)
    return result
