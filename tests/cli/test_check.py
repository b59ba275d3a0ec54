import base64
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.cli.conftest import everywhere

APP = """
from sayso import Gate, Risk

gate = Gate("support"{gate})

@gate.tool(read_only=True)
def search(query: str): ...

@gate.tool(risk=Risk("high"){refund})
def refund(order_id: str, amount: float): ...

@gate.tool
def shell(command: str): ...
"""
PAGED = """[queues.default]
owner = "lead"
notify = ["ops"]
[channels.ops]
kind = "webhook"
url = "http://127.0.0.1:{port}/hook"
secret_env = "OPS_HOOK_SECRET"
"""


@pytest.fixture
def check(sayso, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def run(*words, policy=None, gate="", refund=""):
        (tmp_path / "app.py").write_text(APP.format(gate=gate, refund=refund))
        sys.modules.pop("app", None)
        if policy is not None:
            (tmp_path / "p.toml").write_text(policy)
            words += () if gate else ("--policy", "p.toml")
        return sayso("check", "app:gate", *words)

    yield run
    sys.modules.pop("app", None)


def flat(ran):
    return " ".join(ran.out.split())


def test_check_lists_tiers_with_reasons_and_creates_no_database(check, tmp_path):
    ran = check(policy='[tools.shell]\ntier = "human_only"')
    assert ran.status == 0
    assert "search auto default The tool is read-only." in flat(ran)
    assert "refund approve default The tool is rated high risk" in flat(ran)
    assert "shell human_only default The policy sets [tools.shell]" in flat(ran)
    assert "notifies nobody" in flat(ran)
    assert not list(tmp_path.glob("*.db*"))


@pytest.mark.parametrize(
    ("options", "mistake"),
    [
        ({"policy": '\n[tools.refnd]\ntier = "auto"'}, "line 2: No tool is named 'refnd'"),
        ({"policy": '[tools."db_*"]\ntier = "auto"'}, "No tool matches 'db_*'"),
        ({"policy": "[tools.refnd]", "gate": ', policy="p.toml"'}, "Did you mean 'refund'?"),
        ({"policy": '[tools.refund]\nteir = "auto"', "gate": ', policy="p.toml"'}, "'tier'?"),
        ({"policy": '[tools.refund]\nauto_if = "args.sum < 5"'}, "refund has no argument 'sum'"),
        ({"refund": ', human_only_if="args.order_id == 7"'}, "text, and is compared with a number"),
        ({"refund": ', queue="payments"'}, "No policy defines its queue 'payments'"),
        ({"policy": '[channels.ops]\nkind = "pigeon"'}, "p.toml, line 2"),
    ],
)
def test_check_fails_on_a_mistake(check, options, mistake):
    ran = check(**options)
    assert ran.status == 1
    assert mistake in flat(ran)


@everywhere
def test_check_reads_the_policy_in_force(shop, check):
    shop.call("close_account", {"user": "u1"})
    shop.deployment.apply(
        '[tools.shell]\ntier = "human_only"\n[tools.close_account]\n[tools."db_*"]\n'
        '[queues.payments]\nowner = "lead"'
    )
    report = check("--json", refund=', queue="payments"').json
    assert [tool["tier"] for tool in report["tools"]] == ["auto", "approve", "human_only"]
    warnings = " ".join(report["warnings"])
    assert "'payments' notifies nobody" in warnings
    assert "No tool matches 'db_*'" in warnings


@pytest.fixture
def receiver(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(server.status)
            self.end_headers()

    monkeypatch.setenv("OPS_HOOK_SECRET", "whsec_" + base64.b64encode(b"k" * 32).decode())
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.status = [], 204
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_send_tries_each_channel(check, receiver):
    policy = PAGED.format(port=receiver.server_port)
    assert (check(policy=policy).status, receiver.bodies) == (0, [])
    assert (check("--send", policy=policy).status, len(receiver.bodies)) == (0, 1)
    receiver.status = 403
    ran = check("--send", policy=policy)
    assert ran.status == 1
    assert "channel ops" in flat(ran)


def test_check_says_that_nothing_is_delivering_only_if_it_can_know(shop, sayso, check, receiver):
    policy = PAGED.format(port=receiver.server_port)
    shop.deployment.apply("# A server with no channel gives no sign that it is running.")
    assert "Nothing is delivering" not in flat(check(policy=policy))
    shop.deployment.apply(policy)
    assert "Nothing is delivering" in sayso("check").out
    assert "Nothing is delivering" in flat(check(policy=policy))


@pytest.mark.parametrize(
    ("source", "target", "cause"),
    [
        ("", "nowhere:gate", "no module 'nowhere'"),
        ("", "nowhere.py:gate", "no file nowhere.py"),
        ("", "policy.toml", "--policy policy.toml"),
        ("import sayso\nagent = sayso.Gate('a')", "broken.py:gate", "It has: agent."),
        ("\nimport no_such_library", "broken.py:gate", "broken.py:2: ModuleNotFoundError"),
        ("def (", "broken.py:gate", "SyntaxError"),
    ],
)
def test_a_gate_that_cannot_be_loaded_gives_one_line(sayso, tmp_path, source, target, cause):
    (tmp_path / "broken.py").write_text(source)
    assert cause in sayso("check", target).complaint
    sys.modules.pop("broken", None)
