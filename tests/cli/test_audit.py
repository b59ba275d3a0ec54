import csv
import json
import sqlite3
from contextlib import closing

from tests.cli.conftest import everywhere


@everywhere
def test_the_log_exports_and_verifies_also_after_a_purge(shop, sayso, tmp_path):
    id = shop.refund().id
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
    id = shop.refund().id
    sayso("reject", id)
    with closing(sqlite3.connect(shop.deployment.url)) as database, database:
        database.execute("UPDATE sayso_events SET body = replace(body, 'lead', 'other')")
    ran = sayso("audit", "verify")
    assert ran.status == 1
    assert id in ran.out


def test_an_export_takes_dates_and_can_leave_the_arguments_out(shop, sayso):
    shop.refund(order_id="private")
    text = sayso("audit", "export", "--format", "csv", "--since", "2001-01-01T10:00").output
    assert text.startswith("\ufeff")
    [row] = csv.DictReader(text[1:].splitlines())
    assert (row["agent"], row["run"], row["tool"]) == ("support", "ticket", "refund")
    assert json.loads(row["arguments"])["order_id"] == "private"
    text = sayso("audit", "export", "--until", row["time"][:10], "--no-arguments").output
    assert (json.loads(text)["time"], "private" in text) == (row["time"], False)
    assert sayso("audit", "export", "--until", row["time"]).output == ""
    assert "a date or a time" in sayso("audit", "export", "--since", "today").complaint


def test_the_csv_tells_two_tenants_runs_of_one_id_apart(shop, sayso):
    for tenant in ("acme", "=globex", None):
        shop.gate.run("chat", tenant=tenant).call("refund", {"order_id": "A", "amount": 90}, wait=0)
    rows = csv.DictReader(sayso("audit", "export", "--format", "csv").output[1:].splitlines())
    assert [row["tenant"] for row in rows if row["run"] == "chat"] == ["acme", "'=globex", ""]
