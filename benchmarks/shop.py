"""The tools, inputs and approval cycle that the sections share."""

import time
from typing import NamedTuple

from benchmarks.timing import effects
from sayso import Gate, Reviewer

REASONING = "The item arrived damaged."
Items = list[dict[str, str]] | None


def refund(order_id: str, amount: int, items: Items = None) -> str:
    """Refund an order."""
    effects.append(order_id)
    return "Refunded."


def look_up(order_id: str, amount: int, items: Items = None) -> str:
    """Look up what a refund would come to."""
    effects.append(order_id)
    return order_id


def open_gate(url, token=None):
    gate = Gate("support", "v1", url=url, token=token)
    gate.tool(refund, tier="approve")
    gate.tool(look_up, read_only=True)
    return gate


def open_reviewer(url, token=None):
    return Reviewer("support-lead", url=url, token=token)


def order(key):
    return {"order_id": key, "amount": 120}


def approval_cycle(url, agent_token=None, admin_token=None, *, arguments=order, tenant=None):
    """A step: store a call as pending, approve it, run it and store its result."""
    gate, reviewer = open_gate(url, agent_token), open_reviewer(url, admin_token)

    def step(key):
        run = gate.run(key, tenant=tenant)
        id = run.call("refund", arguments(key), call_id="1", reasoning=REASONING, wait=0).id
        reviewer.approve(id)
        gate.resume(id)

    return step


def arrived(reviewer, keys):
    """Waits until another process has proposed these orders. Returns their actions' ids."""
    ends = time.monotonic() + 120
    while time.monotonic() < ends:
        newest = {a.arguments["order_id"]: a.id for a in reviewer.actions(limit=len(keys))}
        if newest.keys() == set(keys):
            return [newest[key] for key in keys]
        time.sleep(0.005)
    raise TimeoutError("The calls were not proposed.")


class Input(NamedTuple):
    name: str
    items: Items
    messages: int

    def arguments(self, key):
        return order(key) | ({"items": self.items} if self.items else {})

    def conversation(self, key):
        """It ends with the user's turn. No two runs share a message, so none is stored already."""
        return [
            {"role": "user" if n % 2 else "assistant", "content": f"{key} {n} {REASONING * 8}"}
            for n in range(self.messages, 0, -1)
        ]


def inputs(lab):
    rows, messages = lab.size(9000, quick=200), lab.size(1000, quick=50)
    items = [{"sku": f"{n:08d}", "note": f"{n:021d} {REASONING * 2}"} for n in range(rows)]
    return [
        Input("small", None, 3),
        Input(f"{rows // 10} kB", items, 3),
        Input(f"{messages:,} messages", None, messages),
    ]
