"""Keys and taps decide only what was meant."""

import random

import pytest
from playwright.sync_api import expect

from sayso.requests.policies import ApplyPolicy
from tests.browser import PHONE
from tests.server.inbox.samples import POLICY
from tests.server.inbox.test_browser import button, heading

WORDS = ["a", "just", "ask", "for", "refund", "key", "e-mail", "more", "No,", "box", "why?", "\n"]
# The pages' own clock stands still, so every tap comes within a moment of the one before.
FROZEN = "performance.now = () => 0"


def decided(shop):
    reviewer = shop.deployment.reviewer("support-lead")
    return {a.id: a.event_count for a in reviewer.actions()}, reviewer.brakes()


def test_one_key_moves_and_a_chord_decides(shop, open_tab):
    first, second, third = (shop.credit(number) for number in (1, 2, 3))
    tab = open_tab("/")
    with tab.expect_navigation():
        tab.keyboard.press("j")
    tab.keyboard.press("a")
    expect(tab.get_by_text("Press Ctrl+Enter to confirm")).to_be_visible()
    with tab.expect_navigation():
        tab.keyboard.press("Control+Enter")
    expect(heading(tab, "customer 3")).to_be_visible()
    tab.keyboard.type("rjar is\nokay")
    with tab.expect_navigation():
        tab.keyboard.press("Meta+Enter")
    statuses = [shop.gate.get(id).status for id in (first, second, third)]
    assert statuses == ["pending", "approved", "rejected"]
    assert shop.gate.get(third).action.reason == "jar is\nokay"

    button(tab, "Reject").focus()
    for _ in range(2):
        tab.keyboard.press("Shift+Tab")
    with tab.expect_navigation():
        tab.keyboard.press("Enter")
    assert shop.gate.get(first).status == "approved"


def test_a_reason_typed_at_a_card_that_has_gone_does_nothing(shop, open_tab):
    mine, _ = shop.refund().id, shop.refund(20, "7")
    tab = open_tab("/history")
    tab.add_init_script(FROZEN)
    tab.goto(tab.url.replace("history", f"actions/{mine}"))
    shop.deployment.reviewer("billing").reject(mine)
    expect(button(tab, "Reject")).to_be_disabled()
    before = decided(shop)
    tab.keyboard.type("rNo, just ask for a photo\n")
    tab.keyboard.press("Control+Enter")
    assert (tab.url.endswith(mine), decided(shop)) == (True, before)


@pytest.mark.timeout(180)
def test_prose_decides_nothing_at_any_card(server, shop, clock, open_tab):
    billing, dice = shop.deployment.reviewer("billing"), random.Random(14)
    expired = shop.refund(1, run="a").id
    clock.advance("1h")
    billing.approve(approved := shop.refund(2, run="b").id)
    billing.reject(rejected := shop.refund(3, run="c").id)
    ids = shop.one_of_each()
    free = shop.question(())
    server.service.ask(ApplyPolicy(POLICY + '[tools.give_credit]\ntier = "auto"\nspot_check = 1.0'))
    kinds = ("credit", "plan", "page", "wire", "question", "hand_off", "unknown")
    cards = [*map(ids.get, kinds), free, expired, approved, rejected, shop.credit(1)]
    edits = [f"{ids[name]}/edit" for name in ("refund", "plan")]
    tab, before, sent = open_tab("/", role="admin"), decided(shop), []
    # Links lead nowhere, so that all the prose reaches the page under test.
    tab.add_init_script("navigation.onnavigate = event => event.formData || event.preventDefault()")
    tab.on("request", lambda r: r.is_navigation_request() and r.post_data and sent.append(r.url))
    for path in (*cards, *edits):
        tab.goto(f"{server.url}/actions/{path}")
        keys = tab.eval_on_selector_all(".pane [data-key]", "all => all.map(c => c.dataset.key)")
        for key in (*keys, dice.choice("jkxb/?1")):
            prose = dice.choice(["", " ", " ".join(dice.choices(WORDS, k=2))])
            tab.keyboard.type(f"{key}{prose}\n")
            tab.keyboard.press("Escape")
    assert (sent, decided(shop)) == ([], before)


def test_enter_in_a_field_neither_approves_nor_pauses(server, shop, open_tab):
    id = shop.refund().id
    before = decided(shop)
    for script in (True, False):
        tab = open_tab(f"/actions/{id}/edit", java_script_enabled=script)
        tab.get_by_label("Amount").fill("20")
        if not script:
            button(tab, "Review changes").click()
        expect(button(tab, "Approve with changes")).to_be_visible()
        tab.get_by_label("Amount").press("Enter")
        tab.goto(f"{server.url}/brakes")
        tab.get_by_label("Why").press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("Name a tool")
    assert decided(shop) == before


def double_tap(tab, control):
    """The second tap comes when the page that the first one asked for has arrived."""
    tab.add_init_script(FROZEN)
    box = control.bounding_box()
    place = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    with tab.expect_navigation():
        tab.touchscreen.tap(*place)
    under = tab.evaluate("([x, y]) => document.elementFromPoint(x, y).innerText", place)
    tab.touchscreen.tap(*place)
    tab.reload()
    return under


def test_the_second_half_of_a_double_tap_presses_nothing(server, shop, open_tab):
    first, second = shop.credit(1), shop.credit(2)
    tab = open_tab(f"/actions/{first}", **PHONE)
    assert double_tap(tab, button(tab, "Approve")) == "Approve"
    assert [shop.gate.get(id).status for id in (first, second)] == ["approved", "pending"]

    lead = shop.deployment.reviewer("support-lead")
    for tool in ("ship", "refund"):
        lead.pause(tool=tool)
    tab.goto(f"{server.url}/brakes")
    tab.keyboard.press("Escape")
    assert double_tap(tab, button(tab, "Unpause").first) == "Unpause"
    assert len(lead.brakes().pauses) == 1
