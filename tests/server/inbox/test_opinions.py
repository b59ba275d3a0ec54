"""The judge's opinion in the inbox."""

from playwright.sync_api import expect

from sayso import Risk
from tests.browser import violations
from tests.helpers import eventually
from tests.judges import WRONG
from tests.server.inbox.samples import POLICY

WHY = '<img src=x onerror="alert(1)"> She named "another" order.'


def test_an_objection_joins_the_open_card_as_text_and_one_key_rejects_with_it(
    shop, open_tab, judge
):
    shop.deployment.apply(POLICY + judge.policy())
    judge.answer = WRONG | {"why": WHY}
    judge.free.clear()
    id = shop.refund().id
    tab = open_tab(f"/actions/{id}")
    opinion = tab.locator("#opinion")
    expect(opinion).to_contain_text("The judge is reading it")
    judge.free.set()
    expect(opinion).to_contain_text(f"85% likely wrong. {WHY} A model's opinion (second).")
    expect(tab.locator(".row")).to_contain_text("Judge objects")
    expect(tab.get_by_role("button", name="Approve", exact=True)).to_be_enabled()
    assert violations(tab) == []
    for prose in ("o\n", "o ", "ok, not this\n"):
        tab.keyboard.type(prose)
        tab.keyboard.press("Escape")
    assert shop.action(id).status == "pending"
    tab.keyboard.press("o")
    with tab.expect_navigation():
        tab.keyboard.press("Control+Enter")
    assert (shop.action(id).status, shop.action(id).reason) == ("rejected", WHY)


def test_a_card_says_why_it_has_no_opinion_and_an_auditor_gets_no_button(shop, person, judge):
    shop.deployment.apply(POLICY + judge.policy())
    lead, auditor = person("support-lead"), person("checker", "auditor")
    judge.answer = "Looks fine to me!"
    judge.free.clear()
    id = shop.refund().id
    shop.clock.advance(30)
    assert "The judge has not answered." in lead.read(f"/actions/{id}")
    judge.free.set()
    eventually(lambda: shop.action(id).opinion)
    assert "Its answer is not a JSON object. Looks fine to me!" in lead.read(f"/actions/{id}")

    judge.answer = WRONG
    id = shop.refund(5).id
    eventually(lambda: shop.action(id).opinion)
    offered = ["Reject for this reason" in one.read(f"/actions/{id}") for one in (lead, auditor)]
    assert offered == [True, False]


def test_every_page_that_approves_a_call_shows_the_objection(shop, person, judge):
    shop.deployment.apply(POLICY + judge.policy())
    lead, judge.answer = person("support-lead"), WRONG
    shop.gate.tool(name="move", shadow=lambda: "moved")(lambda: None)
    shop.gate.tool(name="tag", risk=Risk("high", reversible=True))(lambda text: None)
    staged, id = shop.call("move", {}, run="sale").id, shop.call("tag", {"text": "a"}).id
    eventually(lambda: shop.action(staged).opinion and shop.action(id).opinion)
    assert WRONG["why"] in lead.read("/run", agent="support", id="sale")
    assert WRONG["why"] in lead.read(f"/actions/{id}/edit")
    assert WRONG["why"] in lead.read("/batch", pick=id)
