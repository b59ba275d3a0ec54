import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import Gate, Reviewer
from sayso.core.errors import StoreError
from sayso.core.principal import SYSTEM
from sayso.requests.audit import ListEvents
from sayso.service.local import LocalService
from sayso.store.group_commit import GroupCommit
from sayso.store.open_stores import open_store
from sayso.store.rows import NULL, Changes
from tests.helpers import eventually
from tests.postgres import Postgres


@pytest.fixture
def store(store_url):
    return open_store(store_url, create=True)


def test_in_one_batch_each_change_is_held_against_those_before_it(store):
    batch = [
        Changes({"k": None}, records={"k": "1"}),
        Changes({"k": None}, records={"k": "2", "loser": "2"}),
        Changes({"k": "1"}, records={"k": "3"}),
    ]
    assert store._write(batch) == [True, False, True]
    assert (store.doc("k"), store.doc("loser")) == ("3", None)


def test_one_commands_fault_does_not_undo_the_others_in_its_commit(store):
    gate, sizes = threading.Event(), []

    def write(batch):
        sizes.append(len(batch))
        assert gate.wait(30)
        return store._write(batch)

    group = GroupCommit(write)
    twice = [(7, 1, "{}", "{}")] * 2
    with ThreadPoolExecutor(4) as pool:
        futures = []
        for name, events in (("a", []), ("b", []), ("bad", twice), ("c", [])):
            futures.append(pool.submit(group.commit, Changes(records={name: "1"}, events=events)))
            eventually(lambda: len(group._lines[0]) == len(futures) and sizes)
        gate.set()
    assert sizes[:2] == [1, 3]
    assert isinstance(futures.pop(2).exception(), StoreError)
    assert [future.result() for future in futures] == [True] * 3
    assert [store.doc(name) for name in ("a", "b", "bad", "c")] == ["1", "1", None, "1"]


def test_contended_read_modify_writes_lose_no_update(store):
    def increment(transaction):
        transaction.put("count", (transaction.get("count", int) or 0) + 1)

    engine = LocalService(store, SYSTEM)
    with ThreadPoolExecutor(16) as pool:
        list(pool.map(lambda _: engine.commit(increment, guess=True), range(200)))
    assert store.doc("count") == "200"


def test_sqlite_syncs_everything_but_the_log_of_a_read(tmp_path):
    gate = Gate("a", url=tmp_path / "sayso.db")
    gate.tool(name="look", read_only=True)(lambda: None)
    gate.tool(name="pay", tier="auto")(lambda: None)
    modes = []
    for name in ("pay", "look", "pay"):
        gate.run().call(name)
        modes += gate.service.store._writer.connection().execute("PRAGMA synchronous").fetchone()
    assert modes == [2, 1, 2]


def test_a_waiter_and_its_result_outlast_a_restart_of_postgres(postgres):
    server = Postgres(postgres.programs)
    try:
        gate = Gate("a", url=server.new_url())
        reviewer = Reviewer("lead", url=gate.url)

        @gate.tool
        def pay() -> str:
            server.stop()
            threading.Timer(0.2, server.start).start()
            return "paid"

        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(gate.run().call, "pay")
            (action,) = eventually(reviewer.pending)
            eventually(lambda: gate.service.store.watchers)
            server.stop()
            server.start()
            reviewer.approve(action.id)
            assert waiting.result().status == "succeeded"
        assert reviewer.get(action.id).result == "paid"
    finally:
        server.remove()


def test_on_postgres_the_databases_clock_sets_deadlines(postgres, monkeypatch):
    import time

    gate, true_time = Gate("a", url=postgres.new_url()), time.time
    gate.tool(name="pay")(lambda: None)
    monkeypatch.setattr(time, "time", lambda: true_time() + 86400)
    assert abs(gate.run().call("pay", wait=0).action.created_at - true_time()) < 3600


def test_the_first_write_after_a_restart_of_postgres_goes_through(postgres):
    server = Postgres(postgres.programs)
    try:
        store = open_store(server.new_url(), create=True)
        for number in range(4):
            # Large enough that sending fails, and not only the reading of the reply.
            assert store.commit(Changes(records={"k": "x" * 10 ** (2 * number)}))
            server.stop()
            server.start()
    finally:
        server.remove()


def test_a_command_cannot_commit_inside_another(deployment):
    admin = deployment.admin
    with pytest.raises(RuntimeError, match="inside another"):
        admin.commit(lambda outer: admin.commit(lambda inner: inner.audit("nested")))
    assert admin.ask(ListEvents()) == []


def _row(number, doc):
    return (number, "agent", "run", "pending", "facet", 1.0, NULL, NULL, NULL, doc)


@pytest.mark.parametrize("stale", [1, 2, "k"])
def test_a_change_with_one_stale_guard_writes_nothing(store, stale):
    guards = {1: "old", 2: "old", "k": "old"}
    assert store.commit(
        Changes(dict.fromkeys(guards), [_row(1, "old"), _row(2, "old")], records={"k": "old"})
    )
    writes = [_row(1, "new"), _row(2, "new")], [(1, 1, "{}", "{}")], {"k": "new"}
    assert not store.commit(Changes({**guards, stale: "other"}, *writes))
    assert ([store.doc(key) for key in guards], store.log_end()) == (["old"] * 3, 0)
    assert store.commit(Changes(guards, *writes))
    assert [store.doc(key) for key in guards] == ["new"] * 3


@pytest.mark.parametrize("stale", [0, 1, 599])
def test_each_of_hundreds_of_guards_is_checked(store, stale):
    guards = {f"key-{number}": None for number in range(600)}
    assert store.holds(guards)
    assert store.commit(Changes(records={f"key-{stale}": "1"}))
    assert not store.holds(guards)


def test_each_new_store_has_a_salt_of_its_own(store, tmp_path):
    other = open_store(str(tmp_path / "other.db"), create=True)
    salts = {LocalService(one, SYSTEM).scratch().controls.salt for one in (store, other)}
    assert len(salts - {""}) == 2


def test_a_row_without_a_time_has_null_in_that_column(store):
    assert store.commit(Changes({1: None}, [_row(1, "{}")]))
    assert store.scan("SELECT due_at, urgency, safety FROM sayso_actions") == [(1.0, None, None)]


def test_a_second_line_writes_while_the_first_waits_for_the_database():
    both = threading.Barrier(2, timeout=30)
    group = GroupCommit(lambda batch: [both.wait() >= 0] * len(batch), lines=2)
    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(group.commit, Changes())
        eventually(lambda: both.n_waiting)
        assert (group.commit(Changes()), first.result()) == (True, True)
