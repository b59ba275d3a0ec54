"""The delays that people feel, each against a floor that is timed in turn with it."""

import json
import subprocess
from functools import partial
from itertools import count

from benchmarks import floors, hooks
from benchmarks.lab import SAYSO
from benchmarks.report import Table, at_most, ms
from benchmarks.seeding import seed
from benchmarks.shop import approval_cycle, inputs, look_up, open_gate, order
from benchmarks.timing import answering, effects, race


def _processes(lab):
    seed(url := lab.new_url(), finished=900, pending=100)
    hook, numbers = partial(hooks.command, hooks.serve_preset(lab)), count()

    def before_a_call():
        events = dict(hooks.call_events(lab.folder, "session", next(numbers), 200))
        return b'"allow"' in hook(events["PreToolUse"])

    steps = {
        "one `sayso hook` process": answering(before_a_call),
        "`sayso list`": answering(
            lambda: b"act_" in subprocess.check_output([*SAYSO, "list", "--url", url])
        ),
        "floor": answering(lambda: subprocess.call(floors.PYTHON) == 0),
    }
    times = race(steps, lab.rounds * 2, block=0)
    for name, target in zip(steps, (1.5, 2.5), strict=False):
        yield name, times[name], "Python with http.client and json", times["floor"], target


def _through_a_server(lab):
    server = lab.serve(lab.new_url())
    steps = {
        "server": approval_cycle(server.url, server.agent_token, server.admin_token),
        "SQLite": approval_cycle(lab.new_url()),
    }
    served, direct = race(steps, lab.rounds, block=0.1).values()
    yield "a cycle through a server", served, "the same on SQLite", direct, 2.5


def _large_arguments(lab):
    _, large, _ = inputs(lab)

    def floor(key):
        effects.append(json.loads(json.dumps(large.arguments(key)))["order_id"])

    steps = {"cycle": approval_cycle(lab.new_url(), arguments=large.arguments), "floor": floor}
    cycle, once = race(steps, lab.rounds).values()
    yield f"a cycle with {large.name} of rows", cycle, "one json.dumps and loads", once, 5


def _read_only(lab):
    run = open_gate(lab.new_url()).run()
    steps = {
        "gated": lambda key: run.call("look_up", order(key)),
        "tool": lambda key: look_up(**order(key)),
        "commit": floors.one_commit(lab, lab.new_url()),
    }
    gated, tool, commit = race(steps, lab.rounds * 2).values()
    yield "what a read-only call adds", gated - tool, "one bare commit", commit, 1


def measure(lab):
    table = Table("The delays that people feel", "what", "ms", "against", "ms", "ratio")
    for rows in (_processes, _through_a_server, _large_arguments, _read_only):
        for name, ours, against, floor, target in rows(lab):
            table.add(name, ms(ours), against, ms(floor), at_most(ours / floor, target))
    yield table
