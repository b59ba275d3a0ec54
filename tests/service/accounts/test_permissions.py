"""A yes counts only from someone who could still give it when the call starts."""

import pytest

from sayso.core.errors import Forbidden, NotFound, SaysoError
from sayso.core.principal import Role
from sayso.requests.accounts import AddAccount, ChangeAccount, RemoveAccount
from sayso.requests.decisions import Reassign


def queue(reviewers='["ana", "bo"]', more="", owner="boss"):
    return f'[queues.default]\nowner = "{owner}"\nreviewers = {reviewers}\n{more}\n'


def remove(deployment, name):
    if deployment.server is None:
        deployment.admin.ask(AddAccount(name))
    assert deployment.admin.ask(RemoveAccount(name))


LOSSES = {
    "removed": lambda deployment, more: remove(deployment, "ana"),
    "dropped": lambda deployment, more: deployment.apply(queue('["bo"]', more)),
    "barred": lambda deployment, more: deployment.apply(
        queue(more=f"{more}\nself_approval = false")
    ),
}


@pytest.fixture(params=LOSSES)
def ana_loses_her_say(request, sync_shop):
    sync_shop.run = sync_shop.gate.run("ticket", on_behalf_of="ana")
    return lambda more="": LOSSES[request.param](sync_shop.deployment, more)


def test_an_approval_that_no_longer_counts_goes_back_to_pending(sync_shop, ana_loses_her_say):
    shop, person = sync_shop, sync_shop.deployment.reviewer
    shop.deployment.apply(queue())
    waiting = shop.refund()
    person("ana").approve(waiting.id)
    ana_loses_her_say()
    action = shop.resume(waiting).action
    assert (action.status, action.rule_code, action.votes) == ("pending", "approval_lost", ())
    assert action.rule == "ana approved it, but may no longer approve this call."
    assert shop.effects == []
    with pytest.raises((Forbidden, NotFound)):
        person("ana").approve(waiting.id)
    person("bo").approve(waiting.id)
    assert shop.resume(waiting).status == "succeeded"


@pytest.mark.parametrize("before_the_second_vote", [True, False])
def test_only_the_lost_vote_has_to_be_replaced(
    sync_shop, ana_loses_her_say, before_the_second_vote
):
    shop, person = sync_shop, sync_shop.deployment.reviewer
    shop.deployment.apply(queue(more="approvals = 2"))
    waiting = shop.refund()
    person("ana").approve(waiting.id)
    if before_the_second_vote:
        ana_loses_her_say("approvals = 2")
    person("bo").approve(waiting.id)
    if not before_the_second_vote:
        ana_loses_her_say("approvals = 2")
    action = shop.resume(waiting).action
    assert (action.status, [vote.name for vote in action.votes]) == ("pending", ["bo"])
    person("boss").approve(waiting.id)
    assert shop.resume(waiting).status == "succeeded"


@pytest.mark.parametrize("given", ["plan", "grant"])
def test_a_yes_in_advance_ends_with_its_giver_s_say(sync_shop, ana_loses_her_say, given):
    shop, ana = sync_shop, sync_shop.deployment.reviewer("ana")
    shop.deployment.apply(queue())
    steps = [{"name": "refund", "arguments": {"order_id": id, "amount": 340}} for id in "12"]
    if given == "plan":
        ana.approve(shop.run.propose_plan(steps, wait=0).id)
    else:
        ana.grant("support", "refund", duration="1h")
    assert shop.refund(order_id="1").status == "succeeded"
    ana_loses_her_say()
    assert shop.refund(order_id="2").status == "pending"


@pytest.mark.parametrize("change", [{"queues": ("other",)}, {"role": Role.AUDITOR}])
def test_an_account_that_was_narrowed_loses_its_approvals(sync_shop, change):
    if sync_shop.deployment.server is None:
        sync_shop.deployment.admin.ask(AddAccount("lead"))
    waiting = sync_shop.refund()
    sync_shop.reviewer.approve(waiting.id)
    sync_shop.deployment.admin.ask(ChangeAccount("lead", **change))
    assert sync_shop.resume(waiting).status == "pending"
    with pytest.raises(SaysoError, match=r"not a reviewer|no action|token"):
        sync_shop.reviewer.approve(waiting.id)


@pytest.mark.parametrize("more", ["", 'on_call = { schedule = "P1" }'])
def test_nobody_keeps_their_say_by_reassigning_a_call_to_themselves(sync_shop, more, monkeypatch):
    monkeypatch.setenv("PAGERDUTY_TOKEN", "unused")
    shop, ana = sync_shop, sync_shop.deployment.reviewer("ana")
    shop.deployment.apply(queue())
    waiting = shop.refund()
    ana.reassign(waiting.id, "ana")
    ana.approve(waiting.id)
    shop.deployment.apply(queue('["bo"]', more))
    assert shop.resume(waiting).status == "pending"


def test_a_removed_person_cannot_pick_an_approver(sync_shop):
    waiting, ana = sync_shop.refund(), sync_shop.deployment.reviewer("ana")
    remove(sync_shop.deployment, "ana")
    with pytest.raises(SaysoError, match=r"was removed|token"):
        ana.reassign(waiting.id, "friend")


def test_a_lost_approval_is_not_made_good_by_a_rule_that_relaxes(sync_shop):
    sync_shop.deployment.apply(queue())
    waiting = sync_shop.refund()
    sync_shop.deployment.reviewer("ana").approve(waiting.id)
    sync_shop.deployment.apply(queue('["bo"]', '[tools.refund]\ntier = "auto"'))
    assert sync_shop.resume(waiting).status == "pending"


def test_a_route_that_fails_after_the_approval_asks_again_and_drops_the_assignee(sync_shop):
    shop, person = sync_shop, sync_shop.deployment.reviewer
    queues = queue('["ana", "both"]') + '[queues.eu]\nowner = "both"\n[tools.refund]\n'
    shop.deployment.apply(queues + 'queue = "eu"')
    waiting = shop.refund()
    guest = person("guest")
    person("both").reassign(waiting.id, "guest")
    guest.approve(waiting.id)
    shop.deployment.apply(queues + "route = [{ if = \"args.region == 'eu'\", queue = 'eu' }]")
    action = shop.resume(waiting).action
    assert (action.status, action.queues, action.assignees) == ("pending", ("default", "eu"), ())
    person("both").approve(waiting.id)
    assert shop.resume(waiting).status == "succeeded"


def test_an_owner_or_an_escalation_that_the_policy_dropped_no_longer_counts(sync_shop):
    shop, person = sync_shop, sync_shop.deployment.reviewer
    shop.deployment.apply(queue(more='escalate = [{ after = "1m", to = ["cy"] }]'))
    calls = {name: shop.refund(order_id=name) for name in ("boss", "cy", "dee")}
    person("ana").reassign(calls["dee"].id, person("dee").name)
    shop.clock.advance("2m")
    for name, waiting in calls.items():
        person(name).approve(waiting.id)
    shop.deployment.apply(queue(owner="new-boss"))
    statuses = {name: shop.resume(waiting).status for name, waiting in calls.items()}
    assert statuses == {"boss": "pending", "cy": "pending", "dee": "succeeded"}


def test_a_barred_requester_cannot_pick_their_approver(sync_shop):
    sync_shop.deployment.apply(queue(more="self_approval = false"))
    waiting = sync_shop.refund(run=sync_shop.gate.run("own", on_behalf_of="ana"))
    with pytest.raises(Forbidden, match="on behalf of ana"):
        sync_shop.deployment.reviewer("ana").reassign(waiting.id, "friend")
    cy = sync_shop.deployment.reviewer("cy")
    assert sync_shop.deployment.reviewer("bo").reassign(waiting.id, cy.name).owner == "cy"


def test_one_of_two_approvers_cannot_pick_the_other(sync_shop):
    shop, person = sync_shop, sync_shop.deployment.reviewer
    shop.deployment.apply(queue(more="approvals = 2"))
    waiting, ana, bo, friend = shop.refund(), person("ana"), person("bo"), person("friend")
    with pytest.raises(Forbidden, match="needs 2 approvals, so only an admin"):
        ana.reassign(waiting.id, friend.name)
    ana.approve(waiting.id)
    assert ana.reassign(waiting.id, bo.name).owner == "bo"
    shop.deployment.admin.ask(Reassign(waiting.id, friend.name))
    friend.approve(waiting.id)
    assert shop.resume(waiting).status == "succeeded"


def test_a_hand_off_takes_one_person_and_so_goes_to_anyone(sync_shop):
    shop, person = sync_shop, sync_shop.deployment.reviewer
    shop.deployment.apply(queue(more="approvals = 2"))
    question = shop.gate.run().ask("Which parcel?")
    assert person("ana").reassign(question.id, person("friend").name).owner == "friend"


def test_nobody_gains_access_when_a_route_fails(sync_shop):
    shop, person = sync_shop, sync_shop.deployment.reviewer
    shop.deployment.apply(
        queue('["ana", "both"]')
        + '[queues.eu]\nowner = "eu-lead"\nreviewers = ["both"]\n'
        + "[tools.refund]\nroute = [{ if = \"args.region == 'eu'\", queue = 'eu' }]"
    )
    person("ana").grant("support", "refund", duration="1h")
    waiting = shop.refund()
    assert (waiting.status, waiting.action.queues) == ("pending", ("default", "eu"))
    assert person("eu-lead").pending() == []
    with pytest.raises(SaysoError, match=r"not a reviewer|no action"):
        person("eu-lead").approve(waiting.id)
    with pytest.raises(Forbidden, match="may belong to the queue 'eu'"):
        person("ana").approve(waiting.id)
    person("both").approve(waiting.id)
    assert shop.resume(waiting).status == "succeeded"
