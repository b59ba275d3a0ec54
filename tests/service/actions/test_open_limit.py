"""A run that opens calls without end is stopped, and other runs pay nothing for that."""

from concurrent.futures import ThreadPoolExecutor

from sayso.store import lists
from tests.shop import Shop


def limit(shop, number):
    shop.deployment.apply(f"[settings]\nopen_limit = {number}")


def rows(store):
    tables = ("actions", "events", "state", "texts")
    return [store.scan(f"SELECT count(*) FROM sayso_{table}")[0][0] for table in tables]


def test_by_default_a_run_has_200_though_each_call_comes_from_a_new_process(on_sqlite):
    shop = Shop(on_sqlite)
    for order in range(200):
        on_sqlite.store.opened.clear()
        assert shop.refund(order_id=str(order)).status == "pending"
    blocked = shop.refund(order_id="200")
    assert (blocked.status, blocked.code, blocked.stop) == ("blocked", "OPEN_LIMIT", True)
    assert "limit of 200 open actions" in blocked.message
    assert shop.refund(run="another").status == "pending"


def test_threads_cannot_share_the_last_place(sync_shop):
    limit(sync_shop, 110)
    with ThreadPoolExecutor(6) as pool:
        outcomes = list(pool.map(lambda n: sync_shop.refund(order_id=str(n)), range(125)))
    assert sum(outcome.status == "pending" for outcome in outcomes) == 110


def test_refusing_a_flood_stores_one_action(shop):
    limit(shop, 2)
    first, _, blocked = (shop.refund(order_id=str(order)) for order in range(3))
    before = rows(shop.deployment.store)
    for order in range(3, 9):
        again = shop.refund(
            order_id=str(order), context=[{"role": "user", "content": f"No. {order}"}]
        )
        assert (again.id, again.stop, int(again.arguments["order_id"])) == (blocked.id, True, order)
        assert shop.call(f"made_up_{order}", {}).code == "OPEN_LIMIT"
    assert rows(shop.deployment.store) == before
    assert shop.refund(order_id="0").id == first.id
    assert "limit of 2" in shop.run.assess("refund", {"order_id": "9", "amount": 1}).reasons[0]


def test_an_action_that_ends_or_expires_makes_room(shop):
    limit(shop, 2)
    first, _, blocked = (shop.refund(order_id=str(order)) for order in range(3))
    assert shop.approved(first).status == "succeeded"
    assert [shop.refund(order_id=str(n)).status for n in (3, 4)] == ["pending", "blocked"]
    shop.clock.advance("2d")
    *opened, last = (shop.refund(order_id=str(order)) for order in (5, 6, 7))
    assert [one.status for one in (*opened, last)] == ["pending", "pending", "blocked"]
    assert last.id != blocked.id


def test_a_call_after_an_unstored_refusal_in_its_turn_needs_a_person(on_sqlite):
    shop = Shop(on_sqlite)
    limit(shop, 4)
    shop.gate.tool(lambda: "sent", name="confirm", tier="auto")
    first, *_ = [shop.refund(order_id=str(order)) for order in range(5)]
    assert shop.refund(order_id="5", turn="t").status == "blocked"
    shop.approved(first)
    assert shop.call("confirm", {}, turn="t").action.rule_code == "earlier_call"


def test_ordinary_cycles_are_not_counted(on_sqlite, monkeypatch):
    shop, counts, count = Shop(on_sqlite), [], lists.open_in_run
    shop.approved(shop.refund())
    monkeypatch.setattr(lists, "open_in_run", lambda *given: counts.append(1) or count(*given))
    for order in range(12):
        assert shop.approved(shop.refund(order_id=str(order))).status == "succeeded"
    assert counts == []
    assert on_sqlite.admin.scratch().run_state(shop.run.info.key("support")).crowd is None
