import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import OutcomeUnknown, SaysoError, ToolContext
from sayso.core.action import RunInfo
from sayso.core.tools import ToolSpec
from sayso.requests.calls import Call, Propose
from tests.helpers import eventually


def test_an_approved_call_runs_once_however_often_it_is_resumed(shop):
    outcome = shop.refund(call_id="c1")
    assert (outcome.status, shop.effects) == ("pending", [])
    results = [shop.approved(outcome), shop.resume(outcome), shop.refund(call_id="c1")]
    assert [(r.id, r.result) for r in results] == [(outcome.id, "refunded 340")] * 3
    assert shop.effects == [("refund", "88213", 340)]


def test_two_processes_that_resume_at_once_pay_one_refund_and_both_get_it(sync_shop):
    outcome = sync_shop.refund()
    sync_shop.reviewer.approve(outcome.id)
    code = f"print(flush=True); input(); print(gate.resume({outcome.id!r}).result)"
    processes = [sync_shop.process(code) for _ in range(2)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        print(file=process.stdin, flush=True)
    assert [process.communicate()[0] for process in processes] == ["refunded 340\n"] * 2
    assert len(sync_shop.effects) == 1


def test_many_threads_that_propose_one_call_share_one_action(shop):
    with ThreadPoolExecutor(8) as pool:
        same_id = pool.map(
            lambda _: shop.call("email", {"text": "a"}, call_id="c", wait=30), range(8)
        )
        new_ids = pool.map(lambda n: shop.refund(call_id=f"r{n}"), range(8))
        assert len({(outcome.id, outcome.result) for outcome in same_id}) == 1
        assert len({outcome.id for outcome in new_ids}) == 1
    assert shop.effects == [("email", "a")]


def test_a_kill_after_the_refund_leaves_unknown_and_asks_a_person(sync_shop):
    shop = sync_shop
    outcome = shop.refund(order_id="crash")
    shop.reviewer.approve(outcome.id)
    process = shop.process(f"gate.resume({outcome.id!r})")
    process.communicate()
    assert process.returncode == -9
    assert shop.resume(outcome).status == "running"

    shop.clock.advance("31s")
    assert shop.resume(outcome, wait=None).code == "OUTCOME_UNKNOWN"
    assert shop.refund(order_id="crash", call_id="another").id == outcome.id
    assert shop.gate.worker().drain() == 0
    assert [action.id for action in shop.reviewer.pending()] == [outcome.id]
    shop.reviewer.resolve(outcome.id, happened=True, result="seen in the bank's records")
    assert shop.resume(outcome).code == "CONFIRMED_BY_PERSON"
    assert len(shop.effects) == 1


def test_propose_approve_and_resume_work_from_three_processes(sync_shop):
    shop = sync_shop
    propose = "print(gate.run('t').call('refund', {'order_id': '1', 'amount': 5}, wait=0).id)"
    id, log = shop.process(propose).communicate()
    assert log.count("[APPROVAL NEEDED] Refund $5 on order 1") == 1
    assert shop.reviewer.get(id.strip()).deadline == shop.clock() + 30 * 60
    shop.reviewer.approve(id.strip())
    assert (
        shop.process(f"print(gate.resume({id.strip()!r}).status)").communicate()[0] == "succeeded\n"
    )
    assert shop.effects == [("refund", "1", 5)]


@pytest.fixture
def slow_tool(shop):
    """A tool that stays running until it is released."""
    started, release = threading.Event(), threading.Event()

    def start(**options):
        shop.restart(**options)

        @shop.gate.tool(tier="auto")
        def slow() -> str:
            shop.ledger.add("slow")
            started.set()
            assert release.wait(60)
            return "late"

        future = pool.submit(shop.call, "slow", {}, call_id="c")
        assert started.wait(30)
        return next(shop.reviewer.actions("running")), future

    with ThreadPoolExecutor(1) as pool:
        yield start, release
        release.set()


def test_a_tool_that_outlasts_its_lease_stays_running(shop, slow_tool):
    start, release = slow_tool
    action, future = start(lease=0.2)
    for _ in range(3):
        shop.clock.advance(0.15)
        eventually(lambda: shop.reviewer.get(action.id).deadline > shop.clock() + 0.19)
    assert shop.call("slow", {}, call_id="c").status == "running"
    release.set()
    assert (future.result().status, shop.effects) == ("succeeded", [("slow",)])


def test_a_late_result_is_accepted_from_the_holder(shop, slow_tool):
    start, release = slow_tool
    action, future = start(lease="1h")
    shop.clock.advance("2h")
    assert shop.reviewer.get(action.id).status == "unknown"
    release.set()
    assert future.result().result == shop.reviewer.get(action.id).result == "late"


def test_a_late_result_does_not_overwrite_a_persons_account(shop, slow_tool):
    start, release = slow_tool
    action, future = start(lease="1h")
    shop.clock.advance("2h")
    shop.reviewer.resolve(action.id, happened=False)
    release.set()
    assert future.result().status == "failed"
    assert "'succeeded'" in shop.reviewer.get(action.id).notes[-1]


def test_a_retry_under_a_new_id_joins_the_call_before_and_just_after_a_worker_ran_it(shop):
    first = shop.refund(call_id="c1")
    assert shop.refund(340.0, call_id="c2").id == first.id
    shop.reviewer.approve(first.id)
    assert shop.gate.worker().drain() == 1
    assert shop.refund(call_id="c3").result == "refunded 340"
    assert shop.refund(call_id="c2").id == first.id
    assert len(shop.effects) == 1
    # The model has heard the result, so asking once more is a new wish.
    assert shop.refund(call_id="c4").action.twins == (first.id,)


def test_a_reused_id_with_other_arguments_is_a_new_action(shop):
    assert shop.refund(1, call_id="c").id != shop.refund(2, call_id="c").id


def test_runs_and_agents_do_not_share_actions(shop):
    first = shop.refund(call_id="c")
    assert shop.refund(call_id="c", run=shop.gate.run("other")).id != first.id
    shop.restart(name="billing")
    assert shop.refund(call_id="c").id != first.id
    with pytest.raises(SaysoError, match="no action"):
        shop.resume(first)


def test_after_an_uncertain_failure_the_same_call_goes_to_a_person_whatever_its_tier(shop):
    failed = shop.call("email", {"text": "timeout"})
    assert (failed.status, failed.code) == ("failed", "TOOL_MAY_HAVE_RUN")
    assert "may have happened" in failed.message
    retry = shop.call("email", {"text": "timeout"})
    assert retry.status == "pending"
    assert failed.id in retry.action.rule
    shop.rejected(retry)
    assert shop.call("email", {"text": "timeout"}).status == "pending"
    assert len(shop.effects) == 1


def test_only_a_tool_error_says_that_nothing_happened(shop):
    outcome = shop.approved(shop.refund(order_id="declined"))
    assert outcome.code == "TOOL_FAILED"
    assert outcome.message == "refund failed and changed nothing: the card was declined."


@pytest.mark.parametrize(("idempotent", "attempts"), [(True, 3), (False, 1)])
def test_only_an_idempotent_tool_is_run_again_from_unknown(shop, idempotent, attempts):
    @shop.gate.tool(tier="auto", idempotent=idempotent)
    def charge(context: ToolContext) -> None:
        shop.ledger.add(context.action_id)
        raise OutcomeUnknown("the connection dropped")

    outcome = shop.call("charge", {})
    assert {shop.resume(outcome).status for _ in range(5)} == {"unknown"}
    assert shop.effects == [(outcome.id,)] * attempts


def test_a_replay_survives_a_deploy_that_adds_a_default(shop):
    shop.gate.tool(name="tag", tier="auto")(lambda order: shop.ledger.add(order))
    first = shop.call("tag", {"order": "1"}, call_id="c")
    shop.restart()
    shop.gate.tool(name="tag", tier="auto")(lambda order, colour="red": shop.ledger.add(order))
    assert shop.call("tag", {"order": "1"}, call_id="c").id == first.id
    assert len(shop.effects) == 1


def test_a_read_only_call_is_logged_and_runs_afresh(shop):
    outcomes = [shop.call("search", {"query": "a"}, call_id="c") for _ in range(2)]
    assert [outcome.result for outcome in outcomes] == [["about a"]] * 2
    assert len(list(shop.reviewer.actions("succeeded", tool="search"))) == 2


def test_cancelling_an_async_caller_mid_call_gives_unknown(sync_shop):
    async def agent():
        started = asyncio.Event()

        @sync_shop.gate.tool(tier="auto")
        async def deploy() -> None:
            started.set()
            await asyncio.sleep(60)

        task = asyncio.create_task(sync_shop.run.acall("deploy"))
        await started.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(agent())
    assert [action.status for action in sync_shop.reviewer.actions()] == ["unknown"]


def test_a_retry_joins_a_call_that_finished_after_its_async_caller_gave_up(sync_shop):
    shop, started, release = sync_shop, threading.Event(), threading.Event()

    @shop.gate.tool(tier="auto")
    def pay() -> str:
        started.set()
        release.wait(30)
        shop.ledger.add("pay")
        for _ in range(2):
            shop.call("email", {"text": "paid"})
        return "paid"

    async def give_up():
        call = asyncio.ensure_future(shop.run.acall("pay"))
        await asyncio.to_thread(started.wait, 30)
        call.cancel()
        await asyncio.wait([call])

    asyncio.run(give_up())
    release.set()
    eventually(lambda: list(shop.reviewer.actions("succeeded", tool="pay")))
    assert shop.call("pay", {}).result == "paid"
    assert shop.effects == [("pay",), ("email", "paid"), ("email", "paid")]


def test_a_retry_joins_an_unknown_that_woke_its_run_and_was_then_confirmed(shop):
    @shop.gate.tool(tier="auto")
    def pay() -> None:
        shop.ledger.add("pay")
        raise OutcomeUnknown

    lost = shop.call("pay", {})
    shop.run.suspend({}, [lost])
    shop.gate.on_resume(lambda run, state, outcomes: None)
    assert shop.gate.worker().drain() == 1
    shop.reviewer.resolve(lost.id, happened=True)
    assert (shop.call("pay", {}).id, shop.effects) == (lost.id, [("pay",)])


def test_an_exception_that_is_false_and_cannot_print_itself_still_ends_its_call(sync_shop):
    class Faults(Exception):
        def __len__(self):
            return 0

        def __str__(self):
            return self.missing

    @sync_shop.gate.tool(tier="auto")
    async def pay() -> None:
        raise Faults

    with pytest.raises(Faults):
        asyncio.run(pay())
    assert [action.code for action in sync_shop.reviewer.actions()] == ["TOOL_MAY_HAVE_RUN"]


@pytest.mark.parametrize(
    ("in_tool", "in_main", "status"),
    [
        ("await asyncio.sleep(0.1)", "gate.close(); await ended.wait()", "succeeded"),
        ("await asyncio.sleep(600)", "pass", "unknown"),
    ],
    ids=["closed on its loop", "loop left stopped"],
)
def test_a_process_exits_though_its_worker_needs_its_loop(sync_shop, in_tool, in_main, status):
    agent = sync_shop.process(f"""
import asyncio
from sayso import Risk
started, ended = asyncio.Event(), asyncio.Event()

@gate.tool(risk=Risk("high", reversible=True, blast_radius="user"))
async def slow():
    started.set()
    {in_tool}
    ended.set()

async def main():
    await gate.run().acall("slow")
    await started.wait()
    {in_main}
    await asyncio.sleep(0.05)

asyncio.new_event_loop().run_until_complete(main())
""")
    try:
        (action,) = eventually(sync_shop.reviewer.pending)
        sync_shop.reviewer.approve(action.id)
        agent.communicate(timeout=30)
    finally:
        agent.kill()
    assert sync_shop.reviewer.get(action.id).status == status


def test_a_tool_can_stop_the_worker_that_runs_it(sync_shop):
    worker = sync_shop.gate.worker()
    sync_shop.gate.tool(name="shut_down")(lambda: worker.stop())
    sync_shop.reviewer.approve(sync_shop.call("shut_down", {}).id)
    worker.start()
    eventually(lambda: list(sync_shop.reviewer.actions("succeeded")))


def test_a_host_whose_clock_is_ahead_cannot_hide_a_call_that_may_have_run(store_url, tmp_path):
    code = """
import sys, time
url, ahead, fails = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "fails"
true_time, true_ns = time.time, time.time_ns
time.time, time.time_ns = lambda: true_time() + ahead, lambda: true_ns() + ahead * 10**9
from sayso import Gate
gate = Gate("a", url=url)
@gate.tool(tier="auto")
def charge():
    if fails:
        raise TimeoutError
outcome = gate.run("r").call("charge", wait=0)
print(outcome.code)
"""
    codes = [
        subprocess.check_output([sys.executable, "-c", code, store_url, *how.split()], text=True)
        for how in ("60 works", "0 fails", "0 works")
    ]
    assert codes == ["SUCCEEDED\n", "TOOL_MAY_HAVE_RUN\n", "APPROVAL_PENDING\n"]


def test_a_call_whose_argument_is_called_limit_keeps_its_arguments_when_refused(deployment):
    spec = ToolSpec(name="page", schema={"properties": {"limit": {"type": "integer"}}})
    call = Call(run=RunInfo("r"), call_id="c", tool=spec, arguments={"limit": "ten"})
    refused = deployment.gate().service.ask(Propose(call))
    assert (refused.status, refused.arguments) == ("invalid", {"limit": "ten"})
