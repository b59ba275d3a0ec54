from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import OutcomeUnknown, SaysoError, ToolRequest
from sayso.agent.tool import Tool
from sayso.core.tools import Runner
from sayso.service.actions import checkpoints
from tests.helpers import eventually

HANDLER = """
@gate.on_resume
def finish(run, state, outcomes):
    run.call('email', {'text': f"{state['name']}: {outcomes[0].result}"}, call_id='mail')
"""


@pytest.fixture
def woken(shop):
    calls = []
    shop.gate.on_resume(lambda run, state, outcomes: calls.append((run.id, state, outcomes)))
    return calls


def test_a_run_wakes_once_when_all_that_it_waits_for_has_settled(shop, woken):
    requests = [ToolRequest("refund", {"order_id": id, "amount": 1}, id) for id in "ab"]
    first, _ = shop.turn(requests, wait=None, checkpoint={"step": 2})
    shop.reviewer.approve(first.id)
    shop.gate.worker().drain()
    assert woken == []
    shop.clock.advance("30m")
    shop.gate.worker().drain()
    shop.gate.worker().drain()
    ((run_id, state, outcomes),) = woken
    assert (run_id, state) == ("ticket", {"step": 2})
    assert [outcome.status for outcome in outcomes] == ["succeeded", "expired"]


def test_an_agent_killed_while_waiting_is_finished_by_a_worker(sync_shop):
    shop = sync_shop
    agent = shop.process(
        "gate.run('t').call('refund', {'order_id': '1', 'amount': 5}, wait=600,"
        " checkpoint={'name': 'Ana'})"
    )
    (action,) = eventually(shop.reviewer.pending)
    agent.kill()
    agent.communicate()
    shop.reviewer.approve(action.id)
    shop.clock.advance("1m")
    crashing = shop.process(
        HANDLER + "    import os; os.kill(os.getpid(), 9)\ngate.worker().drain()"
    )
    crashing.communicate()
    assert crashing.returncode == -9
    shop.clock.advance("1m")
    assert shop.process(HANDLER + "print(gate.worker().drain())").communicate()[0] == "1\n"
    assert shop.effects == [("refund", "1", 5), ("email", "Ana: refunded 5")]


def test_a_caller_that_sees_its_wait_through_is_not_woken_again(shop, woken):
    with ThreadPoolExecutor(1) as pool, shop.gate.worker().start():
        waiting = pool.submit(shop.refund, wait=30, checkpoint={})
        shop.reviewer.approve(eventually(shop.reviewer.pending)[0].id)
        assert waiting.result().status == "succeeded"
    shop.clock.advance("5m")
    assert (shop.gate.worker().drain(), woken) == (0, [])


def test_a_caller_whose_wait_runs_out_leaves_the_run_to_a_worker(shop, woken):
    shop.reviewer.reject(shop.refund(wait=0.01, checkpoint=[1]).id)
    shop.gate.worker().drain()
    assert [state for _, state, _ in woken] == [[1]]


def test_a_call_that_does_not_wait_stores_no_checkpoint(shop, woken):
    assert shop.call("email", {"text": "a"}, checkpoint={}).status == "succeeded"
    assert (shop.gate.worker().drain(), woken) == (0, [])


def test_one_worker_at_a_time_wakes_a_run_and_a_handler_can_suspend_again(shop):
    steps = []

    @shop.gate.on_resume
    def carry_on(run, step, outcomes):
        steps.append((step, [outcome.arguments["amount"] for outcome in outcomes]))
        if step < 3:
            outcome = run.call("refund", {"order_id": "a", "amount": step + 1}, checkpoint=step + 1)
            shop.reviewer.approve(outcome.id)
        assert shop.gate.worker().drain() <= 1
        steps.append("left")

    shop.reviewer.approve(shop.refund(1, checkpoint=1).id)
    with shop.gate.worker().start(), shop.gate.worker().start():
        eventually(lambda: len(steps) == 6)
    assert steps == [(1, [1]), "left", (2, [2]), "left", (3, [3]), "left"]


def test_a_handler_that_raises_is_called_again_after_a_delay(shop):
    calls = []

    @shop.gate.on_resume
    async def flaky(run, state, outcomes):
        calls.append(state)
        assert len(calls) > 1

    shop.run.suspend("state", [shop.rejected(shop.refund())])
    assert (shop.gate.worker().drain(), calls) == (0, ["state"])
    shop.clock.advance("2s")
    assert (shop.gate.worker().drain(), calls) == (1, ["state"] * 2)


@pytest.mark.parametrize("state", [object(), float("nan"), "x" * (8 * 1024 * 1024)], ids=type)
def test_a_checkpoint_that_cannot_be_stored_fails_before_anything_is_queued(sync_shop, state):
    with pytest.raises(SaysoError, match="nothing was queued"):
        sync_shop.refund(checkpoint={"state": state})
    assert list(sync_shop.reviewer.actions()) == []


def test_cancelling_a_run_cancels_its_open_actions_and_its_sub_runs(shop, woken):
    own = shop.refund(checkpoint={})
    child = shop.refund(run=shop.gate.run("child", parent=shop.run), checkpoint={})
    other = shop.refund(run=shop.gate.run("ticket-2"))
    shop.reviewer.approve(child.id)
    assert [action.id for action in shop.run.cancel(reason="Closed")] == [own.id, child.id]
    assert (shop.gate.worker().drain(), woken, shop.effects) == (0, [], [])
    assert [action.id for action in shop.reviewer.cancel_run("support", "ticket-2")] == [other.id]


def test_a_handler_that_waits_with_a_checkpoint_keeps_its_hold_on_the_run(sync_shop):
    shop, woken = sync_shop, []
    shop.restart(lease=0.2)

    def held_until():
        return checkpoints.find(shop.deployment.admin.scratch(), first.action.run_key).held_until

    @shop.gate.on_resume
    def carry_on(run, state, outcomes):
        shop.reviewer.reject(shop.refund(2, run=run, checkpoint=2, wait=0.01).id)
        shop.clock.advance("1m")
        woken.append(eventually(lambda: held_until() > shop.clock(), limit=10))
        shop.gate.resume_handler = None

    first = shop.refund(checkpoint=1)
    shop.reviewer.approve(first.id)
    shop.gate.worker().drain()
    assert woken == [True]


@pytest.mark.parametrize("code", ["PLAN_APPROVED", "OUTCOME_UNKNOWN"])
def test_a_caller_that_goes_on_from_an_answer_that_is_not_final_is_not_woken(shop, woken, code):
    @shop.gate.tool
    def lose() -> None:
        raise OutcomeUnknown

    asked = ("propose_plan", [{"name": "lose"}]) if code == "PLAN_APPROVED" else ("call", "lose")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(shop.do, shop.run, *asked, wait=30, checkpoint={})
        shop.reviewer.approve(eventually(shop.reviewer.pending)[0].id)
        assert waiting.result().code == code
    shop.clock.advance("5m")
    assert (shop.gate.worker().drain(), woken) == (0, [])


@pytest.mark.parametrize(("hours", "status"), [(3, "approved"), (30, "expired")])
def test_an_approval_lasts_while_its_run_waits_for_another_decision(sync_shop, hours, status):
    shop, tool = sync_shop, Tool(None, Runner.CALLER, name="own", timeout="1d")
    first, second = (shop.call(tool, {"n": number}) for number in (1, 2))
    shop.run.suspend({}, [first, second])
    shop.reviewer.approve(first.id)
    shop.clock.advance(hours * 3600)
    assert shop.action(first.id).status == status
