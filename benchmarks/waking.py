"""From the start of a decision in one process to the start of the tool in another."""

import random
import statistics
import time

from benchmarks.lab import POSTGRES, SQLITE
from benchmarks.report import Table, at_most, ms
from benchmarks.shop import arrived, open_reviewer, order
from benchmarks.timing import cpu_seconds, expect_effects, new_key, shuffled
from sayso import Gate


def _sayso_agent(pipe, url):
    gate = Gate("support", url=url)

    @gate.tool(tier="approve")
    def refund(order_id: str, amount: int) -> None:
        pipe.send((time.monotonic(), order_id))

    pipe.send("ready")
    while key := pipe.recv():
        gate.run(key).call("refund", order(key))
        pipe.send("ready")


def _dbos_agent(pipe, url, polling):
    from dbos import DBOS, SetWorkflowID

    config = {"name": "support", "system_database_url": url, "log_level": "ERROR"}
    if polling:
        config["notification_listener_polling_interval_sec"] = polling
    DBOS(config=config | {"run_admin_server": False})

    @DBOS.step()
    def refund(order_id):
        pipe.send((time.monotonic(), order_id))

    @DBOS.workflow()
    def ask_then_refund(order_id):
        pipe.send("waiting")
        if DBOS.recv(timeout_seconds=600):
            refund(order_id)

    DBOS.launch()
    pipe.send("ready")
    while key := pipe.recv():
        with SetWorkflowID(key):
            ask_then_refund(key)
        pipe.send("ready")


class _Agent:
    """`ask()` leaves it waiting, and returns the function that approves."""

    def __init__(self, lab, *program):
        self.pipe, self.process = lab.spawn(*program)
        self.pipe.recv()

    def time(self, key, approve):
        start = time.monotonic()
        approve()
        started, order_id = self.pipe.recv()
        expect_effects([key, "ready"], [order_id, self.pipe.recv()])
        return started - start


class _Sayso(_Agent):
    def __init__(self, lab, store):
        url = lab.new_url(store)
        super().__init__(lab, _sayso_agent, url)
        self.reviewer = open_reviewer(url)

    def ask(self, key):
        self.pipe.send(key)
        (id,) = arrived(self.reviewer, [key])
        return lambda: self.reviewer.approve(id)


class _Dbos(_Agent):
    def __init__(self, lab, store, polling=None):
        from dbos import DBOSClient

        url = lab.new_url(store)
        url = f"sqlite:///{url}" if store == SQLITE else url.partition("?")[0]
        super().__init__(lab, _dbos_agent, url, polling)
        self.client = DBOSClient(system_database_url=url)
        lab.callback(self.client.destroy)

    def ask(self, key):
        self.pipe.send(key)
        self.pipe.recv()
        return lambda: self.client.send(key, True)


def _soon(agents):
    for name in shuffled(agents):
        key = new_key()
        approve = agents[name].ask(key)
        time.sleep(random.uniform(0.03, 0.1))
        yield name, agents[name].time(key, approve)


def _after_idling(agents, seconds, idle_shares):
    """They idle together, each on its own store."""
    key = new_key()
    approvals = {name: agent.ask(key) for name, agent in agents.items()}
    time.sleep(0.1)
    before = {name: cpu_seconds(agent.process) for name, agent in agents.items()}
    time.sleep(seconds)
    for name, agent in agents.items():
        idle_shares[name].append((cpu_seconds(agent.process) - before[name]) / seconds)
    for name in shuffled(agents):
        time.sleep(random.uniform(0.03, 0.1))
        yield name, agents[name].time(key, approvals[name])


def measure(lab):
    agents = {
        (SQLITE, "sayso"): _Sayso(lab, SQLITE),
        (SQLITE, "DBOS, polling every 10 ms"): _Dbos(lab, SQLITE, 0.01),
        (SQLITE, "DBOS, polling every 1 ms"): _Dbos(lab, SQLITE, 0.001),
        (POSTGRES, "sayso"): _Sayso(lab, POSTGRES),
        (POSTGRES, "DBOS"): _Dbos(lab, POSTGRES),
    }
    idle, shares = lab.size(3, quick=0.5), {name: [] for name in agents}
    list(_soon(agents))
    samples = [
        [pair for _ in range(lab.rounds * 2) for pair in _soon(agents)],
        [pair for _ in range(lab.rounds) for pair in _after_idling(agents, idle, shares)],
    ]
    table = Table(
        "From a decision in another process to the tool starting, median ms",
        *("store", "", "soon after", "sayso / DBOS", f"after {idle} s", "sayso / DBOS"),
        "idle CPU %",
    )
    for store, who in agents:
        cells = []
        for taken in samples:
            own, ours = (
                statistics.median(seconds for name, seconds in taken if name == (store, each))
                for each in (who, "sayso")
            )
            cells += [ms(own), None if who == "sayso" else at_most(ours / own, 0.5)]
        table.add(store, who, *cells, 100 * statistics.mean(shares[store, who]))
    yield table
