import pytest

from sayso import SaysoError

POLICY = """
[tools.refund]
queue = "payments"
route = [{ if = "args.amount > 400", queue = "finance" }]

[queues.payments]
owner = "lead"
reviewers = ["billing"]
self_approval = false
escalate = [{ after = "10m", to = ["manager"] }, { after = "20m", to = ["director"] }]

[queues.finance]
owner = "cfo"
reviewers = ["auditor", "billing"]
approvals = 2
timeout = "2h"
"""


@pytest.fixture
def shop(sync_shop):
    sync_shop.deployment.apply(POLICY)
    return sync_shop


def ids_for(shop, name):
    return [action.id for action in shop.deployment.reviewer(name).pending()]


def test_arguments_choose_the_queue_with_its_owner_and_deadline(shop):
    small, large = shop.refund(10).action, shop.refund(450).action
    assert (small.queue, small.owner, small.deadline) == ("payments", "lead", shop.clock() + 1800)
    assert (large.queue, large.owner, large.deadline) == ("finance", "cfo", shop.clock() + 7200)
    assert (ids_for(shop, "billing"), ids_for(shop, "cfo")) == ([small.id, large.id], [large.id])


def test_only_a_queues_people_decide(shop):
    outcome = shop.refund()
    for decide in ("approve", "reject", "cancel"):
        with pytest.raises(SaysoError, match=r"not a reviewer|no action"):
            getattr(shop.deployment.reviewer("cfo"), decide)(outcome.id)
    assert shop.resume(outcome).status == "pending"


def test_escalation_brings_people_in_once_each_and_ends_in_expiry(shop):
    outcome = shop.refund()
    assert ids_for(shop, "manager") == []
    shop.clock.advance("10m")
    assert (ids_for(shop, "manager"), ids_for(shop, "director")) == ([outcome.id], [])
    shop.clock.advance("10m")
    assert ids_for(shop, "manager") == ids_for(shop, "director") == [outcome.id]
    shop.clock.advance("10m")
    types = [logged.event.type for logged in shop.reviewer.card(outcome.id).events]
    assert types == ["proposed", "escalated", "escalated", "expired"]


def test_reassigning_and_extending_keep_an_action_decidable(shop):
    outcome, other = shop.refund(1), shop.refund(2)
    shop.reviewer.reassign(outcome.id, shop.deployment.reviewer("specialist").name)
    assert ids_for(shop, "specialist") == [outcome.id]
    shop.reviewer.extend(outcome.id, "1h")
    shop.clock.advance("80m")
    shop.deployment.reviewer("specialist").approve(outcome.id)
    assert (shop.resume(outcome).status, shop.resume(other).status) == ("succeeded", "expired")


def test_whoever_the_run_acts_for_cannot_approve_it(shop):
    run = shop.gate.run("parent", on_behalf_of="Lead")
    outcome = shop.refund(run=shop.gate.run("child", parent=run))
    with pytest.raises(SaysoError, match="on behalf of Lead"):
        shop.reviewer.approve(outcome.id)
    assert shop.deployment.reviewer("billing").approve(outcome.id).status == "approved"


def test_a_quorum_counts_each_person_once_and_an_edit_clears_earlier_votes(shop):
    outcome = shop.refund(450)
    cfo, auditor = shop.deployment.reviewer("cfo"), shop.deployment.reviewer("auditor")
    assert cfo.approve(outcome.id).status == "pending"
    with pytest.raises(SaysoError, match="needs someone else"):
        cfo.approve(outcome.id)
    edited = auditor.approve(outcome.id, {"amount": 420})
    assert (edited.status, [vote.name for vote in edited.votes]) == ("pending", ["auditor"])
    assert shop.resume(outcome).status == "pending"
    cfo.approve(outcome.id)
    assert (shop.resume(outcome).status, shop.effects) == ("succeeded", [("refund", "88213", 420)])


def test_one_rejection_ends_a_quorum(shop):
    outcome = shop.refund(450)
    shop.deployment.reviewer("cfo").approve(outcome.id)
    assert shop.deployment.reviewer("auditor").reject(outcome.id).status == "rejected"


def test_an_edit_cannot_slip_a_call_past_the_queue_that_its_arguments_choose(shop):
    outcome = shop.refund(10)
    with pytest.raises(SaysoError, match="for the queue 'finance'"):
        shop.reviewer.approve(outcome.id, {"amount": 450})
    moved = shop.deployment.reviewer("billing").approve(outcome.id, {"amount": 450})
    assert (moved.status, moved.queue, moved.approvals_needed) == ("pending", "finance", 2)


def test_raising_a_quorum_stops_a_call_that_one_person_approved(shop):
    outcome = shop.refund(10)
    shop.reviewer.approve(outcome.id)
    shop.deployment.apply(POLICY.replace("self_approval = false", "approvals = 2"))
    assert (shop.resume(outcome).code, shop.effects) == ("POLICY_CHANGED", [])


def test_a_sub_agent_two_levels_down_meets_the_same_policy_with_its_parents(shop):
    middle = shop.gate.run("middle", parent=shop.run)
    outcome = shop.refund(run=shop.gate.run("bottom", parent=middle.id))
    (action,) = shop.reviewer.pending()
    assert (action.id, action.queue) == (outcome.id, "payments")
    assert action.run.parents == ("ticket", "middle")


def test_an_action_is_not_reassigned_to_a_misspelt_name(shop):
    shop.deployment.apply('[people.billing]\nemail = "billing@example.com"')
    outcome = shop.refund()
    with pytest.raises(SaysoError, match="Did you mean 'billing'"):
        shop.reviewer.reassign(outcome.id, "biling")
    assert shop.reviewer.reassign(outcome.id, "billing").owner == "billing"
