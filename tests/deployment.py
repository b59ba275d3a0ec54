"""One store with its gates and reviewers, as a test sees it."""

from sayso import Gate, Reviewer
from sayso.core.principal import Principal, Role
from sayso.desk.connect import connect
from sayso.desk.requests.policies import ApplyPolicy


class Deployment:
    def __init__(self, store_url, clock, folder):
        self.store_url = store_url
        self.url = store_url
        self.clock = clock
        self.folder = folder
        self.admin = connect(store_url, Principal("admin", Role.ADMIN), create=True, clock=clock)
        self.store = self.admin.store
        self._gates = []

    def token(self, role, name):
        """What a gate or reviewer needs beside `url`. A database needs none."""
        return

    def gate(self, name="support", **options):
        options = {"version": "v1", "clock": self.clock, **options}
        self._gates.append(Gate(name, url=self.url, token=self.token("agent", name), **options))
        return self._gates[-1]

    def reviewer(self, name="lead"):
        return Reviewer(name, url=self.url, token=self.token("reviewer", name), clock=self.clock)

    def apply(self, policy_text):
        return self.admin.ask(ApplyPolicy(policy_text))

    def close(self):
        for gate in self._gates:
            gate.close()
        self.store.close()
