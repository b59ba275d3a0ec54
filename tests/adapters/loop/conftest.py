"""The shop's agent, talking through each API, from sync and async code."""

import asyncio
import json
import threading

import pytest

from tests.adapters.loop import apis
from tests.helpers import eventually
from tests.shop import Shop
from tests.shop.tools import stock


def plain(history):
    """As an application stores it: SDK objects as dicts, keys in a database's order."""
    return json.loads(json.dumps(history, default=lambda item: item.to_dict(), sort_keys=True))


class LoopShop(Shop):
    def stock(self, gate):
        stock(
            gate, self.ledger, ("search", "refund", "email", "close_account", "give_credit", "tag")
        )

        @gate.tool(tier="approve", secret="pin")
        def unlock(card: str, pin: int) -> str:
            """Unlock a card. Its secret is a number, which can occur anywhere by chance."""
            self.ledger.add("unlock", card, pin)
            return "unlocked"

    def approve_all(self):
        for action in self.pending():
            self.reviewer.approve(action.id)

    def deciding(self, count, decide):
        """Has `decide` called in a thread with the pending actions, once there are `count`."""

        def watch():
            eventually(lambda: len(self.pending()) >= count)
            decide(*self.pending())

        threading.Thread(target=watch, daemon=True).start()


class Agent:
    """A plain tool loop, with each step open to a test."""

    keeps_responses = False
    """Whether it appends each whole response to the history, or only the messages in it."""

    def __init__(self, shop, api, is_async):
        self.shop, self.api, self.is_async = shop, api, is_async
        self.history = [{"role": "user", "content": "Please refund order 7."}]
        self.restart()

    def restart(self, **options):
        """Go on with nothing but the store and the stored history."""
        self.shop.restart()
        self.gate, self.run, self.history = self.shop.gate, self.shop.run, plain(self.history)
        self.tools = self.api.helper(self.run, **options)

    def user_says(self, text):
        self.history.append({"role": "user", "content": text})

    def model_says(self, *calls, **words):
        if calls or words:
            self.api.script.append(apis.Reply(calls, **words))
        client = self.api.aclient if self.is_async else self.api.client
        response = self.api.create(client, self.history, self.tools.schemas)
        response = asyncio.run(response) if self.is_async else response
        self.history += [response] if self.keeps_responses else self.api.items(response)

    def answer(self, **how):
        if self.is_async:
            turn = asyncio.run(self.tools.aanswer(self.history, **how))
        else:
            turn = self.tools.answer(self.history, **how)
        self.history += turn.messages
        return turn

    def step(self, *calls, text="", thinking="", **how):
        self.model_says(*calls, text=text or ("" if calls else "OK."), thinking=thinking)
        return self.answer(**how)

    def finish(self, **how):
        """Go on to the end of the script, which shows that the API accepts the history."""
        while not (turn := self.answer(**how)).done:
            self.model_says()
        return turn

    def results(self, turn=None):
        return [
            text for _, text in self.api.results(plain(turn.messages if turn else self.history))
        ]

    def heard(self, words):
        return json.dumps(plain(self.history)).count(words)


APIS = {"chat": apis.Chat, "responses": apis.Responses, "anthropic": apis.Messages}


@pytest.fixture
def shop(on_sqlite):
    """On SQLite. `everywhere` runs the tests that depend on the store over every kind of `url`."""
    return LoopShop(on_sqlite)


@pytest.fixture(params=["chat-sync", "responses-sync", "anthropic-async"])
def agent(request, shop):
    api, mode = request.param.split("-")
    return Agent(shop, APIS[api](), mode == "async")


@pytest.fixture
def everywhere(request, deployment):
    """Each kind of `url` with one API, since the formats know nothing of the store."""
    pairs = {"sqlite": apis.Chat, "postgres": apis.Messages, "http": apis.Responses}
    kind = request.node.callspec.params["deployment"]
    return Agent(LoopShop(deployment), pairs[kind](), is_async=kind == "http")


@pytest.fixture
def chat(shop):
    return Agent(shop, apis.Chat(), is_async=False)
