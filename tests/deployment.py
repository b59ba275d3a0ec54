"""One store with its gates and reviewers, as a test sees it."""

from sayso import Gate, Reviewer
from sayso.connect import connect
from sayso.core.principal import Principal, Role
from sayso.requests.policies import ApplyPolicy

KEY = "the tests encrypt their secrets under this"


class Deployment:
    """With `http`, they reach it through a real server. `admin` and `store` are always direct."""

    def __init__(self, store_url, clock, folder, *, http=False):
        self.store_url = store_url
        self.clock = clock
        self.folder = folder
        self.admin = connect(store_url, Principal("admin", Role.ADMIN), create=True, clock=clock)
        self.store = self.admin.store
        self.server = None
        if http:
            from tests.server.running import Running

            self.server = Running(store_url, clock)
        self.url = self.server.url if self.server else store_url
        self._gates = []
        self._tokens = {}

    def token(self, role, name):
        """What a gate or reviewer needs beside `url`. A database needs none."""
        if self.server and (role, name) not in self._tokens:
            self._tokens[role, name] = self.server.token(role, name)
        return self._tokens.get((role, name))

    def gate(self, name="support", **options):
        options = {"version": "v1", "clock": self.clock, **options}
        self._gates.append(Gate(name, url=self.url, token=self.token("agent", name), **options))
        return self._gates[-1]

    def reviewer(self, name="lead"):
        return Reviewer(name, url=self.url, token=self.token("reviewer", name), clock=self.clock)

    def app(self, name="shop"):
        return Reviewer(name, url=self.url, token=self.token("app", name), clock=self.clock)

    def apply(self, policy_text):
        return self.admin.ask(ApplyPolicy(policy_text))

    def close(self):
        for gate in self._gates:
            gate.close()
        if self.server:
            self.server.close()
        self.store.close()
