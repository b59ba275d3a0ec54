"""What really happened, kept outside sayso, and the promises checked against it."""

import json
import os
import threading
from collections import Counter, defaultdict

from sayso.core.status import FINAL


class Witness:
    """Reads the ledger as it is written. It is a pipe here, which a full disk cannot stop."""

    def __init__(self, path):
        os.mkfifo(path)
        self.path = path
        self.entries = defaultdict(list)
        self.jobs = {}
        self.action_ids = set()
        self._pipe = os.open(path, os.O_RDWR)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with os.fdopen(self._pipe) as lines:
            for kind, *entry in map(json.loads, lines):
                if kind == "end":
                    return
                self.entries[kind].append(tuple(entry))
                if kind == "job":
                    self.jobs[entry[0]] = entry[1]
                elif kind == "proposed":
                    self.action_ids.add(entry[0])

    def close(self):
        os.write(self._pipe, b'["end"]\n')
        self._reader.join()

    def had_effect(self):
        return {id for id, *_ in self.entries["effect"]}

    def violations(self, actions):
        entries, ran = self.entries, self.had_effect()
        approvals = set(entries["approving"])
        rejected = {id for id, _, amount in entries["decided"] if amount is None}
        keys = Counter(key for _, key, _ in entries["effect"])
        ids_of_key = Counter(key for _, key, _ in set(entries["proposed"]))

        def kept(id, name, amount):
            action = actions.get(id)
            if action is None or action.decided_by != name:
                return False
            return (
                action.status == "rejected"
                if amount is None
                else action.arguments["amount"] == amount
            )

        found = {
            "effect without approval": [
                id
                for id, key, amount in entries["effect"]
                if not key.endswith("-0") and (id in rejected or (id, amount) not in approvals)
            ],
            "effect twice": [key for key, count in keys.items() if count > 1],
            "two actions for one call": [key for key, count in ids_of_key.items() if count > 1],
            "acknowledged proposal lost": sorted(self.action_ids - actions.keys()),
            "acknowledged decision lost": [e[0] for e in entries["decided"] if not kept(*e)],
            "acknowledged outcome lost": [
                id
                for id, status in entries["heard"]
                if status in FINAL and id in actions and actions[id].status != status
            ],
            "status is untrue": [
                id
                for id, action in actions.items()
                if (action.status == "succeeded") != (id in ran) and not _cut_short(action)
            ],
            "stuck": [id for id, action in actions.items() if action.status not in FINAL],
            "crash": entries["crash"],
        }
        return {name: cases[:5] for name, cases in found.items() if cases}


def _cut_short(action):
    """A time limit ended its tool, and its record says that the effect may have happened."""
    return action.status == "failed" and action.may_have_run and "TimeLimit" in action.error
