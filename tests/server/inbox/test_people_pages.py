"""The pages offer the names that exist, refuse others, and say what each form did."""

import re
from datetime import UTC, datetime

from sayso.requests.policies import ApplyPolicy
from tests.server.inbox.conftest import words


def offered(reply, id):
    options = re.search(rf'<datalist id="{id}">(.*?)</datalist>', reply.text)[1]
    return re.findall(r'value="([^"]*)"', options)


def test_extend_reassign_and_move_each_say_once_what_they_did(shop, lead, person):
    id = shop.refund().id
    person("audit", "auditor")
    assert offered(lead.get(f"/actions/{id}"), "deciders") == ["billing", "finance"]
    assert "The deadline was extended by 1h." in words(lead.decide(id, "extend", by="1h"))
    assert "The deadline was" not in lead.read(f"/actions/{id}")
    refused = lead.decide(id, "reassign", to="biling")
    assert "Did you mean 'billing'" in words(refused)
    assert 'value="biling"' in refused.text
    assert "billing now owns it." in words(lead.decide(id, "reassign", to="billing"))
    assert "Moved to the queue treasury" in words(lead.decide(id, "move", queue="treasury"))


def test_whoever_moves_a_call_out_of_their_sight_goes_on_in_their_inbox(shop, person):
    id, finance = shop.refund().id, person("finance")
    shop.deployment.reviewer("billing").move(id, "treasury")
    reply = finance.decide(id, "move", queue="payments", revision=2)
    assert (reply.status_code, finance.listed()) == (200, [])
    assert "Moved to the queue payments" in words(reply)


def test_cancelling_a_run_that_also_waits_elsewhere_says_what_is_left(shop, person):
    theirs, mine = (shop.refund(amount).id for amount in (1, 2))
    shop.deployment.reviewer("billing").move(mine, "treasury")
    run = shop.action(mine).run.id
    reply = person("finance").post(f"/run/cancel?agent=support&id={run}")
    assert reply.status_code == 200
    assert "You cancelled 1 open action. The run goes on" in words(reply)
    assert [shop.action(id).status for id in (mine, theirs)] == ["cancelled", "pending"]


def test_a_pause_says_that_a_tool_is_paused_only_if_it_is(shop, lead):
    shop.refund()
    assert offered(lead.get("/brakes"), "tools") == ["refund"]
    refused = lead.post("/pause", tool="Refund", reason="A bug")
    assert "Did you mean 'refund'" in words(refused)
    assert {'value="Refund"', 'value="A bug"'} <= set(re.findall(r'value="[^"]*"', refused.text))
    said = words(lead.post("/pause", tool="refnd"))
    assert "This pause stops nothing yet" in said
    assert "is paused" not in said


def test_a_grant_that_cannot_work_approves_nothing_and_a_void_one_is_marked(shop, lead):
    first, second = shop.refund(1).id, shop.refund(2).id
    refused = lead.decide(first, "allow", span="run", condition="args.amont < 5")
    assert "Did you mean 'amount'" in words(refused)
    assert shop.action(first).status == "pending"
    lead.decide(first, "allow", span="run")
    assert "No effect" not in lead.read("/brakes")
    lead.decide(second, "reject")
    assert "No effect now. A person has rejected" in lead.read("/brakes")
    (grant,) = shop.reviewer.brakes().grants
    assert "The grant is revoked" in words(lead.post(f"/grants/{grant.id}/revoke"))


def test_a_failed_test_is_not_all_well(server, person, services):
    server.service.ask(ApplyPolicy(services.policy("mail")))
    admin = person("ops", "admin")
    services.mail.refuse["lead@example.com"] = "450 Later"
    for said in (words(admin.post("/notifications")), admin.read("/notifications")):
        assert "Failing" in said
        assert "All is well" not in said
    services.mail.refuse.clear()
    assert "Failing" not in words(admin.post("/notifications"))


def test_people_keeps_a_refused_form_and_lists_whom_the_policy_names(person):
    admin = person("ops", "admin")
    assert offered(admin.get("/people"), "uninvited") == ["billing", "finance", "support-lead"]
    form = {"name": "ana", "role": "reviewer", "queues": "treasury", "other_queues": "paymnets"}
    refused = admin.post("/people", **form)
    assert "Did you mean 'payments'" in words(refused)
    assert 'value="treasury" checked' in refused.text
    assert 'value="paymnets"' in refused.text


def test_removing_and_revoking_say_what_they_did(server, person):
    admin, token = person("ops", "admin"), server.token("reviewer", "billing").split("_")[1]
    assert f"{token} of billing is revoked" in words(admin.post(f"/tokens/{token}/revoke"))
    said = words(admin.post("/people/person?name=billing", do="remove"))
    assert "billing is removed." in said
    assert "the policy still has them own treasury" in said


def test_the_tokens_page_gives_nobody_an_account(person):
    admin = person("ops", "admin")
    for role in ("admin", "reviewer"):
        assert "Did you mean 'ops'" in words(admin.post("/tokens", name="opps", role=role))
    assert "opps" not in admin.read("/people")


def test_a_token_for_a_mistyped_agent_comes_with_a_warning(shop, person):
    shop.refund()
    admin = person("ops", "admin")
    for name, warned in [("suport", True), ("support", False), ("warehouse", False)]:
        said = words(admin.post("/tokens", name=name, role="agent"))
        assert f"The new token of {name}" in said
        assert ("Did you mean 'support'" in said) == warned


def test_a_reviewer_names_their_stand_in_and_comes_back(shop, lead, person):
    id, cover = shop.refund().id, person("cover")
    today = datetime.fromtimestamp(shop.clock(), UTC).date().isoformat()
    assert "in the future" in words(
        lead.post("/account/away", stand_in="cover", last_day="2001-01-01")
    )
    said = words(lead.post("/account/away", stand_in="Cover", last_day=today))
    assert "cover now stands in for support-lead." in said
    assert cover.listed() == [id]
    assert "cover stands in for support-lead until" in cover.read("/account")
    lead.post("/account/away", do="back")
    assert cover.listed() == []
