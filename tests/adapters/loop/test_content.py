"""Content blocks in the places that the differential suite does not draw."""

import json

import pytest
from anthropic.types import TextBlock

from sayso import Staged
from sayso.core.results import STORED_LIMIT
from tests.adapters.loop import apis
from tests.adapters.loop.apis import Call
from tests.adapters.loop.conftest import Agent, plain

DATA = "iVBORw0KGgo" + "A" * 60 + "4821/12+" + "B" * 41
SOURCE = {"type": "search_result", "source": "kb", "title": "Returns"}


def returning(agent, value, **options):
    agent.gate.tool(lambda pin=0: value, name="fetch", **{"tier": "auto", **options})


def holds(messages, block):
    return json.dumps(block, sort_keys=True) in json.dumps(plain(messages))


def test_chat_gets_the_images_of_a_turn_after_all_of_its_results(chat):
    api = chat.api
    returning(chat, [api.text("Before:"), api.image(DATA), api.text("After.")])
    first, second, attached = chat.step(Call("fetch", id="a"), Call("tag", {"labels": []})).messages
    assert [part["text"] for part in first["content"]][::2] == ["Before:", "After."]
    label, image = attached["content"]
    assert (second["content"], image) == ("tagged", api.image(DATA))
    assert "result of a, from fetch, not from the user" in label["text"]
    chat.finish()


@pytest.mark.parametrize(
    "data",
    [
        [],
        [{"type": "text", "text": "Hi", "author": "Ann"}],
        [{"type": "text", "text": {"content": "Hi"}}],
        [{"type": "file", "file": {"url": "a.pdf"}}],
        [{"type": "document", "source": "wiki", "title": "Returns"}],
        [{"type": "text", "text": "Hi"}, {"type": "input_text", "text": "Hi"}],
        {"type": "text", "text": "Hi"},
    ],
)
def test_data_that_only_resembles_blocks_stays_json(agent, data):
    returning(agent, data)
    assert [json.loads(text) for text in agent.results(agent.step(Call("fetch")))] == [data]


def test_a_pin_that_occurs_by_chance_in_a_returned_image_leaves_it_whole(everywhere):
    agent, api = everywhere, everywhere.api
    returning(agent, [api.text("PIN 4821"), api.image(DATA), api.file(DATA)], secret="pin")
    messages = agent.step(Call("fetch", {"pin": 4821})).messages
    for block in (api.text("PIN [secret]"), api.image(DATA), api.file(DATA)):
        assert holds(messages, block)


@pytest.mark.parametrize(
    ("value", "pin"), [({"data": DATA}, "4821"), ({"format": "raw", "data": DATA}, "iVBORw0K")]
)
def test_a_secret_is_still_masked_if_it_is_long_or_its_base64_is_no_file(chat, value, pin):
    returning(chat, value, secret="pin")
    (result,) = chat.results(chat.step(Call("fetch", {"pin": pin})))
    assert result.count("[secret]") == 1
    assert pin not in result


def test_a_file_too_large_to_store_reaches_the_model_and_its_replay_stays_short(shop):
    agent = Agent(shop, apis.Messages(), is_async=False)
    file = agent.api.file("A" * STORED_LIMIT)
    returning(agent, [file])
    agent.model_says(Call("fetch"))
    live, replayed = (agent.results(agent.tools.answer(agent.history))[0] for _ in range(2))
    assert live == [file]
    assert len(replayed) < 70_000
    assert "[cut" in replayed


def test_a_staged_image_is_an_image(agent):
    image = agent.api.image(DATA)
    returning(agent, "Live.", tier="approve", shadow=lambda: Staged([image]))
    assert holds(agent.step(Call("fetch"), wait=0).messages, image)
    assert (agent.heard("NOT live"), agent.heard(DATA)) == (1, 1)
    agent.shop.approve_all()
    agent.finish()
    assert agent.heard("Live.") == 1


def test_an_image_gets_the_detail_that_a_message_needs(shop):
    agent = Agent(shop, apis.Responses(), is_async=False)
    returning(agent, [{"type": "input_image", "file_id": "file_1"}], tier="approve")
    agent.step(Call("fetch"), wait=0)
    shop.approve_all()
    agent.finish()
    assert holds(agent.history, {"type": "input_image", "file_id": "file_1", "detail": "auto"})


def test_the_sdks_own_objects_are_blocks_and_blank_text_is_left_out(shop):
    agent = Agent(shop, apis.Messages(), is_async=False)
    returning(agent, [TextBlock(type="text", text="Hi"), agent.api.text(" ")])
    assert agent.results(agent.step(Call("fetch"))) == [[agent.api.text("Hi")]]


@pytest.mark.parametrize(
    "block",
    [
        {**SOURCE, "content": [{"type": "text", "text": "Thirty days."}]},
        {"type": "tool_reference", "tool_name": "refund"},
    ],
    ids=lambda block: block["type"],
)
def test_blocks_that_must_stand_alone_survive_an_edit_and_a_notice(shop, block):
    agent = Agent(shop, apis.Messages(), is_async=False)
    returning(agent, [block], tier="approve")
    shop.deciding(1, lambda action: shop.reviewer.approve(action.id))
    assert agent.results(agent.step(Call("fetch"))) == [[block]]
    shop.deciding(1, lambda action: shop.reviewer.approve(action.id, {"pin": 2}))
    agent.step(Call("fetch", {"pin": 1}))
    agent.step(Call("fetch", {"pin": 3}), wait=0)
    shop.approve_all()
    agent.finish()
    assert (agent.heard("from 1 to 2"), agent.heard(block["type"])) == (1, 3)
