import contextlib
import os
import random
import sqlite3
import subprocess

import pytest

from sayso import Gate, SaysoError
from sayso.store import sqlite
from sayso.store.open_stores import open_store
from sayso.store.rows import Changes
from tests.helpers import PATIENCE, eventually, in_background


def replace(path):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.execute("VACUUM INTO ?", (f"{path}.copy",))
    os.replace(f"{path}.copy", path)


def delete_the_journal(path):
    os.remove(f"{path}-wal")


@pytest.mark.parametrize("first", ["look", "mail"])
@pytest.mark.parametrize("harm", [os.remove, replace, delete_the_journal])
def test_nothing_runs_once_the_file_is_deleted_or_replaced(tmp_path, monkeypatch, harm, first):
    monkeypatch.setattr(sqlite, "_FILES_TRUSTED", 3600)
    gate, ran = Gate("a", url=tmp_path / "sayso.db"), []
    gate.tool(name="mail", tier="auto")(lambda: ran.append("mail"))
    gate.tool(name="look", read_only=True)(lambda: ran.append("look"))
    for name in ("mail", "look"):
        gate.run().call(name)
    harm(gate.url)
    for name in (first, "look", "mail"):
        with pytest.raises(SaysoError, match="deleted or replaced"):
            gate.run().call(name)
    assert ran == ["mail", "look"]


@pytest.mark.parametrize("copy", ["compacted", "of an earlier start", "of earlier today", "other"])
def test_nothing_runs_once_another_file_is_copied_over_it(tmp_path, copy):
    gate, ran, old = Gate("a", url=tmp_path / "sayso.db"), [], str(tmp_path / "old.db")
    gate.tool(name="mail", tier="auto")(lambda: ran.append("mail"))
    gate.run().call("mail")
    store = gate.service.store
    with contextlib.closing(sqlite3.connect(gate.url)) as db:
        if copy == "compacted":
            db.execute("VACUUM INTO ?", (old,))
        elif copy == "other":
            Gate("b", url=old).service.store.close()
        else:
            with contextlib.closing(sqlite3.connect(old)) as target:
                db.backup(target)
    gate.run().call("mail")
    if copy == "of an earlier start":
        store.close()
    elif copy == "of earlier today":
        assert store.commit(Changes(records={"k": "1"}, erases=True))
    gate.run().call("mail")
    subprocess.run(["cp", old, gate.url], check=True)
    for _ in range(2):
        with pytest.raises(SaysoError, match="deleted or replaced"):
            gate.run().call("mail")
    assert len(ran) == 3


def test_no_checkpoint_of_any_program_is_taken_for_a_copy(tmp_path):
    path, chance = str(tmp_path / "sayso.db"), random.Random(1)
    stores = [sqlite.SqliteStore(path, create=True) for _ in range(2)]
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as other:
        for number in range(60):
            changes = Changes(records={f"k{number}": "x" * 5000}, erases=chance.random() < 0.3)
            assert chance.choice(stores).commit(changes)
            other.execute(chance.choice(["VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)", "SELECT 1"]))
            os.utime(path)
            assert all(store.holds({}) for store in stores)


@pytest.mark.parametrize("mark", [0x47504B47, 0x47504B48])
@pytest.mark.parametrize("commits_before", [0, 1])
def test_an_application_that_shares_the_file_keeps_its_mark(tmp_path, mark, commits_before):
    store = sqlite.SqliteStore(str(tmp_path / "shop.db"), create=True)
    for _ in range(commits_before):
        assert store.commit(Changes(records={"k": "0"}))
    with contextlib.closing(sqlite3.connect(store.url, isolation_level=None)) as shop:
        shop.execute(f"PRAGMA application_id = {mark}")
        os.utime(store.url)
        assert store.holds({})
        assert store.commit(Changes(records={"k": "1"}, erases=True))
        store.vacuum()
        assert shop.execute("PRAGMA application_id").fetchall() == [(mark,)]


def test_a_waiter_hears_that_the_file_is_gone(tmp_path):
    gate = Gate("a", url=tmp_path / "sayso.db")
    gate.tool(name="pay")(lambda: None)
    waiting = in_background(gate.run().call, "pay")
    eventually(lambda: gate.service.store.watchers)
    os.remove(gate.url)
    with pytest.raises(SaysoError, match="deleted or replaced"):
        waiting.result(PATIENCE)


def test_a_connection_that_opens_after_the_file_is_gone_says_so(tmp_path):
    store = open_store(str(tmp_path / "sayso.db"), create=True)
    store.close()
    os.remove(store.url)
    with pytest.raises(SaysoError, match="deleted or replaced"):
        store.log_end()


def test_the_journal_stays_small_and_no_write_can_overlap_a_checkpoint(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite, "_JOURNAL_BYTES", 200_000)
    monkeypatch.setattr(sqlite, "_FILES_TRUSTED", 0)
    store, overlaps = open_store(str(tmp_path / "sayso.db"), create=True), []
    other, modes = sqlite3.connect(store.url, timeout=0, isolation_level=None), set()

    def try_to_write(statement):
        if "wal_checkpoint" in statement:
            modes.add(statement)
            try:
                other.executescript("BEGIN IMMEDIATE; ROLLBACK")
                overlaps.append(True)
            except sqlite3.OperationalError:
                overlaps.append(False)

    for link in store._links:
        assert link.connection().execute("PRAGMA wal_autocheckpoint").fetchall() == [(0,)]
        link.connection().set_trace_callback(try_to_write)
    for number in range(100):
        assert store.commit(Changes(records={f"k{number}": "x" * 10_000}))
        assert os.path.getsize(f"{store.url}-wal") < 250_000
    assert store.commit(Changes(records={"k0": None}, erases=True))
    assert os.path.getsize(f"{store.url}-wal") < 5000
    store.vacuum()
    other.close()
    assert modes == {"PRAGMA wal_checkpoint(PASSIVE)"}
    assert set(overlaps) == {False}
    assert len(overlaps) < 20


def test_a_path_may_have_the_signs_of_a_uri(tmp_path):
    path = tmp_path / "a %41?mode=ro#é.db"
    open_store(str(path), create=True).close()
    assert [file.name for file in tmp_path.glob("*.db")] == [path.name]
    assert path.stat().st_size
