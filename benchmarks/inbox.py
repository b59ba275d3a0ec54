"""What the inbox's pages cost on a large store, against one with 100 waiting actions.

python -m benchmarks.inbox [--pending N] [--finished N] [--small URL --large URL]
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack

from benchmarks.seeding import seed
from sayso.desk import learning
from tests.server.running import Running

PAGES = {
    "inbox": "/",
    "one queue": "/?queue=payments",
    "by risk": "/?sort=risk",
    "live update": "/updates",
    "history": "/history",
}
TARGET = 2


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pending", type=int, default=100_000)
    parser.add_argument("--finished", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--small", help="an empty database; by default a temporary SQLite file")
    parser.add_argument("--large", help="a second empty database")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        urls = options.small or f"{folder}/small.db", options.large or f"{folder}/large.db"
        seed(urls[0], pending=100)
        seed(urls[1], finished=options.finished, pending=options.pending)
        servers = [stack.enter_context(Running(url)) for url in urls]
        for server in servers:
            # A server's duties do this as decisions are made.
            learning.catch_up(server.desk)
        clients = [server.browser("reviewer", "support-lead") for server in servers]
        print(f"Median ms at 100 pending, and at {options.pending:,} + {options.finished:,} ended")
        ratios = {}
        for name, path in PAGES.items():
            # Taken in turns, so that a busy machine slows both alike.
            rounds = [[timed(client, path) for client in clients] for _ in range(options.rounds)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            ratios[name] = large / small
            print(f"{name:<12} {small:7.1f} {large:7.1f} {ratios[name]:6.2f}x")
    return int(max(ratios.values()) > TARGET)


def timed(client, path: str) -> float:
    start = time.perf_counter()
    client.get(path).raise_for_status()
    return (time.perf_counter() - start) * 1000


if __name__ == "__main__":
    sys.exit(main())
