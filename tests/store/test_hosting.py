"""PostgreSQL as it is hosted: behind a pooler, under a restricted role, and with a standby."""

import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from sayso import Gate, Reviewer
from sayso.core.errors import StoreError, StoreUnavailable
from sayso.core.principal import SYSTEM
from sayso.requests.audit import ListEvents, VerifyLog
from sayso.service.local import LocalService
from sayso.store.open_stores import open_store
from sayso.store.postgres import PostgresStore
from sayso.store.rows import Changes
from tests.chaos.relay import Relay
from tests.helpers import PATIENCE, eventually, execute_sql, in_background
from tests.postgres import Postgres, restricted


@pytest.mark.parametrize("way", ["postgres", "pgbouncer"])
def test_a_role_with_only_table_grants_is_woken_and_reads_the_log(request, way):
    owner = request.getfixturevalue(way).new_url()
    Gate("a", url=owner)
    gate = Gate("a", url=restricted(owner))
    gate.tool(name="pay")(lambda: "paid")
    # Under another URL it has a store of its own, as in another process.
    reviewer = Reviewer("lead", url=restricted(owner))
    heard = []
    gate.service.watch(None, heard.append)
    eventually(lambda: heard)
    for _ in range(3):
        waiting = in_background(gate.run().call, "pay")
        (action,) = eventually(reviewer.pending)
        reviewer.approve(action.id)
        assert waiting.result(PATIENCE).result == "paid"
    gate.service.unwatch(None, heard.append)
    admin = LocalService(gate.service.store, SYSTEM)
    assert [logged.event.type for logged in admin.ask(ListEvents())].count("approved") == 3
    assert admin.ask(VerifyLog()).problems == []


def test_a_pooler_loses_no_update_and_its_sessions_are_left_as_they_were(postgres, pgbouncer):
    direct = postgres.new_database()
    name, url = direct.rpartition("/")[2], pgbouncer.through(direct)
    execute_sql(direct, f"ALTER DATABASE {name} SET default_transaction_isolation = 'serializable'")

    def count(_):
        def increment(transaction):
            transaction.put("count", (transaction.get("count", int) or 0) + 1)

        engine = LocalService(PostgresStore(url, create=True), SYSTEM)
        for _ in range(10):
            engine.commit(increment, guess=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(count, range(4)))
    assert open_store(url, create=False).doc("count") == "40"
    left = """
        SELECT name FROM pg_settings WHERE source = 'session' AND name = 'lock_timeout'
        UNION ALL SELECT name FROM pg_prepared_statements"""
    assert [execute_sql(url, left) for _ in range(8)] == [0] * 8


def test_behind_a_pooler_a_commit_is_synced_whatever_the_default(postgres, pgbouncer):
    direct = postgres.new_database()
    execute_sql(direct, f"ALTER DATABASE {direct.rpartition('/')[2]} SET synchronous_commit = off")
    store = open_store(pgbouncer.through(direct), create=True)
    settings = "current_setting('synchronous_commit') || ' ' || current_setting('lock_timeout')"
    execute_sql(direct, f"ALTER TABLE sayso_state ADD seen text DEFAULT {settings}")
    assert store.commit(Changes(records={"k": "1"}))
    assert store.fetch("SELECT seen FROM sayso_state WHERE key = 'k'") == [("on 10s",)]


def test_behind_a_pooler_a_write_that_ends_after_a_later_one_is_heard(pgbouncer):
    url = pgbouncer.new_url()
    store = open_store(url, create=True)
    insert = "INSERT INTO sayso_events (action, number, body) VALUES ({}, 1, '')"
    with closing(store._follow()) as changes, psycopg.connect(url) as slow:
        next(changes)
        slow.execute(f"SELECT sayso_commit(2, '{{0}}', '{{{{end}}}}', ''); {insert.format(7)}")
        execute_sql(url, insert.format(8))
        heard = in_background(next, changes)
        eventually(lambda: execute_sql(url, "SELECT FROM pg_locks WHERE NOT granted"))
        slow.commit()
        assert sorted(int(id[4:], 16) for id in heard.result(PATIENCE)) == [7, 8]


def test_a_failing_watcher_warns_once_and_has_its_waiters_look(postgres, caplog):
    owner = postgres.new_url()
    open_store(owner, create=True)
    store, heard = open_store(restricted(owner), create=False), []
    role = psycopg.conninfo.conninfo_to_dict(store.url)["user"]
    execute_sql(owner, f"REVOKE SELECT ON sayso_events FROM {role}")
    store.watch(None, heard.append)
    eventually(lambda: len(heard) > 1)
    store.watchers.remove(None, heard.append)
    (warning,) = (message for message in caplog.messages if role in message)
    assert "permission denied for table sayso_events" in warning


def test_a_role_that_cannot_create_or_vacuum_the_tables_is_told_so(postgres, caplog):
    owner = postgres.new_url()
    with pytest.raises(StoreError, match="sayso migrate"):
        open_store(restricted(owner), create=True)
    open_store(owner, create=True)
    open_store(restricted(owner), create=False).vacuum()
    assert "sayso_actions" in caplog.text


def test_only_the_primary_is_used_wherever_it_is(postgres):
    first = Postgres(postgres.programs, "-c fsync=off")
    url = first.new_url()
    open_store(url, create=True)
    second = Postgres(postgres.programs, "-c fsync=off", standby_of=first)
    target = [first.port]
    name = Relay(target, random.Random(1), 0)
    try:
        named = open_store(url.replace(f":{first.port}/", f":{name.port}/"), create=False)
        both = f":{second.port},127.0.0.1:{first.port}/"
        listed = open_store(url.replace(f":{first.port}/", both), create=False)
        assert listed.commit(Changes(records={"listed": "1"}))

        target[0] = second.port
        name.cut()
        with pytest.raises(StoreUnavailable, match="standby"):
            named.commit(Changes(records={"named": "1"}))
        target[0] = first.port
        assert named.commit(Changes(records={"named": "1"}))

        copy = url.replace(f":{first.port}/", f":{second.port}/")
        eventually(lambda: execute_sql(copy, "SELECT FROM sayso_state WHERE key = 'named'"))
        first.stop()
        second.promote()
        assert listed.commit(Changes({"named": "1"}, records={"listed": "2"}))
    finally:
        name.close()
        first.remove()
        second.remove()
