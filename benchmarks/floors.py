"""What Python and the database alone cost, with no policy, validation or audit chain."""

import sqlite3
import sys

from benchmarks.timing import effects

PYTHON = (sys.executable, "-c", "import http.client, json")
_TABLES = (
    "CREATE TABLE calls (key TEXT PRIMARY KEY, state TEXT)",
    "CREATE TABLE log (key TEXT, state TEXT)",
)
_SAVE = "INSERT INTO calls VALUES ({0}, {0}) ON CONFLICT (key) DO UPDATE SET state = excluded.state"


def _sqlite(lab, path):
    db = sqlite3.connect(path)
    lab.callback(db.close)
    for statement in ("PRAGMA journal_mode = WAL", "PRAGMA synchronous = FULL", *_TABLES):
        db.execute(statement)
    return db


def one_commit(lab, path):
    db = _sqlite(lab, path)

    def step(key):
        with db:
            db.execute("INSERT INTO log VALUES (?, 'read')", (key,))
        effects.append(key)

    return step


def four_commits(lab, url):
    """Each changes a call's row and logs the change."""
    if url.startswith("postgresql:"):
        import psycopg

        db = lab.enter_context(psycopg.connect(url, autocommit=True))
        db.execute(";".join(_TABLES))
        sql = f"WITH saved AS ({_SAVE.format('%s')} RETURNING *) INSERT INTO log TABLE saved"

        def commit(*row):
            db.execute(sql, row)
    else:
        db, sql = _sqlite(lab, url), _SAVE.format("?")

        def commit(*row):
            with db:
                db.execute(sql, row)
                db.execute("INSERT INTO log VALUES (?, ?)", row)

    def step(key):
        for state in ("asked", "allowed", "started", "ended"):
            commit(key, state)
        effects.append(key)

    return step
