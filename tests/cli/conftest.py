import json
import sys
from typing import NamedTuple

import pytest

from sayso.cli import main
from tests.cli import shop as shop_app
from tests.cli.terminal import Terminal
from tests.deployment import Deployment

KINDS = ["sqlite", "postgres", "http"]
everywhere = pytest.mark.parametrize("shop", KINDS, indirect=True)


class Ran(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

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
    opened = []

    def start(*words, **environment):
        opened.append(Terminal(*words, **environment))
        return opened[-1]

    yield start
    for one in opened:
        one.close()


class Shop:
    """A deployment on the real clock, which commands find through the environment."""

    def __init__(self, deployment, folder):
        self.deployment, self.folder = deployment, folder
        self.gate = shop_app.stock(deployment.gate(), folder)
        self.run = self.gate.run("ticket-1")

    def ask(self, tool="refund", arguments=None, **options):
        arguments = {"order_id": "88213", "amount": 340} if arguments is None else arguments
        return self.run.call(tool, arguments, wait=0, **options).id

    def plan(self):
        steps = [{"name": "refund", "arguments": {"order_id": n, "amount": 10}} for n in "123"]
        return self.run.propose_plan(steps, wait=0).id

    def stage(self, path):
        return self.ask("write_file", {"path": path, "content": f"new {path}\n"})

    def action(self, id):
        return self.gate.get(id).action

    def acting(self, name):
        """The options with which a command acts as another reviewer."""
        token = self.deployment.token("reviewer", name)
        return ("--token", token) if token else ("--as", name)

    def effects(self):
        self.gate.worker().drain()
        return shop_app.effects(self.folder)


@pytest.fixture
def shop(request, tmp_path, monkeypatch):
    kind = getattr(request, "param", "sqlite")
    url = str(tmp_path / "shop.db")
    if kind == "postgres":
        url = request.getfixturevalue("postgres").new_url()
    deployment = Deployment(url, None, tmp_path, http=kind == "http")
    monkeypatch.setenv("SAYSO_URL", deployment.url)
    if token := deployment.token("admin", "lead"):
        monkeypatch.setenv("SAYSO_TOKEN", token)
    (tmp_path / "site").mkdir()
    yield Shop(deployment, tmp_path)
    deployment.close()
