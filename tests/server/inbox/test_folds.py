"""One flood does not bury the other calls."""

import pytest
from playwright.sync_api import expect

from tests.browser import PHONE, violations


def flood(shop, run_of, orders=range(55)):
    gate = shop.deployment.gate("loop")
    gate.tool(lambda order: None, name="reorder", tier="approve")
    ids = []
    for order in orders:
        shop.clock.advance(1)
        ids.append(gate.run(run_of(order)).call("reorder", {"order": order}, wait=0).id)
    return ids


@pytest.mark.parametrize(
    ("run_of", "words"),
    [(lambda _: "night", "of loop in night are folded"), (str, "of loop are folded")],
)
def test_a_flood_is_folded_once_it_buries_a_call(shop, person, run_of, words):
    admin, ids = person("boss", "admin"), flood(shop, run_of)
    assert admin.listed() == ids[:50]
    shop.clock.advance(1)
    other = shop.refund().id
    assert admin.listed() == [*ids[:3], other]
    assert words in admin.read("/")
    assert admin.listed(agent="loop") == ids[:50]


def test_an_open_page_does_not_strike_out_what_was_only_folded(shop, open_tab):
    ids = flood(shop, str)
    tab = open_tab("/", "boss", "admin", **PHONE)
    shop.clock.advance(1)
    other = shop.refund().id
    expect(tab.locator(f"#{other}")).to_be_attached()
    expect(tab.locator(".row.gone")).to_have_count(0)
    tab.reload()
    expect(tab.locator(f"#{other}")).to_be_in_viewport()
    assert not violations(tab)
    tab.get_by_text("Show all of this agent's calls").click()
    expect(tab.locator(f"#{ids[3]}")).to_be_visible()
