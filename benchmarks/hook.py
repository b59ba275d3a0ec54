"""What Claude Code's hooks add to a call: `python -m benchmarks.hook`.

Every case takes its turn in each round, so that a busy machine slows them all alike.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median

SAYSO = str(Path(sys.executable).with_name("sayso"))
FLOOR = [sys.executable, "-c", "import http.client, json"]
ROUNDS = 30
RESULT = Path(json.__file__).with_name("decoder.py").read_text() * 5


@contextmanager
def served(folder):
    store = ["--url", str(folder / "sayso.db")]
    (folder / "policy.toml").write_bytes(
        subprocess.check_output([SAYSO, "policy", "preset", "claude"])
    )
    token = subprocess.check_output([SAYSO, "token", "create", "--agent", "claude", *store])
    command = [SAYSO, "serve", "--port", "0", "--policy", str(folder / "policy.toml"), *store]
    environment = os.environ | {"PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            yield server.stdout.readline().split()[3], token.decode().strip()
        finally:
            server.terminate()


def add_result(path, number, size):
    block = {
        "type": "tool_result",
        "tool_use_id": str(number),
        "content": f"{number} {RESULT[:size]}",
    }
    with path.open("a") as file:
        print(json.dumps({"message": {"role": "user", "content": [block]}}), file=file)


def measure(folder, url, token):
    times, connection = defaultdict(list), HTTPConnection(url.removeprefix("http://"))

    def by_command(body):
        command = [SAYSO, "hook", "--url", url, "--token", token]
        return subprocess.check_output(command, input=body)

    def by_http(body):
        connection.request(
            "POST", "/api/v1/hooks/claude", body, {"authorization": f"Bearer {token}"}
        )
        return connection.getresponse().read()

    def timed(name, function, *arguments):
        began = time.perf_counter()
        reply = function(*arguments)
        times[name].append((time.perf_counter() - began) * 1000)
        return reply

    for number in range(ROUNDS):
        timed("python -c 'import http.client, json'", subprocess.check_output, FLOOR)
        for send in (by_command, by_http):
            for length, size in (("short", 200), ("long", len(RESULT))):
                name = f"{send.__name__} {length}"
                transcript = folder / f"{name}.jsonl"
                for earlier in range(1 if number else 30):
                    add_result(transcript, f"{number}.{earlier}", size)
                call = {"tool_name": "Bash", "tool_use_id": str(number)}
                call["tool_input"] = {"command": f"git status && head -{number} a.py"}
                shared = {
                    "session_id": name,
                    "cwd": str(folder),
                    "transcript_path": str(transcript),
                }
                result = {"tool_response": {"stdout": RESULT[:size]}}
                for event, fields in (
                    ("PreToolUse", call),
                    ("PostToolUse", call | result),
                    ("PostToolBatch", {"tool_calls": [call | result]}),
                ):
                    body = json.dumps({"hook_event_name": event, **shared, **fields}).encode()
                    reply = timed(f"{name} {event}", send, body)
                    assert b'"allow"' in reply if event == "PreToolUse" else not json.loads(reply)
    return times


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, served(Path(scratch)) as server:
        measured = measure(Path(scratch), *server)
    floor = median(next(iter(measured.values())))
    for case, taken in measured.items():
        middle = median(taken)
        print(f"{case:40}{middle:7.1f} ms{middle / floor:6.2f}x   least {min(taken):6.1f} ms")
