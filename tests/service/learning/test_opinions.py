"""What is learned from opinions. Those of `give` are put on the action without a judge."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso.core.errors import UsageError
from sayso.core.opinion import Opinion
from sayso.requests.audit import Purge
from sayso.requests.insights import Backtest
from sayso.service.learning.risk_score import with_opinion
from tests.helpers import eventually
from tests.judges import FINE, WRONG

FAILED = Opinion(model="small", error="It answered 429.")


def says(wrong, model="small"):
    return Opinion(model=model, wrong=wrong, why="The amount is off.")


def risk(shop, action, opinion):
    shop.assess()
    return with_opinion(shop.deployment.admin.scratch(), action, opinion)


def give(shop, id, opinion):
    return shop.deployment.admin.commit(lambda ctx: ctx.mark(ctx.action(id), opinion=opinion))


def decide(shop, ending, opinion, times=1):
    for _ in range(times):
        action = give(shop, shop.refund().id, opinion)
        if ending == "rejected":
            shop.reviewer.reject(action.id, reason="Outside the window.")
        else:
            shop.reviewer.approve(action.id, {"amount": 5} if ending == "edited" else None)
    return action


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


@pytest.mark.parametrize(
    ("judge", "least", "most"),
    [
        (lambda bad, luck: 0.8 if bad else 0.05, 0.8, 1),
        (lambda bad, luck: luck, 0, 0.2),
        (lambda bad, luck: 0.05 if bad else 0.8, 0, 0),
    ],
    ids=["good", "useless", "inverted"],
)
def test_a_judge_keeps_the_weight_that_it_earns_and_passes_none_on(local, judge, least, most):
    draw = random.Random(1).random
    for bad in [True, False, False] * 20:
        decide(local, "rejected" if bad else "approved", says(judge(bad, draw())))
    assert least <= local.stats().judges[0].weight <= most
    action = local.refund().action
    if most == 0:
        assert risk(local, action, says(0.05)).score == risk(local, action, says(0.95)).score
    low, high = (risk(local, action, says(wrong, "new")).score for wrong in (0.05, 0.85))
    assert (low, high) == pytest.approx((0.05, 0.85), abs=0.05)


def test_following_an_objection_on_the_card_earns_the_judge_little(local):
    """It guesses, and people reject whatever it objects to, besides what is really wrong."""
    draw = random.Random(1).random
    for bad in [True, False, False] * 100:
        opinion = says(draw() ** 2)
        decide(local, "rejected" if bad or opinion.objects else "approved", opinion)
    assert local.stats().judges[0].weight < 0.25


def test_an_edit_is_held_against_the_opinion_on_what_was_proposed(local):
    action = decide(local, "edited", says(0.1))
    edited = local.reviewer.get(action.id)
    assert (edited.opinion, edited.proposed_opinion) == (None, says(0.1))
    give(local, action.id, says(0.9))
    (judge,) = local.stats().judges
    assert (judge.missed, judge.upheld) == (1, 0)
    (one,) = judge.disagreements
    assert (one.summary, one.wrong, one.ending) == (action.summary, 0.1, "edited it")


def test_review_riskiest_ranks_an_opinion_among_those_of_its_model(local):
    local.decide("approved", 40)
    local.deployment.apply("[tools.refund]\nreview_riskiest = 0.3")
    action = local.refund().action
    assert not risk(local, action, says(0.01)).low_risk
    local.deployment.apply('[tools.refund]\ntier = "approve"')
    for number in range(40):
        decide(local, "rejected" if number >= 34 else "approved", says(number / 100))
    local.deployment.apply("[tools.refund]\nreview_riskiest = 0.3")
    opinions = says(0.01), says(0.25), says(0.3), says(0.01, "new"), FAILED
    spared = [risk(local, action, opinion).low_risk for opinion in opinions]
    assert spared == [True, True, False, False, False]


def test_stats_show_where_the_judge_and_people_disagree(shop):
    decide(shop, "approved", says(0.1), 3)
    decide(shop, "rejected", says(0.9), 2)
    overruled, missed = decide(shop, "approved", says(0.7)), decide(shop, "rejected", says(0.2))
    (judge,) = shop.stats().judges
    assert (judge.cleared, judge.upheld, judge.overruled, judge.missed) == (3, 2, 1, 1)
    assert [(one.id, one.ending, one.reason) for one in judge.disagreements] == [
        (missed.id, "rejected it", "Outside the window."),
        (overruled.id, "accepted it", None),
    ]
    shop.gate.resume(overruled.id)
    shop.clock.advance("2d")
    shop.ask(Purge(60))
    (judge,) = shop.stats().judges
    assert (judge.overruled, judge.missed, judge.disagreements) == (1, 1, [])


def test_advice_says_what_trusting_the_judge_would_save_and_miss(local, judge):
    decide(local, "rejected", says(0.01, "old"), 5)
    decide(local, "rejected", says(0.9), 20)
    decide(local, "rejected", says(0.4), 6)
    decide(local, "approved", says(0.4), 4)
    decide(local, "approved", says(0.07), 40)
    assert "Trusting" not in str(local.advice())
    local.deployment.apply(judge.policy().replace("second", "small"))
    assert local.advice()[0].evidence[-2:] == [
        f"Trusting small below {limit}% would have saved {saved} of 70 reviews, "
        f"and missed {missed} of 26 edits and rejections."
        for limit, saved, missed in [(10, 40, 0), (50, 50, 6)]
    ]
    (advice,) = local.advice(min_rate=0.8, min_days=0)
    assert advice.headline == "Let a call that the judge puts below 10% run by itself."

    local.deployment.apply("# No judge.")
    decide(local, "approved", FAILED)
    local.decide("approved", 2)
    found = local.ask(Backtest(advice.snippet))
    assert (found.reviews_saved, found.missed, found.without_opinion) == (45, 5, 3)
    assert "will need a [judge]" in str(found.problems)
    assert local.ask(Backtest('[tools.refund]\nauto_if = "true"')).without_opinion == 0


def test_stats_count_every_opinion_with_its_tokens_and_failures(shop, judge):
    shop.deployment.apply(judge.policy())
    edited = shop.judged(shop.refund().id)
    judge.answer = WRONG
    shop.reviewer.approve(edited.id, {"amount": 5})
    assert shop.judged(edited.id).opinion.objects
    judge.answer = "Looks fine to me."
    failed = shop.judged(shop.refund().id)
    (rate,) = shop.stats().judges
    assert (rate.asked, rate.failed, rate.prompt_tokens, rate.completion_tokens) == (3, 1, 2700, 90)
    assert (rate.missed, rate.upheld, rate.overruled) == (1, 0, 0)
    assert [(one.id, one.cause) for one in rate.failures] == [(failed.id, failed.opinion.error)]


@pytest.mark.parametrize("learns_in_between", [False, True])
def test_an_opinion_that_follows_the_decision_counts_once(local, judge, learns_in_between):
    local.deployment.apply(judge.policy())
    judge.answer = WRONG
    judge.free.clear()
    id = local.refund().id
    local.reviewer.reject(id, reason="No.")
    if learns_in_between:
        assert local.stats().judges == []
    judge.free.set()
    local.judged(id)
    (rate,) = local.stats().judges
    assert (rate.asked, rate.upheld) == (1, 1)
    assert rate.weight > 0.9


def test_a_late_opinion_is_one_failure_and_still_costs_tokens(local, judge):
    local.deployment.apply(judge.policy('timeout = "5m"'))
    judge.free.clear()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(local.tag)
        eventually(lambda: judge.requests)
        local.clock.advance("6m")
        assert local.stats().judges[0].failed == 1
        judge.free.set()
    eventually(lambda: local.reviewer.get(waiting.result().id).opinion.wrong)
    (rate,) = local.stats().judges
    assert (rate.asked, rate.failed, rate.prompt_tokens) == (1, 1, 900)
    assert rate.failures[0].cause == "It did not answer within 300s."


def test_calls_that_only_the_judge_sent_to_people_do_not_blacken_their_tool(local, judge):
    def assess():
        return local.new_run().assess("tag", {"labels": ["a"]})

    before = assess().score
    local.deployment.apply(judge.policy())
    judge.answer = WRONG
    for _ in range(8):
        local.reviewer.reject(local.tag().id, reason=WRONG["why"])
    local.deployment.apply("# No judge.")
    assert assess().score == before
    assert "People edited or rejected 8 of 8 recent calls of this tool." in assess().reasons


def test_a_backtest_goes_by_opinions_only_if_its_policy_has_a_judge(local, judge):
    local.decide("approved", 80)
    for number in range(120):
        decide(local, *(("approved", says(0.02)) if number % 5 else ("rejected", says(0.4))))
    riskiest = "[tools.refund]\nreview_riskiest = 0.3\n"
    alone, helped = (local.ask(Backtest(riskiest + more)) for more in ("", judge.policy()))
    assert alone.missed > 5
    assert (alone.without_opinion, helped.without_opinion, helped.missed) == (0, 80, 0)
    assert 30 < helped.reviews_saved <= 72


@pytest.mark.parametrize("advised", [True, False], ids=["advice", "review_riskiest"])
def test_a_trusted_judge_spares_only_the_calls_that_it_has_cleared(local, judge, advised):
    for number in range(60):
        bad = number % 3 == 0
        decide(local, "rejected" if bad else "approved", says(0.45 if bad else 0.03, "second"))
    local.deployment.apply(judge.policy())
    rule = local.advice(min_rate=0.8, min_days=0)[0].snippet
    local.deployment.apply(
        judge.policy(rule if advised else "[tools.refund]\nreview_riskiest = 0.3")
    )
    statuses = []
    for answer in (FINE, FINE | {"wrong": 0.48}, "No idea."):
        judge.answer = answer
        statuses.append(local.refund().status)
    assert statuses == ["succeeded", "pending", "pending"]


def test_a_proposal_follows_the_latest_decisions_with_no_server_or_worker(local, judge):
    for bad in [True, False] * 15:
        decide(local, "rejected" if bad else "approved", says(0.02 if bad else 0.85, "second"))
    local.deployment.apply(judge.policy())
    assert local.judged(local.refund().id).score == pytest.approx(0.5, abs=0.1)
