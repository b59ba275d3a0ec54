import io
import json
import sys

import pytest

from sayso.cli import main
from sayso.service.actions.credential_masks import scanner


@pytest.fixture
def served(served):
    scanner()  # Its first load on a machine is slow, and must not use up a short wait.
    served.agent_token = served.token("agent", "claude")
    return served


def event(tool="Bash", input=None, id="toolu_1", name="PreToolUse", **more):
    return {
        "hook_event_name": name,
        "session_id": "session-1",
        "transcript_path": "/no/such/transcript.jsonl",
        "cwd": "/project",
        "tool_name": tool,
        "tool_input": {"command": "make deploy"} if input is None else input,
        "tool_use_id": id,
        **more,
    }


@pytest.fixture
def run_hook(monkeypatch, capsys):
    """`sayso hook` in this process: its status, output and complaints."""

    def run(data, *arguments):
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        return main(["hook", *arguments]), *capsys.readouterr()

    return run
