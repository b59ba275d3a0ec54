"""What was stored must open, whole: after an upgrade, and after a restore."""

import contextlib
import json
import sqlite3
import subprocess

import psycopg
import pytest

from sayso import Reviewer
from sayso.core.conversation import ChatMessage, ToolCall
from sayso.core.errors import StoreError
from sayso.requests.audit import Erase, Purge, VerifyLog
from sayso.requests.insights import GetStats
from sayso.requests.policies import PolicyHistory
from sayso.service.audit import erasure
from sayso.service.engine import records
from sayso.service.engine.records import Erasure
from sayso.store.migrations import FORMAT
from tests.helpers import everything_stored, execute_sql, traces
from tests.server.running import Running
from tests.store.history import FIXTURES, fill, open_shop
from tests.store.shapes import defaults, family_of


def assert_whole(shop):
    verified = shop.deployment.admin.ask(VerifyLog())
    assert (verified.problems, verified.actions) == ([], 10)
    by_call = {action.call_id: action for action in shop.reviewer.actions()}
    assert shop.reviewer.card(by_call["paid"].id).conversation[0].text == "My kettle leaks."
    assert list(shop.reviewer.actions(search="kettle leaks")) == [by_call["paid"]]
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


@pytest.fixture(params=["sqlite", "postgres"])
def load(request, tmp_path):
    """Make a database of some format. Returns its URL and a reviewer's token."""

    def load(version):
        script = (FIXTURES / f"format-{version}.{request.param}.sql").read_text()
        if request.param == "sqlite":
            url = str(tmp_path / "sayso.db")
            with contextlib.closing(sqlite3.connect(url)) as db:
                db.executescript(script)
        else:
            url = request.getfixturevalue("postgres").new_database()
            with psycopg.connect(url) as db:
                db.execute(script)
        return url, script.split()[1]

    return load


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_every_format_opens_and_its_actions_go_on(load, tmp_path, version):
    url, token = load(version)
    shop = open_shop(url, tmp_path)
    assert traces(shop.deployment.store, '"fixture"') == []
    (refunds,) = (
        row for row in shop.deployment.admin.ask(GetStats()).rates if row.tool == "refund"
    )
    assert (refunds.approved, refunds.edited, refunds.rejected) == (0, 1, 2)
    with Running(url, shop.clock) as server:
        assert len(Reviewer("lead", url=server.url, token=token).pending()) == 4
    assert_whole(shop)


def test_a_turn_of_format_1_that_had_a_secret_is_replayed_under_its_new_key(load, tmp_path):
    url, _ = load(1)
    for id in ("login", "paid"):
        change = f'"call_id":"{id}"', f'"call_id":"{id}","turn":"old"'
        execute_sql(url, "UPDATE sayso_actions SET doc = replace(doc, ?, ?)", *change)
        change = f'["{id}",""', f'["{id}","old"'
        execute_sql(url, "UPDATE sayso_records SET doc = replace(doc, ?, ?)", *change)
    shop = open_shop(url, tmp_path)
    turn = [ChatMessage("assistant", calls=(ToolCall("paid", "refund", "{}"),))]
    assert shop.refund(340, "paid", call_id="paid", context=turn).result == "refunded 200"


def test_a_subject_is_erased_from_a_store_of_format_1(load, tmp_path, monkeypatch):
    url, _ = load(1)
    for table in ("actions", "records"):
        change = '"run":{"id":"ticket"', '"run":{"id":"ticket","on_behalf_of":"user-7"'
        execute_sql(url, f"UPDATE sayso_{table} SET doc = replace(doc, ?, ?)", *change)
    shop = open_shop(url, tmp_path)
    admin, private = shop.deployment.admin, ("user-7", "ticket", "kettle", "draft of")
    assert all(traces(admin.store, text) for text in private)
    monkeypatch.setattr(erasure, "_DISCARD_PATIENCE", 0)
    erased = admin.ask(Erase("user-7"))
    assert (erased.runs, erased.actions) == (1, 7)
    assert traces(admin.store, *private) == []
    assert admin.ask(VerifyLog()).problems == []
    assert shop.refund(340, "paid", call_id="paid").status == "succeeded"
    assert shop.refund(450, "waiting", call_id="waiting").status == "cancelled"
    assert shop.effects == []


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


def test_what_format_1_kept_in_words_or_under_one_name_is_migrated(load, tmp_path):
    url, _ = load(1)
    words = "Only a person may do this: the tool's `human_only_if` holds."
    execute_sql(
        url,
        "UPDATE sayso_actions SET doc = replace(doc, ?, ?)",
        "The tool is set to be done by a person only.",
        words,
    )
    versions = {2: ("support", "support", "auto"), 3: ("billing", "admin", "human_only")}
    for number, (agent, by, tier) in versions.items():
        text, policy = f'[tools.pay]\ntier = "{tier}"', {"tools": {"pay": {"tier": tier}}}
        doc = {"number": number, "agent": agent, "text": text, "policy": policy}
        doc |= {"applied_by": by, "applied_at": 0}
        execute_sql(
            url, "INSERT INTO sayso_records VALUES (?, ?)", f"policy/{number:09d}", json.dumps(doc)
        )
    in_force = '"latest_policy":3,"agent_policies":{"support":2,"billing":3}'
    execute_sql(
        url, "UPDATE sayso_records SET doc = replace(doc, ?, ?)", '"latest_policy":1', in_force
    )

    shop = open_shop(url, tmp_path)
    (hand_off,) = shop.reviewer.actions("handed_off")
    assert hand_off.findings.human_only == words
    (file := tmp_path / "policy.toml").write_text('[tools.pay]\ntier = "auto"')
    (same_as_the_admin_s := tmp_path / "same.toml").write_text(text)
    for agent, policy, tier in [
        ("support", file, "auto"),
        ("support", None, "approve"),
        ("billing", None, "human_only"),
        ("billing", same_as_the_admin_s, "human_only"),
    ]:
        gate = shop.deployment.gate(agent, policy=policy)
        gate.tool(name="pay")(lambda: None)
        assert gate.run().assess("pay").tier == tier
    assert len(shop.deployment.admin.ask(PolicyHistory())) == 3


def test_what_a_spot_check_found_wrong_in_format_1_stays_wrong(load, tmp_path):
    url, _ = load(1)
    for actor, type, status in [
        ("ana", "spot_failed", "succeeded"),
        ("spot_failed", "x", "unknown"),
    ]:
        event = {"number": 99, "type": type, "at": 0, "actor": actor}
        execute_sql(
            url,
            "INSERT INTO sayso_events (action, number, body) "
            "SELECT min(id), 99, ? FROM sayso_actions WHERE status = ?",
            json.dumps(event | {"action": None, "previous": "", "details_digest": ""}),
            status,
        )
    actions = open_shop(url, tmp_path).reviewer.actions()
    wrong = [(action.status, action.found_wrong_by) for action in actions if action.found_wrong_by]
    assert wrong == [("succeeded", "ana")]


def test_a_running_process_of_format_1_can_write_nothing_after_the_upgrade(load, tmp_path):
    """Each of its writes goes through one of these statements."""
    url, _ = load(1)
    statements = ["SELECT sayso_commit_1('{}', '{end}', '')"]
    if not url.startswith("postgres"):
        statements = [
            "SELECT doc FROM sayso_records WHERE key = 'a guard, before any action is written'",
            "REPLACE INTO sayso_records VALUES ('lease/x', '1')",
            "DELETE FROM sayso_records WHERE key = 'lease/x'",
        ]
    for statement in statements:
        execute_sql(url, statement)
    open_shop(url, tmp_path)
    for statement in statements:
        with pytest.raises(
            (sqlite3.Error, psycopg.Error), match=r"upgrade this process too|is a view"
        ):
            execute_sql(url, statement)


def test_a_running_process_stops_when_a_later_release_upgrades_the_store(sync_shop):
    shop, store = sync_shop, sync_shop.deployment.store
    approved = shop.reviewer.approve(shop.refund().id)
    execute_sql(shop.deployment.store_url, f"INSERT INTO sayso_format VALUES ({FORMAT + 1})")
    before = everything_stored(store)
    for attempt in (
        lambda: shop.resume(approved),
        lambda: shop.call("email", {"text": "a"}),
        lambda: shop.call("search", {"query": "a"}),
        lambda: shop.deployment.admin.commit(lambda ctx: ctx.put("lease/x", 1)),
    ):
        with pytest.raises(StoreError, match="newer sayso"):
            attempt()
    assert (shop.effects, everything_stored(store)) == ([], before)


RENAMED = {"Courier": "DeliveryProcess", "LaneState": "OutboxState"}


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_no_default_has_changed_under_stored_rows(version):
    """To change one, write the old value into the old rows in a migration, and rename the field."""
    then, now = json.loads((FIXTURES / f"format-{version}.defaults.json").read_text()), defaults()
    for name, fields in then.items():
        name = RENAMED.get(name, name)
        assert {field: now[name].get(field, "gone") for field in fields} == fields, name
    assert version < FORMAT or then == now, "run python -m tests.store.history"


def test_every_stored_key_is_of_a_declared_family_and_a_purge_erases_what_it_says(
    store_url, tmp_path
):
    shop = open_shop(store_url, tmp_path)
    fill(shop)

    def families():
        keys = "SELECT key FROM sayso_state UNION SELECT key FROM sayso_texts"
        return {family_of(key) for (key,) in shop.deployment.store.scan(keys)}

    erased = {family for family in records.FAMILIES if family.erasure is not Erasure.NEVER}
    assert {records.GRANT, records.MESSAGE, records.EXCERPT, records.SECRETS} <= families() & erased
    shop.reviewer.resolve(next(shop.reviewer.actions("unknown")).id, happened=True)
    shop.clock.advance("2d")
    shop.gate.on_resume(lambda run, state, outcomes: None)
    shop.gate.worker().drain()
    shop.clock.advance("2d")
    shop.deployment.admin.ask(Purge(3600))
    assert not families() & erased
