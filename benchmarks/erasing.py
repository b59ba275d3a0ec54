"""What erasing one person costs. It reads every action, and then vacuums the store."""

import time
from contextlib import suppress

from benchmarks.lab import STORES
from benchmarks.report import Table
from benchmarks.seeding import fill
from benchmarks.shop import approval_cycle, open_reviewer
from benchmarks.timing import new_key
from sayso.core.errors import StoreUnavailable
from sayso.requests.audit import Erase


def _seconds(service, request):
    """By the clock and on the processor, which does not count a database server's work."""
    start, worked = time.perf_counter(), time.process_time()
    assert service.ask(request).actions == 3
    return f"{time.perf_counter() - start:.2f} ({time.process_time() - worked:.2f})"


def _erase(pipe, url):
    service = open_reviewer(url).service
    for dry in (True, False):
        pipe.send(_seconds(service, Erase("customer_7", dry_run=dry)))


def _longest_wait(step, erasing):
    """Of a cycle in this process, while another erases."""
    longest = 0.0
    while not erasing.poll(0.02):
        start = time.perf_counter()
        with suppress(StoreUnavailable):
            step(new_key())
        longest = max(longest, time.perf_counter() - start)
    return longest


def measure(lab):
    table = Table(
        "Erasing a subject with 3 actions, s (and its process's CPU time)",
        *("", "actions stored", "counting", "erasing", "longest wait of a writer"),
    )
    for size in lab.size((1000, 100_000), quick=(30,)):
        fill(urls := [lab.new_url(store) for store in STORES], size)
        for store, url in zip(STORES, urls, strict=True):
            step, (erasing, _) = approval_cycle(url), lab.spawn(_erase, url)
            counting, waited = erasing.recv(), _longest_wait(step, erasing)
            table.add(store, f"{size:,}", counting, erasing.recv(), waited)
    yield table
