from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.seeding import seed
from sayso import SaysoError
from sayso.requests.actions import CountWaiting, ListActions
from sayso.store import facets


@pytest.fixture
def reviewer(deployment):
    seed(deployment.store_url, finished=60, pending=130)
    return deployment.reviewer()


@pytest.mark.parametrize("order", ["newest", "urgent", "risk"])
def test_paging_gives_each_action_once_in_order(reviewer, order):
    ids, cursor = [], None
    while cursor or not ids:
        page = reviewer.service.ask(ListActions(order=order, limit=17, cursor=cursor))
        ids, cursor = ids + [action.id for action in page.actions], page.next
    assert ids == [a.id for a in reviewer.service.ask(ListActions(order=order, limit=500)).actions]
    assert len(set(ids)) == (190 if order == "newest" else 130)


def test_filters_agree_with_reading_everything(reviewer):
    everything = list(reviewer.actions())
    assert list(reviewer.actions("succeeded", "pending", tool="refund")) == [
        a for a in everything if a.tool == "refund" and a.status != "rejected"
    ]
    assert list(reviewer.actions(agent="support", run_id="seed-4")) == [
        a for a in everything if a.run_id == "seed-4"
    ]
    assert [a.arguments["order_id"] for a in reviewer.actions(search="DAMAGED 0000017")] == [
        "0000017"
    ]
    assert list(reviewer.actions(search="spec_key")) == list(reviewer.actions(search="%")) == []
    assert reviewer.service.ask(CountWaiting()) == {"default": 65, "payments": 65}
    with pytest.raises(SaysoError, match="cursor"):
        reviewer.service.ask(ListActions(cursor="' OR 1=1"))


@pytest.mark.parametrize("order", ["newest", "urgent"])
def test_a_page_is_one_snapshot(sync_shop, monkeypatch, order):
    """Another thread changes the action between finding the facets and reading their rows."""
    waiting, present = sync_shop.refund(), facets.present

    def and_then_decided(*arguments, **options):
        monkeypatch.setattr(facets, "present", present)
        found = present(*arguments, **options)
        with ThreadPoolExecutor(1) as thread:
            thread.submit(sync_shop.approved, waiting).result()
        return found

    monkeypatch.setattr(facets, "present", and_then_decided)
    page = sync_shop.reviewer.service.ask(ListActions(("pending", "succeeded"), order=order))
    assert [(action.id, action.status) for action in page.actions] == [(waiting.id, "pending")]
    assert sync_shop.reviewer.get(waiting.id).status == "succeeded"
