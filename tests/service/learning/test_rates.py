import json
import subprocess
import sys

import pytest

from sayso.core.principal import Principal, Role
from sayso.requests.actions import ListActions
from sayso.requests.audit import Purge
from sayso.requests.insights import GetStats
from sayso.service.learning import learner
from tests.service.learning.conftest import LearningShop


def counts(rate):
    return rate.approved, rate.edited, rate.rejected, rate.expired


def test_rates_are_per_tool_and_version_and_count_only_people(shop):
    shop.decide("approved", 3)
    shop.gate.resume(shop.decide("edited", 2).id)
    shop.decide("rejected")
    shop.refund()
    shop.clock.advance("2h")
    shop.tag()
    shop.new_run().call("search", {"query": "q"})
    shop.reviewer.complete(shop.new_run().call("close_account", {"user": "u"}).id)
    LearningShop(shop.deployment, version="v2").decide("rejected")
    rates = {(rate.tool, rate.version): rate for rate in shop.stats().rates}
    assert {key: counts(rate) for key, rate in rates.items()} == {
        ("close_account", "v1"): (0, 0, 0, 0),
        ("refund", "v1"): (3, 2, 1, 1),
        ("refund", "v2"): (0, 0, 1, 0),
        ("tag", "v1"): (0, 0, 0, 0),
    }
    assert (rates["tag", "v1"].automatic, rates["close_account", "v1"].completed) == (1, 1)
    assert rates["refund", "v1"].edited_arguments == {"amount": 2}
    assert rates["refund", "v1"].approval_rate == 0.5


def test_granted_and_planned_calls_are_not_approvals(local):
    run, arguments = local.new_run(), {"order_id": "A-100", "amount": 5}
    plan = run.propose_plan([{"name": "refund", "arguments": arguments}], wait=0)
    local.reviewer.approve(plan.id)
    assert run.call("refund", arguments, wait=0).status == "succeeded"
    local.reviewer.grant("support", "refund", duration="1h")
    assert local.refund().status == "succeeded"
    (rate,) = local.stats().rates
    assert (counts(rate), rate.planned, rate.automatic) == ((0, 0, 0, 0), 1, 1)
    for ending, basis in (("planned", "plan"), ("automatic", "grant")):
        listed = local.ask(ListActions(endings=(ending,))).actions
        assert [action.basis for action in listed] == [basis]


def test_an_edit_by_the_first_of_two_voters_is_one_edited_call(local):
    local.deployment.apply('[queues.default]\nowner = "lead"\nreviewers = ["*"]\napprovals = 2')
    action = local.decide("edited")
    assert local.stats().rates == []
    local.deployment.reviewer("finance").approve(action.id)
    assert counts(local.stats().rates[0]) == (0, 1, 0, 0)


@pytest.mark.parametrize("looks_between", [False, True])
def test_an_edit_that_was_undone_counts_the_same_whenever_it_is_read(local, looks_between):
    local.gate.tool(name="pay", check=lambda amount: amount == 10)(lambda amount: "paid")
    id = local.new_run().call("pay", {"amount": 10}, wait=0).id
    local.reviewer.approve(id, {"amount": 3})
    if looks_between:
        local.stats()
    assert local.gate.resume(id, wait=0).status == "pending"
    local.reviewer.approve(id)
    assert counts(local.stats().rates[0]) == (0, 1, 0, 0)


def test_rates_over_time_and_time_to_decide(local):
    # From just after midnight, so that the first half hour lies in one month.
    local.clock.advance(86401 - local.clock() % 86400)
    local.decide("approved", 3, after="10m")
    local.refund()
    local.clock.advance("40d")
    local.decide("rejected", after="20s")
    stats = local.stats(period="month")
    assert [counts(stretch) for stretch in stats.over_time] == [(3, 0, 0, 1), (0, 0, 1, 0)]
    assert stats.median_seconds == pytest.approx(600, rel=0.25)
    assert [counts(rate) for rate in local.stats(days=7).rates] == [(0, 0, 1, 0)]
    assert local.stats(tool="tag").rates == []


def test_clearing_an_old_backlog_without_reading_is_rubber_stamping(local):
    waiting = [local.refund() for _ in range(25)]
    local.clock.advance("10m")
    for outcome in waiting:
        local.deployment.reviewer("hasty").approve(outcome.id)
    local.decide("approved", 25, after="20s")
    flags = {person.name: person.rubber_stamping for person in local.stats().reviewers}
    assert flags == {"hasty": True, "lead": False}


def test_stated_confidence_is_compared_with_decisions(local):
    local.decide("approved", 1, confidence=1)
    local.decide("rejected", 3, confidence=0.96)
    local.decide("approved", 2, confidence=0.3)
    bands = [(b.low, b.high, b.decided, b.accepted, b.stated) for b in local.stats().confidence]
    assert bands == [(0, 0.5, 2, 2, 0.3), (0.95, 1, 4, 1, 0.97)]


def test_lessons_outlive_a_purge_and_hold_no_arguments(shop):
    shop.gate.resume(shop.decide("edited", amount=246.82, order_id="ORDER-77", why="broken").id)
    shop.clock.advance("2d")
    assert shop.ask(Purge(older_than=3600)) == 1
    (rate,) = shop.stats().rates
    assert (rate.edited, rate.edited_arguments) == (1, {"amount": 1})
    kept = json.dumps(shop.deployment.store.records("learned/"))
    assert not any(value in kept for value in ("ORDER-77", "246.82", "123.41", "broken"))


def test_processes_that_catch_up_together_count_each_decision_once(shop):
    shop.decide("approved", 40)
    script = """
import sys
from sayso import Reviewer
from sayso.service.learning import learner
learner._EVENTS_PER_COMMIT = 3
service = Reviewer("lead", url=sys.argv[1]).service
print(flush=True), input()
learner.catch_up(service)
"""
    command, pipe = [sys.executable, "-c", script, shop.deployment.store_url], subprocess.PIPE
    others = [subprocess.Popen(command, stdin=pipe, stdout=pipe) for _ in range(3)]
    for other in others:
        other.stdout.readline()
    for other in others:
        other.stdin.write(b"\n")
        other.stdin.flush()
    for other in others:
        other.communicate()
    assert [other.returncode for other in others] == [0, 0, 0]
    assert counts(shop.stats().rates[0]) == (40, 0, 0, 0)


def test_a_backlog_can_be_taken_in_parts(local):
    local.decide("approved", 10)
    learner.catch_up(local.deployment.admin, most=7)
    (_, day), *_ = local.deployment.store.records("learned/day/")
    assert 0 < json.loads(day)["tally"]["endings"]["approved"] < 10
    assert local.stats().rates[0].approved == 10


def test_a_reviewer_is_told_only_of_their_own_queues(local):
    local.deployment.apply('[tools.refund]\nqueue = "pay"\n[queues.pay]\nowner = "lead"')
    local.decide("approved")
    for name, rows in (("lead", 1), ("stranger", 0)):
        stats = local.deployment.admin.acting_as(Principal(name, Role.REVIEWER)).ask(GetStats())
        assert (len(stats.rates), len(stats.reviewers)) == (rows, rows)
