"""An application for the commands to import. Its effects go to a file beside the test."""

import os
import time
from pathlib import Path

from sayso import Gate, OutcomeUnknown
from sayso.stagers import FileStager


def effects(folder):
    ledger = Path(folder, "ledger")
    return ledger.read_text().splitlines() if ledger.exists() else []


def stock(gate, folder):
    folder = Path(folder)

    def record(line):
        with (folder / "ledger").open("a") as ledger:
            ledger.write(line + "\n")
        return line

    @gate.tool(read_only=True)
    def search(query: str):
        return [query]

    @gate.tool(
        tier="approve",
        human_only_if="args.amount > 500",
        summary="Refund ${amount} on order {order_id}",
    )
    def refund(order_id: str, amount: float, note: str | None = None):
        return record(f"refund {order_id} {amount:g}" + (f" {note}" if note else ""))

    @gate.tool
    def shell(command: str):
        return record(f"shell {command!r}")

    @gate.tool(secret="password")
    def sign_in(user: str, password: str):
        return record(f"sign in {user} {password}")

    @gate.tool(tier="human_only")
    def close_account(user_id: str):
        record("closed by the agent")

    @gate.tool(tier="auto")
    def wire(amount: float):
        raise OutcomeUnknown("The bank did not answer.")

    @gate.tool
    def slow():
        record("started")
        while not (folder / "go").exists():
            time.sleep(0.02)
        record("finished")

    @gate.tool(shadow=FileStager(folder / "site", staging=folder / "staged"))
    def write_file(path: str, content: str):
        record(f"write {path}")

    return gate


gate = stock(Gate("support"), os.getcwd()) if "SHOP_AS_APP" in os.environ else None
