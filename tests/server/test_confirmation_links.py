"""A customer's link opens one card for a short time, and only a POST answers it."""

import pytest

from sayso import Reviewer
from sayso.core.accounts import id_in
from sayso.core.errors import UsageError
from sayso.core.status import Status
from sayso.requests.tokens import RevokeToken
from tests.browser import PHONE, violations
from tests.helpers import everything_stored
from tests.service.actions.test_confirmations import ME, Bookings


@pytest.fixture
def shop(served):
    policy = f'[settings]\ninbox_url = "{served.url}"\nguidance = "INTERNAL"'
    return Bookings(served, policy, summary="Cancel <b>{nights}</b> nights")


def test_a_link_opens_one_card_and_expires(shop, server, clock):
    asked, other = shop.call(reasoning="INTERNAL"), shop.call(3)
    url = shop.app.link(asked.id, acting_for=ME).url
    with server.client() as visitor:
        page = visitor.get(url, params={"answer": "yes", "revision": 1})
        assert "Cancel &lt;b&gt;2&lt;/b&gt; nights" in page.text
        assert page.headers["cache-control"] == "no-store"
        for private in ("INTERNAL", "918273", asked.action.rule, "/sign-in"):
            assert private not in page.text
        for wrong in (url.replace(asked.id, other.id), url[:-1], "/confirm/%00", "/confirm/act_z-"):
            assert visitor.get(wrong).status_code == 404
        yes = {"answer": "yes", "revision": 1}
        assert visitor.post(url, data=yes | {"revision": 2}).status_code == 409
        assert visitor.post(url, data={"answer": "yes"}).status_code == 400
        elsewhere = {"sec-fetch-site": "cross-site"}
        assert visitor.post(url, data=yes, headers=elsewhere).status_code == 403
        clock.advance(15 * 60)
        assert visitor.get(url).status_code == visitor.post(url, data=yes).status_code == 404
    assert shop.resume(asked).status is Status.PENDING
    assert url[-40:] not in everything_stored(shop.deployment.store)
    with pytest.raises(UsageError, match="up to a day"):
        shop.app.link(asked.id, acting_for=ME, lasts="2d")


def test_a_link_ends_with_the_token_that_made_it(shop, server):
    asked, second = shop.call(), Reviewer("shop", url=server.url, token=server.token("app", "shop"))
    ended, kept = (app.link(asked.id, acting_for=ME).url for app in (shop.app, second))
    server.service.ask(RevokeToken(id_in(shop.deployment.token("app", "shop"))))
    with server.client() as visitor:
        answered = visitor.post(ended, data={"answer": "yes", "revision": 1})
        assert (answered.status_code, visitor.get(kept).status_code) == (404, 200)
    assert shop.resume(asked).status is Status.PENDING


def test_a_customer_answers_on_a_phone(shop, open_tab):
    tab = open_tab(**PHONE)
    for nights, button, said in ((1, "Decline", "You declined"), (2, "Confirm", "have confirmed")):
        asked = shop.call(nights)
        tab.goto(shop.app.link(asked.id, acting_for=ME).url)
        assert violations(tab) == []
        tab.get_by_role("button", name=button).tap()
        assert said in tab.get_by_role("status").inner_text()
        shop.resume(asked)
    assert shop.ran == [2]


def test_staff_see_who_is_asked_and_the_counts_apart(shop, server):
    asked = shop.call()
    with server.browser("reviewer", "lead") as lead:
        assert asked.id not in lead.get("/").text
        card = lead.get(f"/actions/{asked.id}").text
        assert f"It waits for {ME} to confirm." in card
        assert "/approve" not in card
        shop.confirm(asked)
        assert f"{ME} confirmed it. It ran." in lead.get(f"/actions/{asked.id}").text
        assert "Confirmations" in lead.get("/stats").text
