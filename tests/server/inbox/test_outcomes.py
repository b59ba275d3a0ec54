"""After a decision, the pages say what came of it."""

from sayso import Risk, Staged
from tests.server.inbox.conftest import words


def test_a_plans_card_and_row_say_what_became_of_its_steps(shop, lead):
    steps = [
        {"name": "refund", "arguments": {"order_id": o, "amount": 5}} for o in ("1", "declined")
    ]
    plan = shop.run.propose_plan(steps, wait=0).id
    lead.decide(plan, "approve")
    calls = [shop.refund(5, order, run=shop.run).id for order in ("1", "declined")]
    card = lead.get(f"/actions/{plan}")
    assert "Refund $5 on order 1 Done" in words(card)
    assert "Refund $5 on order declined Failed" in words(card)
    assert "Partly done" in lead.read("/history")
    assert "support-lead approved it as a step of a plan." in lead.read(f"/actions/{calls[0]}")


def test_a_blocked_promotion_reaches_its_approver_with_the_cause(shop, lead, person):
    live = {"price": 1}
    shop.gate.tool(name="reprice", shadow=lambda: Staged(before=dict(live)))(lambda: None)
    id = shop.call("reprice", {}, run="sale").id
    live["price"] = 2
    assert "Approved to go live: Reprice" in words(lead.decide(id, "approve"))
    shop.gate.worker().drain()
    banner = "Blocked after you approved it: Reprice"
    assert banner in lead.read("/updates")
    assert banner not in person("billing").read("/")
    run = lead.read("/run", agent="support", id="sale")
    assert "Its target has changed since the preview." in run
    shop.clock.advance("15m")
    assert banner not in lead.read("/")


def test_a_batch_counts_apart_what_needs_another_approver(shop, lead):
    undoable = Risk("medium", reversible=True)
    shop.gate.tool(name="hold", risk=undoable, queue="treasury")(lambda n: None)
    held = [f"{shop.call('hold', {'n': n}).id}:1" for n in range(3)]
    assert "0 of 2 approvals" in lead.read("/batch", pick=held[0][:-2])
    said = words(lead.post("/batch", verb="approve", pick=held[:2]))
    assert "Your approval is in for 2, still waiting for another approver." in said
    assert "in a batch" not in said
    picks = [*held[1:], f"{shop.credit(1)}:1"]
    said = words(lead.post("/batch", verb="approve", pick=picks, nonce="again", reason="Fine."))
    assert "Approved 1 of 3 Your approval is in for 1" in said
    assert "You wrote: Fine." in said


def test_a_promotion_that_needs_two_approvers_is_not_offered_twice(shop, lead):
    shop.gate.tool(name="move", shadow=lambda: "moved", queue="treasury")(lambda: None)
    id = shop.call("move", {}, run="sale").id
    assert "Promote the staged call" in lead.read("/run", agent="support", id="sale")
    said = words(lead.post("/run/promote?agent=support&id=sale", pick=id))
    assert "It has 1 of 2 approvals." in said
    assert "Promote the staged call" not in said
