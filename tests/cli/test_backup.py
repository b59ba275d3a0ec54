import time
from contextlib import closing

import pytest

from sayso import TryAgain
from sayso.core.clock import ManualClock
from sayso.requests.audit import VerifyLog
from sayso.store import copies
from tests.deployment import Deployment
from tests.helpers import traces
from tests.shop import Shop
from tests.store.history import fill, open_shop


@pytest.fixture
def new_url(request, tmp_path):
    def new_url(kind, name):
        if kind == "postgres":
            return request.getfixturevalue("postgres").new_url()
        return str(tmp_path / f"{name}.db")

    return new_url


@pytest.fixture(params=["sqlite sqlite", "postgres postgres", "sqlite postgres"])
def urls(request, new_url):
    return map(new_url, request.param.split(), ("old", "new"))


def test_a_store_in_every_state_is_restored_whole_paused_and_with_nothing_approved(
    urls, sayso, tmp_path, monkeypatch
):
    old, new = urls
    monkeypatch.setattr(copies, "_BATCH", 7)
    fill(before := open_shop(old, tmp_path))
    assert "key is not in it" in sayso("backup", "copy", "--url", old).output
    assert [file.name for file in tmp_path.glob("copy*")] == ["copy"]
    assert (tmp_path / "copy").stat().st_mode & 0o777 == 0o600
    assert b'"fixture"' not in (tmp_path / "copy").read_bytes()
    with monkeypatch.context() as keyless:
        keyless.delenv("SAYSO_KEY")
        assert "5 action(s) need a person" in sayso("restore", "copy", "--url", new).output

    (folder := tmp_path / "after").mkdir()
    shop = open_shop(new, folder)
    store = shop.deployment.store
    assert store.texts("") == before.deployment.store.texts("")
    assert [one.call_id for one in shop.reviewer.actions(search="kettle leaks")] == ["paid"]
    assert shop.refund(340, "paid", call_id="paid").result == "refunded 200"
    assert shop.call("suspend_user", {"user": "u"}).code == "PAUSED"
    assert sayso("unpause", "--url", new).status == 0
    shop.gate.worker().drain()
    assert shop.effects == []
    assert traces(store, '"fixture"') == []
    assert shop.deployment.admin.ask(VerifyLog()).problems == []


def test_what_ran_after_the_backup_does_not_run_again(urls, sayso, tmp_path):
    def open_(url, name):
        (folder := tmp_path / name).mkdir()
        shop = Shop(Deployment(url, ManualClock(time.time()), folder))

        @shop.gate.tool(secret="password")
        def login(password: str) -> None:
            shop.ledger.add("login", password)

        @shop.gate.tool(tier="auto")
        def busy() -> None:
            shop.ledger.add("busy")
            raise TryAgain("Later")

        @shop.gate.tool(tier="auto")
        def slow() -> None:
            assert sayso("backup", "copy", "--url", url).status == 0

        return shop

    old, new = urls
    shop = open_(old, "before")
    approved = shop.reviewer.approve(shop.call("login", {"password": "hunter2"}).id)
    waiting = shop.refund()
    shop.call("busy", {}, call_id="busy")
    running = shop.call("slow", {}, call_id="slow")
    assert shop.call("email", {"text": "a"}, call_id="later").status == "succeeded"
    assert sayso("restore", "copy", "--url", new).status == 0
    assert sayso("unpause", "--url", new).status == 0

    shop = open_(new, "after")
    shop.gate.worker().drain()
    assert shop.resume(approved).status == "pending"
    assert shop.call("slow", {}, call_id="slow").status == "unknown"
    assert shop.resume(running).status == "unknown"
    assert shop.call("busy", {}, call_id="busy").status == "failed"
    later = shop.call("email", {"text": "a"}, call_id="later")
    assert shop.call("search", {"query": "a"}).status == "succeeded"
    for id in (approved.id, waiting.id, later.id):
        action = shop.reviewer.get(id)
        assert "restored from a backup" in " ".join((action.rule, *action.notes))
    assert shop.effects == []

    shop.approved(approved)
    shop.approved(later)
    assert shop.call("email", {"text": "b"}, run=shop.gate.run()).status == "succeeded"
    assert shop.effects[0] == ("login", "hunter2")
    assert len(shop.effects) == 3
    assert shop.deployment.admin.ask(VerifyLog()).problems == []
    shop.clock.advance("8d")
    assert shop.call("email", {"text": "c"}).status == "succeeded"


def test_nothing_is_replaced_and_a_bad_file_is_named(store_url, sayso, tmp_path, clock):
    with closing(Deployment(store_url, clock, tmp_path)) as deployment:
        waiting = Shop(deployment).refund()
        assert sayso("backup", "copy", "--url", store_url).status == 0
        assert "exists" in sayso("backup", "copy", "--url", store_url).complaint
        assert "Cannot use" in sayso("backup", "no/copy", "--url", store_url).complaint
        assert "in use" in sayso("restore", "copy", "--url", store_url).complaint
        assert deployment.reviewer().get(waiting.id) == waiting.action
    whole = (tmp_path / "copy").read_bytes()
    for content in (b"", b"words" * 99, whole[: len(whole) // 2]):
        (tmp_path / "bad").write_bytes(content)
        assert "not a whole file" in sayso("restore", "bad").complaint
    assert "No such file" in sayso("restore", "absent").complaint
    assert "database itself" in sayso("backup", "other", "--url", "http://127.0.0.1:1").complaint
    if store_url.startswith("postgres"):
        assert "from PostgreSQL" in sayso("restore", "copy", "--url", "other.db").complaint


def test_a_backup_copies_every_column_that_cannot_be_made_again(on_sqlite):
    scan = on_sqlite.store.scan
    names = {name for (name,) in scan("SELECT name FROM sqlite_master WHERE type = 'table'")}
    made_again = ("sayso_terms", "sayso_hours", "sayso_indexed", "sayso_format")
    assert {
        name: ", ".join(row[1] for row in scan(f"PRAGMA table_info({name})"))
        for name in names
        if not name.startswith(made_again)
    } == copies.TABLES
