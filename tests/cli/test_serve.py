"""`sayso serve` as a process."""

import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import httpx2
import pytest

from sayso import Gate, Reviewer
from sayso.cli import main
from tests.deployment import Deployment
from tests.helpers import eventually

APP = """
from sayso import Gate

gate = Gate("support")

@gate.tool
def refund(amount: int) -> str:
    return "refunded by the server"
"""
POLICY = '[tools.refund]\nqueue = "payments"\n[queues.payments]\nowner = "support-lead"'


def test_one_process_gives_a_way_in_a_policy_a_worker_and_a_prompt_stop(
    processes, tmp_path, capsys
):
    (tmp_path / "app.py").write_text(APP)
    (tmp_path / "policy.toml").write_text(POLICY)
    served = processes.serve("--policy", "policy.toml", "--app", "app:gate")
    assert served.url.startswith("http://127.0.0.1:")
    browser = httpx2.Client(base_url=served.url, trust_env=False, timeout=60)
    browser.post(
        served.said(r"(http\S+/welcome/\S+)\n"), data={"password": "correct horse battery"}
    )
    assert browser.get("/people").status_code == 200

    main(["user", "link", "admin", "--url", str(tmp_path / "sayso.db")])
    assert capsys.readouterr().out.startswith(f"{served.url}/welcome/")

    def token(*holder):
        main(["token", "create", *holder, "--url", str(tmp_path / "sayso.db")])
        return capsys.readouterr().out

    gate = Gate("support", url=served.url, token=token("--agent", "support"))

    @gate.tool
    def refund(amount: int) -> str:
        raise AssertionError("the caller has gone")

    asked = gate.run("ticket").call("refund", {"amount": 3}, wait=0)
    assert asked.action.queue == "payments"
    lead = Reviewer("support-lead", url=served.url, token=token("--reviewer", "support-lead"))
    lead.approve(asked.id)
    assert eventually(lambda: gate.get(asked.id).result) == "refunded by the server"

    with browser.stream("GET", "/live") as live:
        assert served.stop() == 0
        assert b"event: reset" in live.read()
    assert "ERROR" not in served.output
    again = processes.serve()
    assert again.url
    assert again.stop() == 0
    assert "/welcome/" not in again.output


def test_copies_share_one_postgres(processes, postgres, tmp_path):
    url = postgres.new_url()
    copies = [processes.serve("--url", url) for _ in range(2)]
    first, second = (copy.url for copy in copies)
    shared, effects = Deployment(url, None, tmp_path, http=True), []
    gates = [
        Gate("support", url=one, token=shared.token("agent", "support")) for one in (first, second)
    ]
    for gate in gates:
        gate.tool(name="deploy")(lambda: effects.append("deployed"))
    asked = gates[0].run("release").call("deploy", {}, wait=0)
    with ThreadPoolExecutor() as pool:
        waits = [pool.submit(gate.resume, asked.id, 100) for gate in gates]
        Reviewer("lead", url=second, token=shared.token("reviewer", "lead")).approve(asked.id)
        assert {wait.result().status for wait in waits} == {"succeeded"}
    assert effects == ["deployed"]

    with httpx2.Client(trust_env=False, timeout=60) as browser:
        browser.post(
            copies[0].said(r"(http\S+/welcome/\S+)\n"), data={"password": "correct horse battery"}
        )
        assert browser.get(f"{second}/people").status_code == 200
    shared.close()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--port {taken}", "Address already in use"),
        ("--policy missing.toml", "missing.toml"),
        ("--policy bad.toml", "Did you mean 'tier'"),
        ("--app missing:gate", "no module 'missing'"),
        ("--url http://127.0.0.1:{taken}", "is a server"),
        ("--public-url sayso.example", "public URL must look like"),
        ("--proxy gateway", "not an address or a network"),
        ("--oidc-issuer https://id.example", "needs both"),
        (
            "--oidc-issuer https://id.example --oidc-client-id a --oidc-group it=admin",
            "THEIRS=role",
        ),
        ("--oidc-issuer http://id.example --oidc-client-id sayso", "must be an https://"),
    ],
)
def test_a_bad_option_gets_one_line(tmp_path, capsys, arguments, cause):
    (tmp_path / "bad.toml").write_text('[tools.refund]\nteir = "auto"')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["serve", *arguments.format(taken=taken.getsockname()[1]).split()]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


def test_a_start_with_a_superseded_file_says_that_it_is_not_in_force(processes, tmp_path):
    (tmp_path / "old.toml").write_text(POLICY)
    with closing(Deployment(str(tmp_path / "sayso.db"), None, tmp_path)) as store:
        store.apply(POLICY)
        store.apply("# No rules.")
    served = processes.serve("--policy", "old.toml")
    assert served.said(r"old.toml is not in force, since admin applied version (\d)") == "2"
