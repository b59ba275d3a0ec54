"""The long chaos run: `make chaos`."""

import argparse
import tempfile
import time
from pathlib import Path

from tests.chaos.harness import Chaos
from tests.postgres import Postgres, find_programs

STORES = ["sqlite", "postgres", "hosted"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--store", choices=STORES, action="append")
    parser.add_argument("--actions", type=int, default=10_000)
    parser.add_argument("--kills", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--time-limit", type=float, default=1800, help="seconds, for each store")
    options, whole = parser.parse_args(), True
    for store in options.store or STORES:
        # No fault here loses the page cache, and syncing each new standby would take most of a run.
        settings = "-c fsync=off" if store == "hosted" else ""
        postgres = Postgres(find_programs(), settings) if store != "sqlite" else None
        started = time.monotonic()
        try:
            with tempfile.TemporaryDirectory() as folder:
                chaos = Chaos(
                    Path(folder), options.seed, postgres=postgres, hosted=store == "hosted"
                )
                violations = chaos.run(
                    actions=options.actions, kills=options.kills, time_limit=options.time_limit
                )
        finally:
            if postgres:
                postgres.remove()
        ledger = chaos.witness
        print(
            f"{store}, seed {options.seed}: {len(ledger.action_ids):,} actions and "
            f"{len(ledger.entries['effect']):,} effects in {time.monotonic() - started:.0f} s\n"
            f"  faults: {dict(chaos.faults)}\n  broken promises: {violations or 'none'}",
            flush=True,
        )
        whole = whole and not violations
    return 0 if whole else 1


if __name__ == "__main__":
    raise SystemExit(main())
