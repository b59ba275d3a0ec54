"""What people and the model are told of a plan agrees with what became of its steps."""

import pytest

from sayso.cards.contents import contents
from sayso.cards.status_words import standing
from sayso.service.actions.cards import for_channel
from tests.service.plans.test_plans import plan, statuses, step
from tests.shop import Shop

TWO = '[queues.default]\nowner = "lead"\nreviewers = ["*"]\napprovals = 2'


@pytest.fixture
def quick(on_sqlite):
    return Shop(on_sqlite)


def stands(shop, id):
    return standing(shop.action(id), shop.clock())


def warned(shop, outcome):
    found = shop.reviewer.card(outcome.id).warnings
    return [one.text for one in found if one.code == "OBJECTED_STEP"]


def test_a_half_run_plan_says_which_steps_ran(sync_shop):
    shop = sync_shop
    approved = shop.approved(plan(shop, *map(step, "abc")))
    first = shop.refund(10, "a")
    assert stands(shop, first.id).sentence == "lead approved it as a step of a plan. It ran."
    assert stands(shop, approved.id).word == "Under way"
    told = shop.resume(approved).message
    assert "Step 1: done." in told
    assert ('"a"' in told, '"b"' in told) == (False, True)
    shop.refund(10, "b")
    shop.clock.advance("1d")
    progress = "Steps 1 and 2: done. Step 3: not called."
    said = f"lead approved it. The approval has lapsed. {progress}"
    assert stands(shop, approved.id) == ("Partly done", "warning", said)
    assert progress in shop.resume(approved).message
    assert "did not run" not in shop.resume(approved).message
    steps = contents(shop.reviewer.card(approved.id))["Steps"]
    outcomes = [item.text for item in steps if item.label == "Outcome"]
    assert outcomes == [
        "Done",
        "Done",
        "Not called",
    ]


@pytest.mark.parametrize(
    ("orders", "word", "progress"),
    [
        (["a", "b", "c"], "Done", "Steps 1 to 3: done."),
        (["a", "declined"], "Partly done", "Step 1: done. Step 2: failed."),
        (["timeout"], "Failed", "Step 1: failed, and may have taken effect."),
        (["declined", "b"], "Held up", "Step 1: failed. Step 2: waiting for a person."),
    ],
)
def test_a_plan_is_done_only_if_every_step_is(quick, orders, word, progress):
    approved = quick.approved(plan(quick, *map(step, orders)))
    statuses(quick, orders)
    assert stands(quick, approved.id).word == word
    assert stands(quick, approved.id).sentence.endswith(progress)


def test_a_plan_is_not_done_if_a_step_returned_an_error(quick):
    quick.gate.tool(name="pay")(lambda: "Error: no funds")
    approved = quick.approved(plan(quick, {"name": "pay"}))
    quick.call("pay", {})
    assert stands(quick, approved.id)[:2] == ("Returned an error", "warning")


def test_a_plan_follows_a_step_that_ends_after_it(sync_shop):
    shop = sync_shop
    approved = shop.approved(plan(shop, step("a"), step("b", 900)))
    shop.refund(10, "a")
    shop.reviewer.reject(shop.refund(900, "b").id)
    assert stands(shop, approved.id)[:2] == ("Partly done", "bad")


def test_a_replaced_plan_tells_the_model_what_has_run(quick):
    old = quick.approved(plan(quick, step("a"), step("b")))
    quick.refund(10, "a")
    quick.approved(plan(quick, step("c")))
    assert "Step 1: done. Step 2: not called." in quick.resume(old).message
    assert stands(quick, old.id).word == "Partly done"


def test_the_model_reads_every_approvers_note(sync_shop):
    shop = sync_shop
    shop.deployment.apply(TWO)
    proposed = plan(shop, step("a"), step("b"))
    shop.reviewer.approve_plan(proposed.id, strike=[2], reason="b was paid before.")
    shop.deployment.reviewer("billing").approve(proposed.id, reason="Say sorry.")
    assert shop.resume(proposed).message.endswith("note: b was paid before.\nSay sorry.")


def test_the_note_on_an_edited_call_outlasts_the_second_approval(quick):
    quick.deployment.apply(TWO)
    proposed = quick.refund(40)
    quick.reviewer.approve(proposed.id, {"amount": 30}, reason="Less postage.")
    quick.deployment.reviewer("billing").approve(proposed.id)
    assert "Reason: Less postage." in quick.resume(proposed).message


@pytest.mark.parametrize(
    ("edit", "now"),
    [
        ({"open": {"amount": {"maximum": 500}}}, "Not known yet: at most 500"),
        ({"arguments": {"order_id": "a", "amount": 70}, "open": {}}, "70"),
    ],
)
def test_a_second_approver_sees_a_changed_bound(quick, edit, now):
    quick.deployment.apply(TWO)
    asked = {"name": "refund", "arguments": {"order_id": "a"}, "open": {"amount": {"maximum": 50}}}
    proposed = plan(quick, asked)
    quick.reviewer.approve(proposed.id, {"steps": [asked | edit]})
    items = contents(quick.deployment.reviewer("billing").card(proposed.id))["Steps"]
    assert [item[:2] for item in items[1:]] == [
        ("Order id", "a"),
        ("Amount (edited)", f"- Not known yet: at most 50\n+ {now}"),
    ]


def test_an_edited_step_still_says_that_another_queue_decides_it(quick):
    quick.deployment.apply('[tools.suspend_user]\nqueue = "trust"\n[queues.trust]\nowner = "x"')
    proposed = plan(quick, step("a"), {"name": "suspend_user", "arguments": {"user": "u"}})
    edited = quick.reviewer.approve_plan(proposed.id, edit={2: {"user": "v"}})
    assert "'trust'" in edited.arguments["steps"][1]["note"]


def test_a_step_that_was_objected_to_says_so_when_it_comes_back(sync_shop):
    shop = sync_shop
    proposed = plan(shop, *map(step, "abc"))
    shop.reviewer.approve_plan(proposed.id, strike=[2], edit={3: {"amount": 5}})
    struck = "was struck from a plan, as step 2 (decided by lead): Refund $10 on order b"
    changed = "was changed in a plan, as step 3 (decided by lead), to: Refund $5 on order c"
    assert warned(shop, shop.refund(10, "b")) == [f"This call {struck}"]
    assert warned(shop, shop.refund(10, "c")) == [f"This call {changed}"]
    assert warned(shop, shop.refund(9.99, "b"))[0] == f"A call of this tool {struck}"
    again = plan(shop, step("b"), step("d"))
    assert warned(shop, again) == [f"Step 1 {struck}"]
    shop.rejected(again, "No.")
    assert warned(shop, shop.refund(10, "d")) == [
        "This call was step 2 of a rejected plan (decided by lead): Refund $10 on order d “No.”"
    ]


def test_a_reviewer_of_another_queue_learns_only_that_it_was_struck(quick):
    quick.deployment.apply("""
[tools.suspend_user]
queue = "trust"
[queues.default]
owner = "lead"
[queues.trust]
owner = "safety"
""")
    proposed = plan(quick, step("a"), {"name": "suspend_user", "arguments": {"user": "u"}})
    quick.reviewer.approve_plan(proposed.id, strike=[2], reason="Private.")
    action = quick.call("suspend_user", {"user": "u"}).action
    card = for_channel(quick.deployment.admin.scratch(), action, "trust")
    assert (card.warnings[-1].text, card.warnings[-1].action) == (
        "This call was struck from a plan, as step 2.",
        None,
    )
