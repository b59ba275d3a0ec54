"""What each adapter adds to one read-only call, over the same agent without it.

A maker takes the lab and a gate, or None for the bare agent, and returns `step(given, *keys)`.
That is one conversation, with one call for each key.
"""

import time
from functools import partial

from benchmarks.adapters import frameworks, hosts, loops
from benchmarks.report import Table, ms
from benchmarks.shop import inputs, open_gate
from benchmarks.timing import effects, expect_effects, new_key, race, take_turns

MAKERS = {
    "ChatTools": loops.chat,
    "ResponsesTools": loops.responses,
    "AnthropicTools": loops.anthropic,
    "LangChain": frameworks.langchain,
    "LangGraph": frameworks.langgraph,
    "OpenAI Agents": frameworks.openai_agents,
    "Pydantic AI": frameworks.pydantic_ai,
    "ADK": frameworks.adk,
    "MCP proxy": hosts.mcp_proxy,
}


def _per_call(step, given, calls):
    keys, start = [new_key() for _ in range(calls)], time.perf_counter()
    effects.clear()
    step(given, *keys)
    elapsed = time.perf_counter() - start
    expect_effects(keys, effects)
    return elapsed / calls


def measure(lab):
    table = Table(
        "One read-only call by a scripted model, on SQLite, ms",
        *("adapter", "input", "bare", "gated", "added"),
    )
    small, calls = inputs(lab)[0], lab.size(100, quick=3)
    for name, make in MAKERS.items():
        agents = {"bare": make(lab, None), "gated": make(lab, open_gate(lab.new_url()))}
        for given in inputs(lab):
            # MCP carries no conversation.
            if make is hosts.mcp_proxy and given.name.endswith("messages"):
                continue
            steps = {kind: partial(step, given) for kind, step in agents.items()}
            bare, gated = race(steps, lab.rounds, block=0.02, patience=2).values()
            table.add(name, given.name, ms(bare), ms(gated), ms(gated - bare))
        if make is not hosts.mcp_proxy:
            talks = {kind: partial(_per_call, step, small, calls) for kind, step in agents.items()}
            bare, gated = take_turns(talks, lab.rounds, patience=4).values()
            table.add(name, f"{calls} turns in a row", ms(bare), ms(gated), ms(gated - bare))
    yield table
