"""What pages show, and to whom."""

import csv
import io
import json

import pytest

from sayso.requests.audit import Erase, Purge
from sayso.requests.policies import ApplyPolicy
from sayso.service.audit import erasure
from tests.server.inbox.conftest import words
from tests.server.inbox.samples import CHAT, POLICY

HOSTILE = '<img src=x onerror="alert(1)">\x1b[2J\u202egnp.exe\u200b{{ 7 * 7 }}'


def every_page(ids, runs=()):
    paths = ["/", "/history", "/in-progress", "/spot-checks", "/brakes", "/notifications"]
    paths += ["/audit", "/audit.csv", "/audit.jsonl"]
    for id in ids:
        paths += [f"/actions/{id}", f"/actions/{id}/edit", f"/updates?card={id}"]
    return paths + [f"/run?agent=support&id={run}" for run in runs]


class TestOnEachStore:
    @pytest.fixture
    def url(self, store_url):
        return store_url

    def test_every_kind_of_action_has_its_pages_in_every_state(self, shop, person, clock):
        ids, admin = shop.one_of_each(), person("admin", "admin")
        for _ in ("waiting", "expired"):
            for path in every_page(ids.values(), ["spring-sale", "ticket"]):
                assert admin.get(path).status_code == 200, path
            clock.advance("2d")
        assert "Nobody decided in time" in admin.read(f"/actions/{ids['refund']}")


def test_purged_actions_still_have_their_pages(server, shop, person, clock):
    ids, admin = shop.one_of_each(), person("admin", "admin")
    admin.edit(ids["plan"], {"strike-2": "on"})
    clock.advance("2d")
    admin.read("/")
    clock.advance("2d")
    server.service.ask(Purge(60))
    for path in every_page(ids.values(), ["spring-sale"]):
        assert admin.get(path).status_code == 200, path
    assert "have been purged" in admin.read(f"/actions/{ids['refund']}")


def test_erased_actions_still_have_their_pages(server, shop, person, monkeypatch):
    monkeypatch.setattr(erasure, "_DISCARD_PATIENCE", 0)
    ids, admin = shop.one_of_each(), person("admin", "admin")
    for run_id in {shop.action(id).run.id for id in ids.values()}:
        server.service.ask(Erase(run_id=run_id))
    aliases = {shop.action(id).run.id for id in ids.values()}
    for path in every_page(ids.values(), aliases):
        assert admin.get(path).status_code == 200, path
        assert "88213" not in admin.read(path), path


def test_a_card_leads_with_the_sentence_and_shows_no_json(shop, lead):
    shop.call("get_order", {"order_id": "88213"})
    id = shop.refund(reasoning="It arrived cracked.", context=CHAT).id
    card = lead.read(f"/actions/{id}").partition("owner support-lead")[2]
    in_order = [
        "Refund $340 on order 88213",
        "cracked tank",
        "Order id 88213 total 340 status delivered",
        "Amount 340 Why late",
        "It arrived cracked.",
        "Why it needs a person",
        "Other calls of this run Get order: order id 88213",
    ]
    assert sorted(in_order, key=card.index) == in_order
    assert "{" not in card


def test_a_card_quotes_the_answer_with_its_question(shop, lead):
    id = shop.call("run_command", {"command": "ls"}, context=CHAT).id
    card = lead.read(f"/actions/{id}")
    assert "Run command : command ls" in card
    assert "or a refund? The user answered: A refund, please." in card


def test_a_long_conversation_is_all_within_reach(shop, lead):
    id = shop.refund(context=[{"role": "user", "content": f"line {n}."} for n in range(200)]).id
    assert "Show the 120 before these" in lead.read(f"/actions/{id}")
    assert "line 0." in lead.read(f"/actions/{id}", whole=1)


def test_a_card_names_earlier_rejections_twins_and_parents(shop, lead):
    run = shop.gate.run("inner", parent=shop.gate.run("middle", parent="outer"))
    shop.deployment.reviewer("billing").reject(shop.refund(400, run=run).id, "Too much.")
    twin, id = (shop.refund(run=run, turn="t", call_id=call).id for call in "ab")
    card = lead.read(f"/actions/{id}")
    assert "billing rejected a call of this tool earlier: Refund $400" in card
    assert "Too much." in card
    assert "an identical call" in card
    assert "an identical call" in lead.read(f"/actions/{twin}")
    assert "Sub-run of outer \u203a middle" in card


def test_the_list_is_by_urgency_and_can_be_searched_filtered_and_paged(shop, lead, clock):
    wire, refund = shop.wire(), shop.refund().id
    clock.advance(1)
    credits = [shop.credit(number) for number in range(50)]
    assert lead.listed() == [refund, *credits[:49]]
    assert lead.listed(q="packaging") == lead.listed(queue="treasury") == [wire]
    assert lead.listed(tool="refund", agent="support", sort="risk") == [refund]
    cursor = lead.get("/").text.split('href="/desk/?cursor=')[1].split('"')[0]
    assert lead.listed(cursor=cursor) == [credits[49], wire]
    shop.deployment.reviewer("billing").reject(refund)
    assert lead.listed("/history", status="rejected") == [refund]
    assert "Nothing matches" in lead.read("/", q="88213 refund")


def test_a_reviewer_sees_nothing_of_another_queue(shop, person):
    refund, credit, outsider = shop.refund().id, shop.credit(1), person("warehouse")
    assert outsider.listed() == outsider.listed("/history") == [credit]
    for path in (f"/actions/{refund}", f"/actions/{refund}/edit", f"/batch?pick={refund}"):
        assert outsider.get(path).status_code == 404
    for path in (
        f"/updates?card={refund}",
        f"/?done={refund}",
        "/run?agent=support&id=ticket",
    ):
        assert "Refund" not in outsider.get(path).text


def test_an_auditor_is_offered_no_decision(shop, person):
    ids, auditor = shop.one_of_each(), person("auditor", "auditor")
    for id in ids.values():
        assert auditor.get(f"/actions/{id}").text.count('method="post"') == 1  # to sign out


def test_an_approval_that_nothing_picked_up_is_plain_to_see(shop, lead, clock):
    lead.decide(id := shop.refund().id, "approve")
    assert "picked up" not in lead.read("/")
    clock.advance("1m")
    assert "1 approved call has not been picked up" in lead.read("/")
    assert lead.listed("/in-progress") == [id]
    assert "It needs a worker of support" in lead.read(f"/actions/{id}")
    shop.gate.resume(id)
    assert "picked up" not in lead.read("/")


def test_an_approval_that_a_pause_holds_is_blamed_on_no_worker(shop, lead, clock):
    id = shop.refund().id
    shop.reviewer.pause(tool="refund")
    lead.decide(id, "approve")
    assert "It has not started yet." in lead.read(f"/actions/{id}")
    clock.advance("1m")
    assert "picked up" not in lead.read("/")
    assert lead.read("/brakes").count("refund is paused") == 1


def test_a_reviewer_is_led_to_every_page_that_is_for_everyone(lead):
    places = lead.get("/").text.partition('id="places"')[2].partition("</nav>")[0]
    for path in ("in-progress", "history", "brakes", "stats", "notifications", "account"):
        assert f'href="/desk/{path}"' in places


def test_an_escalation_shows_and_lets_its_people_in(shop, person, clock):
    id, finance = shop.refund().id, person("finance")
    assert finance.listed() == []
    clock.advance("16m")
    card = finance.read(f"/actions/{id}")
    assert "Escalated" in card
    assert "sayso escalated it to finance" in card


def test_silent_queues_and_stopped_delivery_are_flagged(server, shop, lead):
    assert "3 queues notify nobody" in lead.read("/")
    channel = (
        '[channels.ops]\nkind = "webhook"\nurl = "%s/hook"\nsecret_env = "INBOX_TEST_SECRET"\n'
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INBOX_TEST_SECRET", "whsec_" + "a" * 32)
        policy = POLICY.replace("approvals = 2", 'notify = ["ops"]') + channel % server.url
        server.service.ask(ApplyPolicy(policy))
    assert "Nothing is delivering" in lead.read("/")
    assert "ops webhook" in lead.read("/notifications")


def test_text_stays_text_and_hidden_characters_are_spelled_out(shop, person):
    run = shop.gate.run(
        "<b>run", link="javascript:alert(1)", metadata={HOSTILE: [{HOSTILE: HOSTILE}]}
    )
    said = [{"role": role, "content": HOSTILE} for role in ("user", "tool", HOSTILE, "assistant")]
    mail = {"to": [HOSTILE], "subject": HOSTILE, "body": HOSTILE}
    schema = {"properties": {HOSTILE: {"description": HOSTILE}}}
    shop.gate.tool(lambda **given: None, name="odd", description=HOSTILE, schema=schema)
    ids = [
        shop.call("send_email", mail, run=run, reasoning=HOSTILE, context=said).id,
        shop.call("write_page", {"path": HOSTILE, "text": HOSTILE}, run=run).id,
        shop.call("send_email", {HOSTILE: HOSTILE}, run=run).id,
        shop.call("run_command", {"command": HOSTILE}, run=run).id,
        shop.call("odd", {HOSTILE: [HOSTILE, {HOSTILE: 1}]}, run=run).id,
        run.ask(HOSTILE, [HOSTILE], wait=0).id,
        run.propose_plan([{"name": "send_email", "arguments": mail}], wait=0).id,
    ]
    shop.deployment.reviewer("billing").reject(ids[3], HOSTILE)
    shop.deployment.reviewer("billing").pause(tool="ship", reason=HOSTILE)
    admin = person("admin", "admin")
    for path in every_page(ids, ["<b>run"]):
        if not path.startswith("/audit."):
            html = admin.get(path).text
            for raw in ("<img src=x", "<b>run", "\x1b", "\u202e", "\u200b", 'href="javascript'):
                assert raw not in html, path
    shown = '<img src=x onerror="alert(1)">⟨U+001B⟩[2J⟨U+202E⟩gnp.exe⟨U+200B⟩{{ 7 * 7 }}'
    assert f"Body {shown}" in admin.read(f"/actions/{ids[0]}")


def test_a_secret_is_on_no_page_and_in_no_export_and_the_tool_gets_it(shop, lead, person):
    id, admin = shop.wire(), person("admin", "admin")
    for path in every_page([id], ["invoice-512"]):
        assert "pin-73914" not in admin.get(path).text, path
    lead.edit(id, {"f.1": "12000", "f.2": "mine"})
    admin.decide(id, "approve", revision=2)
    shop.gate.resume(id)
    assert shop.effects == [("wire", "the packaging supplier", 12000, "pin-73914")]


def test_the_log_is_exported_whole_with_no_formula(shop, person):
    id, auditor = shop.credit(1), person("auditor", "auditor")
    shop.deployment.reviewer("=cmd|calc").reject(id, "=1+1")
    rows = list(csv.DictReader(io.StringIO(auditor.get("/audit.csv").text)))
    lines = [json.loads(line) for line in auditor.get("/audit.jsonl").text.splitlines()]
    assert [row["hash"] for row in rows] == [line["hash"] for line in lines]
    assert (rows[-1]["actor"], lines[-1]["event"]["actor"]) == ("'=cmd|calc", "=cmd|calc")
    assert json.loads(rows[-1]["details"])["reason"] == "=1+1"
    assert "The log is whole." in words(auditor.post("/audit"))


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("/?status=lost", "'lost' is not a status"),
        ("/?sort=size", "'size' is not a way to sort"),
        ("/?cursor=zz", "cursor did not come from this list"),
        ("/?queue=%00", "printable"),
        ("/?q=" + "a" * 201, "up to 200 characters"),
        ("/updates?in=bin", "'bin' is not a list"),
        ("/actions/act_1", "There is no action"),
        ("/run?id=1", "`agent` and its `id`"),
        ("/run?agent=a&id=%00", "no calls"),
        ("/batch", "Select 1 to 200"),
        ("/audit?before=-1", "whole number"),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(person, path, cause):
    reply = person("admin", "admin").get(path)
    assert 400 <= reply.status_code < 500
    assert cause in words(reply)
