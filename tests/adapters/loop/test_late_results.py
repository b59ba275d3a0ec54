"""A conversation goes on while a call waits, and hears of its end once."""

import asyncio

import pytest

from sayso import OutcomeUnknown
from tests.adapters.loop import apis
from tests.adapters.loop.apis import Call
from tests.adapters.loop.conftest import Agent, plain
from tests.helpers import eventually

REFUND = {"order_id": "7", "amount": 340}


def test_a_late_result_is_delivered_once_by_any_process(everywhere):
    agent, shop = everywhere, everywhere.shop
    agent.step(Call("refund", REFUND), thinking="It is damaged.", wait=0)
    assert len(agent.step(text="A colleague is looking.", thinking="Wait.").waiting) == 1
    shop.approve_all()
    agent.restart()
    agent.user_says("Any news?")
    before = plain(agent.history)
    turn = agent.answer()
    assert [outcome.status for outcome in turn.late] == ["succeeded"]
    assert plain(agent.history)[: len(before)] == before
    assert agent.finish().waiting == []
    agent.restart()
    agent.user_says("Thanks.")
    agent.finish()
    assert agent.heard("refunded 340") == 1
    assert shop.effects == [("refund", "7", 340)]


def test_an_async_call_is_run_by_a_worker_and_reported_with_the_next_results(agent):
    (outcome,) = agent.step(Call("give_credit", {"customer": "c1", "amount": 5})).outcomes
    agent.shop.approve_all()
    eventually(lambda: agent.gate.get(outcome.id).settled)
    assert len(agent.step(Call("search", {"query": "x"})).late) == 1
    agent.finish()
    assert agent.heard("credited 5") == 1


def test_a_turn_is_not_done_while_the_model_has_news_to_hear(agent):
    agent.step(Call("close_account", {"user": "u1"}))
    agent.shop.reviewer.complete(agent.shop.pending()[0].id, "Closed by hand.")
    turn = agent.step(text="It is with a colleague.")
    assert (turn.done, turn.text) == (False, "It is with a colleague.")
    assert agent.finish().done
    assert agent.heard("Closed by hand.") == 1


def test_a_late_result_survives_trimming_and_a_lost_history(everywhere):
    agent = everywhere
    agent.step(Call("refund", REFUND), wait=0)
    saved = plain(agent.history)
    agent.shop.approve_all()
    for history in ([{"role": "user", "content": "Any news?"}], saved):
        agent.history = history
        agent.restart()
        agent.finish()
        agent.restart()
        agent.finish()
        assert agent.heard("refunded 340") == 1
    assert len(agent.shop.effects) == 1


def test_a_late_plan_approval_reaches_a_trimmed_history_once(everywhere):
    agent = everywhere
    agent.restart(plans=True)
    agent.step(Call("propose_plan", {"steps": [{"name": "refund", "arguments": REFUND}]}), wait=0)
    agent.shop.approve_all()
    for news in (["PLAN_APPROVED"], []):
        agent.history = [{"role": "user", "content": "Any news?"}]
        agent.restart(plans=True)
        assert [outcome.code for outcome in agent.answer().late] == news
    assert agent.step(Call("refund", REFUND), wait=0).outcomes[0].status == "succeeded"


@pytest.mark.parametrize("worker_first", [False, True])
def test_asking_again_joins_the_action_and_is_its_only_delivery(agent, worker_first):
    first = agent.step(Call("refund", REFUND), wait=0)
    agent.shop.approve_all()
    if worker_first:
        agent.gate.worker().drain()
    again = agent.step(Call("refund", {**REFUND, "reasoning": "Once more."}), wait=0)
    assert again.outcomes[0].id == first.outcomes[0].id
    agent.restart()
    agent.finish()
    assert agent.heard("refunded 340") == len(agent.shop.effects) == 1


def test_an_unknown_outcome_and_its_resolution_are_each_told_once(chat):
    @chat.gate.tool
    def wire() -> None:
        raise OutcomeUnknown("The bank hung up.")

    (outcome,) = chat.step(Call("wire"), wait=0).outcomes
    chat.shop.approve_all()
    chat.finish()
    chat.restart()
    chat.finish()
    chat.shop.reviewer.resolve(outcome.id, happened=True, result="It arrived.")
    chat.finish()
    assert (chat.heard("may or may not"), chat.heard("It arrived.")) == (1, 1)


@pytest.mark.parametrize("cancel", [False, True], ids=["kept", "cancelled"])
def test_the_customer_writes_while_a_call_waits(everywhere, cancel):
    agent, shop = everywhere, everywhere.shop

    async def interrupted():
        waiting = asyncio.create_task(agent.tools.aanswer(agent.history))
        await asyncio.to_thread(eventually, shop.pending)
        waiting.cancel()

    agent.model_says(Call("refund", REFUND), thinking="Damaged.")
    asyncio.run(interrupted())
    agent.user_says("Hello?")
    agent.restart()
    if cancel:
        agent.run.cancel(reason="The customer wrote again.")
    agent.finish()
    assert ("cancelled" if cancel else "waiting") in agent.results()[0]
    shop.approve_all()
    agent.finish()
    assert agent.heard("refunded 340") == len(shop.effects) == (0 if cancel else 1)


def test_a_message_appended_during_the_wait_ends_up_after_the_results(agent):
    def write_then_approve(action):
        agent.user_says("Hello?")
        agent.shop.reviewer.approve(action.id)

    agent.shop.deciding(1, write_then_approve)
    assert not agent.step(Call("refund", REFUND)).done
    assert (agent.results(), agent.history[-1]["content"]) == (["refunded 340"], "Hello?")
    agent.finish()


def test_a_call_that_the_customer_overtook_is_not_made(agent):
    agent.model_says(Call("email", {"text": "Hi"}))
    agent.user_says("No, wait!")
    agent.finish()
    assert "moved on" in agent.results()[0]
    assert agent.shop.effects == []


def test_a_conversation_kept_by_the_api_needs_only_its_last_output(shop):
    agent = Agent(shop, apis.Responses(), is_async=False)
    agent.model_says(Call("refund", REFUND))
    agent.tools.answer(agent.history[1:], wait=0)
    shop.approve_all()
    output = [{"type": "message", "role": "assistant", "content": "It is waiting."}]
    assert "refunded 340" in agent.tools.answer(output).messages[0]["content"]
    assert agent.tools.answer(output).done
