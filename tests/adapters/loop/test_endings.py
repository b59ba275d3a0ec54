"""A reply that the API cut off makes no call, and one that it paused goes on."""

import pytest

from sayso import SaysoError
from tests.adapters.loop import apis
from tests.adapters.loop.apis import Call, Reply
from tests.adapters.loop.conftest import APIS, Agent, plain
from tests.adapters.loop.test_suspending import wake

EARLY = {
    "chat": ["length", "content_filter", "some_new_reason"],
    "responses": ["max_output_tokens", "content_filter", "failed", "cancelled"],
    "anthropic": [
        "max_tokens",
        "refusal",
        "model_context_window_exceeded",
        "schema_enforcement_failed",
    ],
}
REFUND = {"order_id": "7", "amount": 340}
SEARCHING = {"type": "server_tool_use", "id": "srv_1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srv_1", "content": []}


@pytest.fixture(autouse=True)
def whole_responses(monkeypatch):
    monkeypatch.setattr(Agent, "keeps_responses", True)


@pytest.fixture
def claude(shop):
    return Agent(shop, apis.Messages(), is_async=False)


def cut_off(agent, *calls, **words):
    (name,) = (name for name, api in APIS.items() if isinstance(agent.api, api))
    agent.model_says(*calls, ending=EARLY[name][0], **words)


def refund_that_was_approved_late(agent):
    agent.step(Call("refund", REFUND), wait=0)
    agent.finish()
    agent.user_says("Look it up, please.")
    agent.shop.approve_all()


@pytest.mark.parametrize(
    ("api", "ending"), [(a, e) for a, endings in EARLY.items() for e in endings]
)
def test_no_call_of_a_reply_that_was_cut_off_is_made(shop, api, ending):
    agent = Agent(shop, APIS[api](), is_async=False)
    # The last one lacks only an argument that has a default, so it would pass validation.
    calls = Call("email", {"text": "Hi"}), Call("refund", REFUND), Call("tag", {"labels": ["a"]})
    agent.model_says(*calls, thinking="Three things.", ending=ending)
    turn = agent.answer(wait=0)
    assert (turn.done, turn.cut_off, turn.outcomes) == (False, ending, [])
    assert [ending in result for result in agent.results(turn)] == [True] * 3
    assert (shop.effects, shop.pending()) == ([], [])

    turn = agent.step(Call("tag", {"labels": ["a"], "note": "In full."}))
    assert (turn.cut_off, shop.effects) == (None, [("tag", ["a"])])
    assert agent.finish().text == "OK."


@pytest.mark.parametrize("stored", ["before", "after"])
def test_a_cut_off_call_stays_so_when_another_process_answers_it(agent, stored):
    cut_off(agent, Call("tag", {"labels": ["a"]}))
    saved = plain(agent.history)
    first = agent.tools.answer(agent.history)
    agent.history = saved if stored == "before" else agent.history
    agent.restart()
    assert agent.answer().messages == first.messages
    assert agent.answer().cut_off is None
    agent.finish()
    assert agent.shop.effects == []


@pytest.mark.parametrize(
    "words", [{"text": "Your refund"}, {"thinking": "Let me"}, {}], ids=["text", "thinking", "none"]
)
def test_the_model_is_told_of_a_cut_that_left_no_call(agent, words):
    cut_off(agent, **words)
    turn = agent.answer()
    assert (turn.done, turn.text) == (False, words.get("text", ""))
    assert agent.finish().text == "OK."
    assert agent.heard(f"cut off ({turn.cut_off})") == 1


def test_a_cut_off_call_is_not_made_after_the_application_answered_its_own(chat):
    cut_off(chat, Call("own_tool", {}, "a"), Call("tag", {"labels": []}, "b"))
    chat.history.append({"role": "tool", "tool_call_id": "a", "content": "Mine."})
    assert chat.answer().cut_off == "length"
    chat.finish()
    assert chat.shop.effects == []


def test_a_cut_off_call_is_not_made_after_the_customer_wrote(agent):
    cut_off(agent, Call("tag", {"labels": []}))
    agent.user_says("Hello?")
    agent.finish()
    assert agent.shop.effects == []


def test_a_model_cannot_overrule_the_cut_by_copying_its_mark(agent):
    cut_off(agent, Call("tag", {"sayso/cut_off": "stop"}), Call("tag", {"labels": []}))
    assert (agent.answer().outcomes, agent.shop.effects) == ([], [])


def test_the_third_cut_in_a_row_ends_the_turn(agent):
    def ends_after_a_cut():
        agent.answer()
        cut_off(agent, Call("tag", {"labels": []}))
        return agent.answer()

    assert not any(ends_after_a_cut().done for _ in range(2))
    agent.step(Call("search", {"query": "x"}))
    turns = [ends_after_a_cut() for _ in range(3)]
    assert [turn.done for turn in turns] == [False, False, True]
    assert turns[2].messages[-1] == {"role": "assistant", "content": turns[2].text}
    assert not turns[2].stop
    agent.user_says("Try again.")
    assert not ends_after_a_cut().done


def test_a_refusal_in_the_models_own_words_is_its_answer(chat):
    message = {"role": "assistant", "content": None, "refusal": "I cannot help with that."}
    chat.history.append({"choices": [{"message": message, "finish_reason": "stop"}]})
    turn = chat.answer()
    assert (turn.done, turn.text, turn.cut_off) == (True, message["refusal"], None)
    chat.user_says("Why not?")
    assert chat.step().text == "OK."


def test_an_incomplete_item_is_enough_without_the_whole_response(shop):
    agent = Agent(shop, apis.Responses(), is_async=False)
    agent.keeps_responses = False
    cut_off(agent, Call("tag", {"labels": []}))
    assert agent.answer().cut_off == "incomplete"
    agent.finish()
    assert shop.effects == []


def test_a_conversation_kept_by_the_api_needs_only_its_last_response(shop):
    agent = Agent(shop, apis.Responses(), is_async=False)
    cut_off(agent, Call("tag", {"labels": []}, "a"))
    assert [item["call_id"] for item in agent.tools.answer(agent.history[-1:]).messages] == ["a"]
    assert shop.effects == []


def test_a_whole_response_gives_way_to_its_messages_also_in_a_checkpoint(agent):
    agent.model_says(Call("refund", REFUND), text="One moment.", thinking="Damaged.")
    expected = plain([agent.history[0], *agent.api.items(agent.history[1])])
    assert agent.answer(suspend=True).suspended
    assert plain(agent.history)[: len(expected)] == expected
    agent.shop.approve_all()
    wake(agent)
    assert agent.results() == ["refunded 340"]


@pytest.mark.parametrize("whole", [True, False])
def test_an_empty_reply_ends_the_turn_and_the_conversation_can_go_on(agent, whole):
    agent.keeps_responses = whole
    agent.model_says(thinking="Nothing to add.")
    turn = agent.answer()
    assert (turn.done, turn.text) == (True, "")
    agent.user_says("Hello?")
    assert agent.step().text == "OK."


def test_a_response_that_holds_no_reply_yet_is_an_error(shop, chat):
    agent = Agent(shop, apis.Responses(), is_async=False)
    agent.model_says(Call("tag", {"labels": []}), ending="in_progress")
    with pytest.raises(SaysoError, match="still in_progress"):
        agent.answer()
    with pytest.raises(SaysoError, match="has no message"):
        chat.tools.answer([{"object": "chat.completion", "choices": []}])
    assert shop.effects == []


def test_a_sample_that_was_cut_off_agrees_with_nothing(chat):
    def sample(history):
        chat.api.script.append(Reply([Call("tag", {"labels": []})], ending="length"))
        return [chat.api.create(chat.api.client, history, [])]

    chat.restart(sample=sample)
    assert chat.step(Call("tag", {"labels": []}), wait=0).outcomes[0].status == "pending"


@pytest.mark.parametrize(
    ("whole", "blocks", "ending"),
    [
        (True, [SEARCHING], "pause_turn"),
        (False, [SEARCHING], "pause_turn"),
        (True, [SEARCHING, FOUND], "pause_turn"),
        (True, [{"type": "compaction", "content": "So far."}], "compaction"),
    ],
)
def test_a_paused_reply_goes_back_as_it_is_and_news_waits_for_its_end(
    claude, whole, blocks, ending
):
    refund_that_was_approved_late(claude)
    claude.keeps_responses = whole
    claude.model_says(text="Looking.", server=blocks, ending=ending)
    turn = claude.answer()
    assert (turn.done, turn.messages, turn.text, turn.cut_off) == (False, [], "Looking.", None)
    assert plain(claude.history)[-1]["content"][1:] == blocks
    claude.model_says(server=[FOUND] if blocks == [SEARCHING] else [], text="Found.")
    assert len(claude.answer().late) == 1
    claude.finish()
    assert claude.heard("refunded 340") == 1


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # Only the beta client knows MCP blocks.
@pytest.mark.parametrize("kind", ["server_tool_use", "mcp_tool_use"])
def test_only_results_follow_an_open_server_call_and_no_news_is_lost(claude, kind):
    refund_that_was_approved_late(claude)
    claude.gate.worker().drain()
    claude.history = claude.history[-1:]
    claude.model_says(Call("search", {"query": "x"}), server=[{**SEARCHING, "type": kind}])
    for _ in range(2):  # Code that runs on the server can make one call after another.
        claude.restart()
        assert claude.answer().late == []
        claude.model_says(Call("search", {"query": "y"}))
    claude.answer()
    claude.model_says(server=[FOUND])
    claude.restart()
    claude.finish()
    assert (claude.heard("refunded 340"), claude.heard("srv_1")) == (1, 2)


def test_a_server_call_that_was_cut_off_is_dropped(claude):
    claude.model_says(server=[SEARCHING], thinking="Look.", ending="pause_turn")
    claude.answer()
    claude.model_says(text="I will", thinking="Go on.", ending="refusal")
    assert claude.answer().cut_off == "refusal"
    claude.finish()
    assert claude.heard("srv_1") == 0


@pytest.mark.parametrize("calls", [[], [Call("refund", REFUND)]], ids=["paused", "waiting"])
def test_a_server_call_that_the_customer_interrupts_is_dropped(claude, calls):
    claude.model_says(*calls, server=[SEARCHING], ending="tool_use" if calls else "pause_turn")
    claude.answer(wait=0)
    claude.user_says("Hello?")
    assert claude.finish().text == "OK."


def test_a_server_call_is_dropped_when_the_run_stops(claude):
    for _ in range(2):
        claude.shop.reviewer.reject(claude.step(Call("refund", REFUND), wait=0).outcomes[0].id)
        claude.answer()
    claude.model_says(Call("refund", REFUND), server=[SEARCHING])
    assert claude.answer(wait=0).stop
    claude.user_says("Why?")
    assert claude.step().text == "OK."
