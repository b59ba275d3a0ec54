import pytest

from sayso.requests.insights import Stretch
from sayso.server.inbox import charts
from tests.browser import PHONE, violations
from tests.server.running import Running
from tests.service.learning.conftest import LearningShop


@pytest.fixture
def local(on_sqlite):
    return LearningShop(on_sqlite)


@pytest.fixture
def server(local, clock):
    with Running(local.deployment.store_url, clock, prefix="/desk") as running:
        yield running


@pytest.mark.parametrize("options", [{}, {**PHONE, "color_scheme": "dark"}])
def test_the_page_draws_the_rates_and_is_accessible(local, judge, open_tab, options):
    local.decide("approved", 25, confidence=0.9)
    local.clock.advance("3d")
    newer = LearningShop(local.deployment, version="<b>v2</b>")
    newer.reviewer = local.deployment.reviewer("billing")
    newer.decide("edited", 6, confidence=0.6)
    newer.decide("rejected", 4)
    local.deployment.apply(judge.policy())
    judge.answer = {"wrong": 0.85, "fails": 0, "why": "<i>Too</i> much."}
    overruled = local.judged(local.tag().id)
    local.reviewer.approve(overruled.id)
    tab = open_tab("/stats", **options)
    words = tab.inner_text("main")
    assert "Version <b>v2</b> is worse" in words
    assert "May be rubber-stamping" in words
    assert "The judge put the risk at 85%: <i>Too</i> much." in words
    assert tab.locator(f'a[href="/desk/actions/{overruled.id}"]').is_visible()
    heights = [bar.bounding_box()["height"] for bar in tab.locator(".chart rect").all()[:4]]
    assert [round(25 * height / heights[0]) for height in heights] == [25, 1, 6, 4]
    assert tab.locator(".chart circle").count() == 2
    assert tab.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert violations(tab) == []


def test_the_page_copes_with_no_decisions_and_bad_queries(local, server):
    with server.browser("auditor", "auditor") as client:
        assert "No decisions in this period" in client.get("/stats").text
        local.tag()
        local.refund()
        local.clock.advance("1h")
        assert "Not enough decisions yet" in client.get("/stats?days=all").text
        assert "No decisions in this period" in client.get("/stats?tool=%00").text
        assert client.get("/stats?days=soon").is_client_error


def test_a_quiet_month_leaves_a_gap():
    none = dict.fromkeys(("edited", "rejected", "expired", "completed", "automatic"), 0)
    stretches = [Stretch(start=start, approved=1, **none) for start in ("2026-01-01", "2026-03-01")]
    assert charts.timeline(stretches, "month") == ["2026-01-01", "2026-02-01", "2026-03-01"]


def test_each_count_links_to_that_many_calls_and_none_is_off_a_phones_screen(
    local, server, open_tab
):
    local.decide("rejected")
    local.clock.advance("8d")
    local.decide("approved", 3)
    unversioned = LearningShop(local.deployment, version=None)
    unversioned.reviewer = local.deployment.reviewer("billing")
    unversioned.decide("edited", 2)
    local.reviewer.complete(local.call("close_account", {"user": "u"}).id)
    local.tag()
    tab = open_tab("/stats?days=7", role="admin", **PHONE)
    tab.get_by_text("The figures", exact=True).click()
    for selector in (".figures tbody td", ".totals dd"):
        edges = tab.eval_on_selector_all(
            selector, "all => all.map(e => e.getBoundingClientRect().right)"
        )
        assert 0 < max(edges) <= tab.viewport_size["width"]
    links = tab.eval_on_selector_all("main a", "all => all.map(a => [a.href, a.textContent])")
    counts = {address: int(text) for address, text in links if text.isdigit()}
    assert len(counts) > 15
    with server.browser("admin", "root") as client:
        assert {a: client.get(a).text.count('<li class="row"') for a in counts} == counts
