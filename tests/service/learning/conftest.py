from itertools import count
from typing import Literal

import pytest

from sayso.requests.insights import GetAdvice, GetStats
from sayso.requests.signals import GetSignals
from tests.deployment import Deployment


class Shop:
    """An agent with one tool of each tier, and a reviewer who decides as told."""

    def __init__(self, deployment, name="support", version="v1"):
        self.deployment = deployment
        self.gate = gate = deployment.gate(name, version=version)
        self.reviewer = deployment.reviewer()
        self.ran = ran = []
        self._runs = (f"{version}-{number}" for number in count())

        @gate.tool(tier="approve", human_only_if="args.amount > 5000")
        def refund(order_id: str, amount: float, why: Literal["late", "broken"] = "late") -> str:
            ran.append(amount)
            return "refunded"

        @gate.tool(tier="auto")
        def tag(labels: list[str], note: str = "") -> str:
            ran.append(labels)
            return "tagged"

        @gate.tool(read_only=True)
        def search(query: str) -> str:
            return query

        @gate.tool(tier="human_only")
        def close(user_id: str) -> None: ...

    def run(self):
        return self.gate.run(next(self._runs))

    def refund(self, amount=20, order_id="A-100", why="late", **options):
        arguments = {"order_id": order_id, "amount": amount, "why": why}
        return self.run().call("refund", arguments, wait=0, **options)

    def tag(self, **options):
        return self.run().call("tag", {"labels": ["a", "b"]}, wait=0, **options)

    def assess(self, amount=20, why="late", **options):
        arguments = {"order_id": "A-100", "amount": amount, "why": why}
        return self.run().assess("refund", arguments, **options)

    def decide(self, ending, times=1, *, after=None, **call):
        for _ in range(times):
            action = self.refund(**call).action
            if after:
                self.deployment.clock.advance(after)
            if ending == "rejected":
                self.reviewer.reject(action.id, reason="Outside the window.")
            else:
                edit = {"amount": action.arguments["amount"] / 2} if ending == "edited" else None
                self.reviewer.approve(action.id, edit)
        return action

    def ask(self, request):
        return self.deployment.admin.ask(request)

    def stats(self, **options):
        return self.ask(GetStats(**options))

    def advice(self, **options):
        return self.ask(GetAdvice(**options))

    def facts(self, id):
        return {fact.text: fact.warns for fact in self.reviewer.service.ask(GetSignals(id)).facts}


@pytest.fixture
def shop(deployment):
    """On each kind of `url`."""
    return Shop(deployment)


@pytest.fixture
def local(tmp_path, clock):
    """On SQLite alone, for what needs hundreds of decisions."""
    deployment = Deployment(str(tmp_path / "sayso.db"), clock, tmp_path)
    yield Shop(deployment)
    deployment.close()
