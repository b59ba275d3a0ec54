import pytest
from msgspec import json

from sayso import SaysoError
from sayso.requests.audit import VerifyLog
from sayso.requests.signals import GetSignals, ListSpotChecks, SpotCheck
from sayso.service.learning.learner import catch_up
from tests.service.learning.conftest import LearningShop

QUEUE = """
[queues.default]
owner = "lead"
notify = ["ops"]
[channels.ops]
kind = "webhook"
url = "http://127.0.0.1:9/unused"
secret_env = "OPS_SECRET"
"""
# Twenty clean decisions are enough for this bar.
LENIENT = {"min_rate": 0.8, "min_days": 0}


def alerts(shop):
    catch_up(shop.deployment.admin)
    notices = [json.decode(doc) for _, doc in shop.deployment.store.records("outbox/")]
    return [notice for notice in notices if notice["type"] == "alert"]


def test_advice_needs_both_the_rate_and_the_days_and_a_person_applies_it(local):
    local.decide("approved", 190)
    assert [(a.headline, a.snippet) for a in local.advice()] == [
        ("Not enough decisions yet.", None)
    ]
    local.clock.advance("60d")
    local.decide("approved")
    (advice,) = local.advice()
    assert "191 of 191 unedited over 61 days" in advice.evidence[0]
    assert "may not have been read" in advice.evidence[-1]
    assert local.advice(min_rate=0.99)[0].kind == local.advice(min_days=90)[0].kind == "wait"
    assert local.refund().status == "pending"

    local.deployment.apply(advice.snippet)
    assert local.refund().status == "succeeded"
    assert local.refund(6000).status == "handed_off"
    assert LearningShop(local.deployment, name="billing").refund().status == "pending"
    assert local.advice(agent="support") == []


def test_old_evidence_is_no_ground_for_advice(local):
    local.decide("approved", 20)
    local.clock.advance("100d")
    assert local.advice(**LENIENT)[0].evidence == ["Its last decision was 100 days ago."]


def test_advice_never_touches_what_is_human_only(shop):
    for _ in range(20):
        shop.reviewer.complete(shop.new_run().call("close_account", {"user": "u"}).id)
        shop.reviewer.complete(shop.refund(6000).id)
    assert [(a.tool, a.kind) for a in shop.advice(**LENIENT)] == [("refund", "wait")]


@pytest.mark.parametrize(("good", "bad"), [({}, {"amount": 300}), ({}, {"why": "broken"})])
def test_a_slice_is_advised_and_keeps_the_condition_in_force(local, good, bad):
    local.deployment.apply("[tools.refund]\nauto_if = \"args.order_id == 'TEST'\"")
    for _ in range(10):
        local.decide("approved", 4, **good)
        local.decide("rejected", **bad)
    (advice,) = local.advice(**LENIENT)
    local.deployment.apply(advice.snippet)
    assert local.refund(**good).status == local.refund(order_id="TEST", **bad).status == "succeeded"
    assert local.refund(**bad).status == "pending"
    if "amount" in bad:
        assert local.refund(-5).status == "pending"


def test_a_snippet_holds_whatever_the_names_are(local):
    gate = local.deployment.gate("o'hara \"é\\")
    for name in ("files.*", "files.delete"):
        gate.tool(name=name)(lambda: None)
    for _ in range(20):
        local.reviewer.approve(gate.run().call("files.*", wait=0).id)
    local.deployment.apply(local.advice(**LENIENT)[0].snippet)
    assert [gate.run().assess(name).tier for name in gate.tools] == ["auto", "approve"]


def test_the_owner_is_warned_once_when_rejections_rise(local, monkeypatch):
    monkeypatch.setenv("OPS_SECRET", "whsec_c2VjcmV0")
    local.deployment.apply(QUEUE)
    local.decide("approved", 40)
    local.decide("rejected", 14)
    (alert,) = alerts(local)
    assert alert["to"] == ["lead"]
    assert "refund: People rejected" in alert["text"]
    assert [advice.kind for advice in local.advice(min_rate=0.5, min_days=0)] == ["warning"]


def test_a_worse_version_is_named(shop):
    shop.decide("approved", 25)
    newer = LearningShop(shop.deployment, version="v2")
    newer.decide("approved", 4)
    newer.decide("edited", 6)
    assert "Version v2 is worse" in shop.advice()[0].headline


@pytest.mark.parametrize("relaxed", ['tier = "auto"', 'auto_if = "args.amount < 50"'])
def test_bad_spot_checks_bring_the_advice_to_tighten(shop, relaxed):
    shop.deployment.apply(f"[tools.refund]\nspot_check = 1.0\n{relaxed}")
    ids, ask = [shop.refund().id for _ in range(3)], shop.reviewer.service.ask
    shop.tag()
    assert [action.id for action in ask(ListSpotChecks())] == ids[::-1]
    assert ask(GetSignals(ids[0])).spot_check
    ask(SpotCheck(ids[0], ok=True))
    assert "tighten" not in [advice.kind for advice in shop.advice()]
    for _ in range(2):
        assert ask(SpotCheck(ids[1], ok=False, reason="Not due.")).status == "succeeded"
    with pytest.raises(SaysoError, match="not waiting for a spot check"):
        ask(SpotCheck(ids[1], ok=True))
    assert [action.id for action in ask(ListSpotChecks())] == ids[2:]

    (advice,) = shop.advice()
    assert advice.evidence == ["1 of the last 2 spot checks found the call wrong."]
    shop.deployment.apply(advice.snippet)
    assert shop.refund().status == "pending"
    rate = shop.stats(tool="refund").rates[0]
    assert (rate.approved, rate.spot_checks_passed, rate.spot_checks_failed) == (0, 1, 1)
    assert shop.ask(VerifyLog()).problems == []


def test_a_relaxed_tool_is_spot_checked_by_default_and_the_list_stays_short(local):
    local.deployment.apply('[tools.refund]\ntier = "auto"')
    for _ in range(300):
        local.refund()
    assert 1 <= len(local.ask(ListSpotChecks())) <= 25
    local.deployment.apply('[tools.refund]\ntier = "auto"\nspot_check = 1.0')
    for _ in range(30):
        local.refund()
    assert len(local.ask(ListSpotChecks())) == 25


def test_an_agent_cannot_pass_its_own_spot_check(shop):
    shop.deployment.apply("[tools.tag]\nspot_check = 1.0")
    with pytest.raises(SaysoError, match="agent"):
        shop.gate.service.ask(SpotCheck(shop.tag().id, ok=True))


def test_a_rare_choice_that_people_refuse_is_left_out_of_the_advice(local):
    for _ in range(4):
        local.decide("rejected", why="broken")
        local.decide("approved", 20)
    (advice,) = local.advice(**LENIENT)
    local.deployment.apply(advice.snippet)
    assert (local.refund().status, local.refund(why="broken").status) == ("succeeded", "pending")


def test_a_near_miss_is_not_rounded_up_to_the_bar(local):
    assert "is just below the 80%" in local.tag(confidence=0.7999).action.rule
    local.decide("approved", 188)
    (advice,) = local.advice(min_days=0)
    assert (advice.kind, advice.evidence[0][-6:]) == ("wait", "97.9%.")


@pytest.mark.parametrize(("tool", "warned"), [("refund", False), ("tag", True)])
def test_relaxing_the_easy_calls_is_not_taken_for_a_turn_for_the_worse(local, tool, warned):
    local.decide("approved", 40)
    local.deployment.apply(f'[tools.{tool}]\nauto_if = "args.amount <= 50"')
    local.decide("rejected", 14, amount=300)
    assert ("warning" in [advice.kind for advice in local.advice()]) == warned
