"""One test's store, shop and reviewer, and agents of one framework on them."""

import shutil
import threading
import time
from concurrent.futures import Future

from tests.adapters.frameworks.drivers import driver_class
from tests.adapters.frameworks.shop import RULES, Shop

PATIENCE = 60


def eventually(condition):
    give_up = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < give_up, "It never happened."
        time.sleep(0.01)
    return found


def in_background(function, *args):
    future = Future()

    def run():
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Stage:
    def __init__(self, framework, deployment, mode="sync", suspend=False):
        self.framework = framework
        self.deployment = deployment
        self.mode = mode
        self.suspend = suspend
        self.folder = deployment.folder
        self.shop = Shop(self.folder / "ledger")
        self.reviewer = deployment.reviewer()
        self.gate = deployment.gate()

    def agent(self, script, functions=None, *, gate=None, folder="state", **options):
        options = {"tools": RULES, "suspend": self.suspend, **options}
        functions = self.shop.functions if functions is None else functions
        return driver_class(self.framework)(
            gate or self.gate, script, functions, self.folder / folder, self.mode, **options
        )

    def snapshot(self, name):
        """A copy of the framework's state, as a second process would load it."""
        shutil.copytree(self.folder / "state", self.folder / name)
        return name

    def pending(self, count=1, running=None):
        """The waiting actions, oldest first, once there are that many."""

        def enough():
            if running and running.done():
                running.result()
            found = self.reviewer.pending()
            return len(found) >= count and sorted(found, key=lambda action: action.id)

        return eventually(enough)

    def actions(self, tool=None):
        return list(self.reviewer.actions(tool=tool))[::-1]

    def play(self, agent, *rounds):
        """Run to the end. Each round has a decision for each of the actions that are waiting."""
        if self.suspend:
            reply = agent.say()
            for decisions in rounds:
                assert reply.text is None
                self._decide(decisions, None)
                reply = agent.resume()
            return reply
        running = in_background(agent.say)
        for decisions in rounds:
            self._decide(decisions, running)
        return running.result(PATIENCE)

    def _decide(self, decisions, running):
        if callable(decisions):
            decisions = [decisions]
        for decide, action in zip(decisions, self.pending(len(decisions), running), strict=True):
            decide(action.id)
