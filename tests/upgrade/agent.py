"""An agent for the last release and for this code alike. It makes each call that it reads."""

import json
import os
import sys
import threading
import time
from pathlib import Path

from sayso import Gate, SaysoError

gate = Gate("support", lease=float(os.environ["LEASE"]))


def note(effect):
    with open("ledger", "a") as ledger:
        ledger.write(f"{effect}\n")


@gate.tool(read_only=True)
def find(order: str) -> str:
    return "found"


@gate.tool(tier="auto")
def mail(order: str) -> None:
    note(order)


@gate.tool(summary="Refund {order}")
def refund(order: str, amount: float, currency: str = "USD") -> str:
    note(order)
    while order == "running" and not Path("finish").exists():
        time.sleep(0.01)
    return f"{amount:g} {currency}"


@gate.tool(secret="card")
def charge(order: str, card: str) -> None:
    note(f"{order} {card}")


@gate.tool(shadow=lambda order: f"A draft of {order}")
def publish(order: str) -> None:
    note(order)


@gate.tool(tier="human_only")
def close(order: str) -> None:
    note(order)


@gate.on_resume
def pick_up(run, checkpoint, outcomes):
    note(f"woke {checkpoint['order']}")


def call(answer, tool, arguments, options):
    order = arguments["order"]
    context = [{"role": "user", "content": f"Please see to the order called {order}."}]
    try:
        run = gate.run(order)
        if tool == "plan":
            steps = [{"name": "refund", "arguments": arguments}]
            outcome = run.propose_plan(steps, call_id="plan", **options)
            if outcome.status != "pending":
                outcome = run.call("refund", arguments, call_id="step", **options)
        elif tool == "ask":
            outcome = run.ask("Which colour?", call_id="c1", **options)
        else:
            outcome = run.call(tool, arguments, call_id="c1", context=context, **options)
        said = {"status": outcome.status, "result": outcome.result}
    except SaysoError as error:
        said = {"status": "raised", "error": str(error)}
    Path(f"{answer}.part").write_text(json.dumps(said))
    os.rename(f"{answer}.part", answer)


if __name__ == "__main__":
    for line in sys.stdin:
        threading.Thread(target=call, args=json.loads(line), daemon=True).start()
