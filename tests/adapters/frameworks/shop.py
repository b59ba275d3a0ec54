"""The tools of every test. Their effects go to a file, which outlives a process."""

import os
import signal
import threading

from sayso import ToolError

RULES = {
    "search": "read_only",
    "refund": {"human_only_if": "args.amount > 500", "summary": "Refund {amount} on {order}"},
    "email": "auto",
    "close_account": "human_only",
}


class Shop:
    def __init__(self, path):
        self.path = path
        self.running = threading.Event()
        self.may_finish = threading.Event()

    @property
    def effects(self):
        return self.path.read_text().splitlines() if self.path.exists() else []

    def record(self, effect):
        with self.path.open("a") as ledger:
            ledger.write(f"{effect}\n")
        return f"done: {effect}"

    @property
    def functions(self):
        def search(query: str) -> str:
            """Search the help centre."""
            return f"found: {query}"

        def refund(order: str, amount: float) -> str:
            """Refund an order."""
            if order == "closed":
                raise ToolError("the order is closed")
            done = self.record(f"refund {order} {amount:g}")
            if order == "crashes":
                os.kill(os.getpid(), signal.SIGKILL)
            if order == "times-out":
                raise TimeoutError("the bank did not answer")
            if order == "slow":
                self.running.set()
                assert self.may_finish.wait(60)
            return done

        def email(text: str) -> str:
            """Write to the customer."""
            return self.record(f"email {text}")

        def close_account(user: str) -> str:
            """Close an account."""
            return self.record(f"close {user}")

        def rename(user: str) -> str:
            """Nobody has classified this one."""
            return self.record(f"rename {user}")

        return [search, refund, email, close_account, rename]


def refund(id, amount=340, order="A"):
    return id, "refund", {"order": order, "amount": amount}


def email(id, text="sent"):
    return id, "email", {"text": text}


def search(id):
    return id, "search", {"query": "returns"}
