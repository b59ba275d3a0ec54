"""One test's store, shop and reviewer, and agents of one framework on them."""

import shutil

from tests.adapters.frameworks.drivers import driver_class
from tests.helpers import PATIENCE, eventually, in_background
from tests.shop import Shop, tools

NAMES = ("get_order", "refund", "email", "close_account", "run_command")
# Frameworks' users write a rule in several ways, and leave some tools out.
RULES = {
    "get_order": "read_only",
    "refund": {key: tools.RULES["refund"][key] for key in ("human_only_if", "summary")},
    "email": "auto",
    "close_account": "human_only",
}


def functions_of(ledger):
    """The shop's tools as plain functions. LangChain takes none without a docstring."""
    found = [tools.functions(ledger)[name] for name in NAMES]
    for function in found:
        function.__doc__ = function.__doc__ or "A tool of the shop."
    return found


class FrameworkShop(Shop):
    def stock(self, gate):
        """The gate stays empty, since each framework hands it the tools that its agent has."""

    @property
    def functions(self):
        return functions_of(self.ledger)

    def function(self, name):
        return self.functions[NAMES.index(name)]

    def record(self, *effect):
        """For a tool that a test defines."""
        self.ledger.add(*effect)
        return "done"


class Stage:
    def __init__(self, framework, deployment, mode="sync", suspend=False):
        self.framework = framework
        self.deployment = deployment
        self.mode = mode
        self.suspend = suspend
        self.folder = deployment.folder
        self.shop = FrameworkShop(deployment)
        self.reviewer, self.gate = self.shop.reviewer, self.shop.gate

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
            found = self.shop.pending()
            return len(found) >= count and found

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
