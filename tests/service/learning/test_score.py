import random
from decimal import Decimal

from sayso.requests.actions import ListActions
from sayso.service.learning.experience import Experience
from sayso.service.learning.risk_model import ToolModel
from tests.service.learning.conftest import LearningShop


def refunds(*amounts):
    return [[{"name": "refund", "arguments": {"order_id": "A-100", "amount": a}}] for a in amounts]


def test_with_no_history_the_score_is_sane(shop):
    run = shop.new_run()
    reading, closing = (
        run.assess("search", {"query": "q"}),
        run.assess("close_account", {"user": "u"}),
    )
    plain, agreed = shop.assess(), shop.assess(samples=refunds(20, 20))
    assert 0 < reading.score < agreed.score < plain.score < closing.score < 1
    assert plain.score < shop.assess(samples=refunds(20, 5)).score
    assert plain.score < shop.assess(confidence=0.6).score < shop.assess(confidence=0.1).score
    assert any("first guess" in reason for reason in plain.reasons)
    assert shop.reviewer.pending() == []


def test_the_score_follows_what_people_decide(shop):
    first = shop.assess().score
    shop.decide("rejected", 6)
    worse = shop.assess()
    shop.decide("approved", 30)
    assert first < worse.score > shop.assess().score
    assert "People edited or rejected 6 of 6 recent calls of this tool." in worse.reasons
    assert shop.refund().action.score == shop.assess().score


def test_one_agents_decisions_teach_no_other(local):
    other = LearningShop(local.deployment, name="billing")
    first = other.assess().score
    local.decide("rejected", 5)
    assert other.assess().score == first < local.assess().score


def test_an_agent_cannot_teach_the_gate_by_repeating_itself(local):
    local.deployment.apply('[tools.refund]\nauto_if = "args.amount < 50"')
    first = local.assess()
    assert {local.refund().status for _ in range(20)} == {"succeeded"}
    assert local.assess() == first


def test_it_finds_the_argument_that_people_object_to(local):
    local.decide("approved", 20, amount=30)
    local.decide("approved", 1, amount=900)
    local.decide("rejected", 12, amount=800)
    small, large = local.assess(30), local.assess(850)
    assert small.score < 0.15 < 0.6 < large.score
    assert "With amount above 30 it was 12 of 13, against 0 of 20 otherwise." in large.reasons


def test_a_cue_that_misleads_never_lowers_the_score(local):
    local.decide("approved", 40, confidence=0.1)
    local.decide("rejected", 40, confidence=0.99)
    assert local.assess(confidence=0.1).score == local.assess(confidence=0.99).score


def test_the_inbox_can_sort_by_risk(shop):
    ids = [shop.refund(confidence=confidence).id for confidence in (0.6, 0.9, 0.1)]
    listed = shop.reviewer.service.ask(ListActions(order="risk")).actions
    assert [action.id for action in listed] == [ids[2], ids[0], ids[1]]


def test_one_approved_amount_is_not_called_a_range(shop):
    shop.gate.resume(shop.decide("approved", amount=200).id)
    said = shop.facts(shop.refund(80).id)
    assert "Amount 80 is below the only figure that people have approved, 200." in said


def test_a_card_says_how_the_call_compares_with_approved_ones(shop):
    for amount in (12.34, 40):
        shop.gate.resume(shop.decide("approved", amount=amount).id)
    shop.decide("rejected", amount=700, order_id="B-200", why="broken")
    said = [
        {"role": "user", "content": "Refund $20.00 on a-100, not B-2000."},
        {"role": "assistant", "content": "I will refund 700 on B-200."},
    ]
    usual = shop.facts(shop.refund(20, context=said).id)
    assert not any(usual.values())
    assert {
        "People have approved 2 calls of this pattern.",
        "Its numbers are within what people have approved: amount 12.3 to 40.",
        "An approved call has succeeded before with order_id A-100.",
    } < usual.keys()
    odd = shop.facts(shop.refund(700, "B-200", "broken", context=said).id)
    assert [text for text, warns in odd.items() if warns] == [
        "Nobody has approved a call with these kinds of arguments and choices.",
        "Amount 700 is above the range that people have approved, 12.3 to 40.",
    ]
    assert "No user or tool wrote the figure for amount 700." in odd
    assert "No approved call has succeeded with order_id B-200 yet." in odd


def test_only_a_true_identifier_is_called_unknown_and_a_card_says_it_once(local):
    said = [{"role": "user", "content": "Two back, please, for the 19th of May."}]
    run = local.new_run()
    for why in ("2024-05-19", "no_longer_needed", "Europe/Paris"):
        arguments = {"order_id": "B-200", "amount": 2, "why": why}
        reasons = run.assess("refund", arguments, context=said).reasons
        assert reasons[-1] == "Neither the user nor a tool mentioned order_id B-200."
        id = run.call("refund", arguments, context=said, wait=0).id
        assert [one.code for one in local.reviewer.card(id).warnings] == ["UNKNOWN_IDENTIFIER"]
        assert not [text for text, warns in local.facts(id).items() if warns or "B-200" in text]


def test_structural_signals_are_usable_in_conditions(shop):
    shop.deployment.apply("""[tools.refund]
auto_if = '''signals.approved_before >= 2 && signals.in_range
    && signals.known_resources && signals.grounded'''""")
    said = [{"role": "user", "content": "Orders A-100 and B-200, 20 or 90."}]
    for _ in range(2):
        shop.gate.resume(shop.decide("approved", context=said).id)
    assert shop.refund(context=said).status == "succeeded"
    for unlike in ({"amount": 90}, {"order_id": "B-200"}, {"why": "broken"}):
        assert shop.refund(**unlike, context=said).status == "pending"
    assert shop.refund().status == "pending"


def test_grounding_reads_the_part_of_the_conversation_that_was_sent_earlier(local):
    local.deployment.apply('[tools.refund]\nauto_if = "signals.grounded"')
    run, said = local.new_run(), [{"role": "user", "content": "1,200 back on A-100, please."}]
    run.call("search", {"query": "q"}, context=said)
    said = [*said, {"role": "user", "content": "Go on."}]
    outcome = run.call("refund", {"order_id": "A-100", "amount": 1200}, context=said, wait=0)
    assert outcome.status == "succeeded"


def test_only_a_tool_that_is_opted_in_has_just_its_riskiest_share_reviewed(local):
    local.decide("approved", 29)
    local.deployment.apply("[tools.refund]\nreview_riskiest = 0.3")
    assert {local.assess().tier for _ in range(20)} == {"approve"}
    local.decide("approved", 1)
    asked = sum(local.refund().status == "pending" for _ in range(200))
    assert 30 < asked < 95
    for unlike in ({"amount": 21}, {"why": "broken"}, {"confidence": 0.5}):
        assert {local.assess(**unlike).tier for _ in range(15)} == {"approve"}
    local.deployment.apply("# No rules.")
    assert {local.assess().tier for _ in range(20)} == {"approve"}


def test_the_riskiest_share_is_the_calls_that_people_object_to(local):
    chance = random.Random(1)
    for _ in range(120):
        large = chance.random() < 0.2
        ending = "rejected" if large and chance.random() < 0.7 else "approved"
        local.decide(ending, amount=400 if large else 20)
    local.assess()
    local.decide("approved", 100)
    local.decide("approved", 25, amount=400)
    local.deployment.apply("[tools.refund]\nreview_riskiest = 0.25")
    assert {local.assess(400).tier for _ in range(20)} == {"approve"}
    assert sum(local.assess(20).tier == "auto" for _ in range(40)) > 25


def test_an_amount_that_was_seen_once_long_ago_does_not_stop_the_learning():
    chance, experience, tool = random.Random(0), Experience(), ToolModel(-1.5)
    experience.decided(tool, {}, {"amount": 1}, objected=True)
    for number in range(50_000):
        arguments = {"amount": chance.choice([20, 50, 300])}
        experience.decided(tool, {}, arguments, objected=chance.random() < 0.1)
        if number % 20 == 0:
            experience.resplit(tool)
    assert tool.split is None


def test_a_flood_of_risky_calls_that_nobody_decides_relaxes_nothing(local):
    local.decide("approved", 60)
    local.decide("approved", 5, amount=400)
    local.decide("rejected", 10, amount=400)
    local.deployment.apply("[tools.refund]\nreview_riskiest = 0.3")
    for _ in range(100):
        local.refund(400, confidence=0.1)
    local.clock.advance("1h")
    assert local.stats().rates[0].expired == 100
    assert {local.assess(400).tier for _ in range(20)} == {"approve"}


def test_a_decimal_is_learned_as_a_number(local):
    @local.gate.tool(tier="approve")
    def pay(amount: Decimal) -> str:
        return "paid"

    for amount in ["19.99", "800.50"] * 20:
        asked = local.new_run().call("pay", {"amount": amount}, wait=0)
        (local.reviewer.approve if amount == "19.99" else local.reviewer.reject)(asked.id)
    small, large = (local.new_run().assess("pay", {"amount": a}) for a in ("19.95", "750"))
    assert small.score < 0.2 < 0.8 < large.score
    assert "Amount 750 is above the range that people have approved, 19.9 to 20." in large.reasons
    proposed = local.new_run().call("pay", {"amount": "750"}, wait=0).action
    assert proposed.score == large.score
    assert set(local.facts(proposed.id)) <= set(large.reasons)

    local.deployment.apply(local.advice(min_rate=0.8, min_days=0)[0].snippet)
    assert local.new_run().call("pay", {"amount": "19.95"}, wait=0).status == "succeeded"
    assert local.new_run().call("pay", {"amount": "20.01"}, wait=0).status == "pending"
