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
from sayso.store.rows import Changes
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
            eventually(lambda: len(group._line) == len(futures) and sizes)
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
