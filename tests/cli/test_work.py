import signal
import subprocess

from sayso import Status
from tests.cli.conftest import everywhere
from tests.cli.shop import effects
from tests.cli.terminal import SHOP, command, eventually
from tests.cli.test_operating import HOOK


@everywhere
def test_work_once_runs_what_was_approved(shop, sayso, monkeypatch):
    sayso("approve", shop.ask())
    shop.ask("shell", {"command": "ls"})
    url, token = shop.deployment.url, shop.deployment.token("agent", "support")
    monkeypatch.setenv("SHOP_AS_APP", "1")
    monkeypatch.delenv("SAYSO_URL")
    words = command("work", SHOP, "--once", "--url", url, *(("--token", token) if token else ()))
    assert "Did 1 job" in subprocess.check_output(words, text=True)
    assert effects(shop.folder) == ["refund 88213 340"]
    assert not (shop.folder / "sayso.db").exists()


def busy_worker(shop, sayso, terminal):
    worker = terminal("work", SHOP, SHOP_AS_APP="1")
    worker.expect("Working for support")
    id = shop.ask("slow", {})
    sayso("approve", id)
    eventually(lambda: effects(shop.folder) == ["started"])
    worker.process.terminate()
    worker.expect("Stopping")
    return worker, id


def test_sigterm_lets_a_running_call_finish(shop, sayso, terminal):
    worker, id = busy_worker(shop, sayso, terminal)
    (shop.folder / "go").touch()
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
    said = terminal("work", SHOP, SHOP_AS_APP="1").expect("Working for support")
    assert "Policy version 1, line 4" in said
