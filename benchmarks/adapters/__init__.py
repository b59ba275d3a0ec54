"""What each adapter adds to one automatic call, over the same agent without it.

A maker takes the lab and a gate, or None for the bare agent, and returns `step(given, key)`.
"""

from functools import partial

from benchmarks.adapters import frameworks, hosts, loops
from benchmarks.report import Table, ms
from benchmarks.shop import inputs, open_gate
from benchmarks.timing import race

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


def measure(lab):
    table = Table(
        "One read-only call by a scripted model, on SQLite, ms",
        *("adapter", "input", "bare", "gated", "added"),
    )
    for name, make in MAKERS.items():
        agents = {"bare": make(lab, None), "gated": make(lab, open_gate(lab.new_url()))}
        for given in inputs(lab):
            # MCP carries no conversation.
            if make is hosts.mcp_proxy and given.name.endswith("messages"):
                continue
            steps = {kind: partial(step, given) for kind, step in agents.items()}
            bare, gated = race(steps, lab.rounds, block=0.02, patience=2).values()
            table.add(name, given.name, ms(bare), ms(gated), ms(gated - bare))
    yield table
