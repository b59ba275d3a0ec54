"""A run stores its history, exits, and is picked up by a worker."""

import json

import pytest

from sayso import SaysoError
from tests.adapters.loop.apis import Call, Chat, Reply
from tests.adapters.loop.conftest import plain

REFUND = {"order_id": "7", "amount": 340}


def wake(agent):
    """Drain a worker in a new process. Returns the checkpoints that it was given."""
    agent.restart()
    given = []

    @agent.gate.on_resume
    def pick_up(run, checkpoint, outcomes):
        given.append(json.dumps(checkpoint))
        agent.history = agent.tools.restore(checkpoint)
        agent.finish(suspend=True)

    agent.gate.worker().drain()
    return given


def test_a_suspended_turn_is_finished_elsewhere_with_each_effect_once(everywhere):
    agent, shop = everywhere, everywhere.shop
    calls = (
        Call("email", {"text": "Looking."}),
        Call("refund", REFUND),
        Call("email", {"text": "!"}),
    )
    turn = agent.step(*calls, thinking="It is damaged.", suspend=True)
    assert (turn.done, turn.suspended, len(turn.waiting)) == (True, True, 2)
    assert wake(agent) == []
    shop.approve_all()
    assert len(wake(agent)) == 1
    assert agent.results() == ["sent", "refunded 340", "sent"]
    assert agent.heard("It is damaged.") == 1
    assert shop.effects == [("email", "Looking."), ("refund", "7", 340), ("email", "!")]
    assert wake(agent) == []


def test_a_woken_run_can_be_suspended_again_and_is_woken_by_expiry(agent, clock):
    agent.step(Call("refund", REFUND), suspend=True)
    agent.api.script.append(Reply([Call("refund", {"order_id": "8", "amount": 1})]))
    agent.shop.approve_all()
    wake(agent)
    clock.advance(31 * 60)
    wake(agent)
    assert agent.results()[0] == "refunded 340"
    assert "Nobody decided in time" in agent.results()[1]


def test_a_conversation_that_ended_is_woken_for_its_hand_off(everywhere):
    agent = everywhere
    assert not agent.step(Call("close_account", {"user": "u1"}), suspend=True).done
    # The promise is trimmed away, so only the checkpoint knows what is owed.
    agent.history = agent.history[:1]
    assert agent.finish(suspend=True).suspended
    agent.shop.reviewer.complete(agent.shop.pending()[0].id, "Closed by hand.")
    assert len(wake(agent)) == 1
    assert agent.heard("Closed by hand.") == 1
    assert wake(agent) == []


def test_an_open_hand_off_does_not_delay_an_approved_call(chat):
    chat.step(Call("close_account", {"user": "u1"}), suspend=True)
    chat.finish(suspend=True)
    chat.user_says("And my refund?")
    (refund,) = chat.step(Call("refund", REFUND), suspend=True).outcomes
    chat.shop.reviewer.approve(refund.id)
    assert len(wake(chat)) == 1
    chat.shop.reviewer.complete(chat.shop.pending()[0].id, "Closed by hand.")
    wake(chat)
    assert chat.heard("refunded 340") == chat.heard("Closed by hand.") == 1


def test_a_customer_who_writes_to_a_suspended_run_is_part_of_what_wakes(agent):
    agent.step(Call("refund", REFUND), thinking="Damaged.", suspend=True)
    agent.user_says("To my new card, please.")
    assert agent.finish(suspend=True).suspended
    agent.shop.approve_all()
    wake(agent)
    assert agent.heard("my new card") == agent.heard("refunded 340") == 1


def test_a_conversation_that_heard_the_result_itself_is_not_woken(chat):
    chat.step(Call("refund", REFUND), suspend=True)
    chat.shop.approve_all()
    chat.user_says("Any news?")
    assert chat.answer(suspend=True).late
    assert wake(chat) == []


def test_a_handler_that_fails_goes_on_from_its_last_turn(chat, clock):
    chat.step(Call("refund", REFUND), suspend=True)
    chat.shop.approve_all()

    @chat.gate.on_resume
    def fails_after_the_email(run, checkpoint, outcomes):
        chat.history = chat.tools.restore(checkpoint)
        chat.answer(suspend=True)
        chat.step(Call("email", {"text": "Done!"}), suspend=True)
        raise ConnectionError("The model is down.")

    chat.gate.worker().drain()
    clock.advance(10)
    wake(chat)
    assert chat.results() == ["refunded 340", "sent"]
    assert [entry[0] for entry in chat.shop.effects] == ["refund", "email"]


def test_a_secret_stays_out_of_the_checkpoint_and_its_calls_still_run_once(everywhere):
    agent, shop = everywhere, everywhere.shop
    agent.step(Call("search", {"query": "x"}), thinking="Look first.")
    agent.user_says("My PIN is 907153.")
    unlock = Call("unlock", {"card": "c1", "pin": 907153, "reasoning": "They gave 907153."})
    receipt = Call("email", {"text": "We used 907153."})
    agent.step(unlock, receipt, thinking="The PIN is 907153.", suspend=True)
    assert agent.heard("907153") == 5
    shop.approve_all()
    (checkpoint,) = wake(agent)
    assert "907153" not in checkpoint
    assert agent.results() == ['["about x"]', "unlocked", "sent"]
    assert agent.heard("Look first.") == 1
    assert shop.effects == [("unlock", "c1", 907153), ("email", "We used 907153.")]


def test_a_pin_that_occurs_by_chance_in_an_id_or_an_attachment_corrupts_nothing(everywhere):
    agent, data = everywhere, "AAAA4821BBBB"
    attachments = [agent.api.image(data), agent.api.file(data)]
    if isinstance(agent.api, Chat):
        attachments.append({"type": "input_audio", "input_audio": {"format": "wav", "data": data}})
    agent.history = [{"role": "user", "content": attachments}]
    agent.step(Call("search", {"query": "x", "id": "no 4821"}), thinking="Look first.")
    agent.step(Call("unlock", {"card": "c1", "pin": 4821}, id="call_x4821y"), suspend=True)
    agent.shop.approve_all()
    (checkpoint,) = wake(agent)
    assert agent.history[0]["content"] == attachments
    assert agent.api.results(plain(agent.history))[-1] == ("call_x4821y", "unlocked")
    assert "no 4821" not in checkpoint
    assert agent.shop.effects == [("unlock", "c1", 4821)]


def test_an_attachment_that_is_itself_the_secret_stays_out_of_the_checkpoint(chat):
    @chat.gate.tool(secret="scan")
    def verify(scan: str) -> None: ...

    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,UEFTU1BPUlQ="}}
    chat.history = [{"role": "user", "content": [image]}]
    (outcome,) = chat.step(Call("verify", {"scan": "UEFTU1BPUlQ="}), suspend=True).outcomes
    chat.shop.reviewer.reject(outcome.id)
    (checkpoint,) = wake(chat)
    assert "UEFTU1BPUlQ" not in checkpoint


def test_a_secret_in_a_plan_or_in_broken_json_stays_out_of_the_checkpoint(chat):
    chat.restart(plans=True)
    chat.step(Call("unlock", '{"pin": 555123'), Call("unlokc", {"pin": 444123}))
    plan = {"steps": [{"name": "unlock", "arguments": {"card": "c1", "pin": 907153}}]}
    chat.step(Call("propose_plan", plan), suspend=True)
    chat.shop.approve_all()
    (checkpoint,) = wake(chat)
    assert not any(pin in checkpoint for pin in ("555123", "444123", "907153"))
    assert "approved the plan" in chat.results()[-1]


@pytest.mark.parametrize(
    "call",
    [
        Call("unlock", {"card": "c1", "pin": 907153}),
        Call("unlokc", {"pin": 907153}),
        Call("propose_plan", {"steps": [{"name": "unlock", "arguments": {"pin": 907153}}]}),
    ],
    ids=lambda call: call.name,
)
def test_a_new_process_keeps_an_earlier_secret_off_the_card(chat, call):
    chat.restart(plans=True)
    chat.user_says("My PIN is 907153.")
    chat.step(call, wait=0)
    chat.restart(plans=True)
    (refund,) = chat.step(Call("refund", REFUND), wait=0).outcomes
    said = [message.text for message in chat.shop.reviewer.card(refund.id).conversation]
    assert "My PIN is [secret]." in said
    assert "907153" not in repr(chat.shop.reviewer.card(refund.id).conversation)


def test_a_history_that_cannot_be_stored_queues_nothing(chat):
    chat.model_says(Call("email", {"text": "Hi"}), Call("refund", REFUND))
    history = [{"role": "user", "content": "Hi", "attachment": object()}, *plain(chat.history)]
    with pytest.raises(SaysoError, match="checkpoint cannot be stored"):
        chat.tools.answer(history, suspend=True)
    assert (chat.shop.effects, chat.shop.pending()) == ([], [])
