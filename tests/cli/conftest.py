import json
import signal
import sys
from typing import NamedTuple

import pytest

from sayso.cli import main
from sayso.stagers import FileStager
from tests.cli.terminal import Terminal
from tests.deployment import Deployment
from tests.shop import Shop
from tests.shop.tools import stock, stock_detailed_refund

KINDS = ["sqlite", "postgres", "http"]
everywhere = pytest.mark.parametrize("shop", KINDS, indirect=True)


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def output(self):
        """What it printed, having succeeded."""
        assert self.status == 0, self.err
        return self.out

    @property
    def json(self):
        return json.loads(self.output)

    @property
    def complaint(self):
        """The one line with which it failed."""
        assert (self.status, self.err.count("\n")) == (1, 1), self
        return self.err


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SAYSO_REVIEWER", "lead")
    monkeypatch.setattr(sys, "path", [*sys.path])


@pytest.fixture
def sayso(capsys):
    def run(*words):
        capsys.readouterr()
        return Ran(main([str(word) for word in words]), *capsys.readouterr())

    return run


@pytest.fixture
def terminal():
    # A shell's background job ignores SIGINT, and the commands would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    opened = []

    def start(*words, **environment):
        opened.append(Terminal(*words, **environment))
        return opened[-1]

    yield start
    for one in opened:
        one.close()


class CommandShop(Shop):
    def stock(self, gate):
        shared = ("search", "run_command", "reset_password", "close_account", "book_courier")
        stock(gate, self.ledger, shared)
        stock_detailed_refund(gate, self.ledger)

        @gate.tool(shadow=FileStager(self.folder / "site", staging=self.folder / "staged"))
        def write_file(path: str, content: str):
            self.ledger.add("write", path)

    def plan(self):
        steps = [{"name": "refund", "arguments": {"order_id": n, "amount": 10}} for n in "123"]
        return self.run.propose_plan(steps, wait=0).id

    def stage(self, path):
        return self.call("write_file", {"path": path, "content": f"new {path}\n"}).id

    def acting(self, name):
        """The options with which a command acts as another reviewer."""
        token = self.deployment.token("reviewer", name)
        return ("--token", token) if token else ("--as", name)

    def effects_after_work(self):
        """No agent waits for these calls, so a worker runs what was approved."""
        self.gate.worker().drain()
        return self.effects


@pytest.fixture
def shop(request, tmp_path, monkeypatch):
    """A deployment on the real clock, which commands find through the environment."""
    kind = getattr(request, "param", "sqlite")
    url = str(tmp_path / "shop.db")
    if kind == "postgres":
        url = request.getfixturevalue("postgres").new_url()
    deployment = Deployment(url, None, tmp_path, http=kind == "http")
    monkeypatch.setenv("SAYSO_URL", deployment.url)
    if token := deployment.token("admin", "lead"):
        monkeypatch.setenv("SAYSO_TOKEN", token)
    (tmp_path / "site").mkdir()
    yield CommandShop(deployment)
    deployment.close()
