import csv
import json
import sqlite3
from contextlib import closing

import pytest

from sayso import Gate, Status
from sayso.core.errors import PolicyError
from tests.cli.conftest import everywhere
from tests.cli.shop import stock

HOOK = """[channels.ops]
kind = "webhook"
url = "https://hooks.invalid/sayso"
secret_env = "OPS_HOOK_SECRET"
"""


@everywhere
def test_a_pause_holds_until_the_same_pause_is_ended(shop, sayso):
    sayso("approve", shop.ask())
    assert "sayso unpause --tool 'ref*'" in sayso("pause", "--tool", "ref*", "--reason", "Bug").out
    assert shop.effects() == []
    assert "Bug" in sayso("pause", "--list").out
    assert "sayso unpause --tool 'ref*'" in sayso("unpause").complaint
    assert "Nothing is paused." in sayso("unpause", "--tool", "ref*").out
    assert shop.effects() == ["refund 88213 340"]


def test_pausing_a_misspelt_tool_warns(shop, sayso):
    shop.ask()
    assert "Check the spelling" in sayso("pause", "--tool", "refnd").err
    assert sayso("pause", "--tool", "refund").err == ""


@everywhere
def test_a_grant_holds_under_its_condition_until_revoked(shop, sayso):
    def status(amount):
        return shop.action(shop.ask("refund", {"order_id": "1", "amount": amount})).status

    shop.ask("search", {"query": "x"})
    assert "--agent" in sayso("grant", "add", "refund", "--for", "1h").complaint
    words = ("grant", "add", "refund", "--run", "ticket-1", "--if", "args.amount <= 50")
    grant = sayso(*words, "--json").json["id"]
    assert (status(50), status(51)) == (Status.SUCCEEDED, Status.PENDING)
    assert "refund of support in the run ticket-1 when" in sayso("grant", "list").out
    assert sayso("grant", "revoke", grant).status == 0
    assert status(49) is Status.PENDING


@everywhere
def test_policies_are_versioned_and_rolled_back(shop, sayso, tmp_path):
    file, strict = tmp_path / "policy.toml", '[tools.refund]\ntier = "human_only"\n'
    file.write_text(strict)
    assert "Version 1 is in force" in sayso("policy", "apply", file).out
    assert "Nothing changed" in sayso("policy", "apply", file).out
    file.write_text('[tools.refund]\ntier = "auto"\n')
    sayso("policy", "apply", file)
    assert "restores version 1" in sayso("policy", "rollback").out
    assert shop.action(shop.ask()).status is Status.HANDED_OFF
    assert sayso("policy", "show").out == strict
    assert "auto" in sayso("policy", "show", 2).out
    assert "in force, restores 1" in sayso("policy", "history").out
    assert [v["applied_by"] for v in sayso("policy", "history", "--json").json] == ["lead"] * 3
    file.write_text("")
    assert "is empty" in sayso("policy", "apply", file).complaint
    assert "no version 9" in sayso("policy", "show", 9).complaint


@everywhere
def test_a_missing_secret_fails_with_its_line(shop, sayso, tmp_path):
    (tmp_path / "p.toml").write_text(HOOK)
    complaint = sayso("policy", "apply", "p.toml").complaint
    assert "p.toml, line 4" in complaint
    assert "OPS_HOOK_SECRET" in complaint
    assert sayso("policy", "history", "--json").json == []
    assert sayso("policy", "apply", "p.toml", "--no-secrets").status == 0


def test_a_bad_policy_creates_no_database(sayso, tmp_path):
    (tmp_path / "p.toml").write_text(HOOK.replace("webhook", "webhok"))
    assert "line 2" in sayso("policy", "apply", "p.toml", "--no-secrets").complaint
    assert "No such file" in sayso("policy", "apply", "q.toml").complaint
    assert not (tmp_path / "sayso.db").exists()


@everywhere
def test_the_log_exports_and_verifies_also_after_a_purge(shop, sayso, tmp_path):
    id = shop.ask()
    sayso("reject", id, "--reason", "=cmd()")
    seal = sayso("audit", "verify", "--json").json["seal"]["hash"]
    events = [json.loads(line)["event"] for line in sayso("audit", "export").out.splitlines()]
    assert [e["type"] for e in events if e["action"] == id] == ["proposed", "rejected"]
    sayso("audit", "export", "-o", "log.csv")
    with (tmp_path / "log.csv").open() as file:
        assert len(list(csv.DictReader(file))) == len(events)
    assert "File exists" in sayso("audit", "export", "-o", "log.csv").complaint

    assert "--older-than" in sayso("purge").complaint
    assert sayso("purge", "--older-than", "1d", "--json").json["purged"] == 0
    shop.deployment.apply("[settings]\nretention = 0.000001")
    assert sayso("purge", "--dry-run").out.startswith("Would purge 1 ")
    assert "88213" in sayso("show", id).out
    assert sayso("purge").out.startswith("Purged 1 ")
    assert "Refund $340" not in sayso("show", id).out
    assert sayso("audit", "verify", "--anchor", seal).status == 0


def test_verify_fails_on_an_altered_log(shop, sayso):
    id = shop.ask()
    sayso("reject", id)
    with closing(sqlite3.connect(shop.deployment.url)) as database, database:
        database.execute("UPDATE sayso_events SET body = replace(body, 'lead', 'other')")
    ran = sayso("audit", "verify")
    assert ran.status == 1
    assert id in ran.out


def test_an_agents_own_policy_may_use_what_the_operators_defines(sayso, tmp_path):
    own, operators = tmp_path / "own.toml", tmp_path / "operator.toml"
    own.write_text(
        '[tools.refund]\nqueue = "payments"\n[queues.mine]\nowner = "a"\nnotify = ["ops"]'
    )
    with pytest.raises(PolicyError, match=r"line 2: .* or the operator's policy"):
        Gate("support", policy=own)
    operators.write_text(f'{HOOK}[queues.payments]\nowner = "billing"')
    sayso("policy", "apply", operators, "--no-secrets")
    gate = stock(Gate("support", policy=own), tmp_path)
    waiting = gate.run().call("refund", {"order_id": "1", "amount": 340}, wait=0).action
    assert (waiting.queue, waiting.owner) == ("payments", "billing")
    assert sayso("policy", "apply", own, "--agent", "sales").status == 0
    assert sayso("check").status == 0

    assert "no queue 'payments'" in sayso("policy", "apply", own).complaint
    operators.write_text(HOOK)
    orphaned = sayso("check", "--policy", operators)
    assert (orphaned.status, "no queue 'payments'" in orphaned.out) == (1, True)
    own.write_text('[tools.refund]\nqueue = "paymnets"')
    assert "Did you mean 'payments'?" in sayso("policy", "apply", own, "--agent", "a").complaint
