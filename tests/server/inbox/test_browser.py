"""Chromium against a real server."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from sayso.requests.policies import ApplyPolicy
from tests.browser import PHONE, violations
from tests.cards.talks import EXCHANGE, EXCHANGE_TALK, propose
from tests.server.inbox.samples import POLICY


def button(tab, name):
    return tab.get_by_role("button", name=name, exact=True)


def heading(tab, name):
    return tab.get_by_role("heading", name=name, level=1)


def settle(tab):
    """Past the moment in which a click counts as the second half of a double click."""
    tab.wait_for_load_state()
    tab.wait_for_timeout(550)


def test_a_reviewer_signs_in_and_decides_for_a_waiting_agent(server, shop, open_tab):
    def agent():
        run = shop.gate.run("ticket-1")
        return [
            run.call("refund", {"order_id": "1", "amount": 40}, wait=60),
            run.call("refund", {"order_id": "2", "amount": 340}, wait=60),
            run.call("refund", {"order_id": "3", "amount": 90}, wait=60),
            run.call("close_account", {"user": "u7"}, wait=60),
        ]

    def open_row(sentence):
        tab.get_by_role("link", name=sentence).first.click()
        expect(heading(tab, sentence)).to_be_visible()
        settle(tab)

    tab = open_tab()
    tab.goto(server.link("reviewer", "support-lead"))
    button(tab, "Sign in").click()
    tab.wait_for_load_state()
    tab.goto(server.url)
    expect(tab.get_by_text("Nothing is waiting for you")).to_be_visible()
    with ThreadPoolExecutor() as threads:
        waiting = threads.submit(agent)
        open_row("Refund $40 on order 1")
        button(tab, "Approve").click()

        open_row("Refund $340 on order 2")
        tab.get_by_role("link", name="Edit").click()
        tab.get_by_label("Amount").fill("200")
        expect(tab.locator("#changes del")).to_contain_text("340")
        expect(tab.locator("#changes")).to_contain_text("Refund $200 on order 2")
        button(tab, "Approve with changes").click()

        open_row("Refund $90 on order 3")
        button(tab, "Reject").click()
        tab.get_by_label("Reason").fill("Outside the return window.")
        button(tab, "Send rejection").click()

        open_row("user u7")
        button(tab, "Mark as done").click()
        tab.get_by_label("What you did").fill("Closed by hand.")
        button(tab, "It is done").click()
        expect(tab.get_by_text("Nothing is waiting for you")).to_be_visible()
        approved, edited, rejected, done = waiting.result()

    assert shop.effects == [("refund", "1", 40), ("refund", "2", 200)]
    assert (approved.code, edited.code) == ("SUCCEEDED", "SUCCEEDED_WITH_EDITS")
    assert "Outside the return window." in rejected.message
    assert (done.status, done.result) == ("succeeded", "Closed by hand.")


def test_live_updates_move_no_row_and_wipe_no_reason(shop, open_tab):
    mine, below = shop.credit(1), shop.credit(2)
    tab = open_tab(f"/actions/{mine}")
    row = tab.locator(f"#{below}")
    row.hover()
    place = row.bounding_box()
    tab.keyboard.press("r")
    tab.keyboard.type("Half a thou")

    urgent = shop.call("book_courier", {"order_id": "9"}).id
    shop.deployment.reviewer("billing").approve(mine)
    expect(tab.locator("#news")).to_contain_text("billing approved it")
    expect(tab.locator(f"#{urgent}")).to_be_visible()
    assert row.bounding_box() == place
    expect(tab.get_by_label("Reason")).to_have_value("Half a thou")
    expect(heading(tab, "customer 1")).to_be_visible()
    expect(button(tab, "Approve")).to_be_disabled()

    tab.keyboard.press("Control+Enter")
    expect(tab.get_by_role("alert")).to_contain_text("billing already decided it")
    expect(tab.get_by_role("alert")).to_contain_text("Half a thou")


def test_a_decided_card_follows_its_call_to_the_end(shop, open_tab):
    id = shop.refund().id
    shop.deployment.reviewer("billing").approve(id)
    tab = open_tab(f"/actions/{id}")
    shop.gate.resume(id)
    expect(tab.locator(".card")).to_contain_text("billing approved it. It ran.")


def test_forms_work_on_a_phone_without_a_script(shop, open_tab):
    edited, rejected = shop.refund().id, shop.refund(20, "7").id
    credits = [shop.credit(1), shop.credit(2)]
    tab = open_tab(f"/actions/{edited}", java_script_enabled=False, **PHONE)
    box = button(tab, "Approve").bounding_box()
    assert box["height"] >= 44
    assert 640 < box["y"] < 740 - box["height"]
    tab.get_by_role("link", name="Edit").click()
    tab.get_by_label("Why").select_option("broken")
    button(tab, "Review changes").click()
    button(tab, "Approve with changes").click()

    expect(heading(tab, "Refund $20")).to_be_visible()
    button(tab, "Reject").click()
    tab.get_by_label("Reason").fill("No.")
    button(tab, "Send rejection").click()

    tab.get_by_role("link", name="Inbox").click()
    for number in (1, 2):
        tab.get_by_label(f"Select: Give customer {number}").check()
    button(tab, "Review the selected calls").click()
    button(tab, "Approve all").click()
    expect(tab.get_by_text("Nothing is waiting for you")).to_be_visible()
    assert shop.gate.get(edited).arguments["why"] == "broken"
    assert shop.gate.get(rejected).action.reason == "No."
    assert [shop.gate.get(id).status for id in credits] == ["approved"] * 2


def test_a_browser_changes_no_field_that_was_left_alone(shop, open_tab):
    mail = {"to": [" a@example.com", "b\u200b"], "subject": "Hi", "body": "\n\tone\r\ntwo\u202e\0 "}
    id = shop.call("send_email", mail).id
    tab = open_tab(f"/actions/{id}/edit")
    tab.get_by_label("Subject").fill("Hello")
    with tab.expect_navigation():
        button(tab, "Approve with changes").click()
    assert shop.gate.get(id).arguments == {**mail, "subject": "Hello"}


def test_the_end_of_a_long_command_is_on_the_screen(shop, open_tab):
    id = shop.call("run_command", {"command": "echo " + "a" * 10_000 + "; rm -rf /srv"}).id
    tab = open_tab(f"/actions/{id}", **PHONE)
    drawn = tab.locator(".fields .code span").first.evaluate(
        """text => {
            const end = new Range();
            end.setStart(text.firstChild, text.firstChild.length - 11);
            end.setEnd(text.firstChild, text.firstChild.length);
            scrollBy(0, end.getBoundingClientRect().top - 300);
            const box = [...end.getClientRects()].at(-1);
            return document.elementFromPoint(box.right - 2, box.top + 4) === text && `${end}`;
        }"""
    )
    assert drawn == "rm -rf /srv"
    expect(tab.get_by_text("Read them to the end")).to_be_visible()
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_a_scanner_that_runs_the_scripts_of_a_link_decides_nothing(server, shop, open_tab):
    id = shop.refund().id
    before = shop.gate.get(id).action
    stranger = open_tab()
    stranger.goto(f"{server.url}/actions/{id}")
    assert "/sign-in" in stranger.url
    # Even one that holds the reviewer's session.
    tab, methods = open_tab("/"), set()
    tab.on("request", lambda request: methods.add(request.method))
    with tab.expect_response(lambda reply: "/updates" in reply.url):
        tab.goto(f"{server.url}/actions/{id}")
    for path in ("edit?f.0=1", "approve?revision=1", "reject"):
        tab.goto(f"{server.url}/actions/{id}/{path}")
    assert methods == {"GET"}
    assert shop.gate.get(id).action == before


@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    "screen", [{"color_scheme": "light"}, {"color_scheme": "dark", **PHONE}], ids=["desk", "phone"]
)
def test_axe_finds_nothing_and_no_page_scrolls_sideways(server, shop, open_tab, screen):
    ids, billing = shop.one_of_each(), shop.deployment.reviewer("billing")
    billing.approve(edited := shop.refund(80).id, {"amount": 60})
    billing.pause(tool="run_command")
    billing.grant("support", "give_credit", duration="1h")
    channel = f'[channels.ops]\nkind = "webhook"\nurl = "{server.url}/hook"\nsecret_env = "HOOK"\n'
    drawn = '[tools.give_credit]\ntier = "auto"\nspot_check = 1.0\n'
    policy = POLICY.replace('timeout = "4h"', 'notify = ["ops"]') + channel + drawn
    server.service.ask(ApplyPolicy(policy, check_secrets=False))
    shop.credit(2)
    pages = {
        "/": None,
        f"/actions/{ids['refund']}": None,
        f"/actions/{ids['wire']}": "Reject",
        f"/actions/{ids['plan']}": "More",
        f"/actions/{ids['question']}": "Answer",
        f"/actions/{edited}?in=history": None,
        f"/actions/{ids['shipment']}/edit": None,
        f"/batch?pick={ids['credit']}": None,
        "/run?agent=support&id=spring-sale": None,
        "/brakes": None,
        "/audit": "Verify the log",
        "/history?tool=refund": "Filter",
        "/notifications": None,
        "/spot-checks": None,
    }
    tab = open_tab("/brakes", role="admin", **screen)
    # Tall, or axe takes a control that is half under the bar of buttons for a small one.
    tab.set_viewport_size({**tab.viewport_size, "height": 1800})
    for path, panel in pages.items():
        assert tab.goto(server.url + path).ok
        if panel:
            button(tab, panel).click()
        assert violations(tab) == [], path
        assert tab.evaluate("document.documentElement.scrollWidth") <= tab.viewport_size["width"]


@pytest.mark.parametrize("screen", [{}, PHONE], ids=["desktop", "phone"])
def test_an_exchange_can_be_decided_from_its_first_screen(shop, open_tab, screen):
    tab = open_tab(f"/actions/{propose(shop.gate, EXCHANGE, EXCHANGE_TALK)}", **screen)
    fold = tab.locator(".bar").bounding_box()["y"]
    for part in (".agreed", ".line-up"):
        box = tab.locator(part).bounding_box()
        assert 0 < box["y"] < box["y"] + box["height"] < fold
    tab.locator(".line-up summary").click()
    assert violations(tab) == []
    tab.get_by_role("link", name="Get product").click()
    expect(tab.locator(":target")).to_be_in_viewport()
    expect(tab.locator(":target")).to_contain_text("yellow")
