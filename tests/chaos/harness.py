"""Agents, workers, reviewers and servers under random faults. Everything stays on loopback.

The seed fixes the faults and their order. Where they land is up to the scheduler.
"""

import contextlib
import os
import random
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

from sayso import Reviewer
from sayso.connect import connect
from sayso.core.errors import StoreUnavailable
from sayso.core.principal import SYSTEM
from sayso.core.status import OPEN
from sayso.requests.audit import VerifyLog
from tests.chaos import actors
from tests.chaos.relay import Relay
from tests.chaos.witness import Witness
from tests.helpers import forking_after
from tests.postgres import PgBouncer, Postgres, free_port, restricted
from tests.server.running import Running

# Forked from a process that has done the imports, an actor is back within milliseconds.
IMPORTS = (
    "tests.chaos.actors",
    "sayso.cli.serve",
    "sayso.server.launch",
    "psycopg",
    "jsonschema_rs",
)


class Chaos:
    def __init__(self, folder, seed, *, postgres=None, hosted=False, broken_claim=False):
        """`hosted` adds PgBouncer, a restricted role, a standby and raising signal handlers."""
        self.chance = random.Random(seed)
        self.postgres, self.broken_claim = postgres, broken_claim
        self.pooler = self.standby = None
        self.url = postgres.new_url() if postgres else str(folder / "sayso.db")
        if hosted:
            self.url = self._hosted_url()
        self.admin = connect(self.url, SYSTEM, create=True)
        self.witness = Witness(str(folder / "ledger"))
        self.faults = Counter()
        self.relays, self.cast, self.running, self.thaws = [], {}, {}, {}
        self._processes = forking_after(*IMPORTS)
        self._seeds = random.Random(seed)
        ways = {"direct": (self.url, {})}
        if postgres:
            ways = self._ways_over_the_network()
        for number, (url, tokens) in enumerate(list(ways.values()) * (1 if postgres else 2)):
            agent, name = tokens.get("chaos"), f"reviewer-{number}"
            self.cast[f"agent-{number}"] = (actors.agent, url, agent, f"agent-{number}", hosted)
            self.cast[f"worker-{number}"] = (actors.worker, url, agent)
            self.cast[name] = (actors.reviewer, url, tokens.get(name), name)

    def _hosted_url(self):
        owner = self.postgres.new_database()
        connect(owner, SYSTEM, create=True)
        url = restricted(owner)
        self._add_a_standby()
        # The relay stands for the host name, which a failover points at the other server.
        self._primary = [self.postgres.port]
        self._name = Relay(self._primary, random.Random(0), 0)
        self.pooler = PgBouncer(self.postgres, self._name.port)
        return self.pooler.through(url)

    def _add_a_standby(self):
        self.standby = Postgres(
            self.postgres.programs, self.postgres.settings, standby_of=self.postgres
        )
        self.postgres.wait_for_standbys()

    def _fail_over(self):
        old, self.postgres = self.postgres, self.standby
        old.stop()
        self._primary[0] = self.postgres.port
        self._keep_going(0.5)
        self.postgres.promote()
        old.remove()
        self._add_a_standby()
        self.faults["fail over"] += 1

    def _ways_over_the_network(self):
        ports = [free_port(), free_port()]
        entrance = (self.pooler or self.postgres).port
        database = Relay([entrance], random.Random(self.chance.random()), 0.001)
        servers = Relay(ports, random.Random(self.chance.random()), 0.005)
        self.relays = [database, servers]
        relayed = self.url.replace(f":{entrance}/", f":{database.port}/")
        for number, port in enumerate(ports):
            self.cast[f"server-{number}"] = (actors.server, relayed if number else self.url, port)
        with Running(self.url) as issuer:
            tokens = {"chaos": issuer.token("agent", "chaos")}
            tokens["reviewer-1"] = issuer.token("reviewer", "reviewer-1")
        return {"direct": (relayed, {}), "http": (f"http://127.0.0.1:{servers.port}", tokens)}

    def run(self, *, actions, kills, time_limit):
        """Returns the broken promises, which is none if all went well."""
        give_up = time.monotonic() + time_limit
        rare = [self._freeze, self._fill_the_disk]
        rare += [self._restart_the_database, self._cut_connections] if self.postgres else []
        rare += [self._fail_over] if self.standby else []
        try:
            while (
                len(self.witness.action_ids) < actions
                or self.faults["kill -9"] < kills
                or rare_left(self.faults, rare)
            ):
                self._keep_going(self.chance.uniform(0.05, 0.5))
                # Faults keep step with the work. By the clock alone, a busy machine's agents
                # would be killed again before they had done any.
                due = actions * min(self.faults["kill -9"] / kills, 1)
                while len(self.witness.action_ids) < due and time.monotonic() < give_up:
                    self._keep_going(0.03)
                if time.monotonic() > give_up:
                    return {"out of time": [len(self.witness.action_ids), dict(self.faults)]}
                fault = self._kill
                if self.chance.random() < 0.12 or self.faults["kill -9"] >= kills:
                    fault = rare_left(self.faults, rare) or self.chance.choice(rare)
                fault()
            return self._settle_and_check()
        finally:
            self._stop(list(self.running))
            for relay in self.relays:
                relay.close()
            if self.pooler:
                self._name.close()
                for part in (self.pooler, self.standby, self.postgres):
                    part.remove()

    def _keep_going(self, seconds):
        until = time.monotonic() + seconds
        while True:
            for name, (role, *arguments) in self.cast.items():
                if name not in self.running or not self.running[name].is_alive():
                    self._start(name, role, arguments)
            self._thaw()
            if time.monotonic() > until:
                return
            time.sleep(0.03)

    def _start(self, name, role, arguments):
        if role is actors.agent:
            arguments = [*arguments, self.witness.jobs.get(name, 0)]
        how = (role, self.witness.path, self.broken_claim, self._seeds.random(), *arguments)
        self.running[name] = self._processes.Process(target=actors.start, args=how, daemon=True)
        self.running[name].start()

    def _thaw(self):
        while self.witness.entries["frozen"]:
            self.thaws[self.witness.entries["frozen"].pop()[0]] = (
                time.monotonic() + 2 * actors.LEASE
            )
            self.faults["frozen mid-call"] += 1
        for process in self.running.values():
            if self.thaws.get(process.pid, float("inf")) < time.monotonic() and process.is_alive():
                os.kill(process.pid, signal.SIGCONT)
                del self.thaws[process.pid]

    def _stop(self, names):
        for name in names:
            self.cast.pop(name, None)
            process = self.running.pop(name)
            process.kill()
            process.join()

    def _victim(self):
        return self.running[self.chance.choice(sorted(self.running))]

    def _kill(self):
        self._victim().kill()
        self.faults["kill -9"] += 1

    def _freeze(self):
        victim = self._victim()
        with contextlib.suppress(ProcessLookupError):
            os.kill(victim.pid, signal.SIGSTOP)
        self.thaws[victim.pid] = time.monotonic() + 2 * actors.LEASE
        self.faults["freeze"] += 1

    def _cut_connections(self):
        for relay in self.relays:
            relay.cut()
        self.faults["cut connections"] += 1

    def _restart_the_database(self):
        self.postgres.stop()
        self._keep_going(0.2)
        self.postgres.start()
        self.faults["restart the database"] += 1

    def _fill_the_disk(self):
        """A file size limit of zero fails every write, as a full disk does, and needs no root."""
        pids = [process.pid for process in self.running.values()]
        if self.postgres:
            head = (self.postgres.folder / "data" / "postmaster.pid").read_text().split()[0]
            pids = list(map(int, Path(f"/proc/{head}/task/{head}/children").read_text().split()))
        user = self.postgres.user if self.postgres else None
        _limit_writes(pids, user, 0)
        self._keep_going(0.4)
        _limit_writes(pids, user, "unlimited")
        if self.postgres:
            self.postgres.stop()
            self.postgres.start()
        self.faults["fill the disk"] += 1

    def _settle_and_check(self):
        """With the faults over and the agents gone, all that is open must come to an end."""
        self._stop([name for name in self.running if name.startswith("agent")])
        self.faults["lost reply"] = sum(relay.lost for relay in self.relays)
        self.faults["raising signal handler"] = len(self.witness.entries["interrupted"])
        for relay in self.relays:
            relay.loss = 0
        person, give_up = Reviewer("operator", url=self.url), time.monotonic() + 90
        while time.monotonic() < give_up and not _all_settled(person):
            self._keep_going(0.2)
        self._stop(list(self.running))
        self.witness.close()
        ran = self.witness.had_effect()
        for action in list(person.actions("unknown")):
            person.resolve(action.id, happened=action.id in ran)
            self.faults["left unknown"] += 1
        self.actions = {action.id: action for action in person.actions()}
        violations = self.witness.violations(self.actions)
        if problems := self.admin.ask(VerifyLog()).problems:
            violations["audit log"] = problems[:5]
        return violations


def _all_settled(person):
    try:
        return all(action.status == "unknown" for action in person.actions(*OPEN))
    except StoreUnavailable:  # a frozen process may hold SQLite's lock
        return False


def rare_left(faults, rare):
    """A kind of fault that has not happened yet."""
    names = {fault: fault.__name__[1:].replace("_", " ") for fault in rare}
    return next((fault for fault in rare if not faults[names[fault]]), None)


def _limit_writes(pids, user, size):
    """As the user that the harness started them under. One that has exited is no matter."""
    for pid in pids:
        command = ["prlimit", f"--pid={pid}", f"--fsize={size}:"]
        subprocess.run(command, user=user, capture_output=True)
