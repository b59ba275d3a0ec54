"""What Claude Code's hooks add to a shell command that the preset lets through."""

import json
import subprocess
import time
from collections import defaultdict
from contextlib import closing
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

from benchmarks import floors
from benchmarks.lab import SAYSO
from benchmarks.report import Table, at_most, ms
from sayso.cli.policy import PRESETS

RESULT = Path(json.__file__).with_name("decoder.py").read_text() * 5
SIZES = {"short": 200, "long": len(RESULT)}


def add_result(path, number, size):
    block = {
        "type": "tool_result",
        "tool_use_id": str(number),
        "content": f"{number} {RESULT[:size]}",
    }
    with path.open("a") as file:
        print(json.dumps({"message": {"role": "user", "content": [block]}}), file=file)


def call_events(folder, session, number, size):
    """Each call adds a result to a transcript that starts with 30."""
    transcript = folder / f"{session}.jsonl"
    for earlier in range(1 if number else 30):
        add_result(transcript, f"{number}.{earlier}", size)
    given = {"command": f"git status && head -{number} a.py"}
    call = {"tool_name": "Bash", "tool_use_id": str(number), "tool_input": given}
    ended = call | {"tool_response": {"stdout": RESULT[:size]}}
    shared = {"session_id": session, "cwd": str(folder), "transcript_path": str(transcript)}
    events = {"PreToolUse": call, "PostToolUse": ended, "PostToolBatch": {"tool_calls": [ended]}}
    for name, fields in events.items():
        yield name, json.dumps({"hook_event_name": name, **shared, **fields}).encode()


def serve_preset(lab):
    server = lab.serve(url := lab.new_url())
    apply = [*SAYSO, "policy", "apply", PRESETS / "claude.toml", "--url", url]
    subprocess.check_output(apply, stdin=subprocess.DEVNULL)
    return server


def command(server, body):
    options = ["--url", server.url, "--token", server.agent_token]
    return subprocess.check_output([*SAYSO, "hook", *options], input=body)


def measure(lab):
    server, times = serve_preset(lab), defaultdict(list)
    line = lab.enter_context(closing(HTTPConnection(server.url.removeprefix("http://"))))

    def http(body):
        headers = {"authorization": f"Bearer {server.agent_token}"}
        line.request("POST", "/api/v1/hooks/claude", body, headers)
        return line.getresponse().read()

    def timed(case, function, argument):
        began = time.perf_counter()
        reply = function(argument)
        times[case].append(time.perf_counter() - began)
        return reply

    for number in range(lab.size(30, quick=1)):
        timed(None, subprocess.check_output, floors.PYTHON)
        for way, send in {"command": partial(command, server), "http": http}.items():
            for length, size in SIZES.items():
                for event, body in call_events(lab.folder, way + length, number, size):
                    reply = timed((way, length, event), send, body)
                    assert b'"allow"' in reply if event == "PreToolUse" else not json.loads(reply)
    floor = median(times.pop(None))
    table = Table("Claude Code's hooks", "hook", "results", "event", "ms", "target")
    table.add("Python with http.client and json", None, None, ms(floor), None)
    for case, taken in times.items():
        middle = median(taken)
        judged = at_most(ms(middle), 10, " ms") if "http" in case else at_most(middle / floor, 1.5)
        table.add(*case, ms(middle), judged)
    yield table
