import re
from datetime import datetime, timedelta, timezone

import pytest

from sayso.requests.audit import ListEvents, Purge, VerifyLog
from sayso.requests.controls import GiveGrant
from sayso.service.audit import purges
from tests.helpers import everything_stored, execute_sql

FIRST = "(SELECT min(id) FROM sayso_actions)"


def edit(table, column, old, new):
    return [f"UPDATE sayso_{table} SET {column} = replace({column}, '{old}', '{new}')"]


@pytest.fixture
def history(sync_shop):
    shop = sync_shop
    context = [{"role": "user", "content": "My parcel is in pieces"}]
    first = shop.refund(call_id="c", context=context, reasoning="It arrived broken.")
    shop.approved(first, amount=200)
    shop.rejected(shop.refund(1), "Too late")
    shop.call("search", {"query": "returns"})
    shop.reviewer.pause(tool="email")
    return shop.deployment.admin


def test_every_call_decision_and_outcome_is_logged_with_its_actor(history):
    events = [(logged.event.type, logged.event.actor) for logged in history.ask(ListEvents())]
    assert [event for event in events if not event[0].startswith(("token", "account"))] == [
        ("proposed", "support"),
        ("approved", "lead"),
        ("claimed", "support"),
        ("succeeded", "support"),
        ("proposed", "support"),
        ("rejected", "lead"),
        ("proposed", "support"),
        ("paused", "lead"),
    ]


@pytest.mark.parametrize(
    "statements",
    [
        edit("events", "body", '"lead"', '"someone"'),
        edit("events", "details", "Too late", "Fine"),
        edit("actions", "doc", '"amount":200', '"amount":20'),
        edit("actions", "doc", '"decided_by":"lead"', '"decided_by":"someone"'),
        edit("actions", "doc", '"status":"rejected"', '"status":"approved"'),
        edit("actions", "doc", "refunded 200", "refunded 2"),
        edit("actions", "doc", "It arrived", "It never arrived"),
        edit("actions", "doc", "{", "["),
        ["UPDATE sayso_events SET details = NULL"],
        [f"DELETE FROM sayso_events WHERE action = {FIRST} AND number = 2"],
        [f"DELETE FROM sayso_events WHERE action = {FIRST} AND number = 4"],
        ["DELETE FROM sayso_events WHERE action = 0"],
        [f"DELETE FROM sayso_actions WHERE id = {FIRST}"],
        [
            f"DELETE FROM sayso_events WHERE action = {FIRST}",
            f"DELETE FROM sayso_actions WHERE id = {FIRST}",
        ],
    ],
    ids=lambda statements: statements[0][:70],
)
@pytest.mark.parametrize("deployment", ["sqlite", "postgres"], indirect=True)
def test_a_change_made_by_hand_fails_verification(deployment, history, statements):
    assert history.ask(VerifyLog()).problems == []
    for statement in statements:
        assert execute_sql(deployment.store_url, statement)
    assert history.ask(VerifyLog()).problems


def test_an_anchor_kept_elsewhere_shows_that_the_seals_were_removed(deployment, history):
    anchor = history.ask(VerifyLog()).seal.hash
    assert history.ask(VerifyLog(anchor)).problems == []
    execute_sql(deployment.store_url, "DELETE FROM sayso_state WHERE key LIKE ?", "%seal%")
    assert "anchor" in history.ask(VerifyLog(anchor)).problems[0]


def test_a_purge_erases_content_and_keeps_the_keys_and_the_log(sync_shop, history):
    shop = sync_shop
    shop.clock.advance("40d")
    recent = shop.refund(7, "recent", run=shop.gate.run("new"))
    assert history.ask(Purge(30 * 86400, dry_run=True)) == 3
    assert "in pieces" in everything_stored(shop.deployment.store)
    assert [history.ask(Purge(30 * 86400)) for _ in range(2)] == [3, 0]

    stored = everything_stored(shop.deployment.store)
    for private in ("in pieces", "It arrived", "Too late", "refunded 200", '"88213"'):
        assert private not in stored
    verified = history.ask(VerifyLog())
    assert (verified.problems, verified.purged) == ([], 3)
    assert shop.refund(call_id="c").status == "succeeded"
    assert len(shop.effects) == 1
    assert shop.approved(recent).status == "succeeded"


def test_the_retention_setting_purges_what_is_old_enough(sync_shop, history):
    sync_shop.deployment.apply('[settings]\nretention = "30d"')
    purged = []
    for _ in range(2):
        sync_shop.clock.advance("20d")
        purges.apply_retention(history)
        purged.append(history.ask(VerifyLog()).purged)
    assert purged == [0, 3]


def test_a_conversation_is_stored_once_however_many_calls_carry_it(sync_shop):
    shop, context = sync_shop, []
    for number in range(20):
        context.append({"role": "user", "content": f"message-{number}-end"})
        outcome = shop.call("search", {"query": "q"}, context=context)
        if number == 10:
            earlier = outcome
            shop.restart()
    assert everything_stored(shop.deployment.store).count("message-3-end") == 1
    texts = [message["content"] for message in context]
    assert [m.text for m in shop.reviewer.card(outcome.id).conversation] == texts
    assert [m.text for m in shop.reviewer.card(earlier.id).conversation] == texts[:11]


def test_each_entry_names_its_call_with_the_arguments_of_that_moment(history, sync_shop):
    def refund(**options):
        return [entry for entry in history.ask(ListEvents(**options)) if entry.tool == "refund"][:4]

    assert {(entry.agent, entry.run) for entry in refund()} == {("support", "ticket")}
    assert [entry.arguments["amount"] for entry in refund()] == [340, 200, 200, 200]
    sync_shop.reviewer.pause(tool="search", reason="Its index is broken")
    rule = "args.order_id == '88213'"
    history.ask(GiveGrant("support", "refund", seconds=60, condition=rule, reason="Too late"))
    bare = history.ask(ListEvents(arguments=False))
    assert not re.search(r"'88213'|broken|Too late", repr(bare))
    assert bare[-1].details["grant"]["tool"] == "refund"
    sync_shop.clock.advance("2d")
    history.ask(Purge(3600))
    assert [(entry.agent, entry.arguments) for entry in refund()] == [("support", None)] * 4


def test_the_log_is_paged_within_dates_and_times(sync_shop):
    shop, admin = sync_shop, sync_shop.deployment.admin
    for amount in range(1, 9):
        shop.call("search", {"query": str(amount)})
        shop.clock.advance("7h" if amount % 2 else "1s")
    everything = admin.ask(ListEvents())
    for day in {entry.time[:10] for entry in everything}:
        assert admin.ask(ListEvents(since=day, until=day)) == [
            entry for entry in everything if entry.time.startswith(day)
        ]
    between = everything[-6:-1]
    until = datetime.fromisoformat(everything[-1].time).astimezone(timezone(timedelta(hours=-5)))
    wanted = {"since": between[0].time, "until": until.isoformat(), "limit": 3}
    assert admin.ask(ListEvents(**wanted)) == between[:3]
    assert admin.ask(ListEvents(between[2].position, **wanted)) == between[3:]
    assert admin.ask(ListEvents(newest_first=True, **wanted)) == between[:1:-1]
    assert admin.ask(ListEvents(until="2001-01-01")) == []
