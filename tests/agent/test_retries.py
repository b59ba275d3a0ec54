import pytest

from sayso import Risk, ToolContext, ToolError, TryAgain
from sayso.requests.actions import ListActions
from sayso.requests.audit import Erase
from sayso.requests.insights import GetStats
from sayso.service.engine import records
from sayso.service.local import LocalService
from tests.helpers import everything_stored
from tests.shop import Shop


def flaky(shop, *errors, **options):
    left = list(errors)

    @shop.gate.tool(secret="pin", **options)
    def pay(amount: int, pin: str, context: ToolContext) -> str:
        shop.ledger.add(amount, pin, context.action_id)
        if left:
            raise left.pop(0)
        return "paid"

    return lambda **more: shop.call("pay", {"amount": 9, "pin": "731904"}, **more)


@pytest.mark.parametrize(
    ("error", "code"), [(TryAgain("Busy."), "TOOL_FAILED"), (OSError(), "TOOL_MAY_HAVE_RUN")]
)
def test_every_kind_of_retry_runs_the_edited_call_under_its_one_approval(shop, error, code):
    pay = flaky(shop, error, error, error, idempotent=code != "TOOL_FAILED")
    waiting = pay(call_id="a")
    tries = [shop.approved(waiting, amount=5), pay(call_id="a"), pay(call_id="b")]
    assert {(one.id, one.code, one.retryable) for one in tries} == {(waiting.id, code, True)}
    assert "needs no new approval" in tries[0].message
    assert (shop.resume(waiting).result, shop.resume(waiting).retryable) == ("paid", False)
    assert (shop.effects, shop.pending()) == ([(5, "731904", waiting.id)] * 4, [])


@pytest.mark.parametrize(("error", "idempotent"), [(ToolError("No."), True), (OSError(), False)])
def test_any_other_failure_is_final(sync_shop, error, idempotent):
    pay = flaky(sync_shop, error, idempotent=idempotent)
    failed = sync_shop.approved(pay())
    assert (failed.retryable, sync_shop.resume(failed).status) == (False, "failed")
    assert (pay().status, len(sync_shop.effects)) == ("pending", 1)


def test_a_later_try_cannot_say_that_an_earlier_one_did_nothing(sync_shop):
    pay = flaky(sync_shop, TryAgain(), OSError(), TryAgain(), tier="auto", idempotent=True)
    assert [pay().code for _ in range(3)] == ["TOOL_FAILED", *["TOOL_MAY_HAVE_RUN"] * 2]


@pytest.mark.parametrize(
    "end",
    [
        lambda shop, id: shop.clock.advance(3601),
        lambda shop, id: shop.run.cancel(id),
        lambda shop, id: shop.run.cancel(),
        lambda shop, id: shop.deployment.apply('[tools.pay]\ntier = "human_only"'),
    ],
    ids=["stale", "cancelled", "run cancelled", "tightened"],
)
def test_retries_end_and_take_the_secret_and_the_budget_s_share_with_them(sync_shop, end):
    budget = '[budgets.b]\ntools = ["pay", "email"]\nlimit = 1\n'
    sync_shop.deployment.apply(budget)
    failed = sync_shop.approved(flaky(sync_shop, TryAgain())())
    end(sync_shop, failed.id)
    again = sync_shop.resume(failed)
    assert (again.code, again.retryable, len(sync_shop.effects)) == ("TOOL_FAILED", False, 1)
    assert "731904" not in everything_stored(sync_shop.deployment.store)
    sync_shop.deployment.apply(budget)
    assert sync_shop.call("email", {"text": "a"}).status == "succeeded"


def test_a_pause_holds_a_retry_and_no_worker_starts_one(sync_shop):
    failed = sync_shop.approved(flaky(sync_shop, TryAgain())())
    assert sync_shop.gate.worker().drain() == 0
    sync_shop.reviewer.pause(tool="pay")
    assert (sync_shop.resume(failed).retryable, len(sync_shop.effects)) == (True, 1)
    sync_shop.reviewer.unpause(tool="pay")
    assert sync_shop.resume(failed).result == "paid"


def test_a_call_is_counted_once_however_often_it_is_tried(sync_shop):
    pay, admin = flaky(sync_shop, TryAgain(), TryAgain(), tier="auto"), sync_shop.deployment.admin
    assert [pay().status for _ in range(3)] == ["failed", "failed", "succeeded"]
    assert [rate.automatic for rate in admin.ask(GetStats()).tools] == [1]
    assert len(admin.ask(ListActions(endings=("automatic",))).actions) == 1


def test_staff_hear_of_the_first_failure_and_of_the_success(on_sqlite, services, monkeypatch):
    # A sender would take notices out of the outbox while they are being counted.
    monkeypatch.setattr(LocalService, "start_background", lambda service: None)
    shop = Shop(on_sqlite)
    on_sqlite.apply(
        f'[channels.hook]\nkind = "webhook"\nurl = "{services.hook.url}"\n'
        'secret_env = "OPS_HOOK_SECRET"\n[queues.default]\nowner = "lead"\nnotify = ["hook"]'
    )
    pay = flaky(shop, *[TryAgain()] * 3, tier="auto", risk=Risk("low", False, "user"))
    assert [pay().status for _ in range(4)] == [*["failed"] * 3, "succeeded"]
    assert len(list(on_sqlite.store.records(records.NOTICE.prefix()))) == 2


def test_no_step_of_a_cancelled_plan_is_tried_again(sync_shop):
    @sync_shop.gate.tool
    def pay():
        sync_shop.ledger.add("tried")
        raise TryAgain

    steps = [{"name": "pay", "arguments": {}}, {"name": "email", "arguments": {"text": "Paid."}}]
    plan = sync_shop.run.propose_plan(steps, wait=0)
    sync_shop.reviewer.approve(plan.id)
    failed = sync_shop.call("pay", {})
    assert sync_shop.resume(failed).retryable
    sync_shop.reviewer.cancel(plan.id)
    assert (sync_shop.resume(failed).retryable, len(sync_shop.effects)) == (False, 2)


@pytest.mark.parametrize("while_it_runs", [False, True])
def test_an_erasure_ends_retries_and_gives_back_one_share_of_the_budget(sync_shop, while_it_runs):
    shop, other = sync_shop, sync_shop.gate.run("other")
    shop.deployment.apply('[budgets.b]\ntools = ["pay", "email"]\nlimit = 2\nper = "agent"')

    @shop.gate.tool(tier="auto")
    def pay():
        if while_it_runs:
            shop.deployment.admin.ask(Erase(run_id="ticket"))
        raise TryAgain

    assert shop.call("email", {"text": "a"}, run=other).status == "succeeded"
    failed = shop.call("pay", {})
    shop.deployment.admin.ask(Erase(run_id="ticket"))
    shop.clock.advance(3601)
    assert not shop.resume(failed).retryable
    sent = [shop.call("email", {"text": text}, run=other).status for text in "bc"]
    assert [status == "succeeded" for status in sent] == [True, False]


def test_a_failure_that_the_new_release_cannot_retry_does_not_hold_up_its_calls(sync_shop):
    failed = sync_shop.approved(flaky(sync_shop, TryAgain())())
    sync_shop.clock.advance(1)
    sync_shop.restart()

    @sync_shop.gate.tool(secret="pin")
    def pay(amount: float, pin: str): ...

    tries = [sync_shop.call("pay", {"amount": 9, "pin": "731904"}) for _ in range(2)]
    assert (tries[0].id, tries[0].retryable, tries[1].status) == (failed.id, False, "pending")
