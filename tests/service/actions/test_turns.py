import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor

from sayso import ToolRequest
from tests.helpers import eventually


def refund(id, order="88213", amount=10):
    return ToolRequest("refund", {"order_id": order, "amount": amount}, id)


EMAIL = ToolRequest("email", {"text": "Your refund is on its way"}, "mail")


def test_a_turn_gives_one_result_per_call_in_order_however_it_is_decided(shop):
    for number, order in enumerate(itertools.permutations("abc")):
        shop.run = shop.gate.run(f"run-{number}")
        requests = [ToolRequest("search", {"query": "q"}, "s"), *(refund(n, n) for n in "abc")]
        with ThreadPoolExecutor(1) as pool:
            turn = pool.submit(shop.turn, requests, wait=None)
            eventually(lambda: len(shop.reviewer.pending()) == 3)
            ids = {action.call_id: action.id for action in shop.reviewer.pending()}
            for name in order:
                (shop.reviewer.reject if name == "b" else shop.reviewer.approve)(ids[name])
            results = [(outcome.action.call_id, outcome.status) for outcome in turn.result()]
        assert results == [
            ("s", "succeeded"),
            ("a", "succeeded"),
            ("b", "rejected"),
            ("c", "succeeded"),
        ]
    assert [order for _, order, _ in shop.effects] == ["a", "c"] * 6


def test_a_later_call_does_not_start_before_a_sync_one_is_decided(shop):
    first, second, email = shop.turn([refund("a", "1"), refund("b", "2"), EMAIL])
    assert shop.approved(second).status == email.status == "approved"
    assert (shop.gate.worker().drain(), shop.effects) == (0, [])
    shop.reviewer.approve(first.id)
    assert shop.resume(email).status == "succeeded"
    assert [entry[1] for entry in shop.effects] == ["1", "2", "Your refund is on its way"]


def test_a_held_call_does_not_go_stale_while_it_is_held(shop):
    first, email = shop.turn([refund("a"), EMAIL])
    shop.reviewer.extend(first.id, "5h")
    shop.clock.advance("4h")
    assert shop.resume(email).status == "approved"
    shop.approved(first)
    assert shop.resume(email).status == "succeeded"


def test_equal_calls_of_one_turn_are_two_actions_that_point_at_each_other(shop):
    first, second = shop.turn([refund("a"), refund("b")])
    assert [twin.id for twin in shop.reviewer.card(first.id).twins] == [second.id]
    assert [twin.id for twin in shop.reviewer.card(second.id).twins] == [first.id]
    assert [outcome.id for outcome in shop.turn([refund("c"), refund("d")])] == [
        first.id,
        second.id,
    ]
    assert shop.rejected(first).status == "rejected"
    assert shop.approved(second).status == "succeeded"


def test_the_turn_is_read_from_the_conversation(shop):
    calls = [{"id": id, "function": {"name": "refund", "arguments": "{}"}} for id in "ab"]
    context = [{"role": "assistant", "content": "Both parcels broke.", "tool_calls": calls}]
    first, second = (shop.refund(call_id=id, context=context) for id in "ab")
    assert first.id != second.id
    assert first.action.reasoning == "Both parcels broke."
    assert shop.refund(call_id="b").id == second.id


def test_an_email_that_announces_a_rejected_refund_goes_to_a_person(shop):
    first, email = shop.turn([refund("a"), EMAIL])
    shop.reviewer.reject(first.id)
    outcome = shop.resume(email)
    assert outcome.status == "pending"
    assert "rejected: Refund $10" in outcome.action.rule
    assert shop.effects == []
    assert shop.approved(email).status == "succeeded"


def test_an_email_that_announces_an_edited_refund_goes_to_a_person(shop):
    first, email = shop.turn([refund("a"), EMAIL])
    shop.approved(first, amount=5)
    assert shop.resume(email).status == "pending"


def test_an_auto_call_goes_to_a_person_after_any_call_that_has_not_succeeded(shop):
    troubles = [
        ToolRequest("close_account", {"user": "u"}, "handed-off"),
        ToolRequest("suspend_user", {"user": "u"}, "async"),
        ToolRequest("refund", "{", "invalid"),
        ToolRequest("search", {"query": "broken"}, "failed"),
    ]
    for trouble in troubles:
        shop.run = shop.gate.run(trouble.call_id)
        between = ToolRequest("search", {"query": "fine"}, "look")
        assert [o.status for o in shop.turn([trouble, between, EMAIL])[1:]] == [
            "succeeded",
            "pending",
        ]
    assert shop.effects == []


def test_a_rejected_call_never_runs_under_random_timing(shop):
    chance = random.Random(7)

    def later(delay, act, *arguments):
        time.sleep(delay)
        return act(*arguments)

    for number in range(8):
        shop.run = shop.gate.run(f"run-{number}")
        a, b = shop.turn([refund("a", "A"), refund("b", "B")])
        steps = [(shop.reviewer.approve, a.id), (shop.reviewer.reject, b.id)]
        steps += [(shop.resume, outcome, 30) for outcome in (a, b, a, b)]
        with ThreadPoolExecutor(len(steps)) as pool:
            futures = [pool.submit(later, chance.random() / 100, *step) for step in steps]
        assert [future.result().status for future in futures[2:]] == ["succeeded", "rejected"] * 2
    assert shop.effects == [("refund", "A", 10)] * 8


def test_a_model_that_repeats_one_call_under_one_id_reaches_the_rejection_limit(shop):
    arguments = '{"order_id": "1", "amount": 5}'
    call = {"id": "call_0", "function": {"name": "refund", "arguments": arguments}}
    context, codes = [], []
    for _ in range(3):
        context.append({"role": "assistant", "tool_calls": [call]})
        (outcome,) = shop.turn([ToolRequest("refund", arguments, "call_0")], context=context)
        outcome = outcome if outcome.settled else shop.rejected(outcome)
        assert shop.call("refund", arguments, call_id="call_0", context=context).id == outcome.id
        context.append({"role": "tool", "tool_call_id": "call_0", "content": outcome.message})
        codes.append(outcome.code)
    assert codes == ["TOOL_REJECTED", "TOOL_REJECTED", "REJECTION_LIMIT"]


def test_part_of_a_turn_sent_again_under_the_same_ids_does_not_run_again(shop):
    first, second = (ToolRequest("email", {"text": id}, id) for id in "ab")
    shop.turn([first, second])
    shop.turn([second])
    shop.turn([second, first])
    assert shop.effects == [("email", "a"), ("email", "b")]

    shop.rejected(shop.turn([refund("r")])[0])
    assert [outcome.status for outcome in shop.turn([refund("r"), EMAIL])] == [
        "rejected",
        "pending",
    ]
