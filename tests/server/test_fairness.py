"""One slow or huge request does not hold up the others."""

import socket
import threading
from contextlib import ExitStack, contextmanager

import pytest

from sayso.core.errors import UsageError
from sayso.server.api import bodies
from sayso.service.accounts import passwords
from tests.helpers import eventually


@pytest.mark.parametrize("pattern", [r"^(\w+\s?)*$", r"^(?!x)[a-z ]+$"])
def test_a_value_cannot_make_a_pattern_backtrack(shop, pattern):
    schema = {"type": "object", "properties": {"name": {"type": "string", "pattern": pattern}}}
    shop.gate.tool(lambda **arguments: None, name="rename", schema=schema)
    run = shop.gate.run()
    assert run.call("rename", {"name": "two words"}, wait=0).status == "pending"
    refused = run.call("rename", {"name": "a" * 60 + "!"}, wait=0)
    assert refused.status == "invalid"
    assert "name: the value does not match" in refused.message


@contextmanager
def crowd(server, monkeypatch, module, slow, request, threads):
    """More of one request than any pool has threads, each stuck in a function."""
    stuck, free, real = [], threading.Event(), getattr(module, slow)

    def stick(*arguments):
        if arguments == (b"",):  # The bystander's request has no body, and that is decoded too.
            return real(*arguments)
        stuck.append(None)
        free.wait(90)
        raise UsageError("Too late.")

    monkeypatch.setattr(module, slow, stick)
    with ExitStack() as lines:
        lines.callback(free.set)
        for number in range(42):
            line = lines.enter_context(socket.create_connection(("127.0.0.1", server.port)))
            line.sendall(request(number).encode())
        eventually(lambda: len(stuck) >= threads)
        yield
        assert len(stuck) == threads


def post(path, body, header="host: sayso"):
    return f"POST {path} HTTP/1.1\r\n{header}\r\ncontent-length: {len(body)}\r\n\r\n{body}"


def test_strangers_at_the_sign_in_form_do_not_hold_up_the_inbox(server, monkeypatch):
    def guess(number):
        return post("/sign-in", f"name=n{number}&password=wrong")

    with crowd(server, monkeypatch, passwords, "matches", guess, threads=8):
        assert server.browser("reviewer", "lead").get("/").status_code == 200
        assert server.client().get("/healthz").status_code == 200


def test_large_bodies_are_decoded_two_at_a_time_beside_the_small(server, monkeypatch):
    token = server.token("agent", "bulky")
    large = post("/api/v1/actions", "{}".ljust(2**20 + 1), f"authorization: Bearer {token}")
    with crowd(server, monkeypatch, bodies, "_object", lambda _: large, threads=2):
        assert server.api("agent", "support").get("/api/v1/me").status_code == 200
