"""Arguments that are not a JSON object never stay in the history, and never run."""

import json

import pytest

from tests.adapters.loop.apis import Call
from tests.adapters.loop.conftest import APIS, Agent, LoopShop, plain
from tests.adapters.loop.test_suspending import wake

BROKEN = ['{"urgent": tr', "[]", "null", '"all"', "{}{}", '{"n": NaN}', '{"a": "\\ud83d"}']


class CleaningShop(LoopShop):
    def stock(self, gate):
        super().stock(gate)

        @gate.tool(tier="auto")
        def clean(folder: str = "/", **options):
            """It would run with any object as its arguments."""
            self.ledger.add("clean", folder)


@pytest.fixture(params=["chat", "responses"])
def agent(request, on_sqlite):
    return Agent(CleaningShop(on_sqlite), APIS[request.param](), is_async=False)


def test_broken_arguments_are_invalid_each_time_that_their_turn_is_answered(agent):
    agent.model_says(*(Call("clean", text) for text in BROKEN))
    as_received = plain(agent.history)
    first = agent.tools.answer(agent.history)
    assert {outcome.code for outcome in first.outcomes} == {"INVALID_ARGUMENTS"}
    for history in (as_received, agent.history):
        agent.history = history
        agent.restart()
        assert [outcome.id for outcome in agent.answer().outcomes] == [o.id for o in first.outcomes]
        agent.finish()
    assert agent.heard("urgent") == 1
    assert agent.shop.effects == []


@pytest.mark.parametrize("text", ["", " \n"])
def test_no_arguments_are_an_empty_object(agent, text):
    agent.step(Call("clean", text))
    agent.finish()
    assert agent.shop.effects == [("clean", "/")]


def test_broken_arguments_that_were_answered_elsewhere_are_repaired_too(agent):
    agent.model_says(Call("clean", BROKEN[0]))
    agent.history = plain(agent.history) + agent.tools.answer(agent.history).messages
    agent.user_says("Go on.")
    agent.restart()
    assert agent.finish().text == "OK."


def test_a_woken_run_has_the_repair_and_its_call_is_still_invalid(agent):
    refund = Call("refund", {"order_id": "7", "amount": 1})
    first = agent.step(Call("clean", BROKEN[0]), refund, suspend=True).outcomes
    agent.shop.approve_all()
    wake(agent)
    assert agent.results() == [first[0].message, "refunded 1"]


def test_a_model_that_copies_the_repair_smuggles_nothing(agent):
    agent.step(Call("clean", {"sayso/invalid_json": json.dumps({"folder": "/home"})}))
    assert ("clean", "/home") not in agent.shop.effects


def test_a_secret_in_repaired_arguments_stays_off_the_card(agent):
    agent.step(Call("unlock", '{"pin": 555123'))
    agent.restart()
    (refund,) = agent.step(Call("refund", {"order_id": "7", "amount": 1}), wait=0).outcomes
    conversation = agent.shop.reviewer.card(refund.id).conversation
    assert "unlock" in repr(conversation)
    assert "555123" not in repr(conversation)
