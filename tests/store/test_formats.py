"""What was stored must open, whole: after an upgrade, and after a restore."""

import contextlib
import sqlite3
import subprocess

import psycopg
import pytest

from sayso import Reviewer
from sayso.requests.audit import VerifyLog
from sayso.requests.insights import GetStats
from sayso.store.migrations import FORMAT
from tests.server.running import Running
from tests.store.history import FIXTURES, fill, open_shop


def assert_whole(shop):
    verified = shop.deployment.admin.ask(VerifyLog())
    assert (verified.problems, verified.actions) == ([], 10)
    by_call = {action.call_id: action for action in shop.reviewer.actions()}
    assert shop.reviewer.card(by_call["paid"].id).conversation[0].text == "My kettle leaks."
    assert shop.refund(340, "paid", call_id="paid").result == "refunded 200"
    assert shop.refund(3, run=shop.gate.run("refused")).code == "REJECTION_LIMIT"
    assert shop.refund(100, "waiting").status == "handed_off"
    assert shop.call("email", {"text": "a"}).code == "PAUSED"
    assert shop.resume(by_call["unknown"]).status == "unknown"
    assert shop.effects == []

    woken = []
    shop.gate.on_resume(lambda run, state, outcomes: woken.append(state))
    shop.clock.advance("15m")
    for call_id in ("waiting", "staged"):
        shop.deployment.reviewer("manager").approve(by_call[call_id].id)
    shop.gate.worker().drain()
    shop.refund(5, "planned", run=shop.gate.run("planned"))
    shop.call("suspend_user", {"user": "u"})
    assert woken == [{"step": 1}]
    assert sorted(shop.effects) == [
        ("login", "fixture"),
        ("publish", "news"),
        ("refund", "planned", 5),
        ("refund", "waiting", 450),
        ("suspend", "u"),
    ]
    assert shop.deployment.admin.ask(VerifyLog()).problems == []


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_format_opens_and_its_actions_go_on(request, tmp_path, kind, version):
    script = (FIXTURES / f"format-{version}.{kind}.sql").read_text()
    if kind == "sqlite":
        url = str(tmp_path / "sayso.db")
        with contextlib.closing(sqlite3.connect(url)) as db:
            db.executescript(script)
    else:
        url = request.getfixturevalue("postgres").new_database()
        with psycopg.connect(url) as db:
            db.execute(script)
    shop = open_shop(url, tmp_path)
    (refunds,) = (
        row for row in shop.deployment.admin.ask(GetStats()).rates if row.tool == "refund"
    )
    assert (refunds.approved, refunds.edited, refunds.rejected) == (0, 1, 2)
    with Running(url, shop.clock) as server:
        token = script.split()[1]
        assert len(Reviewer("lead", url=server.url, token=token).pending()) == 4
    assert_whole(shop)


def test_a_sqlite_backup_of_a_store_in_use_restores_whole(tmp_path):
    (restored := tmp_path / "restored").mkdir()
    fill(open_shop(str(tmp_path / "sayso.db"), tmp_path))
    with contextlib.closing(sqlite3.connect(tmp_path / "sayso.db")) as db:
        db.execute("VACUUM INTO ?", [str(restored / "sayso.db")])
    assert_whole(open_shop(str(restored / "sayso.db"), restored))


def test_a_postgres_dump_restores_whole(postgres, tmp_path):
    (restored := tmp_path / "restored").mkdir()
    old, new, dump = postgres.new_database(), postgres.new_database(), tmp_path / "backup.dump"
    fill(open_shop(old, tmp_path))
    subprocess.run([postgres.programs / "pg_dump", "-Fc", "--file", dump, old], check=True)
    subprocess.run([postgres.programs / "pg_restore", "--dbname", new, dump], check=True)
    assert_whole(open_shop(new, restored))
