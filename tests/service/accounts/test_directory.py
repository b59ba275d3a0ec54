"""Accounts and [people] are one directory, with groups and stand-ins."""

import pytest

from sayso.core.errors import Conflict, Forbidden, NotFound, SaysoError, UsageError
from sayso.core.principal import Role
from sayso.requests.accounts import (
    AddAccount,
    ChangeAccount,
    CheckReviewers,
    ListNames,
    ListPeople,
    RemoveAccount,
    SetAway,
)
from sayso.requests.policies import ApplyPolicy
from sayso.requests.tokens import CreateToken
from tests.service.accounts.test_permissions import queue
from tests.shop import Shop


def waiting_for(deployment, name):
    return [action.id for action in deployment.reviewer(name).pending()]


def invite(deployment, *names, **details):
    for name in names:
        deployment.admin.ask(AddAccount(name, **details))


def away(deployment, name, stand_in, seconds=600):
    request = SetAway(stand_in, deployment.clock() + seconds)
    return deployment.reviewer(name).service.ask(request)


def test_a_group_s_members_come_from_accounts_and_from_the_policy(sync_shop):
    shop, deployment = sync_shop, sync_shop.deployment
    invite(deployment, "boss", "cy")
    deployment.apply(queue('["group:finance"]', '[people.bo]\ngroups = ["finance"]'))
    invite(deployment, "ana", groups=("finance",))
    id = (waiting := shop.refund()).id
    assert [waiting_for(deployment, name) for name in ("ana", "bo", "cy")] == [[id], [id], []]
    deployment.reviewer("ana").approve(id)
    deployment.admin.ask(ChangeAccount("ana", groups=()))
    assert shop.resume(waiting).status == "pending"
    deployment.reviewer("bo").approve(id)
    assert shop.resume(waiting).status == "succeeded"


def test_an_escalation_to_a_group_brings_in_its_members(sync_shop):
    deployment = sync_shop.deployment
    deployment.apply(queue(more='escalate = [{ after = "1m", to = ["group:night"] }]'))
    invite(deployment, "cy", groups=("night",))
    id = sync_shop.refund().id
    assert waiting_for(deployment, "cy") == []
    deployment.clock.advance("2m")
    assert waiting_for(deployment, "cy") == [id]


def test_an_agent_s_policy_cannot_add_to_a_group_of_the_operator_s_queue(sync_shop):
    deployment = sync_shop.deployment
    deployment.apply(queue('["group:finance"]'))
    deployment.admin.ask(ApplyPolicy('[people.eve]\ngroups = ["finance"]', agent="support"))
    sync_shop.refund()
    assert waiting_for(deployment, "eve") == []


def test_a_name_that_differs_by_case_is_the_same_person_with_one_vote(sync_shop):
    deployment, policy = sync_shop.deployment, queue(more="approvals = 2")
    invite(deployment, "Ana")
    assert not any("'ana'" in line for line in deployment.admin.ask(CheckReviewers(policy)))
    deployment.apply(policy)
    id = sync_shop.refund().id
    deployment.reviewer("Ana").approve(id)
    with pytest.raises(SaysoError, match=r"already|token"):
        deployment.reviewer("ana").approve(id)


@pytest.mark.parametrize("listed", ["", "[people.boss]"])
def test_no_change_to_the_accounts_stops_a_start_with_the_same_file(deployment, listed):
    policy = queue('["billing", "support-lead"]', listed)
    invite(deployment, "boss", "billing", "billing2", "support-lead")
    deployment.admin.ask(ApplyPolicy(policy, at_start=True))
    for name in ("billing", "support-lead"):
        deployment.admin.ask(RemoveAccount(name))
    invite(deployment, "suport-lead")
    assert "'billing', whose account was removed" in deployment.admin.ask(CheckReviewers(policy))[0]
    deployment.admin.ask(ApplyPolicy(policy, at_start=True))


def test_an_invitation_that_misses_the_policy_s_name_warns_and_stops_no_start(deployment):
    deployment.apply(policy := queue('["support-lead"]'))
    invite(deployment, "boss", "suport-lead")
    (warning,) = deployment.admin.ask(CheckReviewers(policy))
    assert "Did you mean 'suport-lead'" in warning
    listed = {one.name: one.warnings for one in deployment.admin.ask(ListPeople())}
    assert "Did you mean 'support-lead'" in listed["suport-lead"][0]
    assert listed["boss"] == []


def test_a_stand_in_decides_until_the_absence_ends(sync_shop):
    shop, deployment = sync_shop, sync_shop.deployment
    deployment.apply(queue())
    invite(deployment, "cy", queues=("shipping",))
    invite(deployment, "dee")
    first, second = shop.refund(1), shop.refund(2)
    away(deployment, "ana", "cy")
    away(deployment, "cy", "dee")
    assert waiting_for(deployment, "cy") == waiting_for(deployment, "dee") == [first.id, second.id]
    with pytest.raises(UsageError, match="relies on dee"):
        away(deployment, "dee", "ana")
    for one in (first, second):
        deployment.reviewer("cy").approve(one.id)
    assert shop.resume(first).status == "succeeded"
    deployment.clock.advance(601)
    assert shop.resume(second).status == "pending"
    assert waiting_for(deployment, "cy") == []


def test_a_stand_in_gains_nothing_that_the_absent_person_lacks(sync_shop):
    shop, deployment = sync_shop, sync_shop.deployment
    deployment.apply(queue(more="self_approval = false"))
    invite(deployment, "ana", "cy", "dee")
    invite(deployment, "root", role=Role.ADMIN)
    own = shop.refund(run=shop.gate.run("own", on_behalf_of="ana")).id
    away(deployment, "ana", "cy")
    away(deployment, "root", "dee")
    assert waiting_for(deployment, "dee") == []
    with pytest.raises(Forbidden, match="on behalf of ana"):
        deployment.reviewer("cy").approve(own)
    deployment.admin.ask(RemoveAccount("ana"))
    invite(deployment, "ana")
    assert waiting_for(deployment, "cy") == []


def test_only_an_admin_names_another_s_stand_in(served):
    invite(served, "ana", "cy")
    request = SetAway("cy", served.clock() + 60, "ana")
    with pytest.raises(Forbidden, match="Only an admin"):
        served.reviewer("cy").service.ask(request)
    assert served.admin.ask(request).stand_in == "cy"


def test_a_call_goes_only_to_someone_who_can_decide_it(sync_shop):
    deployment, id = sync_shop.deployment, sync_shop.refund().id
    invite(deployment, "billing", email="billing@example.com")
    invite(deployment, "gone")
    invite(deployment, "audit", role=Role.AUDITOR)
    deployment.admin.ask(RemoveAccount("gone"))
    for name, cause in {
        "biling": "Did you mean 'billing'",
        "stranger@example.com": "Neither the policy nor an account",
        "audit": "is an auditor",
        "gone": "was removed",
    }.items():
        with pytest.raises(UsageError, match=cause):
            sync_shop.reviewer.reassign(id, name)
    for name in ("BILLING", "billing@example.com"):
        assert sync_shop.reviewer.reassign(id, name).owner == "billing"
    assert set(sync_shop.reviewer.service.ask(ListNames("deciders"))) - {"lead"} == {"billing"}


def test_a_misspelt_queue_or_group_is_refused_and_a_new_one_is_reported(deployment):
    deployment.apply('[queues.payments]\nowner = "boss"\nreviewers = ["group:finance"]')
    with pytest.raises(UsageError, match="Did you mean 'payments'"):
        invite(deployment, "ana", queues=("paymnets",))
    with pytest.raises(UsageError, match="Did you mean 'finance'"):
        invite(deployment, "ana", groups=("Finanse",))
    invite(deployment, "ana", queues=("payments", "legal"))
    ana, _ = deployment.admin.ask(ListPeople())
    assert ana.warnings == ["No policy defines the queue 'legal', and no call has come to it."]


def test_two_people_cannot_share_a_slack_id(on_sqlite):
    on_sqlite.apply('[people.bo]\nslack = "UBO"')
    with pytest.raises(Conflict, match="bo has the Slack id"):
        invite(on_sqlite, "ana", slack="UBO")


def test_a_token_for_a_mistyped_person_makes_no_admin(deployment):
    invite(deployment, "ops", role=Role.ADMIN)
    with pytest.raises(NotFound, match="Did you mean 'ops'"):
        deployment.admin.ask(CreateToken("osp", Role.ADMIN))
    with pytest.raises(NotFound, match="has no account"):
        deployment.admin.ask(CreateToken("someone", Role.ADMIN))
    assert [one.name for one in deployment.admin.ask(ListPeople())] == ["ops"]
    assert "had no account" in deployment.admin.ask(CreateToken("bo", Role.REVIEWER)).warning


def test_the_requester_cannot_pass_on_a_place_that_they_hold_for_another(sync_shop):
    shop, deployment = sync_shop, sync_shop.deployment
    deployment.apply(queue(more="self_approval = false"))
    invite(deployment, "ana", "cy", "dee")
    own = shop.refund(run=shop.gate.run("own", on_behalf_of="cy")).id
    away(deployment, "ana", "cy")
    away(deployment, "cy", "dee")
    with pytest.raises(Forbidden, match="on behalf of cy"):
        deployment.reviewer("dee").approve(own)
    away(deployment, "ana", "dee")
    assert deployment.reviewer("dee").approve(own).status == "approved"


def test_one_place_gives_one_vote(sync_shop):
    shop, deployment, person = sync_shop, sync_shop.deployment, sync_shop.deployment.reviewer
    deployment.apply(queue(more="approvals = 2"))
    invite(deployment, "ana", "bo", "cy", "dee")
    away(deployment, "ana", "cy")
    away(deployment, "cy", "dee")
    pairs = [("ana", "cy"), ("cy", "ana"), ("cy", "dee")]
    for amount, (first, second) in enumerate(pairs, 1):
        waiting = shop.refund(amount, run=f"run-{amount}")
        person(first).approve(waiting.id)
        with pytest.raises(Conflict, match="in the same place"):
            person(second).approve(waiting.id)
    away(deployment, "bo", "dee")
    assert person("dee").approve(waiting.id).status == "approved"
    person("bo").service.ask(SetAway())
    action = shop.resume(waiting).action
    assert (action.status, [vote.name for vote in action.votes]) == ("pending", ["cy"])


def test_a_vote_stands_when_the_account_spells_the_name_otherwise(on_sqlite):
    on_sqlite.apply(queue(more="approvals = 2"))
    invite(on_sqlite, "Ana")
    on_sqlite.admin.ask(ChangeAccount("Ana", queues=("default",)))
    id = Shop(on_sqlite).refund().id
    on_sqlite.reviewer("ana").approve(id)
    assert on_sqlite.reviewer("bo").approve(id).status == "approved"
