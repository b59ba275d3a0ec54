"""Upgrade under real processes of the last release, which `make upgrade` installs from git."""

import itertools
import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

import psycopg
import pytest

from tests.helpers import eventually, everything_stored
from tests.postgres import free_port
from tests.programs import ROOT

OLD, NEW = ROOT / ".venv/release/bin/python", sys.executable
AGENT = Path(__file__).with_name("agent.py")
CALLS = {
    "done": ("refund", {"amount": 1}),
    "waiting": ("refund", {"amount": 2}),
    "running": ("refund", {"amount": 3}),
    "pending": ("refund", {"amount": 4}),
    "approved": ("refund", {"amount": 5}),
    "suspended": ("refund", {"amount": 6}),
    "rejected": ("refund", {"amount": 7}),
    "pending-secret": ("charge", {"card": "4111-first"}),
    "approved-secret": ("charge", {"card": "4111-second"}),
    "auto": ("mail", {}),
    "read": ("find", {}),
}
BEFORE = ["done", "running"]
AFTER = [
    *BEFORE,
    *("waiting", "pending", "approved", "suspended", "woke suspended", "auto"),
    *("pending-secret 4111-first", "approved-secret 4111-second"),
]


class Site:
    """The processes of one deployment, of either release."""

    def __init__(self, folder, url, owner_url):
        self.folder, self.url, self.owner_url = folder, url, owner_url
        self._started, self._numbers = [], itertools.count()

    def _env(self, given):
        return os.environ | {"SAYSO_URL": self.url, "LEASE": "30"} | given

    def start(self, *command, **env):
        log = self.folder / f"{next(self._numbers)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self._env(env),
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                text=True,
            )
        process.log = log
        self._started.append(process)
        return process

    def sayso(self, python, *words, status=0, **env):
        command = [python, "-m", "sayso", *words]
        done = subprocess.run(
            command, cwd=self.folder, env=self._env(env), capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def serve(self, python, port):
        server = self.start(python, "-m", "sayso", "serve", "--port", str(port))
        eventually(lambda: "is serving" in server.log.read_text())
        return server

    def begin(self, agent, order, **options):
        """Returns a function that waits for the call's outcome."""
        answer, (tool, arguments) = self.folder / f"{next(self._numbers)}.json", CALLS[order]
        line = [answer.name, tool, {"order": order, **arguments}, {"wait": 0} | options]
        print(json.dumps(line), file=agent.stdin, flush=True)
        return lambda: eventually(answer.exists, 60) and json.loads(answer.read_text())

    def call(self, agent, order, **options):
        return self.begin(agent, order, **options)()

    def actions(self, python):
        listed = json.loads(self.sayso(python, "list", "--all", "--json"))
        assert len({action["run"]["id"] for action in listed}) == len(listed)
        return {action["run"]["id"]: action for action in listed}

    def effects(self):
        return sorted((self.folder / "ledger").read_text().splitlines())

    def end_all(self):
        for process in self._started:
            process.kill()
            process.communicate()


@pytest.fixture(params=["sqlite", "postgres"])
def site(request, tmp_path):
    url = owner_url = str(tmp_path / "sayso.db")
    if request.param != "sqlite":
        url = owner_url = request.getfixturevalue("postgres").new_database()
    site = Site(tmp_path, url, owner_url)
    yield site
    site.end_all()


def leave_calls_in_every_state(site, agent):
    """Returns the outcomes to come of the call that waits, and of the one that runs."""
    for order in CALLS.keys() - {"auto", "read"}:
        options = {"checkpoint": {"order": order}} if order == "suspended" else {}
        assert site.call(agent, order, **options)["status"] == "pending"
    ids = {order: action["id"] for order, action in site.actions(OLD).items()}
    site.sayso(OLD, "reject", ids["rejected"], "--reason", "No")
    site.sayso(OLD, "approve", ids["approved"], "--set", "amount=50")
    for order in ("done", "running", "approved-secret"):
        site.sayso(OLD, "approve", ids[order])
    assert site.call(agent, "done")["result"] == "1 USD"
    waiting, running = site.begin(agent, "waiting", wait=100), site.begin(agent, "running")
    eventually(lambda: site.effects() == BEFORE)
    return ids, waiting, running


def approve_the_rest(site, ids):
    for order in ("waiting", "pending", "suspended", "pending-secret"):
        site.sayso(NEW, "approve", ids[order])


def assert_each_ran_once(site, agents, **env):
    for agent, order in itertools.product(agents, CALLS.keys() - {"read", "suspended"}):
        expected = "rejected" if order == "rejected" else "succeeded"
        assert site.call(agent, order)["status"] == expected, order
    assert site.call(agents[0], "approved")["result"] == "50 USD"
    assert site.call(agents[0], "read")["result"] == "found"
    site.sayso(agents[0].args[0], "work", f"{AGENT}:gate", "--once", **env)
    assert site.effects() == sorted(AFTER)
    assert site.actions(NEW).keys() == CALLS.keys()
    assert "verifies" in site.sayso(NEW, "audit", "verify")


def test_agents_on_the_database_stop_and_new_ones_finish_their_calls(site):
    old = site.start(OLD, AGENT, LEASE="2")
    ids, waiting, running = leave_calls_in_every_state(site, old)
    site.sayso(NEW, "list", "--url", site.owner_url)

    approve_the_rest(site, ids)
    (site.folder / "finish").touch()
    refused = [waiting(), running(), *(site.call(old, order) for order in CALLS)]
    print(*refused, old.log.read_text(), sep="\n")
    assert {outcome["status"] for outcome in refused} == {"raised"}
    assert "newer sayso" in site.sayso(OLD, "list", status=1)
    assert site.effects() == BEFORE

    new = site.start(NEW, AGENT)
    eventually(lambda: site.call(new, "running")["status"] == "unknown")
    site.sayso(NEW, "resolve", ids["running"], "--happened")
    assert_each_ran_once(site, [new])


def test_agents_go_on_while_their_server_is_upgraded(site):
    port = free_port()
    server = site.serve(OLD, port)
    token = site.sayso(OLD, "token", "create", "--agent", "support").split()[0]
    through = {"SAYSO_URL": f"http://127.0.0.1:{port}", "SAYSO_TOKEN": token}
    old = site.start(OLD, AGENT, **through)
    ids, waiting, running = leave_calls_in_every_state(site, old)

    server.terminate()
    server.wait()
    (site.folder / "finish").touch()
    site.serve(NEW, port)

    approve_the_rest(site, ids)
    assert waiting() == {"status": "succeeded", "result": "2 USD"}
    assert running() == {"status": "succeeded", "result": "3 USD"}
    assert_each_ran_once(site, [old, site.start(NEW, AGENT, **through)], **through)
