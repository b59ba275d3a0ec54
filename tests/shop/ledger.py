"""What the tools really did. It is kept outside sayso, in a file that any process can read."""

import json
from pathlib import Path


class Ledger:
    def __init__(self, path):
        self.path = Path(path)

    def add(self, *entry):
        """An entry is one write, so neither a kill nor another process can tear it."""
        with self.path.open("ab", buffering=0) as file:
            file.write(f"{json.dumps(entry)}\n".encode())

    @property
    def entries(self):
        lines = self.path.read_text().splitlines() if self.path.exists() else []
        return [tuple(json.loads(line)) for line in lines]

    def release(self):
        """Let the refunds of the order "slow" finish."""
        self.path.with_suffix(".released").touch()

    @property
    def released(self):
        return self.path.with_suffix(".released").exists()
