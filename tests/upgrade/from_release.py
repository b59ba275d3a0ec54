"""Upgrade under real processes of the last release, which `make upgrade` installs from git."""

import itertools
import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.helpers import eventually
from tests.postgres import free_port, restricted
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
    "staged": ("publish", {}),
    "planned": ("plan", {"amount": 8}),
    "handed-off": ("close", {}),
    "question": ("ask", {}),
    "auto": ("mail", {}),
    "read": ("find", {}),
}
BEFORE = ["done", "running"]
AFTER = [
    *BEFORE,
    *("waiting", "pending", "approved", "suspended", "woke suspended", "auto"),
    *("staged", "planned"),
    *("pending-secret 4111-first", "approved-secret 4111-second"),
]


class Site:
    """The processes of one deployment, of either release."""

    def __init__(self, folder, url):
        self.folder, self.url = folder, url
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

    def through(self, port, role, name):
        """The variables with which a process uses the server."""
        token = self.sayso(OLD, "token", "create", f"--{role}", name).split()[0]
        return {"SAYSO_URL": f"http://127.0.0.1:{port}", "SAYSO_TOKEN": token}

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
        listed = [action for action in listed if action.get("call_id") != "step"]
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
    url = str(tmp_path / "sayso.db")
    if request.param != "sqlite":
        url = request.getfixturevalue("postgres").new_database()
    site = Site(tmp_path, url)
    yield site
    site.end_all()


def leave_calls_in_every_state(site, agent):
    """Returns the outcomes to come of the call that waits, and of the one that runs."""
    for order in CALLS.keys() - {"auto", "read"}:
        options = {"checkpoint": {"order": order}} if order == "suspended" else {}
        assert site.call(agent, order, **options)["status"] in ("pending", "staged", "handed_off")
    ids = {order: action["id"] for order, action in site.actions(OLD).items()}
    site.sayso(OLD, "reject", ids["rejected"], "--reason", "No")
    site.sayso(OLD, "approve", ids["approved"], "--set", "amount=50")
    for order in ("done", "running", "approved-secret"):
        site.sayso(OLD, "approve", ids[order])
    assert site.call(agent, "done")["result"] == "1 USD"
    waiting, running = site.begin(agent, "waiting", wait=100), site.begin(agent, "running")
    eventually(lambda: site.effects() == BEFORE)
    return ids, waiting, running


def decide_the_rest(site, ids, python, **env):
    for order in ("waiting", "pending", "suspended", "pending-secret", "staged", "planned"):
        site.sayso(python, "approve", ids[order], **env)
    for order in ("handed-off", "question"):
        site.sayso(python, "complete", ids[order], "--result", "Blue", **env)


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


def test_agents_on_the_database_stop_and_new_ones_finish_their_calls(site, request):
    old = site.start(OLD, AGENT, LEASE="2")
    ids, waiting, running = leave_calls_in_every_state(site, old)
    assert "leaves it so" in site.sayso(NEW, "check", f"{AGENT}:gate")
    assert site.call(old, "pending")["status"] == "pending"

    assert "are encrypted" in site.sayso(NEW, "migrate")
    decide_the_rest(site, ids, NEW)
    (site.folder / "finish").touch()
    for refused in (waiting(), running(), *(site.call(old, order) for order in CALLS)):
        assert "upgrade this process too" in refused["error"]
    assert "Upgrade sayso" in site.sayso(OLD, "list", status=1)
    assert site.effects() == BEFORE

    if site.url.startswith("postgres"):
        site.url = request.getfixturevalue("pgbouncer").through(restricted(site.url))
    new = site.start(NEW, AGENT)
    eventually(lambda: site.call(new, "running")["status"] == "unknown")
    site.sayso(NEW, "resolve", ids["running"], "--happened")
    assert_each_ran_once(site, [new])


def test_agents_and_reviewers_go_on_while_their_server_is_upgraded(site):
    port = free_port()
    server = site.serve(OLD, port)
    agent, admin = (site.through(port, *who) for who in (("agent", "support"), ("admin", "ana")))
    old = site.start(OLD, AGENT, **agent)
    ids, waiting, running = leave_calls_in_every_state(site, old)

    server.terminate()
    server.wait()
    (site.folder / "finish").touch()
    site.sayso(NEW, "migrate")
    site.serve(NEW, port)

    decide_the_rest(site, ids, OLD, **admin)
    assert waiting() == {"status": "succeeded", "result": "2 USD"}
    assert running() == {"status": "succeeded", "result": "3 USD"}
    # It cannot show that a staged call's target is unchanged, so that call waits for a new agent.
    new = site.start(NEW, AGENT, **agent)
    assert site.call(old, "staged", wait=0.5)["status"] == "approved"
    assert site.call(new, "staged")["status"] == "succeeded"
    assert_each_ran_once(site, [old, new], **agent)


def test_a_copy_from_before_is_a_way_back(site, request):
    old = site.start(OLD, AGENT)
    assert site.call(old, "pending-secret")["status"] == "pending"
    if site.url.startswith("postgres"):
        postgres = request.getfixturevalue("postgres")
        copy, dump = postgres.new_database(), site.folder / "before.dump"
        subprocess.run([postgres.programs / "pg_dump", "-Fc", "-f", dump, site.url], check=True)
        subprocess.run([postgres.programs / "pg_restore", "-d", copy, dump], check=True)
    else:
        copy = str(site.folder / "before.db")
        with closing(sqlite3.connect(site.url)) as db:
            db.execute("VACUUM INTO ?", [copy])
    site.sayso(NEW, "migrate")

    site.url = copy
    site.sayso(OLD, "approve", site.actions(OLD)["pending-secret"]["id"])
    assert site.call(site.start(OLD, AGENT), "pending-secret")["status"] == "succeeded"
    assert site.effects() == ["pending-secret 4111-first"]


def test_the_record_of_the_releases_api_is_true():
    printed = subprocess.check_output([OLD, AGENT.with_name("api_shape.py")], text=True)
    assert printed == AGENT.with_name("release-api.json").read_text()
