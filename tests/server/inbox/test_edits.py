"""An edit runs as typed, or stays in the form with the cause."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from html import unescape
from typing import Literal

import pytest
from playwright.sync_api import expect
from pydantic import BaseModel, Field, field_validator

from sayso import ToolError
from sayso.requests.accounts import EndSessions
from tests.browser import PHONE, violations
from tests.server.inbox.conftest import words
from tests.server.inbox.test_browser import button, heading

ORDER = {"items": [{"sku": "A", "qty": 1}, {"sku": "B", "qty": 2}], "day": "2027-02-01"}
ON_EACH_STORE = pytest.mark.parametrize("url", ["sqlite", "postgres"], indirect=True)


class Item(BaseModel):
    sku: str
    qty: int = Field(ge=1)
    gift_note: str | None = None
    tags: list[str] = Field(default_factory=list)
    wrapped: bool = False

    @field_validator("sku")
    @classmethod
    def known(cls, sku):
        if sku == "GONE":
            raise ValueError("we no longer sell it")
        return sku.upper()


def in_stock(items):
    if any(item.qty == 50 for item in items):
        raise ToolError("Only 9 are in stock.")


@pytest.fixture
def ordered(shop):
    """What the tool `order` was called with."""
    got = []

    @shop.gate.tool(check=in_stock, human_only_if=lambda day: day.year > 2030)
    def order(items: list[Item], day: date, speed: Literal["slow", "fast"] = "slow"):
        got.append(([(item.sku, item.qty) for item in items], str(day)))

    return got


def marked(reply):
    """The keys of the controls that are marked as wrong."""
    return re.findall(r'aria-invalid="true" name="([^"]+)"', reply.text)


def held(reply, key):
    found = re.search(rf'name="{key}"[^>]*?(?: value="(.*?)"|>\n?(.*?)</textarea>)', reply.text)
    return unescape(found[1] or found[2] or "")


def start_of(reply):
    return {"start": held(reply, "start"), "revision": held(reply, "revision")}


def test_a_new_item_with_its_optional_fields_blank_runs(shop, lead, ordered):
    id = shop.call("order", ORDER).id
    blank = {"f.0.2.2": "", "f.0.2.3": "", "f.0.2.4": "0"}
    lead.edit(id, {"f.0.2.0": "C\r\n", "f.0.2.1": "3", **blank})
    assert shop.gate.resume(id, wait=0).action.notes == ()
    assert ordered == [([("A", 1), ("B", 2), ("C", 3)], "2027-02-01")]


@pytest.mark.parametrize(
    ("typed", "keys", "cause"),
    [
        ({"f.1": "2027-02-30"}, ["f.1"], "Day: '2027-02-30' is not a date"),
        ({"f.0.0-remove": "on", "f.0.1.1": "0"}, ["f.0.1.1"], "Qty: the value is less than"),
        ({"f.0.2.0": "C"}, ["f.0.2.1"], "Qty: this needs a value"),
        ({"f.0.0.1": "x", "f.1": "soon"}, ["f.0.0.1", "f.1"], "Qty: 'x' is not a number"),
    ],
)
def test_a_fault_marks_its_field_before_anything_is_approved(
    shop, lead, ordered, typed, keys, cause
):
    reply = lead.decide(shop.call("order", ORDER).id, "edit", **typed)
    assert (marked(reply), cause in words(reply)) == (keys, True), words(reply)
    assert "items." not in words(reply)
    assert 'name="reviewed"' not in reply.text
    assert all(held(reply, key) == text for key, text in typed.items() if "remove" not in key)


@ON_EACH_STORE
def test_an_edit_that_only_the_agent_can_refuse_comes_back(shop, lead, ordered):
    for key, text, keys, cause in (
        ("f.0.1.0", "GONE", ["f.0.1.0"], "we no longer sell it"),
        ("f.0.1.0", "b2", ["f.0.1.0"], "Sku: the tool would use another value"),
        ("f.0.1.1", "50", [], "Only 9 are in stock"),
        ("f.1", "2031-01-01", [], "human_only_if"),
    ):
        id = shop.call("order", ORDER, run=text).id
        lead.edit(id, {key: text, "f.0.0.1": "7", "reason": "My note"})
        # However often the agent comes back, the call that nobody approved does not run.
        assert [shop.gate.resume(id, wait=0).status for _ in range(2)] == ["pending"] * 2
        assert lead.decide(id, "approve", nonce="stale").status_code == 409
        assert ordered == []
        assert "Your edit was refused, and nothing ran" in lead.read("/")

        form = lead.get(f"/actions/{id}/edit")
        assert cause in words(form).partition("Your edit was refused by the tool")[2]
        assert [held(form, name) for name in (key, "f.0.0.1", "reason")] == [text, "7", "My note"]
        assert marked(form) == keys
        original = held(lead.get(f"/actions/{id}/edit", afresh=1), key)
        lead.edit(id, {key: original, "nonce": "mended", **start_of(form)})
        assert shop.gate.resume(id, wait=0).action.refused_edit is None
        assert ordered.pop() == ([("A", 7), ("B", 2)], "2027-02-01")


def test_refused_edits_are_announced_whatever_rows_the_page_shows(shop, lead, person, ordered):
    def announced(who, path="/?tool=another"):
        return who.read(path).count("Your edit was refused, and nothing ran")

    ids = [shop.call("order", ORDER, run=run).id for run in "ab"]
    for id in ids:
        lead.edit(id, {"f.0.1.1": "50"})
        shop.gate.resume(id, wait=0)
    assert [announced(lead), announced(lead, "/in-progress")] == [2, 2]
    assert announced(person("billing")) == 0
    shop.reviewer.reject(ids[0])
    assert announced(lead) == 1
    shop.clock.advance("31m")
    assert announced(lead) == 0


def test_a_waiting_agent_s_refusal_is_the_reply_to_the_edit(shop, lead, ordered, monkeypatch):
    monkeypatch.setattr("sayso.server.inbox.edit_form._AGENT_ANSWERS_WITHIN", 30)
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(shop.gate.run("r").call, "order", ORDER, wait=60)
        while not (listed := lead.listed()):
            assert not waiting.done()
        reply = lead.edit(listed[0], {"f.0.0.1": "50"})
        lead.decide(listed[0], "reject", revision=held(reply, "revision"))
    assert (held(reply, "f.0.0.1"), "Only 9 are in stock" in words(reply)) == ("50", True)
    assert (waiting.result().status, ordered) == ("rejected", [])


@pytest.mark.parametrize("cause", ["billing rejected it", "Nobody decided in time"])
def test_an_edit_that_comes_too_late_stays_in_its_form(shop, lead, clock, cause):
    id = shop.refund().id
    if "billing" in cause:
        shop.deployment.reviewer("billing").reject(id)
    clock.advance("1h")
    reply = lead.edit(id, {"f.1": "20", "reason": "My note"})
    assert (reply.status_code, held(reply, "f.1"), held(reply, "reason")) == (409, "20", "My note")
    assert cause in words(reply)
    assert "Review changes" not in words(reply)


def test_an_edit_keeps_its_meaning_when_a_colleague_changes_the_list(shop, lead, ordered):
    shop.deployment.apply('[queues.default]\nowner = "x"\nreviewers = ["*"]\napprovals = 2')
    id = shop.call("order", ORDER).id
    typed = {"f.0.1.1": "5", **start_of(lead.get(f"/actions/{id}/edit"))}
    shop.deployment.reviewer("billing").approve(id, {"items": ORDER["items"][1:]})
    reply = lead.edit(id, typed)
    assert "billing edited it after you opened it" in words(reply)
    assert (held(reply, "f.0.1.0"), held(reply, "f.0.1.1")) == ("B", "5")
    lead.edit(id, typed | start_of(reply))
    assert [item["qty"] for item in shop.gate.get(id).arguments["items"]] == [1, 5]


def test_a_plan_s_form_has_menus_and_refuses_a_bound_that_nothing_fits(shop, lead, ordered):
    steps = [
        {"name": "order", "arguments": ORDER, "open": {"speed": {"enum": ["slow", "fast"]}}},
        {
            "name": "refund",
            "arguments": {"order_id": "1"},
            "open": {"amount": {"minimum": 5, "maximum": 90}},
        },
    ]
    id = shop.gate.run("r").propose_plan(steps, wait=0).id
    form = lead.get(f"/actions/{id}/edit").text
    assert '<select name="o1.0.0.0"' in form
    assert 'value="2027-02-01" type="date"' in form
    reply = lead.edit(id, {"o2.0.0": "95"})
    assert "Amount: no value can be at least 95 and at most 90" in words(reply)
    assert marked(lead.edit(id, {"s1.0.0.1": "0"})) == ["s1.0.0.1"]
    lead.edit(id, {"o1.0.0.1-remove": "on"})
    assert shop.gate.get(id).arguments["steps"][0]["open"] == {"speed": {"enum": ["slow"]}}


def test_what_was_typed_outlasts_the_session(server, shop, open_tab):
    id = shop.wire()
    tab = open_tab(f"/actions/{id}/edit", **PHONE)
    tab.get_by_label("Amount").fill("many")
    expect(tab.get_by_label("Amount")).to_have_attribute("aria-invalid", "true")
    assert violations(tab) == []
    tab.get_by_label("Amount").fill("900")
    tab.get_by_label("Payee").press_sequentially("To\n")
    expect(tab.locator("#changes ins").last).to_contain_text("900")
    expect(tab.locator(".fault")).to_have_count(0)
    payee = tab.get_by_label("Payee").input_value()

    server.service.ask(EndSessions("support-lead"))
    button(tab, "Approve with changes").click()
    back = tab.locator("[name=next]").input_value()
    tab.context.add_cookies([server.cookie("reviewer", "support-lead")])
    tab.goto(server.url + back)
    expect(tab.get_by_text("nothing was decided")).to_be_visible()
    expect(button(tab, "Approve with changes")).to_be_visible()
    assert "pin-73914" not in tab.evaluate("JSON.stringify([sessionStorage, localStorage])")
    with tab.expect_navigation():
        tab.keyboard.press("Control+Enter")
    assert shop.gate.get(id).arguments == {"payee": payee, "amount": 900, "pin": "[secret]"}
    assert "\n" in payee
    assert tab.evaluate("sessionStorage['sayso-drafts']") == "[]"


def test_a_card_shows_what_was_typed_for_it_until_signing_out(shop, open_tab):
    id = shop.refund().id
    tab = open_tab(f"/actions/{id}")
    tab.keyboard.type("rAsk for a photo")
    tab.reload()
    expect(tab.get_by_label("Reason")).to_have_value("Ask for a photo")
    shop.deployment.reviewer("billing").approve(id)
    tab.reload()
    expect(tab.locator(".unsent")).to_contain_text("Reason: Ask for a photo")
    button(tab, "Sign out").click()
    expect(heading(tab, "Sign in")).to_be_visible()
    assert "photo" not in tab.evaluate("JSON.stringify(sessionStorage)")
