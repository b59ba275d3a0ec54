import json
import random
from pathlib import Path

import pytest

from benchmarks.seeding import seed
from sayso import SaysoError
from sayso.core.conversation import ChatMessage
from sayso.core.dates import Span, iso
from sayso.requests.actions import ListActions
from sayso.requests.audit import Purge
from sayso.service.search import entries, indexer, words
from sayso.store import lists, text_index
from tests.helpers import execute_sql
from tests.shop import Shop


def found(shop, search="", **filters):
    return [a.id for a in shop.reviewer.matching(ListActions(search=search, **filters))]


def stored_terms(store):
    return repr(store.scan("SELECT terms FROM sayso_terms"))


@pytest.mark.parametrize(
    ("search", "text", "matches"),
    [
        (" #w2378156 ", "#W2378156", True),
        ("2378156", "#W2378156", True),
        ("# W 2378156", "#W2378156", True),
        ("237815", "#W2378156", False),
        ("Mia Li", "mia_li_3668", True),
        ("MIA_LI_3668", "It is mia_li_3668.", True),
        ("mia_li_3668", "mia_li_1 owes 3668", False),
        ("ticket-4", "4 tickets, ticket-9", False),
        ("muller strasse", "Müller Straße", True),
        ("退款", "我想要退款吗", True),
        ("退款", "退货和付款", False),
        ("δέμα", "Δέμα", True),
        ("19.90", "$19.90", True),
        ("19.90", "90.19", False),
    ],
)
def test_words_forgive_case_accents_and_spaces(search, text, matches):
    assert (words.of_search(search) <= words.of_text(text)) is matches


def test_the_middle_of_a_long_conversation_is_not_even_read():
    said = [ChatMessage("user", f"{word} " * 2000) for word in ("first", "latest")]
    assert words.of_conversation([said[0], None, said[1]], {}) >= {"first", "latest"}


def test_a_customers_id_finds_the_writes_that_do_not_name_them(sync_shop):
    shop = sync_shop
    told = [{"role": "user", "content": "I am mia_li_3668, and my kettle leaks."}]
    looked_up = [
        {"role": "user", "content": "Mia Li, 78750"},
        {"role": "tool", "tool_call_id": "a", "content": "mia_li_3668"},
        {"role": "tool", "tool_call_id": "b", "content": f"Her orders: #W77 {'and more ' * 40}"},
    ]
    order = {"id": "#W5", "user": "mia_li_3668", "related": ["#W77"] * 40}
    record = [{"role": "tool", "tool_call_id": "a", "content": json.dumps(order)}]
    hers = [
        shop.refund(1, "#W1", run="a", context=told).id,
        shop.refund(2, "#W2", run="b", context=looked_up).id,
        shop.refund(3, "#W3", run=shop.gate.run("c", on_behalf_of="mia_li_3668")).id,
        shop.refund(5, "#W5", run="e", context=record).id,
    ]
    shop.refund(6, "#W6", run="e", context=record)
    shop.call("search", {"query": "kettles"}, run="a", context=told)
    shop.refund(4, "#W4", run="d", context=[{"role": "user", "content": "I am mia_li_1 of 3668"}])
    assert found(shop, " Mia_Li_3668") == hers[::-1]
    assert found(shop, "mia_li_3668", order="urgent") == hers
    assert found(shop, "kettle w1") == found(shop, hers[0].upper()) == hers[:1]
    for nothing in ("#W77", "%", '" OR *', "a' & !b", "\0", "spec_key"):
        assert found(shop, nothing) == []


def test_a_search_sees_each_change_at_once_with_nothing_in_the_background(sync_shop):
    shop = sync_shop
    waiting = shop.refund(order_id="first")
    assert found(shop, "first", statuses=("pending",)) == [waiting.id]
    assert found(shop, "second") == found(shop, "refunded") == []
    shop.approved(waiting, order_id="second")
    assert found(shop, "first second refunded") == [waiting.id]
    assert found(shop, "first", statuses=("pending",)) == []


def test_filters_by_date_decider_edit_and_look_up(sync_shop):
    shop, today = sync_shop, iso(sync_shop.clock())[:10]
    edited = shop.approved(shop.refund(1), amount=2).id
    shop.clock.advance("1d")
    tomorrow, then = iso(shop.clock())[:10], iso(shop.clock() + 0.5)
    rejected = shop.deployment.reviewer("Ana B").reject(shop.refund(3).id).id
    shop.clock.advance("1s")
    read = shop.call("search", {"query": "a"}).id
    assert found(shop, until=today) == found(shop, edited=True) == [edited]
    assert found(shop, since=tomorrow, until=tomorrow) == [read, rejected]
    assert found(shop, since=then) == [read]
    assert found(shop, "refund", since=tomorrow, until=then) == [rejected]
    assert found(shop, decided_by=" ana-b") == [rejected]
    assert found(shop, edited=False, look_ups=False) == [rejected]
    assert found(shop, tool=" Re fund", agent="SUPPORT", version="v1") == [rejected, edited]
    assert found(shop, version="v2") == found(shop, until="2001-01-01") == []
    for bad in ({"since": "2027-02-30"}, {"until": "soon"}, {"since": tomorrow, "until": today}):
        with pytest.raises(SaysoError, match=r"since|until"):
            found(shop, **bad)


def test_a_date_holds_when_the_clock_went_back(on_sqlite):
    shop, now = Shop(on_sqlite), on_sqlite.clock()
    days = {}
    for amount, offset in enumerate((0, 2, 0, 1, 2), 1):
        on_sqlite.admin.clock = shop.gate.service.now = lambda at=now + offset * 86400: at
        days.setdefault(iso(now + offset * 86400)[:10], []).insert(0, shop.refund(amount).id)
    assert {day: found(shop, since=day, until=day) for day in days} == days


def test_people_and_agents_find_only_what_they_may_see(served):
    served.apply('[queues.payments]\nowner = "ana"\n[tools.refund]\nqueue = "payments"')
    shop = Shop(served)
    refund, suspend = shop.refund(order_id="kim").id, shop.call("suspend_user", {"user": "kim"}).id
    assert found(shop, "kim") == found(shop, "kim", order="risk") == [suspend]
    assert [a.id for a in served.reviewer("ana").actions(search="kim")] == [suspend, refund]
    assert served.gate("other").service.ask(ListActions(search="kim")).actions == []


@pytest.mark.parametrize("many", [0, 5000], ids=["common words", "rare words"])
def test_pages_of_a_search_agree_with_reading_everything(deployment, monkeypatch, many):
    monkeypatch.setattr(lists, "_MANY_MATCHES", many)
    monkeypatch.setattr(indexer, "_EVENTS_PER_STEP", 70)
    monkeypatch.setattr(text_index, "_NEWEST", 20)
    seed(deployment.store_url, finished=60, pending=30)
    service, chance = deployment.reviewer().service, random.Random(1)
    for _ in range(12):
        word = chance.choice(["damaged", "credit", "window", "seed-7", "0000017"])
        asked = {"order": chance.choice(["newest", "urgent", "risk"])}
        asked |= chance.choice([{}, {"queue": "payments"}, {"statuses": ("succeeded", "pending")}])
        everything = service.ask(ListActions(**asked, limit=500)).actions
        paged, cursor = [], None
        while True:
            page = service.ask(ListActions(**asked, search=word, limit=7, cursor=cursor))
            paged, cursor = paged + page.actions, page.next
            if not cursor:
                break
            assert len(page.actions) == 7
        assert paged == [a for a in everything if words.of_search(word) <= words.of_action(a)]


def test_an_action_with_too_many_words_for_the_index_is_found(sync_shop, monkeypatch):
    monkeypatch.setattr(entries, "_MOST_WORDS", 3)
    id = sync_shop.refund(order_id="needle").id
    assert (found(sync_shop, "needle"), found(sync_shop, "hay")) == ([id], [])


def test_an_indexer_that_was_overtaken_writes_nothing(sync_shop):
    id, store = sync_shop.refund(order_id="needle").id, sync_shop.deployment.store
    indexer.catch_up(sync_shop.deployment.admin)
    text_index.advance(store, (0, 1), {int(id[4:], 16): ["stale"]}, {}, [])
    assert found(sync_shop, "needle") == [id]


def test_a_damaged_row_does_not_stop_the_index(on_sqlite):
    shop = Shop(on_sqlite)
    shop.refund(order_id="broken")
    execute_sql(on_sqlite.store_url, "UPDATE sayso_events SET body = '['")
    execute_sql(on_sqlite.store_url, "UPDATE sayso_actions SET doc = '['")
    id = shop.refund(order_id="whole", run="another").id
    assert found(shop, "refund") == [id]


def test_a_secret_is_not_indexed_and_one_typed_earlier_is_taken_out(sync_shop):
    shop, store = sync_shop, sync_shop.deployment.store
    shop.gate.tool(lambda password: f"now {password}", name="login", secret="password")
    context = [{"role": "user", "content": "Kim here, my password is swordfish"}]
    earlier = shop.refund(context=context).id
    assert found(shop, "kim") == [earlier]
    login = shop.approved(shop.call("login", {"password": "swordfish"}, context=context)).id
    assert (found(shop, "swordfish"), found(shop, "kim")) == ([], [login, earlier])
    kim, secret = text_index.terms_of(["kim", "swordfish"])
    assert kim in stored_terms(store)
    assert secret not in stored_terms(store)
    assert "kim" not in stored_terms(store)


def test_a_purge_erases_the_entries(sync_shop):
    shop, deployment = sync_shop, sync_shop.deployment
    context = [{"role": "user", "content": "My kettle leaks"}]
    id = shop.approved(shop.refund(order_id="private", context=context)).id
    assert found(shop, "private kettle") == [id]
    shop.clock.advance("2d")
    deployment.admin.ask(Purge(3600))
    left = stored_terms(deployment.store).encode()
    if deployment.store.has_fts5:
        left += b"".join(file.read_bytes() for file in Path(deployment.folder).glob("sayso.db*"))
    # FTS5 leaves out the start that a term shares with the one before it.
    assert [t for t in text_index.terms_of(["private", "kettle"]) if t[2:].encode() in left] == []
    assert (found(shop, "private"), found(shop, decided_by="lead")) == ([], [id])


def test_a_span_inside_a_busy_hour_is_narrowed_to_its_own_part(sync_shop, monkeypatch):
    monkeypatch.setattr(text_index, "_EVENTS_PER_PART", 1)
    monkeypatch.setattr(indexer, "_EVENTS_PER_STEP", 1)
    shop, actions = sync_shop, []
    for amount in (1, 2, 3):
        actions.append(shop.refund(amount).action)
        shop.clock.advance("1s")
    indexer.catch_up(shop.deployment.admin)
    at, number = actions[1].created_at, int(actions[1].id[4:], 16)
    assert text_index.bounds(shop.deployment.store, "actions", Span(at, at + 1)) == (number, number)
