import signal
import subprocess

import pytest

from sayso import Status
from tests.cli.conftest import everywhere
from tests.cli.terminal import command
from tests.cli.test_policy import HOOK
from tests.helpers import eventually
from tests.programs import ROOT

SHOP = "tests.cli.app:gate"


@pytest.fixture(autouse=True)
def _shop_can_be_imported(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))


@everywhere
def test_work_once_runs_what_was_approved(shop, sayso, monkeypatch):
    sayso("approve", shop.refund().id)
    shop.call("run_command", {"command": "ls"})
    url, token = shop.deployment.url, shop.deployment.token("agent", "support")
    monkeypatch.delenv("SAYSO_URL")
    words = command("work", SHOP, "--once", "--url", url, *(("--token", token) if token else ()))
    assert "Did 1 job" in subprocess.check_output(words, text=True)
    assert shop.effects == [("refund", "88213", 340)]
    assert not (shop.folder / "sayso.db").exists()


def busy_worker(shop, sayso, terminal):
    worker = terminal("work", SHOP)
    worker.expect("Working for support")
    id = shop.refund(order_id="slow").id
    sayso("approve", id)
    eventually(lambda: shop.effects == [("refund", "slow", 340)])
    worker.process.terminate()
    worker.expect("Stopping")
    return worker, id


def test_sigterm_lets_a_running_call_finish(shop, sayso, terminal):
    worker, id = busy_worker(shop, sayso, terminal)
    shop.ledger.release()
    assert worker.finish() == 0
    assert shop.action(id).status is Status.SUCCEEDED


def test_a_second_signal_exits_at_once(shop, sayso, terminal):
    worker, id = busy_worker(shop, sayso, terminal)
    worker.process.send_signal(signal.SIGINT)
    assert worker.finish() == 130
    assert shop.action(id).status is Status.RUNNING


def test_a_worker_that_lacks_a_secret_warns_and_works(shop, sayso, terminal):
    (shop.folder / "p.toml").write_text(HOOK)
    sayso("policy", "apply", "p.toml", "--no-secrets")
    said = terminal("work", SHOP).expect("Working for support")
    assert "Policy version 1, line 4" in said
