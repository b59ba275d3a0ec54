from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import SaysoError
from tests.helpers import eventually


def test_a_rejection_without_a_reason_still_tells_the_model_what_to_do(shop):
    outcome = shop.rejected(shop.refund())
    assert outcome.code == "TOOL_REJECTED"
    for words in ("A person rejected", "did not run", "Do not repeat"):
        assert words in outcome.message
    assert "Reason: Too late." in shop.rejected(shop.refund(1), "Too late").message


def test_two_rejections_block_the_tool_in_the_run_until_a_reviewer_lifts_it(shop):
    assert not any(shop.rejected(shop.refund(amount)).stop for amount in (1, 2))
    shop.restart()
    blocked = shop.refund(3)
    assert (blocked.status, blocked.code, blocked.stop) == ("blocked", "REJECTION_LIMIT", True)
    assert "reviewer has declined" in blocked.user_message
    assert shop.reviewer.pending() == []
    assert shop.call("email", {"text": "sorry"}).status == "succeeded"
    assert shop.refund(3, run=shop.gate.run("other")).status == "pending"
    shop.reviewer.lift(blocked.id)
    assert shop.refund(3).status == "pending"


def test_an_overdue_action_reads_as_expired_and_refuses_a_late_decision(shop):
    outcome = shop.refund()
    shop.clock.advance("29m59s")
    assert shop.resume(outcome).status == "pending"
    shop.clock.advance("1s")
    with pytest.raises(SaysoError, match="expired"):
        shop.reviewer.approve(outcome.id)
    assert shop.reviewer.pending() == []
    assert (shop.resume(outcome).code, shop.effects) == ("APPROVAL_TIMEOUT", [])


def test_a_waiter_hears_of_expiry_with_the_tools_fallback(shop):
    shop.gate.tool(name="pay", timeout="5m", on_timeout="Offer a voucher.")(lambda: None)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(shop.call, "pay", {}, wait=None)
        eventually(shop.reviewer.pending)
        shop.clock.advance("5m")
        assert waiting.result().message.endswith("did not run. Offer a voucher.")


def test_an_approval_that_nobody_ran_goes_stale(shop):
    outcome = shop.refund()
    shop.reviewer.approve(outcome.id)
    shop.clock.advance("1h")
    assert (shop.resume(outcome).code, shop.effects) == ("APPROVAL_STALE", [])


def test_a_wait_that_runs_out_leaves_the_action_open(shop):
    outcome = shop.refund(wait=0.05)
    assert (outcome.status, outcome.settled) == ("pending", False)
    assert shop.approved(outcome).status == "succeeded"


def test_a_cancelled_call_does_not_run_or_count_as_a_rejection(shop):
    first, second = shop.refund(1), shop.refund(2)
    shop.reviewer.approve(second.id)
    shop.run.cancel(first.id)
    shop.reviewer.cancel(second.id, "The customer left")
    assert shop.resume(first).code == shop.resume(second).code == "CANCELLED"
    assert (shop.refund(1).status, shop.effects) == ("pending", [])


def test_a_human_only_call_is_handed_off_and_its_result_comes_back(shop):
    outcome = shop.call("close_account", {"user": "u"}, reasoning="They asked.", wait=None)
    assert (outcome.status, outcome.action.reasoning) == ("handed_off", "They asked.")
    with pytest.raises(SaysoError, match="for a person to do"):
        shop.reviewer.approve(outcome.id)
    shop.clock.advance("23h")
    shop.reviewer.complete(outcome.id, result="Closed by hand.")
    done = shop.resume(outcome)
    assert (done.code, done.result, shop.effects) == ("COMPLETED_BY_PERSON", "Closed by hand.", [])


def test_an_approvable_call_cannot_be_completed_by_hand(sync_shop):
    with pytest.raises(SaysoError, match="cannot be completed"):
        sync_shop.reviewer.complete(sync_shop.refund().id)


def test_a_question_is_answered_with_one_of_its_options(shop):
    outcome = shop.do(shop.run, "ask", "Which parcel?", ["first", "second"], wait=0)
    assert shop.reviewer.pending()[0].summary == "Which parcel?"
    with pytest.raises(SaysoError, match="Did you mean 'second'"):
        shop.reviewer.complete(outcome.id, "secnd")
    shop.reviewer.complete(outcome.id, "second")
    assert (shop.resume(outcome).code, shop.resume(outcome).result) == ("ANSWERED", "second")
    assert shop.do(shop.run, "ask", " ", wait=0).status == "invalid"


def test_an_async_call_returns_at_once_and_a_worker_runs_it(shop):
    said = []
    run = shop.gate.run("ticket", on_hold=said.append)
    outcome = shop.call("suspend_user", {"user": "u"}, run=run, wait=None)
    assert outcome.status == "pending"
    assert said == [outcome.holding_message]
    assert said[0] in outcome.message
    shop.reviewer.approve(outcome.id)
    eventually(lambda: shop.gate.get(outcome.id).status == "succeeded")
    assert shop.effects == [("suspend", "u")]


def test_a_sync_call_that_waits_too_long_gives_the_holding_message_once(shop):
    shop.deployment.apply(
        '[queues.default]\nowner = "lead"\nhold_after = "2m"\nholding_message = "One moment."'
    )
    said = []
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(shop.refund, run=shop.gate.run("t", on_hold=said.append), wait=None)
        (action,) = eventually(shop.reviewer.pending)
        assert said == []
        shop.clock.advance("2m")
        eventually(lambda: said)
        shop.clock.advance("2m")
        shop.reviewer.approve(action.id)
        assert (waiting.result().status, said) == ("succeeded", ["One moment."])


def test_a_process_that_exits_names_what_is_still_open(sync_shop):
    log = sync_shop.process("gate.run('t').call('suspend_user', {'user': 'u'})").communicate()[1]
    assert "1 call(s) are still open" in log
    assert " work " in log
    assert sync_shop.reviewer.pending()[0].id in log.splitlines()[-1]


def test_a_decision_in_another_process_wakes_a_waiter(sync_shop):
    process = sync_shop.process(
        "print(gate.run('t').call('refund', {'order_id': '1', 'amount': 5}).result)"
    )
    sync_shop.reviewer.approve(eventually(sync_shop.reviewer.pending)[0].id)
    assert process.communicate(timeout=60)[0] == "refunded 5\n"
