"""The adapter that is a process of its own."""

import sys
from pathlib import Path

from benchmarks.lab import SAYSO
from benchmarks.timing import effects

POLICY = "[tools.look_up]\nread_only = true\n"


def _policy_file(lab):
    path = lab.folder / "policy.toml"
    path.write_text(POLICY)
    return str(path)


def mcp_proxy(lab, gate):
    from anyio.from_thread import start_blocking_portal
    from mcp import Client, StdioServerParameters

    command = [sys.executable, "-m", "benchmarks.adapters.mcp_server"]
    if gate:
        command = [*SAYSO, "mcp", "--url", gate.url, "--policy", _policy_file(lab), "--", *command]
    root = Path(__file__).parents[2]
    server = StdioServerParameters(command=command[0], args=command[1:], cwd=root)
    portal = lab.enter_context(start_blocking_portal())
    client = lab.enter_context(portal.wrap_async_context_manager(Client(server)))

    def step(given, *keys):
        for key in keys:
            result = portal.call(client.call_tool, "look_up", given.arguments(key))
            effects.append(result.content[0].text)

    return step
