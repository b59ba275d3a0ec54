"""Moving a call to another queue, and cancelling a run that waits in two."""

import pytest

from sayso import ToolError
from sayso.core.errors import Conflict, Forbidden, SaysoError, UsageError
from sayso.requests.decisions import Transfer


def policy(payments="", legal="", refund=""):
    return f"""
[queues.payments]
owner = "ana"
reviewers = ["bo"]
{payments}
[queues.legal]
owner = "cy"
reviewers = ["dee"]
{legal}
[queues.large]
owner = "finance"
[tools.refund]
queue = "payments"
{refund}
"""


@pytest.fixture
def shop(sync_shop):
    sync_shop.deployment.apply(policy())
    return sync_shop


@pytest.fixture
def person(shop):
    return shop.deployment.reviewer


def test_the_new_queue_decides_a_moved_call_and_the_old_one_no_longer_does(shop, person):
    waiting = shop.refund()
    request = Transfer(waiting.id, "legal")
    moved = person("ana").service.ask(request)
    assert (moved.queue, moved.owner) == ("legal", "cy")
    assert person("ana").service.ask(request) == moved
    assert person("ana").pending() == []
    assert [action.id for action in person("dee").pending()] == [waiting.id]
    with pytest.raises(SaysoError, match=r"not a reviewer|no action"):
        person("bo").approve(waiting.id)
    assert person("dee").approve(waiting.id, {"amount": 20}).queue == "legal"
    assert shop.resume(waiting).status == "succeeded"
    assert shop.effects == [("refund", "88213", 20)]


@pytest.mark.parametrize("strict", ["payments", "legal"])
def test_a_move_drops_neither_queue_s_approvals_or_bar(shop, person, strict):
    shop.deployment.apply(policy(**{strict: "approvals = 2\nself_approval = false"}))
    waiting, own = shop.refund(), shop.refund(run=shop.gate.run("own", on_behalf_of="cy"))
    for one in (waiting, own):
        person("ana").move(one.id, "legal")
    assert not person("cy").card(own.id).may_approve
    with pytest.raises(Forbidden, match="on behalf of cy"):
        person("cy").approve(own.id)
    assert person("cy").approve(waiting.id).status == "pending"
    person("dee").approve(waiting.id)
    assert shop.resume(waiting).status == "succeeded"


def test_a_move_clears_a_vote_with_its_note(shop, person):
    shop.deployment.apply(policy("approvals = 2"))
    id = person("ana").approve(shop.refund().id, reason="Fine by me").id
    moved = person("bo").move(id, "legal")
    assert (moved.votes, moved.reason) == ((), None)


def test_a_refused_edit_goes_back_to_its_author_whose_vote_a_move_cleared(shop, person):
    def check(amount):
        if amount == 13:
            raise ToolError("Unlucky")

    shop.gate.tool(lambda amount: "paid", name="pay", queue="payments", check=check)
    shop.deployment.apply(policy("approvals = 2"))
    waiting = shop.call("pay", {"amount": 1})
    person("ana").approve(waiting.id, {"amount": 13})
    person("bo").move(waiting.id, "legal")
    for name in ("cy", "dee"):
        person(name).approve(waiting.id)
    assert shop.resume(waiting).action.refused_edit.by == "ana"


def test_an_edit_of_a_moved_call_cannot_reach_a_third_queue(shop, person):
    shop.deployment.apply(policy(refund='route = [{ if = "args.amount > 400", queue = "large" }]'))
    id = person("ana").move(shop.refund().id, "legal").id
    with pytest.raises(UsageError, match="for the queue 'large'"):
        person("cy").approve(id, {"amount": 450})


def test_an_approver_whom_the_new_queue_drops_no_longer_counts(shop, person):
    waiting = shop.refund()
    person("ana").move(waiting.id, "legal")
    person("dee").approve(waiting.id)
    shop.deployment.apply(policy().replace('["dee"]', "[]"))
    action = shop.resume(waiting).action
    assert (action.status, action.queue) == ("pending", "legal")


def test_a_call_is_moved_back_but_not_to_a_queue_that_nothing_defines(shop, person):
    waiting = shop.refund()
    for queue, cause in {"legl": "Did you mean 'legal'", "default": "No policy defines"}.items():
        with pytest.raises(UsageError, match=cause):
            person("ana").move(waiting.id, queue)
    person("ana").move(waiting.id, "legal")
    assert person("cy").move(waiting.id, "payments").queues == ("payments",)
    person("bo").approve(waiting.id)
    assert shop.resume(waiting).status == "succeeded"


def test_a_reviewer_cancels_their_part_of_a_run_and_is_told_of_the_rest(shop, person):
    mine, theirs = shop.refund(1), shop.refund(2)
    person("ana").move(theirs.id, "legal")
    with pytest.raises(Conflict, match=r"You cancelled 1 open action\. The run goes on"):
        person("ana").cancel_run("support", "ticket")
    assert [shop.action(one.id).status for one in (mine, theirs)] == ["cancelled", "pending"]
    with pytest.raises(Forbidden, match="nothing open that ana may decide"):
        person("ana").cancel_run("support", "ticket")
    assert [action.id for action in person("cy").cancel_run("support", "ticket")] == [theirs.id]
