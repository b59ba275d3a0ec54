"""Approval cycles per second, against the peers."""

from benchmarks import floors, peers
from benchmarks.lab import POSTGRES, SQLITE
from benchmarks.report import Table, at_least
from benchmarks.shop import approval_cycle
from benchmarks.timing import race

PEERS = {
    "agentbarrier": peers.agentbarrier,
    "holdpoint": peers.holdpoint,
    "LangGraph": peers.langgraph,
}
# Store, callers, the ratio to reach and the ratio to aim for.
HEATS = [(SQLITE, 1, 1.2, 2), (SQLITE, 32, 3, 6), (POSTGRES, 1, 2.5, 3.5), (POSTGRES, 32, 5, 6)]
FLOOR = "bare commits"


def measure(lab):
    names = ["sayso", *PEERS, FLOOR]
    table = Table(
        "Approval cycles per second, every commit synced",
        *("store", "callers", *names, "sayso / best peer", "aim"),
    )
    for store, callers, target, aim in HEATS:
        steps = {"sayso": approval_cycle(lab.new_url(store))}
        for name, peer in PEERS.items():
            if store == SQLITE or peer is not peers.holdpoint:
                steps[name] = peer(lab, lab.new_url(store))
        if callers == 1:
            steps[FLOOR] = floors.four_commits(lab, lab.new_url(store))
        times = race(steps, lab.rounds, block=0.1 if callers == 1 else 0.25, callers=callers)
        ratio = min(times[name] for name in PEERS if name in times) / times["sayso"]
        rates = [1 / times[name] if name in times else None for name in names]
        table.add(store, callers, *rates, at_least(ratio, target), f"{aim}x")
    yield table
