"""Whether a long conversation takes linear time and space. Every call is given all of it."""

import json
import sqlite3
import time
from contextlib import closing
from functools import partial

from benchmarks.report import Table, at_most, ms
from benchmarks.shop import REASONING, open_gate, order, refund
from benchmarks.timing import effects, expect_effects, new_key, take_turns
from sayso import ChatTools

# How much more a call may cost in a conversation that is four times as long. Quadratic gives 4.
LINEAR = 1.5


def asking(key, name, arguments):
    """The model's turn, as Chat Completions has it."""
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": key, "type": "function", "function": function}
    return {"role": "assistant", "content": REASONING, "tool_calls": [call]}


def _by_call(run):
    def answer(key, messages):
        outcome = run.call("credit", order(key), call_id=key, context=messages)
        return [{"role": "tool", "tool_call_id": key, "content": outcome.message}]

    return answer


def _by_helper(run):
    tools = ChatTools(run)
    return lambda key, messages: tools.answer(messages).messages


WAYS = {"run.call(context=)": _by_call, "ChatTools": _by_helper}


def _stored_bytes(path):
    with closing(sqlite3.connect(path)) as db:
        sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        return db.execute(sql).fetchone()[0]


def _converse(lab, way, calls, sizes):
    gate = open_gate(url := lab.new_url())
    gate.tool(refund, name="credit", tier="auto")
    answer, keys, messages = way(gate.run()), [new_key() for _ in range(calls)], []
    effects.clear()
    empty, start = _stored_bytes(url), time.perf_counter()
    for key in keys:
        messages.append({"role": "user", "content": f"Please credit order {key}. {REASONING * 8}"})
        messages.append(asking(key, "credit", order(key)))
        messages += answer(key, messages)
    elapsed = time.perf_counter() - start
    expect_effects(keys, effects)
    sizes[calls] = (_stored_bytes(url) - empty) / calls
    return elapsed / calls


def measure(lab):
    lengths = shortest, *_ = lab.size((250, 500, 1000), quick=(10, 20, 40))
    table = Table(
        "One conversation on SQLite, per call",
        *("way", "calls", "ms", f"against {shortest}", "bytes", f"against {shortest}"),
    )
    for name, way in WAYS.items():
        sizes = {}
        samplers = {calls: partial(_converse, lab, way, calls, sizes) for calls in lengths}
        times = take_turns(samplers, lab.size(3, quick=1))
        for calls in lengths:
            slower, larger = (
                None if calls == shortest else at_most(cost[calls] / cost[shortest], LINEAR)
                for cost in (times, sizes)
            )
            table.add(name, calls, ms(times[calls]), slower, sizes[calls], larger)
    yield table
