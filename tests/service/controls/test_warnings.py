"""A pause or a grant that has no effect is refused, or says so."""

import pytest

from sayso.core.errors import Conflict, Forbidden, NotFound, UsageError
from sayso.requests.accounts import ListNames
from tests.shop import Shop

PAYMENTS = """
[tools.refund]
queue = "payments"
[queues.payments]
owner = "ana"
reviewers = ["bo"]
"""


def warnings(reviewer):
    brakes = reviewer.brakes()
    return [one.warning for one in (*brakes.pauses, *brakes.grants)]


def test_a_known_name_in_another_spelling_is_refused(sync_shop):
    sync_shop.refund()
    for names in ({"tool": "Refund"}, {"tool": "re_fund"}, {"agent": "Support"}):
        with pytest.raises(UsageError, match=r"Did you mean '(refund|support)'"):
            sync_shop.reviewer.pause(**names)
    with pytest.raises(UsageError, match="Did you mean 'refund'"):
        sync_shop.reviewer.grant("support", "Refund", duration="1h")
    assert warnings(sync_shop.reviewer) == []


def test_a_pause_of_an_unknown_name_holds_and_warns_until_that_tool_is_called(sync_shop):
    assert "No tool called 'refund'" in sync_shop.reviewer.pause(tool="refund").warning
    assert sync_shop.refund().status == "blocked"
    assert sync_shop.reviewer.pause(tool="ref*").warning is None
    sync_shop.reviewer.pause(tool="refnd")
    assert warnings(sync_shop.reviewer) == [
        None,
        None,
        "No tool called 'refnd' has been used so far. Did you mean 'refund'?",
    ]


def test_a_condition_on_an_argument_that_the_tool_lacks(sync_shop):
    def grant():
        return sync_shop.reviewer.grant(
            "support", "refund", duration="1h", condition="args.amont < 50"
        )

    assert "has made a call so far" in grant().warning
    sync_shop.refund()
    assert "no argument 'amont'" in warnings(sync_shop.reviewer)[0]
    with pytest.raises(UsageError, match="Did you mean 'amount'"):
        grant()


def test_a_grant_that_a_rejection_has_made_void(sync_shop):
    waiting, reviewer = sync_shop.refund(), sync_shop.reviewer
    assert reviewer.grant("support", "refund", run_id="ticket").warning is None
    reviewer.reject(waiting.id)
    assert "no grant applies" in warnings(reviewer)[0]
    with pytest.raises(Conflict, match="no grant applies"):
        reviewer.grant("support", "refund", run_id="ticket")
    assert "no call in a run 'tiket'" in reviewer.grant("support", "refund", run_id="tiket").warning


def test_a_grant_whose_giver_the_policy_has_dropped(sync_shop):
    sync_shop.deployment.apply(PAYMENTS)
    sync_shop.refund()
    sync_shop.deployment.reviewer("bo").grant("support", "refund", duration="1h")
    sync_shop.deployment.apply(PAYMENTS.replace('["bo"]', "[]"))
    assert warnings(sync_shop.deployment.reviewer("ana")) == [
        "bo is not a reviewer of the queue 'payments'."
    ]


def test_another_queue_s_reviewer_learns_nothing_of_a_grant_or_its_tool(served):
    served.apply(PAYMENTS)
    stranger, shop = served.reviewer("cy"), Shop(served)
    with pytest.raises(Forbidden, match="not a reviewer"):
        stranger.grant("support", "refund", duration="1h")
    shop.refund()
    grant = served.reviewer("ana").grant("support", "refund", duration="1h")
    assert stranger.brakes().grants == stranger.service.ask(ListNames("tools")) == []
    assert "Did you mean" not in stranger.pause(tool="refnd").warning
    with pytest.raises(NotFound):
        stranger.revoke(grant.id)
    served.reviewer("bo").revoke(grant.id)
    assert shop.refund(1).status == "pending"
