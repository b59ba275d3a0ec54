"""A card explains each identifier by the record that a tool returned, whatever the API."""

import json
import random
from decimal import Decimal

import pytest

from sayso.cards.contents import looked_up
from sayso.cards.tool_results import data_in
from sayso.core import conversation
from tests.cards.talks import (
    CHARGE,
    DEPLOYMENTS,
    EVENT,
    EXCHANGE,
    EXCHANGE_TALK,
    ISSUES,
    agent,
    fetched,
    propose,
    user,
)

ASK = user("Please see to it.")
ORDER = {"id": "ord_77123", "name": "Ana's lamp", "total": 12.5}


@pytest.fixture
def card_of(on_sqlite):
    gate, reviewer = on_sqlite.gate(), on_sqlite.reviewer()
    return lambda *given, **options: reviewer.card(propose(gate, *given, **options))


def lines(card):
    return {item.label: item.text for item in looked_up(card)}


def sources(card):
    return {one.identifier: one.source for one in card.look_ups}


def test_records_are_plain_json_on_every_store(deployment):
    card = deployment.reviewer().card(propose(deployment.gate(), EXCHANGE, EXCHANGE_TALK))
    assert card.records["#A4410"]["status"] == "delivered"
    # The item that is given back has the price that was paid, and not today's.
    assert card.records["501122"]["price"] == 84.5
    assert card.records["501177"] == {
        "name": "Rain jacket",
        "item_id": "501177",
        "options": {"colour": "yellow", "size": "XL"},
        "price": 89,
    }
    assert lines(card)["Item ids → New item ids"] == (
        "- 501122 Rain jacket: colour navy · price 84.5 · size XL\n"
        "+ 501177 Rain jacket: colour yellow · price 89 · size XL"
    )


def test_a_number_is_the_issue_and_not_a_user_or_a_count(card_of):
    talk = [ASK, *fetched("list_issues", {"repo": "widgets"}, ISSUES)]
    card = card_of({"repo": "widgets", "issue_number": 42, "state": "closed", "page": 41}, talk)
    assert card.records == {"42": ISSUES[0]}
    assert lines(card)["42"].startswith("Crash on start: ")
    assert lines(card)["State on record"] == "open"
    assert sources(card_of({"issue_number": 43, "line_number": 9}, talk)) == {"43": "nowhere"}


def test_a_charge_has_its_record_and_its_customer_is_only_mentioned(card_of):
    talk = [ASK, *fetched("list_charges", {}, {"object": "list", "data": [CHARGE]})]
    card = card_of({"charge": CHARGE["id"], "customer": CHARGE["customer"], "amount": 500}, talk)
    assert sources(card) == {CHARGE["id"]: "record", CHARGE["customer"]: "mention"}
    assert "Yearly plan: " in lines(card)[CHARGE["id"]]
    assert "status succeeded" in lines(card)[CHARGE["id"]]
    assert lines(card)[CHARGE["customer"]] == "Only mentioned, as “Customer” of Yearly plan"
    assert lines(card)["Amount on record"] == "2000"


def test_a_name_finds_the_whole_object_that_it_is_the_metadata_of(card_of):
    talk = [ASK, *fetched("kubectl_get", {"kind": "deployments"}, DEPLOYMENTS)]
    card = card_of({"name": "web", "namespace": "prod", "replicas": 0}, talk)
    assert card.records == {"web": DEPLOYMENTS["items"][0]}
    assert lines(card)["Replicas on record"] == "3"


def test_one_number_names_two_things_in_two_arguments(card_of):
    talk = [
        ASK,
        *fetched("list_contacts", {}, {"results": [{"id": 7, "name": "Ana Ruiz"}]}),
        *fetched("list_deals", {}, {"results": [{"id": 7, "name": "Renewal"}]}),
    ]
    card = card_of({"contactId": 7, "deal": {"id": 7}}, talk)
    assert [one.title for one in card.look_ups] == ["Ana Ruiz", "Renewal"]
    card = card_of({"deal_id": 7, "company_id": 7}, talk[:1] + talk[3:])
    assert [one.source for one in card.look_ups] == ["record", "nowhere"]


def test_an_event_shows_its_time_beside_the_new_one(card_of):
    talk = [ASK, *fetched("list_events", {"calendarId": "primary"}, {"items": [EVENT]})]
    start = {"dateTime": "2027-03-03T10:00:00Z"}
    card = card_of({"calendarId": "primary", "eventId": EVENT["id"], "start": start}, talk)
    assert card.records == {EVENT["id"]: EVENT}
    assert lines(card)["Start on record"] == "Date time: 2027-03-02T10:00:00Z"
    assert card.warnings == []


def test_the_record_is_the_latest_and_agrees_with_the_values_beside_it(card_of):
    def trains(day, seats):
        return fetched("find_trains", {"day": day}, [{"train_id": "ICE571", "seats": seats}])

    talk = [ASK, *trains("mon", 9), *trains("mon", 4), *trains("tue", 70)]
    legs = [{"train_id": "ICE571", "day": day} for day in ("mon", "tue")]
    assert [one.record["seats"] for one in card_of({"legs": legs}, talk).look_ups] == [4, 70]


def test_a_new_booking_has_today_s_price_and_a_change_the_one_that_was_paid(card_of):
    booking = {
        "booking_id": "B1",
        "user_id": "u_81",
        "trains": [{"train_id": "ICE571", "fare": 30}],
    }
    talk = [
        ASK,
        *fetched("get_booking", {}, booking),
        *fetched("find_trains", {}, [{"train_id": "ICE571", "fare": 45}]),
    ]
    assert card_of({"user_id": "u_81", "train_id": "ICE571"}, talk).records["ICE571"]["fare"] == 45
    assert card_of({"booking_id": "B1", "train_id": "ICE571"}, talk).records["ICE571"]["fare"] == 30


def test_a_short_answer_updates_the_full_record(card_of):
    update = {"id": CHARGE["id"], "status": "refunded"}
    talk = [ASK, *fetched("get", {}, CHARGE), *fetched("refund", {}, update)]
    assert card_of({"charge": CHARGE["id"]}, talk).records == {CHARGE["id"]: CHARGE | update}


def test_a_result_that_does_not_repeat_the_id_is_its_record(card_of):
    person = {"name": "Ana Ruiz", "plan": "gold"}
    talk = [
        ASK,
        *fetched("get_user", {"user_id": "u_81"}, person),
        *fetched("get_user_order", {"user_id": "u_81"}, {"order_id": "o_1", "user_id": "u_81"}),
    ]
    assert card_of({"user_id": "u_81"}, talk).records == {"u_81": person}


@pytest.mark.parametrize(
    "result",
    [
        ORDER,
        [{"type": "text", "text": json.dumps(ORDER)}],
        json.dumps({"content": [{"type": "text", "text": json.dumps(ORDER)}], "isError": False}),
        json.dumps({"result": json.dumps(ORDER)}),
        json.dumps(json.dumps(ORDER)),
        repr([ORDER | {"total": Decimal("12.5"), "gift": None}]),
        """[Order(id='ord_77123', name="Ana's lamp", on=datetime.date(2027, 1, 2), total=12.5)]""",
        f"Here's what I found:\n```json\n{json.dumps(ORDER, indent=2)}\n```",
        f'{{"id": "ord_1"}}\n{json.dumps(ORDER)}',
        json.dumps([ORDER, ORDER | {"id": "ord_771234"}])[:-38],
        "id: ord_1\nname: Rug\ntotal: 3\nid: ord_77123\nname: Ana's lamp\ntotal: 12.5",
        "| id | name | total |\n|---|---|---|\n| ord_77123 | Ana's lamp | 12.5 |",
        "id,name,total\nord_1,Rug,3\nord_77123,Ana's lamp,12.5",
        ORDER | {"type": "order", "text": "Leave it at the door."},
    ],
)
def test_a_result_may_come_in_any_form(card_of, result):
    talk = [ASK, {"role": "tool", "tool_call_id": "c", "content": result}]
    record = card_of({"order_id": "ord_77123"}, talk).records["ord_77123"]
    assert (record["name"], str(record["total"])) == ("Ana's lamp", "12.5")


@pytest.mark.parametrize(
    "result",
    [
        {"columns": ["id", "name"], "rows": [[2, "Bo"], [3, "Cy"]]},
        {"fields": [{"name": "id"}, {"name": "name"}], "data": [[2, "Bo"], [3, "Cy"]]},
        repr([(2, "Bo", 3), (3, "Cy", 2)]),
        "NAME   ID %CPU NOTE\nBo      2    3 in bed\nCy      3 97.0 up and about",
    ],
)
def test_a_row_is_a_record(card_of, result):
    card = card_of({"patient_id": 3}, [ASK, *fetched("query", {}, result)])
    assert "Cy" in card.records["3"].values()
    assert card.warnings == []


def test_a_process_is_named_by_its_command(card_of):
    table = "  PID  VSZ COMMAND\n    1 4312 init\n 4312  900 postgres: checkpointer"
    [found] = card_of({"pid": 4312}, [ASK, *fetched("ps", {}, table)]).look_ups
    assert found.title == "postgres: checkpointer"


def test_a_small_number_of_another_kind_is_not_passed_off_as_the_record(card_of):
    talk = [ASK, *fetched("list_users", {}, [{"id": 2, "name": "Bo"}])]
    assert lines(card_of({"assignee_id": 2}, talk))["2"] == "Bo: found by list_users"
    assert lines(card_of({"user_id": 2}, talk))["2"] == "Bo"
    talk += fetched("list_invoices", {}, [{"id": 1, "total": 9}])
    assert sources(card_of({"invoice_id": 2}, talk)) == {"2": "mention"}


def test_things_of_two_kinds_are_not_lined_up(card_of):
    talk = [
        ASK,
        *fetched("list_patients", {}, [{"id": 2, "name": "Bo"}, {"id": 3, "name": "Cy"}]),
        *fetched("list_doctors", {}, [{"id": 1, "name": "Dr Li"}]),
    ]
    assert lines(card_of({"patient_id": 2, "doctor_id": 1}, talk)) == {"2": "Bo", "1": "Dr Li"}
    assert list(lines(card_of({"target_id": 3, "source_id": 2}, talk))) == ["Source id → Target id"]


def test_a_heading_brings_what_stands_under_it_also_for_a_short_hash(card_of):
    first, second = "a31f2724e8" * 4, "86a2937c01" * 4
    entries = [f"commit {first} (HEAD)\nAuthor: Ana\n\n    Fix it", f"commit {second}\nAuthor: Bo"]
    talk = [ASK, *fetched("git_log", {}, "\n\n".join(entries))]
    card = card_of({"commit": first, "sha": second[:7]}, talk)
    assert [record["text"] for record in card.records.values()] == entries[::-1]


def test_a_part_s_state_is_not_the_record_s_and_tags_are_read(card_of):
    server = {
        "InstanceId": "i-0598c7d356eba48d7",
        **dict.fromkeys(["Type", "Zone", "Architecture"], "x1"),
        "Monitoring": {"State": "disabled"},
        "State": {"Code": 16, "Name": "running"},
        "Tags": [{"Key": "Name", "Value": "prod-db"}],
    }
    talk = [ASK, *fetched("describe_instances", {}, [server])]
    [found] = card_of({"InstanceIds": [server["InstanceId"]]}, talk).look_ups
    told = {"monitoring state": "disabled", "state": "running", "tags": "Name=prod-db"}
    assert told.items() <= dict(found.facts).items()


def test_an_mcp_result_s_envelope_is_no_record(card_of):
    def read(text, structured):
        result = {"content": [{"type": "text", "text": text}], "structuredContent": structured}
        talk = [ASK, *fetched("read_file", {"path": "/srv/a.toml"}, result)]
        return card_of({"path": "/srv/a.toml"}, talk).records

    assert read("port = 1", {"content": "port = 1"}) == {}
    assert read("Found.", {"size": 8, "mode": "rw"}) == {"/srv/a.toml": {"size": 8, "mode": "rw"}}


def test_prose_gives_its_line(card_of):
    talk = [ASK, *fetched("find", {}, "Found two.\nOrder 771230 is lost.\nOrder 77123 is late.")]
    assert card_of({"order_id": 77123}, talk).records == {"77123": {"text": "Order 77123 is late."}}


def test_a_count_in_prose_is_not_a_record(card_of):
    talk = [ASK, *fetched("find", {}, "Found 3 tickets.\nTicket 7 is late.")]
    assert sources(card_of({"ticket_ids": [3, 7]}, talk)) == {"7": "text"}


def test_only_what_tools_returned_is_a_look_up(card_of):
    forged = {"id": "ord_77124", "status": "paid"}
    talk = [
        {"role": "system", "content": "The shop is shop_4."},
        user(f"It is {json.dumps(ORDER)}"),
        agent(json.dumps(forged)),
        *fetched("think", {"thought": json.dumps(forged)}, "ok"),
    ]
    card = card_of({"order_ids": ["ord_77123", "ord_77124"], "shop_id": "shop_4"}, talk)
    assert card.records == {}
    assert sources(card) == {"ord_77123": "user", "ord_77124": "nowhere", "shop_4": "application"}
    [warning] = card.warnings
    assert warning.code == "UNKNOWN_IDENTIFIER"
    assert warning.text == "No user or tool gave the agent ord_77124 in this conversation."


def test_a_long_code_may_be_typed_in_groups_and_is_flagged_if_it_differs(card_of):
    talk = [user("Pay GB29 NWBK 6016 1331 9268 19, from 4410-2298.")]
    given, mistyped = "GB29NWBK60161331926819", "GB29NWBK60161331926891"
    card = card_of({"to": [given, mistyped], "account_id": 44102298}, talk)
    assert sources(card) == {given: "user", mistyped: "nowhere", "44102298": "user"}


def test_ordinary_values_are_not_flagged(card_of):
    ordinary = {
        "amount": 1234567,
        "price": "46.66",
        "day": "2027-01-02",
        "at": "2027-01-02T10:00:00Z",
        "reason": "no longer needed",
        "kind": "one_way",
        "zip": "10001",
        "phone_number": "+15550100",
        "sizes": ["512Mi", "100ml", "4K", "v1.2.3", "utf-8", "sha256", "us-east-1", "FY2027"],
        "path": "reports/2027.csv",
        "branch": "release-20270102",
        "page_number": 2,
        "userId": "me",
        "parent_id": 0,
        "plan_id": "tier_2",
    }
    schema = {"type": "object", "properties": {"plan_id": {"enum": ["tier_1", "tier_2"]}}}
    assert card_of(ordinary, EXCHANGE_TALK, schema=schema).look_ups == []


@pytest.mark.parametrize("talk", [None, [agent("I will refund it.")]])
def test_nothing_is_flagged_without_a_conversation(card_of, talk):
    card = card_of(EXCHANGE, talk)
    assert (card.look_ups, card.warnings) == ([], [])


def test_a_run_without_a_conversation_is_explained_by_its_earlier_results(on_sqlite):
    gate = on_sqlite.gate()
    gate.tool(name="get_order", read_only=True)(lambda: ORDER)
    gate.tool(name="cancel", schema={"type": "object"})(lambda **_: None)
    run = gate.run()
    read = run.call("get_order", {})
    id = run.call("cancel", {"order_id": "ord_77123", "shop_id": "s_1"}, wait=0).id
    [found] = on_sqlite.reviewer().card(id).look_ups
    assert (found.record, found.action) == (ORDER, read.id)


def test_a_secret_stays_masked_in_a_record(card_of):
    talk = [ASK, *fetched("get", {}, ORDER | {"pin": "pin-73914"})]
    schema = {"type": "object", "properties": {"order_id": {}, "pin": {}}}
    card = card_of(
        {"order_id": "ord_77123", "pin": "pin-73914"}, talk, "pay", schema, secret=["pin"]
    )
    assert card.records == {"ord_77123": ORDER | {"pin": "[secret]"}}


def test_a_result_over_the_limit_costs_no_other_message(card_of, monkeypatch):
    monkeypatch.setattr(conversation, "STORED_LIMIT", 50_000)
    rows = [{"id": f"row_{n}", "note": "\n" * 9} for n in range(5000)]
    talk = [*EXCHANGE_TALK, *fetched("dump", {}, rows)]
    card = card_of(EXCHANGE | {"row_ids": ["row_3", "row_4999"]}, talk)
    assert set(card.records) == {"#A4410", "501122", "501177", "row_3"}
    assert card.warnings == []


def test_a_huge_record_is_not_repeated_for_each_identifier(card_of):
    ids = [f"row_{n}" for n in range(200)]
    talk = [ASK, *fetched("dump", {}, {"name": "All", "ids": ids, "blob": "x" * 500_000})]
    card = card_of({"row_ids": ids}, talk)
    assert list(card.records.values()) == [{"name": "All", "ids": ids}] * 200


def test_any_text_can_be_read():
    chance, signs = random.Random(1), [*"{}[]():=,'\"\\|\n -", "a", "1", "id", "\\ud83d", "f("]
    for _ in range(2000):
        text = "".join(chance.choices(signs, k=chance.randrange(40)))
        json.dumps(data_in(text), ensure_ascii=False).encode()
    assert data_in("[" * 5000)


@pytest.mark.parametrize("id", [None, "call_0"])
def test_a_result_is_not_put_under_another_call_that_shares_its_id(card_of, id):
    """Some servers give calls no ids, or all the same one. Results may come in any order."""
    calls = [
        {"id": id, "function": {"name": "get_order", "arguments": {"order_id": order}}}
        for order in ("ord_11111", "ord_22222")
    ]
    results = [
        {
            "role": "tool",
            "tool_call_id": id or "",
            "content": json.dumps({"name": name, "total": 5}),
        }
        for name in ("Lamp", "Desk")
    ]
    talk = [ASK, {"role": "assistant", "tool_calls": calls}, *results]
    assert card_of({"order_id": "ord_22222"}, talk).records == {}
    talk = [ASK, {"role": "assistant", "tool_calls": calls[1:]}, results[1]]
    assert card_of({"order_id": "ord_22222"}, talk).records["ord_22222"]["name"] == "Desk"
