"""An open page says what has happened since."""

from playwright.sync_api import expect

from sayso.requests.execution import Claim
from tests.browser import PHONE
from tests.server.inbox.test_browser import button, heading


def test_a_call_that_arrives_in_an_empty_inbox_is_opened(shop, open_tab):
    tab = open_tab("/")
    id = shop.credit(1)
    expect(heading(tab, "customer 1")).to_be_visible()
    shop.deployment.reviewer("billing").reject(id)
    expect(tab.locator("#news")).to_contain_text("billing rejected it")


def test_a_running_card_whose_agent_dies_asks_what_happened(shop, clock, open_tab):
    shop.deployment.reviewer("billing").approve(id := shop.refund().id)
    shop.gate.service.ask(Claim(id, executor="gone", lease=30))
    tab = open_tab(f"/actions/{id}")
    expect(tab.locator(".card")).to_contain_text("It is running")
    clock.advance("5m")
    assert shop.gate.get(id).status == "unknown"
    expect(button(tab, "Say what happened")).to_be_visible()
    expect(tab.locator(".card")).not_to_contain_text("It is running")
    expect(tab.locator("#offline")).to_be_hidden()


def test_pages_notice_an_expiry_and_a_stopped_server(server, shop, clock, open_tab):
    id = shop.refund().id
    paths = f"/actions/{id}", f"/actions/{id}/edit", "/run?agent=support&id=ticket"
    tabs = [open_tab(path, **PHONE) for path in paths]
    clock.advance("1h")
    assert shop.gate.get(id).status == "expired"
    for tab in tabs:
        expect(tab.get_by_text("Nobody decided in time").first).to_be_in_viewport()
    server.close(wait=True)
    for tab in tabs:
        expect(tab.get_by_text("The server is not answering")).to_be_in_viewport()


def test_a_run_s_page_never_promotes_what_it_did_not_show(shop, open_tab):
    page, _ = shop.staged()
    tab = open_tab("/run?agent=support&id=spring-sale")
    shop.deployment.reviewer("billing").reject(page)
    expect(tab.locator("#news")).to_contain_text("This has changed")
    expect(button(tab, "Promote all 2 staged calls")).to_be_disabled()
