import asyncio
import contextlib
import json
import sys
import time
from pathlib import Path

import pytest
from mcp import Client

from sayso.adapters.mcp.address import Address
from sayso.adapters.mcp.proxy import proxy
from tests.shop.ledger import Ledger

OLD_SERVER = str(Path(__file__).with_name("old_server.py"))


@pytest.fixture
def anyio_backend():
    return "asyncio"


class OldServer:
    """The old server in a folder of its own, and proxies in front of it."""

    def __init__(self, deployment, folder):
        folder.mkdir()
        self.deployment = deployment
        self.folder = folder
        self.command = [sys.executable, "-S", OLD_SERVER, str(folder)]
        self.reviewer = deployment.reviewer()

    @contextlib.asynccontextmanager
    async def client(self, *, wait=0, mode="auto", on_message=None, gate=None, **options):
        address = Address.read(self.command)
        gate = gate or self.deployment.gate(address.agent, version=None)
        async with (
            proxy(gate, address, wait=wait, **options) as front,
            Client(front, mode=mode, message_handler=on_message) as client,
        ):
            self.front = front
            yield client

    @property
    def effects(self):
        return Ledger(self.folder / "ledger").entries

    def offer(self, name, properties=None, **more):
        schema = {"type": "object", "properties": properties or {}}
        self.offer_all([{"name": name, "inputSchema": schema, **more}])

    def offer_all(self, tools, replies=None):
        (self.folder / "tools.json").write_text(json.dumps(tools))
        (self.folder / "replies.json").write_text(json.dumps(replies or {}))

    async def reaches(self, id, status):
        await until(lambda: self.reviewer.get(id).status == status)


@pytest.fixture
def shop(on_sqlite, tmp_path):
    return OldServer(on_sqlite, tmp_path / "shop")


@pytest.fixture
def any_shop(deployment, tmp_path):
    """On every kind of store."""
    return OldServer(deployment, tmp_path / "shop")


@pytest.fixture(autouse=True)
def _one_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


async def until(condition):
    ends = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < ends, "it never happened"
        await asyncio.sleep(0.01)
    return found


def facts(result):
    return result.meta["sayso/action"]


def words(result):
    return " ".join(block.text for block in result.content)


async def fetched(client, result):
    """The outcome of a call, asked for as a model would."""
    ends = time.monotonic() + 60
    while facts(result)["status"] in ("pending", "approved", "running"):
        assert time.monotonic() < ends, words(result)
        await asyncio.sleep(0.01)
        result = await client.call_tool("sayso_result", {"id": facts(result)["id"]})
    return result
