"""What erasing one person costs. It reads every action, and then vacuums the store."""

import time

from benchmarks.lab import STORES
from benchmarks.report import Table
from benchmarks.seeding import seed
from benchmarks.shop import open_reviewer
from sayso.requests.audit import Erase
from sayso.service.learning.learner import catch_up
from sayso.service.search import indexer


def _seconds(service, request):
    """By the clock and on the processor, which does not count a database server's work."""
    start, worked = time.perf_counter(), time.process_time()
    assert service.ask(request).actions == 3
    return f"{time.perf_counter() - start:.2f} ({time.process_time() - worked:.2f})"


def measure(lab):
    table = Table(
        "Erasing a subject with 3 actions, s (and this process's CPU time)",
        *("", "actions stored", "counting", "erasing"),
    )
    for store in STORES:
        for size in lab.size((1000, 100_000), quick=(30,)):
            seed(url := lab.new_url(store), finished=size * 9 // 10, pending=size // 10)
            service = open_reviewer(url).service
            # A server or worker does this as decisions are made.
            catch_up(service)
            indexer.catch_up(service)
            times = (_seconds(service, Erase("customer_7", dry_run=dry)) for dry in (True, False))
            table.add(store, f"{size:,}", *times)
    yield table
