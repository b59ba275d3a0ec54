"""Opinions are stored on the actions here as the judge would store them."""

import pytest

from sayso.core.errors import UsageError
from sayso.core.opinion import Opinion
from sayso.service.learning.risk_score import with_opinion

FAILED = Opinion(model="small", error="It answered 429.")


def says(wrong, model="small"):
    return Opinion(model=model, wrong=wrong, why="The amount is off.")


def risk(shop, action, opinion):
    shop.assess()
    return with_opinion(shop.deployment.admin.scratch(), action, opinion)


def test_the_score_leans_on_an_opinion_from_the_first_call(local):
    action = local.refund().action
    low, high = (risk(local, action, says(wrong)) for wrong in (0.05, 0.85))
    assert (low.score, high.score) == pytest.approx((0.05, 0.85), abs=0.08)
    assert (low.signals, high.signals) == ({"judge": 0.05}, {"judge": 0.85})
    failed = risk(local, action, FAILED)
    assert (failed.score, failed.signals) == (action.score, {})


def test_an_agent_cannot_supply_the_judges_signal(local):
    with pytest.raises(UsageError, match="cannot be called 'judge'"):
        local.gate.signal(lambda call: 0.0, name="judge")
