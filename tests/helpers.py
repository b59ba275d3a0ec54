"""Ways to wait, to start processes and to look at a store from outside."""

import contextlib
import glob
import multiprocessing
import multiprocessing.forkserver
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import Future
from functools import lru_cache

PATIENCE = 60
"""How many seconds a test waits for what should happen at once. A busy machine needs many."""


def eventually(condition, limit=PATIENCE):
    give_up = time.monotonic() + limit
    while not (found := condition()):
        assert time.monotonic() < give_up, "It never happened."
        time.sleep(0.01)
    return found


def in_background(function, *args):
    """The thread is a daemon, so a test that fails while it waits does not hang the suite."""
    future = Future()

    def run():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


@lru_cache(maxsize=1)
def forking_after(*imports):
    """A `multiprocessing` context whose processes fork from one that has done these imports."""
    # Python has one fork server, and one that an earlier test started has other imports.
    multiprocessing.forkserver._forkserver._stop()
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(list(imports))
    return context


def execute_sql(store_url, sql, *parameters):
    """Change the database behind sayso's back."""
    if store_url.startswith("postgres"):
        import psycopg

        with psycopg.connect(store_url) as db:
            return db.execute(sql.replace("?", "%s"), parameters).rowcount
    with contextlib.closing(sqlite3.connect(store_url)) as db, db:
        return db.execute(sql, parameters).rowcount


def traces(store, *texts):
    """Where these texts are in any row of any table, or in the bytes of SQLite's files."""
    if store.has_fts5:
        tables = store.scan("SELECT name FROM sqlite_master WHERE type = 'table'")
        # Closing a file in this process would drop its SQLite locks, so another one reads them.
        files = glob.glob(f"{glob.escape(store.url)}*")
        places = [subprocess.check_output(["cat", *files]).decode("latin-1")]
    else:
        tables = store.scan("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()")
        places = []
    places += [repr(row) for (name,) in tables for row in store.scan(f"SELECT * FROM {name}")]
    return [
        place[max(at - 80, 0) : at + 80]
        for place in places
        for text in texts
        if (at := place.find(text)) >= 0
    ]


def everything_stored(store):
    tables = ("actions", "events", "state", "texts")
    return repr([store.scan(f"SELECT * FROM sayso_{table}") for table in tables])
