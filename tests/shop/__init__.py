"""The support agent that every suite tests with.

A suite that needs other tools, or ways of its own to call them, subclasses `Shop` beside its tests.
"""

import asyncio
import subprocess
import sys
from pathlib import Path

from sayso import Gate
from tests.shop.ledger import Ledger
from tests.shop.tools import stock


class Shop:
    """Drives a gate through its sync or its async methods, so that one test covers both."""

    def __init__(self, deployment, mode="sync", **options):
        self.deployment = deployment
        self.mode = mode
        self.clock = deployment.clock
        self.folder = deployment.folder
        self.ledger = Ledger(self.folder / "ledger")
        self.reviewer = deployment.reviewer()
        self.restart(**options)

    def stock(self, gate):
        stock(gate, self.ledger)

    def restart(self, **options):
        """Make the gate anew, as another process would."""
        self.gate = self.deployment.gate(**options)
        self.stock(self.gate)
        self.run = self.gate.run("ticket")

    def do(self, target, method, *arguments, **options):
        if self.mode == "sync":
            return getattr(target, method)(*arguments, **options)
        return asyncio.run(getattr(target, f"a{method}")(*arguments, **options))

    def call(self, name, arguments, *, run=None, wait=0, **options):
        """`run` is a run or its id."""
        run = self.gate.run(run) if isinstance(run, str) else run or self.run
        return self.do(run, "call", name, arguments, wait=wait, **options)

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

    def action(self, id):
        return self.gate.get(id).action

    def pending(self):
        """The waiting actions, oldest first."""
        return sorted(self.reviewer.pending(), key=lambda action: action.id)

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
            cwd=Path(__file__).parents[2],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )


def in_process(url, token, ledger_path, now):
    gate, ledger = Gate("support", url=url, token=token, clock=lambda: now), Ledger(ledger_path)
    return stock(gate, ledger), ledger
