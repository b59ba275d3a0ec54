import contextlib
import multiprocessing
import os
import sqlite3
import subprocess
import sys
import time
import warnings

import pytest

from sayso import Gate, Reviewer, SaysoError
from sayso.store import sqlite
from tests.helpers import PATIENCE, execute_sql, in_background
from tests.postgres import free_port


def python(code, *arguments):
    return subprocess.Popen(
        [sys.executable, "-c", code, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def test_processes_that_start_together_migrate_once(store_url):
    code = """
import sys, sayso.store.open_stores, sayso.store.postgres
from sayso import Gate
print(flush=True); input()
print(Gate('a', url=sys.argv[1]).run().call('missing').status)
"""
    processes = [python(code, store_url) for _ in range(4)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate()[0] for process in processes] == ["invalid\n"] * 4


def test_a_reviewer_never_creates_a_database(store_url):
    for _ in range(2):
        with pytest.raises(SaysoError, match="no sayso database"):
            Reviewer("lead", url=store_url).pending()
    assert not os.path.exists(store_url)


def test_a_newer_database_is_refused_with_the_fix(store_url):
    python("import sys, sayso; sayso.Gate('a', url=sys.argv[1])", store_url).communicate()
    execute_sql(store_url, "INSERT INTO sayso_format VALUES (99)")
    with pytest.raises(SaysoError, match=r"format 99.*Upgrade sayso"):
        Gate("a", url=store_url)


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://u:hunter2@host/db", "cannot use a mysql:// URL"),
        (":memory:", "across restarts"),
        ("", "across restarts"),
        ("http://", "names no server"),
        ("missing/folder/sayso.db", "Check its folder"),
        ("notes.txt", "not a database"),
        (".", "Check the path"),
        ("postgresql://u:hunter2@host/db?nonsense=1", "not a PostgreSQL URL"),
        ("postgresql://host/db?sslpassword=hunter2&nonsense=1", "not a PostgreSQL URL"),
    ],
)
def test_a_bad_url_gives_one_line_that_names_the_fix(tmp_path, monkeypatch, url, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notes.txt").write_text("Precious notes. " * 50)
    with pytest.raises(SaysoError, match=cause) as raised:
        Gate("a", url=url)
    assert "\n" not in str(raised.value)
    assert "hunter2" not in str(raised.value)
    assert (tmp_path / "notes.txt").read_text() == "Precious notes. " * 50


def test_a_missing_extra_names_its_install_command():
    code = "import sys; sys.modules['psycopg'] = None; import sayso; sayso.Gate('a', url='postgres://')"
    assert "sayso[postgres]" in python(code).communicate()[0].splitlines()[-1]


def test_with_the_database_down_nothing_runs():
    gate, ran = Gate("a", url=f"postgresql://u:hunter2@127.0.0.1:{free_port()}/db"), []
    gate.tool(name="pay", tier="auto")(lambda: ran.append(1))
    with pytest.raises(SaysoError, match=r"Cannot use PostgreSQL at postgresql://u@127\.0\.0\.1"):
        gate.run().call("pay")
    assert ran == []


def test_with_the_database_locked_nothing_runs_and_nothing_is_lost(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "LOCK_TIMEOUT", 0.05)
    gate, ran = Gate("a", url=tmp_path / "sayso.db"), []
    gate.tool(name="pay")(lambda: ran.append(1))
    outcome = gate.run().call("pay", wait=0)
    Reviewer("lead", url=gate.url).approve(outcome.id)
    with contextlib.closing(sqlite3.connect(gate.url)) as other:
        other.execute("BEGIN IMMEDIATE")
        with pytest.raises(SaysoError, match="locked by another program"):
            gate.resume(outcome.id)
    assert ran == []
    assert gate.resume(outcome.id).status == "succeeded"


def test_a_forked_child_and_its_parent_both_go_on_using_a_gate(store_url):
    gate = Gate("a", url=store_url)
    gate.tool(name="ping", tier="auto")(lambda: "pong")

    def calls():
        assert all(gate.run().call("ping").result == "pong" for _ in range(20))

    calls()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = multiprocessing.get_context("fork").Process(target=calls)
        child.start()
    calls()
    child.join(60)
    assert child.exitcode == 0
    assert len(list(Reviewer("lead", url=store_url).actions("succeeded"))) == 60


def test_importing_sayso_loads_no_web_framework_and_no_sql():
    heavy = {"starlette", "uvicorn", "sqlite3", "psycopg", "cel", "pydantic", "httpx2"}
    loaded = python("import sys; from sayso import *; print(*sys.modules)").communicate()[0].split()
    assert "sayso.agent.gate" in loaded
    assert heavy.isdisjoint(loaded)


def test_a_fork_waits_for_a_listing_without_blocking_it(on_sqlite):
    store, forking = on_sqlite.store, []

    def fork():
        store.before_fork()
        store.after_fork()

    def listing():
        forking.append(in_background(fork))
        # A fork that took the other locks first would have them by now.
        time.sleep(0.2)
        return store.fetch("SELECT 1")

    assert in_background(store.snapshot, listing).result(PATIENCE) == [(1,)]
    forking[0].result(PATIENCE)
