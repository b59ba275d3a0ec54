"""One model turn in, one valid result for each call out."""

import itertools
import subprocess
import sys

import pytest

from sayso import SaysoError, Staged
from sayso.adapters.loop import ChatTools
from tests.adapters.loop import apis
from tests.adapters.loop.apis import Call
from tests.adapters.loop.conftest import Agent, plain

REFUND = {"order_id": "7", "amount": 340}


def test_a_mixed_turn_gets_one_result_per_call_in_order(everywhere):
    agent, shop = everywhere, everywhere.shop

    def decide(first, second, closing):
        shop.reviewer.reject(second.id, "Too late.")
        shop.reviewer.approve(first.id, {"amount": 200})

    shop.deciding(3, decide)
    turn = agent.step(
        Call("refund", REFUND, "a"),
        Call("search", {"query": "returns"}, "b"),
        Call("refund", {"order_id": "8", "amount": 20}, "c"),
        Call("close_account", {"user": "u1"}, "d"),
    )
    assert [id for id, _ in agent.api.results(turn.messages)] == ["a", "b", "c", "d"]
    assert [o.status for o in turn.outcomes] == ["succeeded", "succeeded", "rejected", "handed_off"]
    edited, found, rejected, _ = agent.results(turn)
    assert "from 340.0 to 200" in edited
    assert found == '["about returns"]'
    assert "Too late." in rejected
    assert shop.effects == [("refund", "7", 200)]
    assert not turn.done
    assert agent.finish().text == "OK."


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_order_of_decisions_does_not_change_the_order_of_results(chat, order):
    shop = chat.shop
    shop.deciding(3, lambda *actions: [shop.reviewer.approve(actions[n].id) for n in order])
    refunds = [Call("refund", {"order_id": "7", "amount": amount}) for amount in (1, 2, 3)]
    turn = chat.step(Call("search", {"query": "x"}), *refunds)
    assert chat.results(turn) == ['["about x"]', "refunded 1", "refunded 2", "refunded 3"]
    assert [entry[2] for entry in shop.effects] == [1, 2, 3]


def test_an_email_after_a_rejected_refund_goes_to_a_person(agent):
    shop = agent.shop
    agent.step(Call("refund", REFUND), Call("email", {"text": "On its way!"}), wait=0)
    shop.reviewer.reject(shop.pending()[0].id)
    agent.finish()
    assert [action.tool for action in shop.pending()] == ["email"]
    assert shop.effects == []


@pytest.mark.parametrize("ids", [("a", "b"), ("a", "a"), (None, None), ("", "a")])
def test_equal_calls_of_one_turn_are_two_whatever_their_ids(agent, ids):
    agent.model_says(*(Call("email", {"text": "Hi"}, id) for id in ids))
    as_received = plain(agent.history)
    turn = agent.answer()
    assert len({id for id, _ in agent.api.results(turn.messages)}) == 2
    agent.finish()

    agent.history = as_received
    agent.restart()
    assert agent.answer().messages == turn.messages
    assert len(agent.shop.effects) == 2


def test_a_call_stored_without_its_id_finds_its_result_again(chat):
    chat.model_says(Call("email", {"text": "Hi"}, None))
    as_received = plain(chat.history)
    chat.history = as_received + chat.answer().messages
    chat.finish()
    assert chat.results() == ["sent"]


def test_the_models_mistakes_are_results_and_page_nobody(agent):
    broken = [] if isinstance(agent.api, apis.Messages) else [Call("refund", '{"order_id": "7", ')]
    turn = agent.step(
        Call("refnud", REFUND), Call("refund", {"order_id": "7", "amount": "900"}), *broken
    )
    assert {outcome.status for outcome in turn.outcomes} == {"invalid"}
    assert "refund" in agent.results(turn)[0]
    assert agent.shop.pending() == []
    agent.finish()


def test_anthropic_is_told_which_results_are_errors(shop):
    agent = Agent(shop, apis.Messages(), is_async=False)
    turn = agent.step(Call("search", {"query": "x"}), Call("nope"), Call("refund", REFUND), wait=0)
    assert [block.get("is_error") for block in turn.messages[0]["content"]] == [None, True, None]


def test_a_tool_of_another_namespace_is_not_taken_for_the_gates(shop):
    agent = Agent(shop, apis.Responses(), is_async=False)
    call = {"call_id": "a", "name": "email", "arguments": '{"text": "Hi"}', "namespace": "crm"}
    agent.history.append({"type": "function_call", **call})
    agent.history.append({"type": "custom_tool_call", "call_id": "b", "name": "sh", "input": "ls"})
    turn = agent.answer()
    assert [m["type"] for m in turn.messages] == ["function_call_output", "custom_tool_call_output"]
    assert shop.effects == []


def test_calls_that_the_application_answered_are_left_alone(chat):
    chat.model_says(Call("own_tool", {}, "a"), Call("email", {"text": "Hi"}, "b"))
    chat.history.append({"role": "tool", "tool_call_id": "a", "content": "Mine."})
    chat.finish()
    assert chat.results() == ["Mine.", "sent"]


def test_reasoning_comes_from_the_field_then_the_text_then_the_thinking(agent):
    agent.step(Call("refund", {**REFUND, "reasoning": "Damaged."}), text="One moment.", wait=0)
    agent.step(Call("refund", {**REFUND, "amount": 2}), text="Late.", thinking="Hm.", wait=0)
    agent.step(Call("refund", {**REFUND, "amount": 3}), thinking="Lost in the post.", wait=0)
    agent.step(Call("refund", {**REFUND, "amount": 4, "reasoning": " "}), wait=0)
    actions = agent.shop.pending()
    assert [a.reasoning for a in actions] == ["Damaged.", "Late.", "Lost in the post.", None]
    assert actions[0].arguments == REFUND
    conversation = agent.shop.reviewer.card(actions[0].id).conversation
    assert conversation[0].text == "Please refund order 7."


def test_a_tool_that_was_not_offered_does_not_run(chat):
    chat.restart(only=["search"], plans=True)
    assert [s["function"]["name"] for s in chat.tools.schemas] == ["search", "propose_plan"]
    plan = {"steps": [{"name": "email", "arguments": {"text": "Hi"}}]}
    turn = chat.step(Call("email", {"text": "Hi"}), Call("propose_plan", plan), wait=0)
    assert [outcome.status for outcome in turn.outcomes] == ["invalid", "invalid"]
    assert chat.shop.effects == []


def test_plans_and_questions_are_unknown_tools_unless_offered(chat):
    turn = chat.step(Call("propose_plan", {"steps": []}), Call("ask_a_person", {"question": "?"}))
    assert [outcome.code for outcome in turn.outcomes] == ["UNKNOWN_TOOL", "UNKNOWN_TOOL"]


def test_a_plan_lets_its_calls_through_on_one_decision(agent):
    agent.restart(plans=True)
    steps = [{"name": "refund", "arguments": {"order_id": n, "amount": 5}} for n in "123"]
    steps[0]["arguments"]["reasoning"] = "Copied from the schema."
    steps[1] = {
        "name": "refund",
        "arguments": {"order_id": "2"},
        "open": {"amount": {"maximum": 9}},
    }
    agent.shop.deciding(1, lambda plan: agent.shop.reviewer.approve_plan(plan.id, strike=[3]))
    assert agent.step(Call("propose_plan", {"steps": steps})).outcomes[0].code == "PLAN_APPROVED"
    turn = agent.step(*(Call("refund", {"order_id": n, "amount": 5}) for n in "123"), wait=0)
    assert [outcome.status for outcome in turn.outcomes] == ["succeeded", "succeeded", "pending"]
    agent.restart(plans=True)
    assert agent.answer().late == []


def test_a_question_is_answered_later_in_the_conversation(agent):
    agent.restart(questions=True)
    asked = {"question": "Waive the fee?", "options": ["yes", "no"], "reasoning": "Unclear."}
    assert agent.step(Call("ask_a_person", asked)).outcomes[0].code == "QUESTION_PENDING"
    assert agent.finish().waiting
    agent.shop.reviewer.complete(agent.shop.pending()[0].id, "yes")
    agent.finish()
    assert agent.heard("A person answered: yes") == 1


def test_a_staged_result_is_marked_and_its_promotion_reported(chat):
    @chat.gate.tool(shadow=lambda text: Staged("Would write 1 line."))
    def write(text: str) -> str:
        chat.shop.ledger.add("write", text)
        return "Wrote 1 line."

    (result,) = chat.results(chat.step(Call("write", {"text": "x"}), wait=0))
    assert "NOT live" in result
    assert "Would write 1 line." in result
    assert chat.shop.effects == []
    chat.shop.approve_all()
    chat.finish()
    assert (chat.shop.effects, chat.heard("Wrote 1 line.")) == ([("write", "x")], 1)


def test_an_expired_call_is_a_result(agent, clock):
    agent.shop.deciding(1, lambda action: clock.advance(31 * 60))
    assert agent.step(Call("refund", REFUND)).outcomes[0].code == "APPROVAL_TIMEOUT"
    agent.finish()


def test_misuse_gets_one_clear_line(chat):
    with pytest.raises(SaysoError, match=r"gate\.run"):
        ChatTools(chat.gate)
    with pytest.raises(SaysoError, match=r"no tool 'refnud'.*refund"):
        ChatTools(chat.run, only=["refnud"])
    with pytest.raises(SaysoError, match="whole history as a list"):
        chat.tools.answer({"role": "assistant"})
    with pytest.raises(SaysoError, match="number of seconds"):
        chat.tools.answer([], wait="5")
    with pytest.raises(SaysoError, match="not stored by"):
        ChatTools.restore({"step": 3})
    chat.gate.tool(lambda: None, name="crm.delete")
    with pytest.raises(SaysoError, match=r"refuse the tool name 'crm\.delete'"):
        _ = ChatTools(chat.run).schemas


def test_the_helpers_import_no_sdk():
    code = (
        "import sys, sayso.adapters.loop; sys.exit(bool({'openai', 'anthropic'} & {*sys.modules}))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
