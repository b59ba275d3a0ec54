"""The example agents, as real processes, against a model's stand-in on loopback."""

import gzip
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from sayso import Gate, Reviewer
from tests.adapters.loop.apis import Call, Chat, Reply
from tests.helpers import eventually
from tests.programs import ROOT

EXAMPLES = ROOT / "examples"
ORDER = {"order_id": "88213"}
EFFECTS = ["Refunded $340 on order 88213.", "Sent the receipt for order 88213."]


class Bench:
    def __init__(self, url, folder):
        self.folder, self.processes, self.model = folder, [], Chat()
        self.model.script += [
            Reply([Call("find_order", ORDER)]),
            Reply([Call("issue_refund", {**ORDER, "amount": 340, "reasoning": "It is broken."})]),
            Reply([Call("send_receipt", ORDER)]),
            Reply(text="Your refund is on its way."),
        ]
        self.stall_at, self.stalled, self.go_on = None, threading.Event(), threading.Event()
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), self.handler())
        threading.Thread(target=self.server.serve_forever, args=(0.02,), daemon=True).start()
        self.env = os.environ | {
            "SAYSO_URL": url,
            "OPENAI_BASE_URL": f"http://127.0.0.1:{self.server.server_port}",
            "OPENAI_API_KEY": "test",
            "NO_PROXY": "127.0.0.1",
            "MODEL": "m",
            "PYTHONPATH": str(EXAMPLES),
        }
        Gate("support", url=url)
        self.reviewer = Reviewer("support-lead", url=url)

    def handler(self):
        bench = self

        class Endpoint(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                if len(bench.model.requests) == bench.stall_at and not bench.stalled.is_set():
                    bench.stalled.set()
                    bench.go_on.wait(100)
                    return
                status, reply = bench.model.respond(body)
                self.send_response(status)
                self.send_header("Content-Type", "application/json")
                self.end_headers()
                self.wfile.write(json.dumps(reply).encode())

        return Endpoint

    def start(self, *arguments):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, *map(str, arguments)]
        self.processes.append(subprocess.Popen(command, cwd=self.folder, env=self.env, **pipes))
        return self.processes[-1]

    def ledger(self):
        path = self.folder / "ledger.txt"
        return path.read_text().splitlines() if path.exists() else []

    def close(self):
        for process in self.processes:
            with process:
                process.kill()
        self.go_on.set()
        self.server.shutdown()
        self.server.server_close()


@pytest.fixture
def bench(request, tmp_path):
    on_postgres = getattr(request, "param", None) == "postgres"
    url = request.getfixturevalue("postgres").new_url() if on_postgres else str(tmp_path / "s.db")
    made = Bench(url, tmp_path)
    yield made
    made.close()


def test_the_chat_agent_waits_for_a_reviewer_in_another_process(bench):
    agent = bench.start(EXAMPLES / "chat_agent.py", "m")
    print("Order 88213 arrived broken.", file=agent.stdin, flush=True)
    (action,) = eventually(bench.reviewer.pending)
    assert (action.reasoning, bench.ledger()) == ("It is broken.", [])
    bench.reviewer.approve(action.id)
    assert "agent: Your refund is on its way." in agent.communicate()[0]
    assert (agent.returncode, bench.ledger()) == (0, EFFECTS)


def test_the_durable_agent_exits_and_sayso_work_finishes_it(bench):
    source = EXAMPLES / "durable_agent.py"
    assert len(source.read_text().splitlines()) < 30
    assert bench.start(source, "Order 88213 arrived broken.").wait() == 0
    assert bench.ledger() == []
    bench.reviewer.approve(bench.reviewer.pending()[0].id)
    worker = bench.start("-m", "sayso", "work", "durable_agent:gate")
    assert "Your refund is on its way.\n" in worker.stdout
    assert bench.ledger() == EFFECTS


SHORT_LEASE = "from durable_agent import *; gate.leases.length = 1.5; "
WAITS_IN_PROCESS = """
import functools
ChatTools.answer = functools.partialmethod(ChatTools.answer, wait=100)
converse(gate.run(), [{"role": "user", "content": "Order 88213 arrived broken."}])
"""


@pytest.mark.parametrize("bench", ["postgres"], indirect=True)
def test_an_agent_killed_while_waiting_and_then_its_worker_leave_each_effect_once(bench):
    agent = bench.start("-c", SHORT_LEASE + WAITS_IN_PROCESS)
    (action,) = eventually(bench.reviewer.pending)
    agent.kill()
    agent.wait()
    bench.reviewer.approve(action.id)

    bench.stall_at = 3
    worker = bench.start("-c", SHORT_LEASE + "gate.worker().run()")
    assert bench.stalled.wait(100)
    worker.kill()
    assert bench.ledger() == EFFECTS

    worker = bench.start("-c", SHORT_LEASE + "gate.worker().run()")
    assert worker.stdout.readline() == "Your refund is on its way.\n"
    assert bench.ledger() == EFFECTS
    results = bench.model.results(bench.model.requests[-1]["messages"])
    assert [text for _, text in results[1:]] == EFFECTS


def record(folder, labels):
    """A made-up conversation in which every call has the same id."""
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    tools = [{"function": {"name": name, "parameters": schema}} for name in ("look", "pay")]
    (folder / "tools.json").write_text(
        json.dumps({"shop": {"tools": tools, "write_tools": ["pay"]}})
    )
    messages, writes = [{"role": "user", "content": "Pay them."}], []
    for n, label in enumerate([None, *labels]):
        name = "pay" if label else "look"
        if label:
            write = {"message_index": len(messages), "call_id": "c", "name": name}
            writes.append({**write, "arguments": {"n": n}, "label": label})
        call = {"id": "c", "function": {"name": name, "arguments": json.dumps({"n": n})}}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": "c", "content": f"Done {n}."})
    episode = {"id": "1", "domain": "shop", "agent": "m", "messages": messages, "writes": writes}
    (folder / "episodes.jsonl.gz").write_bytes(gzip.compress(json.dumps(episode).encode()))


def test_a_recording_is_replayed_twice_and_checked_against_a_ledger(store_url, tmp_path):
    record(tmp_path, ["right", "wrong", "refused", "wrong", "right"])
    command = [sys.executable, EXAMPLES / "replay_recordings.py", tmp_path, "--url", store_url]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    assert "Writes: 2 succeeded, 2 rejected, 1 blocked" in output
    assert output.count("\nok ") == 5
