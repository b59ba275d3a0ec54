from itertools import count

import pytest

from sayso.requests.insights import GetAdvice, GetStats
from sayso.requests.signals import GetSignals
from tests.helpers import eventually
from tests.shop import Shop
from tests.shop.tools import stock, stock_detailed_refund


class LearningShop(Shop):
    """One tool of each tier, and a reviewer who decides as told. Each call has a new run."""

    def stock(self, gate):
        stock(gate, self.ledger, ("tag", "search", "close_account"))
        stock_detailed_refund(gate, self.ledger, human_only_if="args.amount > 5000")
        self._runs = (f"{gate.version}-{number}" for number in count())

    def new_run(self):
        return self.gate.run(next(self._runs))

    def refund(self, amount=20, order_id="A-100", why="late", **options):
        arguments = {"order_id": order_id, "amount": amount, "why": why}
        return self.call("refund", arguments, run=self.new_run(), **options)

    def tag(self, **options):
        return self.call("tag", {"labels": ["a", "b"]}, run=self.new_run(), **options)

    def assess(self, amount=20, why="late", **options):
        arguments = {"order_id": "A-100", "amount": amount, "why": why}
        return self.new_run().assess("refund", arguments, **options)

    def decide(self, ending, times=1, *, after=None, **call):
        for _ in range(times):
            action = self.refund(**call).action
            if after:
                self.clock.advance(after)
            if ending == "rejected":
                self.reviewer.reject(action.id, reason="Outside the window.")
            else:
                edit = {"amount": action.arguments["amount"] / 2} if ending == "edited" else None
                self.reviewer.approve(action.id, edit)
        return action

    def judged(self, id):
        eventually(lambda: self.reviewer.get(id).opinion_due is None)
        return self.reviewer.get(id)

    def disagree_with(self, judge, why):
        """A call on which the judge fails, and one that is approved over its objection."""
        self.deployment.apply(judge.policy())
        judge.answer = "Looks fine to me."
        failed = self.judged(self.refund().id)
        judge.answer = {"wrong": 0.85, "fails": 0, "why": why}
        return failed, self.reviewer.approve(self.judged(self.refund().id).id)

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
    return LearningShop(deployment)


@pytest.fixture
def local(on_sqlite):
    """On SQLite alone, for what needs hundreds of decisions."""
    return LearningShop(on_sqlite)
