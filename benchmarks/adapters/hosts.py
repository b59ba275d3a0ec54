"""The adapters that are processes of their own."""

import json
import os
import subprocess
import sys
from functools import partial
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

    def step(given, key):
        result = portal.call(client.call_tool, "look_up", given.arguments(key))
        effects.append(result.content[0].text)

    return step


def hook(lab, gate):
    """Against a hook in Python that only reads its event."""
    command, environment = [sys.executable, "-c", "import sys; sys.stdin.read()"], None
    if gate:
        server = lab.serve(gate.url)
        apply = [*SAYSO, "policy", "apply", _policy_file(lab), "--url", gate.url]
        subprocess.check_output(apply, stdin=subprocess.DEVNULL)
        command = [*SAYSO, "hook", "--url", server.url]
        environment = os.environ | {"SAYSO_TOKEN": server.agent_token}
    send = partial(subprocess.check_output, command, env=environment, text=True)
    transcript = lab.folder / "transcript.jsonl"

    def step(given, key):
        lines = ({"type": said["role"], "message": said} for said in given.conversation(key))
        transcript.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
        event = {
            "session_id": key,
            "transcript_path": str(transcript),
            "tool_name": "look_up",
            "tool_use_id": key,
            "tool_input": given.arguments(key),
        }
        if "deny" not in send(input=json.dumps(event | {"hook_event_name": "PreToolUse"})):
            effects.append(key)
        send(input=json.dumps(event | {"hook_event_name": "PostToolUse", "tool_response": key}))

    return step
