"""Whole processes, from start to exit, against importing LangGraph's graph module."""

import subprocess
import sys

from benchmarks.lab import SAYSO
from benchmarks.report import Table, at_most, ms
from benchmarks.seeding import seed
from benchmarks.timing import answering, race

FIRST_CALL = """
import sys
import sayso

gate = sayso.Gate("support", url=sys.argv[1])

@gate.tool(read_only=True)
def look_up(order_id: str) -> str:
    return f"Found {order_id}"

print(gate.run().call("look_up", {"order_id": "88213"}).result)
"""
PEER = "import langgraph.graph"


def _printing(expected, *command):
    return answering(lambda: expected in subprocess.check_output(command, text=True))


def measure(lab):
    url, python = lab.new_url(), (sys.executable, "-c")
    seed(url, finished=900, pending=100)
    ours = {
        "import sayso, and a first call": _printing("Found 88213", *python, FIRST_CALL, url),
        "sayso list": _printing("act_", *SAYSO, "list", "--url", url),
    }
    others = {
        PEER: _printing("done", *python, f"{PEER}; print('done')"),
        "Python alone": _printing("done", *python, "print('done')"),
    }
    times = race(ours | others, lab.rounds, block=0, patience=15)
    table = Table("Start-up", "process", "ms", "against LangGraph")
    for name, seconds in times.items():
        table.add(name, ms(seconds), at_most(seconds / times[PEER], 0.5) if name in ours else None)
    yield table
