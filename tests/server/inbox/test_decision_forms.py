"""What the forms do."""

import pytest

from sayso.requests.policies import ApplyPolicy
from tests.server.inbox.conftest import words
from tests.server.inbox.samples import POLICY


def status(shop, id):
    return shop.gate.get(id).status


def test_a_decision_leads_to_the_most_urgent_card_and_may_be_sent_twice(shop, lead):
    lead.decide(shop.wire(), "approve")
    first, second = shop.credit(1), shop.credit(2)
    urgent = shop.call("book_courier", {"order_id": "9"}).id
    for opened, following in (
        ("", urgent),
        (f"{urgent}.1", second),
        (f"{urgent}.1 {second}.1", urgent),
    ):
        reply = lead.decide(first, "approve", opened=opened)
        assert reply.url.path == f"/desk/actions/{following}"
        assert "Approved: Give customer 1" in words(reply)


def test_a_quorum_counts_each_person_once_and_binds_to_the_revision(shop, lead, person):
    id, finance = shop.wire(), person("finance")
    assert "Your approval is in" in words(lead.decide(id, "approve"))
    assert "needs someone else" in words(lead.decide(id, "approve", nonce="again"))
    assert "support-lead approved it. It needs 1 more." in finance.read(f"/actions/{id}")
    finance.edit(id, {"f.1": "9000"})
    for stale in (lead.decide(id, "approve", nonce="late"), lead.edit(id, {"f.1": "1"})):
        assert stale.status_code == 409
        assert "finance" in stale.text.partition('role="alert"')[2][:200]
        assert "9,000" in words(stale)
    assert status(shop, id) == "pending"
    lead.decide(id, "approve", revision=2, nonce="read")
    assert status(shop, id) == "approved"


def test_nobody_approves_a_run_that_acts_on_their_behalf(shop, lead):
    id = shop.refund(run=shop.gate.run("mine", on_behalf_of="support-lead")).id
    assert "someone else has to approve it" in lead.read(f"/actions/{id}")
    assert lead.decide(id, "approve").status_code == 403


@pytest.mark.parametrize(
    ("amount", "cause"),
    [("5000", "amount > 500"), ("abc", "'abc' is not a number"), ("", "Amount: '' is not")],
)
def test_a_refused_edit_names_the_cause_and_keeps_what_was_typed(shop, lead, amount, cause):
    reply = lead.edit(id := shop.refund().id, {"f.1": amount, "reason": "My note"})
    assert 400 <= reply.status_code < 500
    assert cause in words(reply).partition("Note to the agent")[2]
    assert f'name="f.1" value="{amount}"' in reply.text
    assert ">My note</textarea>" in reply.text
    assert status(shop, id) == "pending"


def test_an_edit_is_approved_only_as_its_differences_were_shown(shop, lead):
    id = shop.refund().id
    shown = lead.decide(id, "edit", **{"f.1": "200"}).text
    reviewed = shown.partition('name="reviewed" value="')[2][:64]
    assert "now 20" in words(lead.decide(id, "edit", reviewed=reviewed, **{"f.1": "20"}))
    assert status(shop, id) == "pending"


def test_nested_arguments_are_edited_field_by_field(shop, lead):
    id = shop.shipment()
    fields = {"f.0.0-remove": "on", "f.0.1.1": "5", "f.0.2.0": "LID-1", "f.0.2.1": "1"}
    lead.edit(id, {**fields, "f.1.2": "3", "f.2": "0"})
    assert shop.gate.resume(id).arguments == {
        "lines": [{"sku": "FILTER-6", "quantity": 5}, {"sku": "LID-1", "quantity": 1}],
        "address": {"street": "12 Mill Lane", "city": "Leeds", "floor": 3},
        "express": True,
    }


def test_a_plan_is_struck_and_edited_and_other_calls_are_off_it(shop, lead):
    id, run = shop.plan(), "ticket-88307"
    card = lead.read(f"/actions/{id}")
    assert "Amount Not known yet: at most 90" in card
    assert "It will be handed off" in card
    lead.edit(id, {"o1.0.0": "50", "s2.1": "5", "strike-3": "on"})
    assert "Your refund Struck" in lead.read(f"/actions/{id}")
    off = shop.refund(70, "88307", run=run).id
    assert "not the next step of the approved plan" in lead.read(f"/actions/{off}")
    shop.refund(45, "88307", run=run)
    shop.call("give_credit", {"customer": "customer 4471", "amount": 5}, run=run)
    assert shop.effects == [("refund", "88307", 45), ("credit", "customer 4471", 5)]


def test_staged_calls_show_their_effect_and_are_promoted_together(shop, lead):
    ids = shop.staged()
    timeline = lead.read("/run", agent="support", id="spring-sale")
    assert "-Items can be returned within 14 days. +Items can be returned within 30" in timeline
    assert "Before GRIND-1 Burr grinder 129 After GRIND-1 Burr grinder 99" in timeline
    assert shop.effects == []
    lead.post("/run/promote?agent=support&id=spring-sale", pick=ids)
    for id in ids:
        shop.gate.resume(id)
    assert shop.effects == [("page", "returns.md"), ("price", "GRIND-1", 99)]


def test_a_run_is_cancelled_with_its_sub_runs(shop, lead):
    ids = [shop.refund().id, shop.refund(run=shop.gate.run("sub", parent="ticket")).id]
    other = shop.credit(1)
    lead.post("/run/cancel?agent=support&id=ticket", reason="The customer left.")
    assert [status(shop, id) for id in (*ids, other)] == ["cancelled", "cancelled", "pending"]


def test_questions_are_answered(shop, lead):
    choice, free = shop.question(), shop.question(())
    assert lead.decide(choice, "complete", option=2).status_code in (400, 422)
    lead.decide(choice, "complete", option=1)
    lead.decide(free, "complete", result="Half\r\noff")
    assert [shop.gate.get(id).result for id in (choice, free)] == ["Refund it", "Half\noff"]


@pytest.mark.parametrize(("happened", "ends"), [("yes", "succeeded"), ("no", "failed")])
def test_an_unknown_is_resolved(shop, lead, happened, ends):
    id = shop.call("book_courier", {"order_id": "1"}).id
    assert "must be yes or no" in words(lead.decide(id, "resolve"))
    lead.decide(id, "resolve", happened=happened, finding="I rang the depot.")
    assert status(shop, id) == ends
    assert "I rang the depot." in lead.read(f"/actions/{id}")


def test_a_batch_takes_only_reversible_calls_and_reports_those_it_missed(shop, lead):
    first, second, refund = shop.credit(1), shop.credit(2), shop.refund().id
    assert f'value="{refund}"' not in lead.get("/").text.partition("<article")[0]
    reply = lead.post("/batch", verb="approve", pick=[f"{first}:1", f"{refund}:1"])
    assert "cannot be undone" in words(reply)
    assert status(shop, first) == status(shop, refund) == "pending"
    shop.deployment.reviewer("billing").approve(second)
    reply = words(lead.post("/batch", verb="reject", pick=[f"{first}:1", f"{second}:1"]))
    assert "Rejected 1 of 2" in reply
    assert "billing already decided it" in reply
    assert status(shop, first) == "rejected"


def test_a_grant_is_given_with_an_approval_listed_and_revoked(shop, lead):
    id = shop.refund().id
    assert lead.decide(id, "allow", span="run", condition="args.amount <").is_client_error
    assert status(shop, id) == "pending"
    lead.decide(id, "allow", span="run", condition="args.amount < 50")
    later = [shop.refund(10).id, shop.refund(60).id, shop.refund(10, run="other").id]
    assert [status(shop, id) for id in later] == ["succeeded", "pending", "pending"]
    assert "Allowed by support-lead" in lead.read("/brakes")
    lead.post(f"/grants/{shop.deployment.reviewer('billing').brakes().grants[0].id}/revoke")
    assert status(shop, shop.refund(11).id) == "pending"


def test_a_shell_is_granted_by_the_commands_that_its_card_marks(shop, lead):
    shop.deployment.apply('[tools.shell]\nauto_if = "is_routine(args.text)"')
    gate = shop.deployment.gate("coder")

    @gate.tool
    def shell(text: str):
        """It runs nothing."""

    def call(text):
        return gate.run("one", metadata={"cwd": "/project"}).call("shell", {"text": text}, wait=0)

    id = call("ls '<b>' && npm test").id
    assert "Passes ls '<b>' Asks npm test" in lead.read(f"/actions/{id}")
    assert 'name="commands" value="npm test *"' in lead.get(f"/actions/{id}").text
    assert "Name the commands" in words(lead.decide(id, "allow", span="run", commands=" "))
    lead.decide(id, "allow", span="run", commands="npm test *, make lint")
    later = ("npm test -- -u && make lint", "npm test && rm -rf x")
    assert [call(text).status for text in later] == ["succeeded", "pending"]
    assert "make lint with shell by coder" in lead.read("/brakes")
    assert "npm test shell of coder 1 0 0" in lead.read("/stats")


def test_a_reviewer_who_was_beaten_to_it_grants_nothing(shop, lead):
    shop.deployment.reviewer("billing").reject(id := shop.refund().id)
    assert "billing already rejected it" in words(lead.decide(id, "allow", span="1h"))
    assert shop.deployment.reviewer("billing").brakes().grants == []


def test_a_pause_shows_on_every_page_until_it_ends(shop, lead):
    empty = lead.post("/pause", tool="", agent=" ", reason="Incident")
    assert (empty.status_code, 'value="Incident"' in empty.text) == (400, True)
    assert "is paused by" not in lead.read("/")
    lead.post("/pause", everything="", reason="Incident")
    assert "Everything is paused by support-lead: Incident" in lead.read("/history")
    assert status(shop, shop.credit(1)) == "blocked"
    lead.post("/unpause")
    assert "is paused by" not in lead.read("/")
    assert status(shop, shop.credit(2)) == "pending"


def test_an_action_is_reassigned_extended_and_cancelled(shop, lead, person):
    id = shop.refund().id
    warehouse = person("warehouse")
    assert "1h 30m left" in words(lead.decide(id, "extend", by="1h"))
    assert "owner warehouse" in words(lead.decide(id, "reassign", to="warehouse"))
    warehouse.decide(id, "cancel", why="A duplicate.")
    assert status(shop, id) == "cancelled"


def test_the_rejection_limit_is_lifted(shop, lead):
    for amount in (1, 2):
        lead.decide(shop.refund(amount).id, "reject")
    blocked = shop.refund(3).id
    assert "Lift the limit" in lead.read(f"/actions/{blocked}")
    lead.decide(blocked, "lift")
    assert status(shop, shop.refund(4).id) == "pending"


@pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)
def test_a_call_that_ran_by_itself_is_checked_afterwards(server, shop, lead):
    server.service.ask(
        ApplyPolicy(POLICY + '[tools.give_credit]\ntier = "auto"\nspot_check = 1.0\n')
    )
    id = shop.credit(1)
    assert lead.listed("/spot-checks") == [id]
    assert "It was wrong" in lead.read(f"/actions/{id}")
    lead.decide(id, "spot-check", ok="no", reason="Not owed.")
    assert lead.listed("/spot-checks") == []
    assert "found it wrong. Not owed." in lead.read(f"/actions/{id}")
    assert '<span class="tag bad">Found wrong</span>' in lead.get("/history").text


@pytest.mark.parametrize("form", [{"revision": ""}, {"revision": "\u0661"}, {"nonce": ""}])
def test_a_decision_that_names_no_revision_is_refused(shop, lead, form):
    assert lead.decide(id := shop.refund().id, "approve", **form).is_client_error
    assert status(shop, id) == "pending"
