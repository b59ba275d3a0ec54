"""What a manager or an auditor asks afterwards: by search, of a run, and of the log."""

import csv
import io
import re

from sayso.core.dates import iso
from tests.server.inbox.conftest import words


def test_history_is_filtered_from_the_page(shop, person, clock):
    admin, billing = person("root", "admin"), shop.deployment.reviewer("billing")
    edited, today = billing.approve(shop.refund().id, {"amount": 200}).id, iso(clock())[:10]
    clock.advance("1d")
    shop.gate.tool(lambda order: "found", name="look", read_only=True)
    read, admin = shop.call("look", {"order": "88213"}).id, person("root", "admin")
    assert admin.listed("/history", q=" #88213 ") == [read, edited]
    for filter in ({"look_ups": "hide"}, {"by": "Billing "}, {"edited": "yes"}, {"until": today}):
        assert admin.listed("/history", q="88213", **filter) == [edited]
    assert admin.listed("/history", tool="Look ") == [read]
    assert f'type="text" name="since" value="{today}T00:00"' in (
        admin.get("/history", since=f"{today}T00:00").text
    )
    assert "Search the history" in admin.read("/", q="88213")
    assert "is a date or a time" in words(admin.get("/history", since="2027-02-30"))
    crossed = {"q": "88213", "since": "2027-01-03", "until": "2027-01-01"}
    refused = admin.get("/history", **crossed)
    assert (refused.status_code, "has to come before" in words(refused)) == (400, True)
    assert all(f'name="{name}" value="{text}"' in refused.text for name, text in crossed.items())
    assert admin.get("/updates", **crossed, **{"in": "history"}).is_success


def test_a_timeline_tells_the_whole_run(shop, person):
    shop.gate.tool(lambda order: f"{order} was delivered", name="look", read_only=True)
    shop.gate.tool(lambda: "Error: not a pending order", name="recall", tier="auto")
    asked = [{"role": "user", "content": "My kettle leaks."}]
    for order in "AB":
        shop.call("look", {"order": order}, context=asked)
    refund = shop.call("refund", {"order_id": "A", "amount": 340}, reasoning="It broke.")
    shop.deployment.reviewer("billing").approve(refund.id, {"amount": 200})
    result = shop.resume(refund).result
    recalled = shop.call("recall", {}, run=shop.gate.run("courier", parent=shop.run))
    assert (recalled.status, recalled.result) == ("succeeded", "Error: not a pending order")

    page = person("root", "admin").get("/run", agent="support", id="ticket")
    parts = [
        *("User My kettle leaks.", "2 look-ups: Look", "B was delivered", "Why: It broke."),
        *("Amount was 340 now 200", f"Result: {result}", "Sub-run courier of support"),
        *("Returned an error", "Result: Error: not a pending order"),
    ]
    assert re.search(".*".join(map(re.escape, parts)), words(page)), words(page)
    assert page.text.count('class="tag good"') == 1


def test_the_log_is_read_and_exported_by_day_with_or_without_arguments(shop, person, clock):
    shop.credit(1)
    clock.advance("1d")
    id, day = shop.refund().id, iso(clock())[:10]
    shop.deployment.reviewer("billing").approve(id, {"amount": 200}, reason="Not all of 88213")
    auditor = person("auditor", "auditor")
    page = auditor.read("/audit", since=day, until=day)
    row = f"{iso(clock())[:19]}Z support proposed it refund support · ticket Order id 88213"
    assert f"{row} Amount 340" in page
    assert re.search(r"edited and approved it .* Amount 200 .*Reason Not all of 88213", page)
    assert "proposed it give_credit" not in page
    assert "proposed it refund" not in auditor.read("/audit", until=day, until_time="00:00")
    for path in ("/audit", "/audit.csv", "/audit.jsonl"):
        text = auditor.get(path, since=day, arguments="hide").text
        assert ("refund" in text, bool(re.search(r"\b88213\b", text))) == (True, False)
    rows = csv.DictReader(io.StringIO(auditor.get("/audit.csv", since=day).text))
    assert {row["time"][:10] for row in rows} == {day}
    refused = auditor.get("/audit", since_time="10:00")
    assert (refused.status_code, "Give a date" in words(refused)) == (400, True)


def test_verify_shows_the_seal_and_takes_an_anchor(shop, person):
    shop.refund()
    auditor = person("auditor", "auditor")
    [seal] = re.findall(r"Seal: ([0-9a-f]{64})", words(auditor.post("/audit")))
    assert "The anchor is still in it." in words(auditor.post("/audit", anchor=f" {seal.upper()} "))
    assert "No seal has the anchor's hash" in words(auditor.post("/audit", anchor="0" * 64))
    cut_short = words(auditor.post("/audit", anchor=seal[:-1]))
    assert ("Nothing was checked" in cut_short, "does not verify" in cut_short) == (True, False)


def test_a_plan_s_edits_are_told_by_step(shop, person):
    root = shop.deployment.reviewer("support-lead")
    root.approve_plan(shop.plan(), strike=[4], edit={2: {"amount": 5}})
    admin = person("root", "admin")
    timeline = admin.read("/run", agent="support", id="ticket-88307")
    edits = r"Edited: Step 2: Amount was 10 now 5 Step 4 was .*customer 4471 now struck out"
    assert re.search(edits, timeline), timeline
    assert "Step 1" not in timeline.partition("Edited:")[2]


def test_the_log_s_rows_are_in_words(shop, person, clock):
    lead, admin = shop.deployment.reviewer("support-lead"), person("root", "admin")
    lead.approve_plan(shop.plan(), strike=[4])
    shop.gate.run("odd").propose_plan([{"name": "refnud", "arguments": {}}], wait=0)
    lead.grant("support", "give_credit", duration="1h")
    person("billing")
    admin.post("/people/person?name=billing", do="sign-out")
    page = admin.read("/audit")
    assert f"Tool give_credit Until {iso(clock() + 3600)[:19]}Z" in page
    assert "root signed someone else out Name billing" in page
    assert ("Step 4 (struck)" in page, "· odd" in page, "Spec key" in page) == (True, True, False)
