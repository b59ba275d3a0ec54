"""Measure sayso against its targets and its peers: python -m benchmarks [SECTION...]"""

import argparse
import os
import time
from importlib import import_module

from benchmarks import report
from benchmarks.lab import Lab

SECTIONS = (
    "delays",
    "cycles",
    "reads",
    "waking",
    "waiters",
    "startup",
    "conversations",
    "features",
    "interfaces",
    "adapters",
    "hooks",
    "scaling",
    "scale",
    "erasing",
)


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(SECTIONS))
    parser.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    options = parser.parse_args(arguments)
    for unknown in set(options.sections) - set(SECTIONS):
        parser.error(f"there is no section {unknown!r}. Choose from {', '.join(SECTIONS)}.")
    print(report.hardware())
    if options.quick:
        print("A quick run: the sizes are too small to judge the targets by.")
    missed = []
    for name in options.sections or SECTIONS:
        start = time.monotonic()
        with Lab(options.quick) as lab:
            for table in import_module(f"benchmarks.{name}").measure(lab):
                print(f"\n{table}", flush=True)
                missed += [name] * table.misses
        print(f"({name} took {time.monotonic() - start:.0f} s)", flush=True)
    counts = ", ".join(f"{missed.count(name)} in {name}" for name in dict.fromkeys(missed))
    print(f"\nTargets missed: {counts or 'none'}.")


if __name__ == "__main__":
    os.environ["LANGSMITH_TRACING"] = "false"
    os.environ["OPENAI_AGENTS_DISABLE_TRACING"] = "true"
    main()
