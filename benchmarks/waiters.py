"""What a process pays for many async calls that wait for a person, as seen from outside it."""

import asyncio
import random
import time

from benchmarks.lab import POSTGRES, SQLITE, Lab
from benchmarks.report import Judged, Table, at_most
from benchmarks.shop import REASONING, arrived, open_gate, open_reviewer, order
from benchmarks.timing import cpu_seconds, effects, expect_effects, new_key

HTTP = "HTTP"
BATCH = 100
WOKEN = 20


def _agent(pipe, url, token):
    gate = open_gate(url, token)

    async def main():
        calls = set()
        while keys := await asyncio.to_thread(pipe.recv):
            for key in keys:
                call = gate.run(key).acall("refund", order(key), reasoning=REASONING)
                calls.add(asyncio.create_task(call))
        for _, ended in zip(range(WOKEN), asyncio.as_completed(calls, timeout=60), strict=False):
            await ended
        pipe.send(effects)
        await asyncio.to_thread(pipe.recv)

    asyncio.run(main())


def _row(lab, way):
    count, idle = lab.size(10_000, quick=300), lab.size(10, quick=1)
    url = lab.new_url(POSTGRES if way == POSTGRES else SQLITE)
    open_gate(url)
    if way == HTTP:
        server = lab.serve(url)
        behind, address = server.process, (server.url, server.agent_token)
    else:
        behind, address = lab.postgres_process if way == POSTGRES else None, (url, None)
    (pipe, agent), reviewer, ids = lab.spawn(_agent, *address), open_reviewer(url), {}

    def add(waiters):
        for _ in range(waiters // BATCH):
            pipe.send(keys := [new_key() for _ in range(BATCH)])
            ids.update(zip(keys, arrived(reviewer, keys), strict=True))
        time.sleep(idle / 5)
        return agent.memory_info().rss

    # The first batch pays for imports, pools and caches.
    warm = add(BATCH)
    each = (add(count) - warm) / count / 1000
    watched = [process for process in (agent, behind) if process]
    before = [cpu_seconds(process) for process in watched]
    time.sleep(idle)
    busy = [100 * (cpu_seconds(p) - was) / idle for p, was in zip(watched, before, strict=True)]
    threads = agent.num_threads()
    files = sum(file.path.endswith(".db") for file in agent.open_files())
    connections = files + len(agent.net_connections("tcp"))

    chosen = random.sample(list(ids), WOKEN)
    for key in chosen:
        reviewer.approve(ids[key])
    pipe.send(None)
    expect_effects(chosen, pipe.recv())
    shared = [Judged(str(n), "not one each", n < BATCH) for n in (threads, connections)]
    cpu = at_most(busy[0], 2, "%"), busy[1] if behind else None
    return way, count, at_most(each, 5, " kB"), *shared, *cpu


def measure(lab):
    table = Table(
        "Async calls that wait in one process",
        *("store", "waiters", "resident memory each", "threads", "connections", "idle CPU"),
        "server's CPU %",
    )
    for way in (SQLITE, POSTGRES, HTTP):
        with Lab(lab.quick) as own:
            table.add(*_row(own, way))
    yield table
