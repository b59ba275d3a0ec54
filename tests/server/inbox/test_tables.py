"""No cell of any table is off the screen."""

from playwright.sync_api import expect

from sayso import Staged
from tests.browser import PHONE, violations

ROW = {"sku": "GRINDER_BURR_0001", "warehouse": "Rotterdam", "maker": "Kaffeewerk", "quantity": 400}
CUT_OFF = """() => [...document.querySelectorAll("tbody :is(th, td)")]
    .filter((cell) => cell.getBoundingClientRect().right > innerWidth)
    .map((cell) => cell.innerText)"""


def test_a_table_folds_only_while_it_is_wider_than_its_place(shop, open_tab):
    stage = lambda lines: Staged(before=[ROW], after=[ROW | {"quantity": 4}])  # noqa: E731
    shop.gate.tool(name="restock", shadow=stage)(lambda lines: None)
    shop.reviewer.approve(shop.credit(1))
    narrow, wide = shop.shipment(), shop.call("restock", {"lines": [{"a": [ROW, ROW]}, 1]}).id
    tab = open_tab(f"/actions/{wide}", **PHONE)
    expect(tab.locator("table.folded")).to_have_count(2)
    expect(tab.locator(".added .changed")).to_have_attribute("data-label", "Quantity")
    assert (tab.evaluate(CUT_OFF), violations(tab)) == ([], [])
    tab.set_viewport_size({"width": 900, "height": 740})
    expect(tab.locator("table.folded")).to_have_count(0)
    tab.set_viewport_size(PHONE["viewport"])

    tab.goto(tab.url.replace(wide, narrow))
    expect(tab.locator("table:not(.folded)")).to_have_count(1)
    tab.goto(tab.url.replace(f"actions/{narrow}", "stats"))
    expect(tab.locator("table.folded").last).to_be_visible()
    assert tab.evaluate(CUT_OFF) == []
