"""Replay recorded agent conversations through ChatTools, twice, and check what ran.

    python replay_recordings.py FOLDER --url replay.db
    python replay_recordings.py FOLDER --url postgresql://localhost/sayso

A reviewer in another process rejects the writes labelled "wrong" and approves the others. Each
write that runs adds a line to a ledger file, which is what the checks read.

FOLDER holds conversations from Sierra's tau-bench (github.com/sierra-research/tau-bench, MIT
licence), which are not part of this project:

    tools.json          {domain: {"tools": [OpenAI function schemas], "write_tools": [names]}}
    episodes.jsonl.gz   a line each: {"id", "domain", "agent", "messages", "writes"}, where a write
                        is {"message_index", "call_id", "name", "arguments", "label"}
"""

import argparse
import gzip
import json
import logging
import multiprocessing
import sys
import tempfile
import threading
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sayso import ChatTools, Gate, Reviewer, SaysoError, ToolContext

PATIENCE = 120


def identity(*parts):
    return json.dumps(parts, sort_keys=True)


def review(url, labels, finished):
    reviewer = Reviewer("replay-reviewer", url=url)
    while not finished.wait(0.005):
        for action in reviewer.pending():
            label = labels.get(identity(action.run_id, action.call_id, action.arguments))
            if label == "wrong":
                reviewer.reject(action.id, "This is not what the customer's case calls for.")
            elif label:
                reviewer.approve(action.id)


class Replay:
    """Plays the model's and the customer's recorded parts. Tools give their recorded results."""

    def __init__(self, url, domains, episodes, ledger):
        self.episodes, self.ledger, self.lock = episodes, ledger, threading.Lock()
        self.recorded = {}
        self.gates = {}
        for domain, model in {(episode["domain"], episode["agent"]) for episode in episodes}:
            gate = self.gates[domain, model] = Gate(domain, version=model, url=url)
            for tool in domains[domain]["tools"]:
                name = tool["function"]["name"]
                self.register(gate, tool["function"], name in domains[domain]["write_tools"])

    def register(self, gate, function, writes):
        name = function["name"]

        @gate.tool(name=name, schema=function["parameters"], read_only=not writes)
        def backend(context: ToolContext, **arguments):
            if writes:
                with self.lock, self.ledger.open("a") as ledger:
                    print(identity(context.action_id, context.run.id, name, arguments), file=ledger)
            return self.recorded[context.run.id]

    def conversation(self, episode):
        """For each message with calls: its index, its calls, and the turn that answered them."""
        run = self.gates[episode["domain"], episode["agent"]].run(episode["id"])
        tools, history, answered = ChatTools(run), [], {}
        recording = episode["messages"]
        for index, message in enumerate(recording):
            if message["role"] == "tool":
                continue
            history.append(message)
            if calls := message.get("tool_calls"):
                following = recording[index + 1 : index + 2]
                self.recorded[run.id] = following[0]["content"] if following else ""
                turn = tools.answer(history, wait=PATIENCE)
                # A live loop would end at `turn.stop`. The recording goes on, so this does too.
                history += turn.messages
                answered[run.id, index] = (calls, turn)
        return answered

    def everything(self, title):
        started, answered = time.monotonic(), {}
        with ThreadPoolExecutor(8) as pool:
            for turns in pool.map(self.conversation, self.episodes):
                answered |= turns
        statuses = Counter(o.status for _, turn in answered.values() for o in turn.outcomes)
        counts = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
        print(f"{title}: {statuses.total()} calls in {time.monotonic() - started:.1f} s: {counts}")
        return answered, Counter(self.ledger.read_text().splitlines())


def checks(episodes, first, ledger, second, later_ledger):
    def outcome(answered, episode, write):
        calls, turn = answered[episode["id"], write["message_index"]]
        return turn.outcomes[[call["id"] for call in calls].index(write["call_id"])]

    writes = [(e, w, outcome(first, e, w)) for e in episodes for w in e["writes"]]
    wrong = [o for _, w, o in writes if w["label"] == "wrong"]
    approved = Counter(
        identity(o.id, e["id"], w["name"], w["arguments"])
        for e, w, o in writes
        if w["label"] != "wrong" and o.code != "REJECTION_LIMIT"
    )
    ran = {json.loads(line)[0] for line in ledger}
    statuses = Counter(o.status for _, _, o in writes)
    print(f"Writes: {', '.join(f'{n} {status}' for status, n in statuses.most_common())}")
    return {
        "every call got exactly one result": all(
            [call["id"] for call in calls]
            == [message["tool_call_id"] for message in turn.messages if message["role"] == "tool"]
            for calls, turn in (*first.values(), *second.values())
        ),
        f"none of the {len(wrong)} wrong writes ran": all(
            o.status in ("rejected", "blocked") and o.id not in ran for o in wrong
        ),
        f"each of the {approved.total()} approved writes ran once, with identical arguments": (
            ledger == approved and set(ledger.values()) <= {1}
        ),
        "the second replay ran no write": later_ledger == ledger,
        "the second replay got each write's stored result": all(
            (again := outcome(second, e, w)).id == o.id and again.message == o.message
            for e, w, o in writes
        ),
    }


def main(folder, url):
    domains = json.loads((folder / "tools.json").read_text())
    with gzip.open(folder / "episodes.jsonl.gz", "rt") as lines:
        # Runs of their own, so that this can be started again on the same database.
        batch = uuid.uuid4().hex[:6]
        episodes = [{**e, "id": f"{batch}/{e['id']}"} for e in map(json.loads, lines)]
    labels = {
        identity(episode["id"], write["call_id"], write["arguments"]): write["label"]
        for episode in episodes
        for write in episode["writes"]
    }
    print(f"{len(episodes)} conversations")
    logging.getLogger("sayso").setLevel(logging.ERROR)
    processes = multiprocessing.get_context("spawn")
    finished = processes.Event()
    with tempfile.NamedTemporaryFile() as ledger:
        replay = Replay(url, domains, episodes, Path(ledger.name))
        reviewer = processes.Process(target=review, args=(url, labels, finished), daemon=True)
        reviewer.start()
        try:
            replays = (*replay.everything("First replay"), *replay.everything("Second replay"))
        finally:
            finished.set()
            reviewer.join()
    results = checks(episodes, *replays)
    for claim, holds in results.items():
        print("ok    " if holds else "FAILED", claim)
    return all(results.values())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--url", default="replay.db", help="a SQLite path or postgresql://...")
    given = parser.parse_args()
    try:
        sys.exit(0 if main(given.folder, given.url) else 1)
    except (OSError, SaysoError) as error:
        sys.exit(str(error))
