from sayso.requests.audit import Purge
from sayso.requests.insights import Backtest

UP_TO_50 = '[tools.refund]\nauto_if = "args.amount <= 50"'


def test_it_counts_saved_reviews_and_names_what_would_get_through(shop):
    shop.decide("approved", 3)
    rejected, edited = shop.decide("rejected", amount=30), shop.decide("edited", amount=40)
    shop.decide("edited", amount=80)
    shop.decide("rejected", confidence=0.2)
    shop.tag()
    found = shop.ask(Backtest(f'{UP_TO_50}\n[tools.tag]\ntier = "approve"'))
    assert (found.reviews_saved, found.reviews_added, found.missed) == (5, 1, 2)
    assert [(miss.id, miss.ending, miss.reason) for miss in found.let_through] == [
        (rejected.id, "rejected", "Outside the window."),
        (edited.id, "edited", None),
    ]
    assert "Refund $40" in found.let_through[1].summary
    assert shop.refund().status == "pending"


def test_the_policy_in_force_changes_nothing(local):
    policy = f'{UP_TO_50}\n[budgets.daily]\ntools = ["refund"]\nlimit = 3\noverflow = "approve"'
    local.deployment.apply(policy)
    run = local.new_run()
    local.reviewer.reject(run.call("refund", {"order_id": "A", "amount": 90}, wait=0).id)
    local.reviewer.reject(run.call("refund", {"order_id": "A", "amount": 9}, wait=0).id)
    statuses = [local.refund().status for _ in range(4)] + [local.refund(6000).status]
    assert statuses == ["succeeded"] * 3 + ["pending", "handed_off"]
    local.new_run().call("refund", {})
    found = local.ask(Backtest(policy))
    assert (found.reviews_saved, found.reviews_added, found.tools[0].calls) == (0, 0, 7)


def test_a_python_line_stays_where_it_was(local):
    local.gate.tool(name="pay", human_only_if=lambda amount: amount > 9)(lambda amount: "paid")
    local.reviewer.reject(local.new_run().call("pay", {"amount": 10}, wait=0).id)
    assert local.ask(Backtest('[tools.pay]\ntier = "auto"')).missed == 0


def test_history_is_replayed_without_hindsight(local):
    local.decide("approved", 5)
    local.stats()
    policy = '[tools.refund]\nauto_if = "signals.approved_before >= 3"'
    assert local.ask(Backtest(policy)).reviews_saved == 2


def test_reviewing_the_riskiest_share_can_be_tried(local):
    local.decide("approved", 230)
    saved = local.ask(Backtest("[tools.refund]\nreview_riskiest = 0.3")).reviews_saved
    assert 105 < saved < 170


def test_it_says_what_it_could_not_replay(local):
    local.decide("rejected")
    local.clock.advance("2d")
    local.ask(Purge(older_than=60))
    local.decide("rejected", 2)
    found = local.ask(Backtest('[tools.refund]\nauto_if = "args.total < 5"'))
    assert (found.purged, found.missed, list(found.problems.values())) == (1, 0, [2])


def test_a_condition_on_a_secret_is_not_guessed(local):
    local.gate.tool(name="reset", secret="password")(lambda password: None)
    local.reviewer.approve(local.new_run().call("reset", {"password": "hunter2"}, wait=0).id)
    found = local.ask(Backtest('[tools.reset]\nauto_if = "size(args.password) == 8"'))
    assert found.reviews_saved == 0
    assert "needs a secret" in next(iter(found.problems))


def test_a_rejection_holds_back_only_the_calls_that_came_after_it(local):
    run = local.new_run()
    large, small = (run.call("refund", {"order_id": "A", "amount": n}, wait=0) for n in (90, 9))
    local.clock.advance("1m")
    local.reviewer.reject(large.id)
    local.reviewer.reject(small.id)
    assert [miss.id for miss in local.ask(Backtest(UP_TO_50)).let_through] == [small.id]
