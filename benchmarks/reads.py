"""What the gate adds to a read-only call, against one synced commit."""

from benchmarks import floors
from benchmarks.report import Table, at_most, ms
from benchmarks.shop import look_up, open_gate, order
from benchmarks.timing import race


def measure(lab):
    gate = open_gate(lab.new_url())
    run, decorated = gate.run(), gate.tool(look_up, name="decorated", read_only=True)

    def decorated_call(key):
        with run:
            decorated(**order(key))

    ways = {
        "run.call": lambda key: run.call("look_up", order(key)),
        "run.call, each in a new run": lambda key: gate.run(key).call("look_up", order(key)),
        "decorated function": decorated_call,
    }
    bare = {
        "tool": lambda key: look_up(**order(key)),
        "commit": floors.one_commit(lab, lab.new_url()),
    }
    times = race(ways | bare, lab.rounds * 2)
    table = Table("A read-only call on SQLite, ms", "way", "added", "bare commit", "ratio")
    for way in ways:
        added = times[way] - times["tool"]
        table.add(way, ms(added), ms(times["commit"]), at_most(added / times["commit"], 1))
    yield table
