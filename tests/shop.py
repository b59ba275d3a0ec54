"""A small support agent. Its effects go to a ledger file, which any process can count."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path

from sayso import Gate, Risk, ToolError
from tests.programs import ROOT


class Ledger:
    def __init__(self, path):
        self.path = Path(path)

    def add(self, *entry):
        with self.path.open("a") as file:
            file.write(json.dumps(entry) + "\n")

    @property
    def entries(self):
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [tuple(json.loads(line)) for line in lines]


def stock(gate, ledger):
    @gate.tool(read_only=True)
    def search(query: str) -> list[str]:
        if query == "broken":
            raise RuntimeError("the index is down")
        return [f"about {query}"]

    @gate.tool(
        tier="approve",
        human_only_if="args.amount > 500",
        summary="Refund ${amount} on order {order_id}",
    )
    def refund(order_id: str, amount: float) -> str:
        """Refund an order."""
        if order_id == "declined":
            raise ToolError("the card was declined")
        ledger.add("refund", order_id, amount)
        if order_id == "timeout":
            raise TimeoutError("no answer from the bank")
        if order_id == "crash":
            os.kill(os.getpid(), 9)
        return f"refunded {amount:g}"

    @gate.tool(tier="auto")
    async def email(text: str) -> str:
        await asyncio.sleep(0)
        ledger.add("email", text)
        if text == "timeout":
            raise TimeoutError
        return "sent"

    @gate.tool(risk=Risk("high", reversible=True, blast_radius="user"))
    def suspend_user(user: str) -> str:
        ledger.add("suspend", user)
        return "suspended"

    @gate.tool(tier="human_only")
    def close_account(user: str) -> None:
        ledger.add("close", user)


class Shop:
    """Drives a gate through its sync or its async methods, so that one test covers both."""

    def __init__(self, deployment, mode):
        self.deployment = deployment
        self.mode = mode
        self.clock = deployment.clock
        self.ledger = Ledger(deployment.folder / "ledger")
        self.reviewer = deployment.reviewer()
        self.restart()

    def restart(self, **options):
        self.gate = self.deployment.gate(**options)
        stock(self.gate, self.ledger)
        self.run = self.gate.run("ticket")

    def do(self, target, method, *arguments, **options):
        if self.mode == "sync":
            return getattr(target, method)(*arguments, **options)
        return asyncio.run(getattr(target, f"a{method}")(*arguments, **options))

    def call(self, name, arguments, *, run=None, wait=0, **options):
        return self.do(run or self.run, "call", name, arguments, wait=wait, **options)

    def refund(self, amount=340, order_id="88213", **options):
        return self.call("refund", {"order_id": order_id, "amount": amount}, **options)

    def turn(self, requests, wait=0, **options):
        return self.do(self.run, "call_all", requests, wait=wait, **options)

    def resume(self, outcome, wait=0):
        return self.do(self.gate, "resume", outcome.id, wait)

    def approved(self, outcome, **edits):
        self.reviewer.approve(outcome.id, edits or None)
        return self.resume(outcome)

    def rejected(self, outcome, reason=None):
        self.reviewer.reject(outcome.id, reason)
        return self.resume(outcome)

    @property
    def effects(self):
        return self.ledger.entries

    def process(self, code):
        """Run code in a real process that has this agent as `gate`, at the test's time."""
        setup = (
            "from tests.shop import in_process\n"
            f"gate, ledger = in_process({self.deployment.url!r}, "
            f"{self.deployment.token('agent', 'support')!r}, {str(self.ledger.path)!r}, "
            f"{self.clock()})\n"
        )
        return subprocess.Popen(
            [sys.executable, "-c", setup + code],
            cwd=ROOT,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )


def in_process(url, token, ledger_path, now):
    gate, ledger = Gate("support", url=url, token=token, clock=lambda: now), Ledger(ledger_path)
    stock(gate, ledger)
    return gate, ledger


def eventually(condition, limit=30):
    give_up = time.monotonic() + limit
    while not (found := condition()):
        assert time.monotonic() < give_up, "the condition never held"
        time.sleep(0.01)
    return found


def execute_sql(store_url, sql, *parameters):
    """Change the database behind sayso's back."""
    if store_url.startswith("postgres"):
        import psycopg

        with psycopg.connect(store_url) as db:
            return db.execute(sql.replace("?", "%s"), parameters).rowcount
    import contextlib
    import sqlite3

    with contextlib.closing(sqlite3.connect(store_url)) as db, db:
        return db.execute(sql, parameters).rowcount


def everything_stored(store):
    tables = ("actions", "events", "state", "texts")
    return repr([store.scan(f"SELECT * FROM sayso_{table}") for table in tables])
