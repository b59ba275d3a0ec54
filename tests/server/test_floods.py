"""What one token may send, and what sayso's own clients do when it has sent too much."""

import json
import time
from random import Random
from types import SimpleNamespace

import pytest

from sayso.adapters.claude import relay
from sayso.client import remote
from sayso.core.clock import ManualClock
from sayso.core.errors import RateLimited, TooLarge
from sayso.requests.execution import Renew
from sayso.server.api import body_shape
from sayso.server.rates import Rates
from tests.adapters.claude.conftest import event


@pytest.fixture
def limited(server, monkeypatch):
    """Six requests and 1 MiB a minute. A client's sleep moves the limit's clock."""
    clock, slept = ManualClock(), []
    server.app.state.site.rates = rates = Rates(6, 1, clock)

    def sleep(seconds):
        if seconds:
            slept.append(seconds)
            clock.advance(seconds)

    def use_up(token):
        with pytest.raises(RateLimited):  # noqa: PT012
            for _ in range(7):
                rates.spend(token, 0)

    for module in (remote, relay):
        own = SimpleNamespace(sleep=sleep, monotonic=time.monotonic, time=time.time)
        monkeypatch.setattr(module, "time", own)
    return SimpleNamespace(clock=clock, slept=slept, use_up=use_up)


def test_too_many_requests_get_429_until_retry_after(server, limited):
    api = server.api("agent", "loop")
    replies = [api.get("/api/v1/me") for _ in range(9)]
    assert [reply.status_code for reply in replies] == [200] * 6 + [429] * 3
    assert (replies[-1].headers["retry-after"], replies[-1].json()["code"]) == (
        "10",
        "RATE_LIMITED",
    )
    assert server.api("agent", "other").get("/api/v1/me").status_code == 200
    limited.clock.advance(10)
    assert api.get("/api/v1/me").status_code == 200


def test_too_many_bytes_get_429(server, limited):
    api, body = server.api("agent", "loop"), '{"tools": []}'.ljust(3 * 2**19)
    assert api.post("/api/v1/tools/hidden", content=body).status_code == 200
    refused = api.get("/api/v1/me")
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "30")
    assert "--token-mib" in refused.text


def test_the_client_waits_to_propose_but_never_to_renew_or_finish(served, shop, limited):
    token = served.token("agent", "support")

    @shop.gate.tool(tier="auto")
    def busy() -> str:
        limited.use_up(token)
        shop.gate.service.ask(Renew())
        return "done"

    limited.use_up(token)
    outcome = shop.call("busy", {})
    assert (outcome.status, outcome.action.result, limited.slept) == ("succeeded", "done", [10])


def test_the_hook_waits_to_ask_but_never_to_report(served, limited):
    served.apply('[tools.Bash]\ntier = "auto"')
    token = served.token("agent", "claude")

    def send(wait, **more):
        return relay.Relay(relay.Server(served.url, token), wait).answer(event(**more))

    limited.use_up(token)
    with pytest.raises(RateLimited):
        send(0)
    assert send(45)["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert send(0, name="PostToolUse", tool_response="built") == {}
    assert limited.slept == [10, 10]
    assert [action.result for action in served.reviewer().actions()] == ["built"]


@pytest.mark.parametrize("path", ["/actions", "/hooks/claude?relayed=1"])
@pytest.mark.parametrize("item", ["[],", "0,"])
def test_millions_of_tiny_values_are_refused(server, path, item):
    body = '{"x": [' + item * 2_100_000 + "0]}"
    reply = server.api("agent", "loop").post(f"/api/v1{path}", content=body)
    assert (reply.status_code, reply.json()["code"]) == (413, "TOO_LARGE")


def test_only_what_is_outside_text_is_counted(monkeypatch):
    chance = Random(1)
    monkeypatch.setattr(body_shape, "CONTAINER_LIMIT", 6)
    for _ in range(300):
        monkeypatch.setattr(body_shape, "_STEP", chance.randint(1, 9))
        rows = [["".join(chance.choices('\\"[{,\n', k=6))] for _ in range(6)]
        body_shape.check(json.dumps(rows[:5]).encode())
        with pytest.raises(TooLarge):
            body_shape.check(json.dumps(rows).encode())


@pytest.mark.parametrize("options", [{"tier": "auto"}, {"read_only": True}])
def test_a_result_of_too_many_values_is_kept_as_text(shop, monkeypatch, options):
    monkeypatch.setattr(body_shape, "CONTAINER_LIMIT", 100)
    rows = [[number] for number in range(101)]
    shop.gate.tool(lambda: rows, name="dump", **options)
    outcome = shop.call("dump", {})
    assert outcome.result == json.loads(shop.action(outcome.id).result) == rows
