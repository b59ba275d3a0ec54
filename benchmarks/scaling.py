"""Where one PostgreSQL ends: what a cycle costs the database, and what it costs its clients."""

import time

import psycopg

from benchmarks.lab import POSTGRES, Lab
from benchmarks.report import Table, ms
from benchmarks.shop import approval_cycle
from benchmarks.timing import cpu_seconds, repeat

CALLERS = 8
_BYTES = """
SELECT sum(pg_total_relation_size(oid))::float, (pg_current_wal_lsn() - '0/0')::float
FROM pg_class WHERE relkind = 'r' AND relnamespace = current_schema()::regnamespace
"""


def _client(pipe, url):
    step = approval_cycle(url)
    while seconds := pipe.recv():
        start = time.process_time()
        cycles, _ = repeat(step, seconds, CALLERS)
        pipe.send((cycles, time.process_time() - start))


def _work(pipes, seconds):
    """Returns the cycles and the CPU seconds of all clients."""
    for pipe in pipes:
        pipe.send(seconds)
    return map(sum, zip(*(pipe.recv() for pipe in pipes), strict=True))


def _row(lab, processes):
    url, seconds = lab.new_url(POSTGRES), lab.size(6, quick=0.5)
    pipes = [lab.spawn(_client, url)[0] for _ in range(processes)]
    db = lab.enter_context(psycopg.connect(url, autocommit=True))

    def meters():
        return time.monotonic(), cpu_seconds(lab.postgres_process), *db.execute(_BYTES).fetchone()

    _work(pipes, seconds / 6)
    before = meters()
    cycles, client_cpu = _work(pipes, seconds)
    elapsed, cpu, stored, logged = (
        (now - was) / cycles for now, was in zip(meters(), before, strict=True)
    )
    return processes, 1 / elapsed, ms(cpu), ms(client_cpu / cycles), stored, logged


def measure(lab):
    table = Table(
        f"Approval cycles on one PostgreSQL on this machine, {CALLERS} callers in each process",
        *("processes", "cycles/s", "database CPU ms", "client CPU ms"),
        *("bytes stored", "bytes of WAL"),
    )
    for processes in (1, 2, 4):
        with Lab(lab.quick) as own:
            table.add(*_row(own, processes))
    yield table
