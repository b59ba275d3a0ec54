from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

from sayso import SaysoError
from sayso.requests.controls import Unpause
from tests.helpers import eventually


def budget(shop, **keys):
    lines = "\n".join(f"{key} = {value!r}" for key, value in keys.items())
    shop.deployment.apply(f'[budgets.refunds]\ntools = ["refund"]\n{lines}')


def test_a_grant_covers_its_run_and_its_condition_and_is_attributed(shop):
    shop.reviewer.grant("support", "refund", run_id="ticket", condition="args.amount <= 100")
    granted = shop.refund(100).action
    assert (granted.status, granted.basis, granted.decided_by) == ("succeeded", "grant", "lead")
    assert shop.refund(101).status == "pending"
    assert shop.refund(100, run=shop.gate.run("other")).status == "pending"


def test_a_grant_ends_when_it_is_revoked_or_its_time_is_up(shop):
    revoked = shop.reviewer.grant("support", "refund", duration="1h")
    assert shop.refund(1).status == "succeeded"
    shop.reviewer.revoke(revoked.id)
    assert shop.refund(2).status == "pending"
    shop.reviewer.grant("support", "refund", duration="10m")
    shop.clock.advance("10m")
    assert (shop.refund(3).status, shop.reviewer.brakes().grants) == ("pending", [])


def test_a_rejection_wins_over_a_standing_grant(shop):
    outcome = shop.refund(call_id="c1")
    shop.reviewer.grant("support", "refund", duration="1h")
    shop.reviewer.reject(outcome.id)
    assert shop.refund(call_id="c2").status == "rejected"
    assert shop.refund(call_id="c3").status == shop.refund(1).status == "pending"
    assert shop.effects == []


def test_a_grant_never_covers_what_is_human_only(shop):
    shop.reviewer.grant("support", "close_account", duration="1h")
    shop.reviewer.grant("support", "refund", duration="1h")
    assert (
        shop.call("close_account", {"user": "u"}).status == shop.refund(900).status == "handed_off"
    )
    with pytest.raises(SaysoError, match="for a person only"):
        shop.reviewer.grant("support", "close_account", duration="1h")


def test_a_grant_does_not_reach_another_agents_tool_of_the_same_name(shop):
    shop.reviewer.grant("support", "refund", duration="1h")
    shop.restart(name="billing")
    assert shop.refund().status == "pending"


@pytest.mark.parametrize(
    "queue", ['owner = "cfo"', 'owner = "lead"\nreviewers = ["b"]\napprovals = 2']
)
def test_a_grant_is_no_way_round_a_queue(sync_shop, queue):
    sync_shop.reviewer.grant("support", "refund", duration="1h")
    sync_shop.deployment.apply(f"[queues.default]\n{queue}")
    assert sync_shop.refund().status == "pending"


def test_two_refunds_on_one_order_cannot_slip_under_the_line(shop):
    budget(shop, sum="amount", per="args.order_id", limit=500)
    assert shop.refund(450, "a1").status == "pending"
    second = shop.refund(450, " A1", run=shop.gate.run("other"))
    assert second.status == "handed_off"
    assert "to 900, past its limit of 500 per order_id" in second.action.rule
    assert shop.refund(450, "b2").status == "pending"


def test_a_budget_is_released_only_if_the_call_did_not_run(shop):
    budget(shop, limit=1, per="run")
    shop.rejected(shop.refund(1))
    shop.approved(shop.refund(2, "declined"))
    shop.refund(3)
    shop.clock.advance("30m")
    assert shop.approved(shop.refund(4, "timeout")).code == "TOOL_MAY_HAVE_RUN"
    assert shop.refund(5).status == "handed_off"


@pytest.mark.parametrize(("limit", "status"), [(500, "blocked"), (900, "succeeded")])
def test_a_lowered_budget_counts_what_has_been_spent_since_the_proposal(sync_shop, limit, status):
    budget(sync_shop, sum="amount", limit=1000)
    first, *others = (sync_shop.refund(300, order) for order in "abc")
    assert [sync_shop.approved(other).status for other in others] == ["succeeded"] * 2
    budget(sync_shop, sum="amount", limit=limit)
    assert sync_shop.approved(first).status == status


def test_a_negative_amount_gives_no_credit_and_cents_add_up_exactly(shop):
    budget(shop, sum="amount", limit=0.3)
    statuses = [shop.refund(amount).status for amount in (-400, 0.1, 0.2, 0.01)]
    assert statuses == ["pending", "pending", "pending", "handed_off"]


def test_a_budget_with_a_window_frees_up_and_may_overflow_to_approval(shop):
    shop.deployment.apply(
        '[budgets.mail]\ntools = ["email"]\nlimit = 2\nwindow = "1h"\noverflow = "approve"'
    )
    statuses = [shop.call("email", {"text": text}).status for text in "abc"]
    assert statuses == ["succeeded", "succeeded", "pending"]
    shop.clock.advance("59m")
    assert shop.call("email", {"text": "d"}).status == "pending"
    shop.clock.advance("1m")
    assert shop.call("email", {"text": "e"}).status == "succeeded"


def test_an_edit_takes_its_own_share_of_a_budget(shop):
    budget(shop, sum="amount", limit=500)
    first, second = shop.refund(300), shop.refund(100)
    with pytest.raises(SaysoError, match="past its limit"):
        shop.reviewer.approve(second.id, {"amount": 250})
    shop.reviewer.approve(first.id, {"amount": 50})
    assert shop.refund(350).status == "pending"


def test_a_budget_is_exact_across_threads_and_processes(sync_shop):
    sync_shop.deployment.apply('[budgets.mail]\ntools = ["email"]\nlimit = 25')
    code = """
from concurrent.futures import ThreadPoolExecutor
print(flush=True); input()
with ThreadPoolExecutor(8) as pool:
    list(pool.map(lambda n: gate.run().call('email', {'text': 'a'}, wait=0), range(24)))
"""
    processes = [sync_shop.process(code) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    for process in processes:
        assert "Traceback" not in process.communicate()[1]
    assert (len(sync_shop.effects), len(sync_shop.reviewer.pending())) == (25, 23)


@pytest.mark.parametrize(
    ("scope", "stopped"),
    [({}, 3), ({"agent": "support"}, 3), ({"agent": "billing"}, 0), ({"tool": "e*"}, 1)],
)
def test_a_pause_stops_one_tool_one_agent_or_everything(sync_shop, scope, stopped):
    shop = sync_shop
    shop.reviewer.pause(**scope, reason="Incident")
    outcomes = [
        shop.call("email", {"text": "a"}),
        shop.call("search", {"query": "a"}),
        shop.refund(),
    ]
    assert [outcome.code for outcome in outcomes].count("PAUSED") == stopped
    assert shop.reviewer.unpause(**scope) == []
    assert shop.call("email", {"text": "b"}).status == "succeeded"


def test_a_pause_holds_an_approved_call_until_it_ends(shop):
    outcome = shop.refund()
    shop.reviewer.pause()
    assert shop.approved(outcome).status == "approved"
    assert shop.gate.worker().drain() == 0
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(shop.resume, outcome, 30)
        eventually(waiting.running)
        shop.reviewer.unpause()
        assert waiting.result().status == "succeeded"


def test_each_person_s_pause_stands_alone(sync_shop):
    shop = sync_shop
    ana, bo = (shop.deployment.reviewer(name) for name in ("ana", "bo"))
    ana.pause(tool="email", reason="The template is wrong.")
    bo.pause(tool="email", reason="We are on a block list.")
    for _ in range(2):
        assert [(p.by, p.reason) for p in ana.unpause(tool="email")] == [
            ("bo", "We are on a block list.")
        ]
    assert "paused by bo" in shop.call("email", {"text": "a"}).message
    assert shop.deployment.admin.ask(Unpause("email", by="bo")) == []
    assert shop.call("email", {"text": "a"}).status == "succeeded"


@pytest.mark.parametrize("budget", ["", "limit = 1000"])
def test_a_budget_that_was_added_or_lowered_stops_an_approved_call(sync_shop, budget):
    table = '[budgets.refunds]\ntools = ["refund"]\nsum = "amount"\n'
    if budget:
        sync_shop.deployment.apply(table + budget)
    calls = [sync_shop.refund(200, order_id) for order_id in "12"]
    sync_shop.deployment.apply(table + "limit = 300")
    assert {sync_shop.approved(call).code for call in calls} == {"SUCCEEDED", "POLICY_CHANGED"}


def test_a_budget_adds_decimals_exactly(sync_shop):
    sync_shop.deployment.apply('[budgets.b]\ntools = ["pay"]\nsum = "amount"\nlimit = 500')

    @sync_shop.gate.tool(tier="auto")
    def pay(amount: Decimal) -> None: ...

    amounts = ["499.9", "0.1", "0.000000000000000001"]
    statuses = [sync_shop.call("pay", {"amount": amount}).status for amount in amounts]
    assert statuses == ["succeeded", "succeeded", "handed_off"]
