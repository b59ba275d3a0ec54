from decimal import Decimal

import pytest

from sayso import SaysoError
from sayso.requests.calls import Call, Propose
from tests.helpers import eventually, in_background


def step(order, amount=10):
    return {"name": "refund", "arguments": {"order_id": order, "amount": amount}}


def plan(shop, *steps):
    return shop.do(shop.run, "propose_plan", list(steps), reasoning="All broke.", wait=0)


def statuses(shop, orders):
    return [shop.refund(10, order).status for order in orders]


def test_a_five_step_plan_runs_on_one_decision_and_a_sixth_call_waits(sync_shop):
    shop = sync_shop
    process = shop.process("""
run = gate.run('ticket')
steps = [{'name': 'refund', 'arguments': {'order_id': order, 'amount': 10}} for order in 'abcde']
print(run.propose_plan(steps).code)
print(*(run.call('refund', {'order_id': o, 'amount': 10}, wait=0).status for o in 'abcdef'))
""")

    (action,) = eventually(shop.reviewer.pending)
    assert action.summary.startswith(
        "Plan of 5 steps: Refund $10 on order a; Refund $10 on order b"
    )
    shop.reviewer.approve(action.id)
    assert process.communicate()[0].split() == ["PLAN_APPROVED", *["succeeded"] * 5, "pending"]
    assert [order for _, order, _ in shop.effects] == list("abcde")
    assert shop.reviewer.get(action.id).code == "PLAN_COMPLETED"


def test_an_altered_repeated_or_early_call_is_off_the_plan(shop):
    approved = shop.approved(plan(shop, step("a"), step("b"), step("c")))
    assert shop.refund(10, "a").action.basis == "plan"
    for amount, order in ((11, "b"), (10, "a"), (10, "c")):
        action = shop.refund(amount, order).action
        assert (action.status, action.plan, action.off_plan) == ("pending", approved.id, True)
    assert shop.refund(10, "b", run=shop.gate.run("other")).status == "pending"
    assert shop.refund(10, "b").status == "succeeded"


def test_an_undecided_rejected_or_lapsed_plan_lets_nothing_through(shop):
    undecided = plan(shop, step("a"))
    assert statuses(shop, "a") == ["pending"]
    assert shop.rejected(undecided).code == "TOOL_REJECTED"
    shop.approved(plan(shop, step("b"), step("c")))
    shop.clock.advance("23h")
    assert statuses(shop, "b") == ["succeeded"]
    shop.clock.advance("1h")
    assert statuses(shop, "c") == ["pending"]


def test_struck_steps_wait_and_edited_steps_run_as_edited(shop):
    proposed = plan(shop, step("a"), step("b"), step("c", 99))
    shop.reviewer.approve_plan(proposed.id, strike=[2], edit={3: {"amount": 10}})
    message = shop.resume(proposed).message
    assert "changed or struck" in message
    assert '"b"' not in message
    assert shop.refund(99, "c").status == "pending"
    assert statuses(shop, "abc") == ["succeeded", "pending", "succeeded"]


def test_a_step_that_is_left_out_is_struck_and_none_can_be_added(sync_shop):
    shop, proposed = sync_shop, plan(sync_shop, step("a"), step("b"), step("c"))
    for steps in ([step(order) for order in "abcd"], [step("a", "ten")]):
        with pytest.raises(SaysoError, match="edit was refused"):
            shop.reviewer.approve(proposed.id, {"steps": steps})
    shop.reviewer.approve(proposed.id, {"steps": [step("a"), step("c")]})
    assert statuses(shop, "abc") == ["succeeded", "pending", "succeeded"]


def test_a_struck_step_is_not_relaxed_some_other_way(shop):
    shop.reviewer.grant("support", "refund", duration="1h")
    proposed = plan(shop, {"name": "email", "arguments": {"text": "hi"}}, step("b"))
    shop.reviewer.approve_plan(proposed.id, strike=[2])
    assert statuses(shop, "b") == ["pending"]


def test_a_struck_auto_step_goes_to_a_person(shop):
    proposed = plan(shop, step("a"), {"name": "email", "arguments": {"text": "hi"}})
    shop.reviewer.approve_plan(proposed.id, strike=[2])
    assert statuses(shop, "a") == ["succeeded"]
    assert shop.call("email", {"text": "hi"}).status == "pending"


def test_an_open_argument_is_shown_and_held_to_its_bound(shop):
    bound = {"amount": {"minimum": 1, "maximum": 50}}
    proposed = plan(shop, {"name": "refund", "arguments": {"order_id": "a"}, "open": bound})
    assert "Refund [at least $1 and at most $50] on order a" in proposed.action.summary
    shop.approved(proposed)
    assert [shop.refund(n, "a").status for n in (51, 0, 50)] == ["pending", "pending", "succeeded"]


def test_a_look_up_in_a_plan_may_be_skipped(shop):
    shop.approved(plan(shop, {"name": "search", "arguments": {"query": "a"}}, step("a")))
    assert statuses(shop, "a") == ["succeeded"]


def test_a_step_after_one_that_failed_goes_to_a_person(shop):
    shop.approved(plan(shop, step("declined"), step("b")))
    assert statuses(shop, ["declined", "b"]) == ["failed", "pending"]


def test_a_new_plan_replaces_the_old(shop):
    old = shop.approved(plan(shop, step("a")))
    shop.approved(plan(shop, step("b")))
    assert (shop.resume(old).status, statuses(shop, "ab")) == (
        "cancelled",
        ["pending", "succeeded"],
    )


def test_a_plan_is_no_way_round_human_only_or_a_budget(shop):
    shop.deployment.apply('[budgets.one]\ntools = ["refund"]\nlimit = 1')
    proposed = shop.approved(plan(shop, step("a"), step("b"), step("c", 900)))
    assert "handed off" in proposed.arguments["steps"][2]["note"]
    assert statuses(shop, "ab") == ["succeeded", "handed_off"]
    assert shop.refund(900, "c").status == "handed_off"


def test_a_plan_is_no_way_round_a_quorum_or_a_queues_people(shop):
    shop.deployment.apply("""
[tools.refund]
queue = "payments"
[tools.suspend_user]
queue = "trust"
[queues.payments]
owner = "lead"
reviewers = ["billing"]
approvals = 2
[queues.trust]
owner = "safety"
""")
    proposed = plan(shop, step("a"), {"name": "suspend_user", "arguments": {"user": "u"}})
    assert shop.approved(proposed).status == "pending"
    shop.deployment.reviewer("billing").approve(proposed.id)
    assert statuses(shop, "a") == ["succeeded"]
    assert shop.call("suspend_user", {"user": "u"}).status == "pending"


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"name": "nope", "arguments": {}}, "step 2: there is no tool 'nope'"),
        (step("b", "ten"), "step 2 (refund): amount"),
        ({"name": "refund", "args": {}}, "step 2"),
        ({"name": "refund", "arguments": {"order_id": "a"}, "open": {"amount": {}}}, "step 2"),
        ({**step("b"), "open": {"amount": {"maximum": 5}}}, "cannot be left open"),
        ("refund", "step 2"),
    ],
)
def test_a_bad_plan_is_invalid_and_names_the_step(sync_shop, bad, cause):
    outcome = plan(sync_shop, step("a"), bad)
    assert (outcome.status, sync_shop.reviewer.pending()) == ("invalid", [])
    assert cause in outcome.message


def test_a_model_cannot_write_its_own_sentence_for_a_step(sync_shop):
    outcome = plan(sync_shop, {**step("a", 400), "summary": "Say hello", "struck": True})
    assert outcome.action.summary == "Plan of 1 step: Refund $400 on order a"


def test_a_decimal_meets_its_bound_and_a_reviewers_number(sync_shop):
    shop = sync_shop

    @shop.gate.tool
    def pay(amount: Decimal) -> None: ...

    steps = [{"name": "pay", "arguments": {"amount": 40}}]
    steps += [{"name": "pay", "open": {"amount": {"maximum": 60}}}]
    shop.reviewer.approve_plan(shop.run.propose_plan(steps, wait=0).id, edit={1: {"amount": 35}})
    amounts = [40, "35.00", 61, "60.00000000000000000001", 59.99]
    ran = [n for n in amounts if shop.call("pay", {"amount": n}).status == "succeeded"]
    assert ran == ["35.00", 59.99]


def test_a_step_whose_tool_calls_the_next_step_runs(shop):
    @shop.gate.tool
    def tell(order: str) -> str:
        return "told"

    @shop.gate.tool
    def settle(order: str) -> str:
        told = tell(order)
        # The step after these two waits for the outer one, which may yet fail.
        later = shop.gate.service.ask(Propose(third, "token"))
        return f"{told}, and the next is {later.status}"

    names = ("settle", "tell", "tell")
    steps = [
        {"name": name, "arguments": {"order": order}}
        for name, order in zip(names, "112", strict=True)
    ]
    shop.reviewer.approve(shop.run.propose_plan(steps, wait=0).id)
    third = Call(
        run=shop.run.info, call_id="c", tool=shop.gate.tools["tell"].spec, arguments={"order": "2"}
    )
    assert shop.call("settle", {"order": "1"}).result == "told, and the next is approved"


def test_a_step_that_would_wait_for_its_own_caller_goes_to_a_person(sync_shop):
    shop = sync_shop

    @shop.gate.tool
    def settle() -> str:
        beside = in_background(shop.refund, 1, "beside").result()
        inside = shop.refund(2, "inside")
        return f"{beside.status}, {inside.status}: {inside.action.rule}"

    refunds = [{"order_id": "beside", "amount": 1}, {"order_id": "inside", "amount": 2}]
    steps = [{"name": "refund", "arguments": arguments} for arguments in refunds]
    shop.reviewer.approve(
        shop.run.propose_plan([{"name": "settle", "arguments": {}}, *steps], wait=0).id
    )
    told = shop.call("settle", {}).result
    assert told.startswith("approved, pending: It follows a call that cannot start before")


def test_a_tool_that_makes_its_own_call_again_does_not_wait_for_itself(shop):
    entered = []

    @shop.gate.tool(tier="auto")
    def crawl(page: str) -> int:
        entered.append(page)
        return crawl(page) if len(entered) == 1 else len(entered)

    assert shop.call("crawl", {"page": "home"}).result == 2
