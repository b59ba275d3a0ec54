"""Bad input gets a 4xx that names the cause."""

import json
import socket

import pytest

from sayso.requests import wire


def proposal(**changes):
    call = {"run": {"id": "r"}, "call_id": "c", "tool": {"name": "t"}, "arguments": {}}
    return json.dumps({"call": call | changes})


def nested(levels):
    return proposal(given="here").replace('"here"', "[" * levels + "]" * levels)


BODIES = {
    "not JSON": (b"{", "must be a JSON object"),
    "a list": (b"[]", "Expected `object`, got `array`"),
    "not UTF-8": (b'{"call": "\xff"}', "must be a JSON object"),
    "half a surrogate pair": (proposal(reasoning="\ud800"), "must be a JSON object"),
    "NaN": (proposal(arguments={"amount": float("nan")}), "must be a JSON object"),
    "empty": (b"", "missing required field `call`"),
    "misspelt": (b'{"cal": {}}', "Did you mean 'call'?"),
    "wrong type": (proposal(arguments=[]), "$.call.arguments"),
    "NUL in a name": (proposal(tool={"name": "t"}, run={"id": "a\0"}), "run id"),
    "deep": (nested(400), "nested deeper than the limit"),
    "deeper than the stack": (nested(100_000), "nested deeper than the limit"),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_bad_body_is_refused_with_its_cause(server, name):
    body, cause = BODIES[name]
    reply = server.api("agent", "support").post("/api/v1/actions", content=body)
    assert (reply.status_code, reply.json()["code"]) == (400, "BAD_INPUT")
    assert cause in reply.json()["message"]


def test_bad_paths_and_queries_are_refused_with_their_cause(shop, server):
    id, admin = shop.refund().id, server.api("admin", "ops")
    for path, (status, cause) in {
        "/actions?limit=0": (400, "limit"),
        "/actions?statuses=waiting": (400, "waiting"),
        "/actions?status=pending": (400, "Did you mean 'statuses'?"),
        "/actions?cursor=%00": (400, "cursor"),
        "/actions/%00": (404, "no action"),
        f"/actions/{id}/wait?timeout=nan": (400, "timeout"),
        f"/actions/{id}/approve": (405, "has no GET"),
        "/nothing": (404, "has no GET"),
    }.items():
        reply = admin.get(wire.API + path)
        assert (reply.status_code, cause in reply.json()["message"]) == (status, True), reply.text


def test_a_decision_cannot_name_two_actions(shop, server):
    first, second = shop.refund(1).id, shop.refund(2).id
    reply = server.api("admin", "ops").post(f"/api/v1/actions/{first}/approve", json={"id": second})
    assert reply.status_code == 400
    assert len(shop.reviewer.pending()) == 2


def status_before_the_body_ends(server, path, *headers, start=b""):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as line:
        head = "\r\n".join([f"POST {path} HTTP/1.1", "host: test", *headers, "", ""])
        line.sendall(head.encode() + start)
        return int(line.recv(4096).split()[1])


def test_an_oversized_body_is_refused_before_it_is_read(server):
    agent = f"authorization: Bearer {server.token('agent', 'support')}"
    huge, chunked = f"content-length: {2**40}", "transfer-encoding: chunked"
    assert status_before_the_body_ends(server, "/api/v1/actions", agent, huge) == 413
    assert status_before_the_body_ends(server, "/sign-in", "content-length: 100000") == 413
    endless = b"fffffffff\r\n" + b" " * (wire.BODY_LIMIT + 1)
    assert (
        status_before_the_body_ends(server, "/api/v1/actions", agent, chunked, start=endless) == 413
    )


@pytest.mark.parametrize("framing", ["content-length: 1000000", "transfer-encoding: chunked"])
def test_a_stranger_s_large_body_is_not_read(server, framing):
    assert status_before_the_body_ends(server, "/api/v1/actions", framing) == 401
    assert status_before_the_body_ends(server, "/people", framing) == 303


def test_endless_headers_are_refused(server):
    with socket.create_connection(("127.0.0.1", server.port), timeout=60) as line:
        line.sendall(b"GET /healthz HTTP/1.1\r\nendless: ".ljust(64 * 1024 + 1, b"x"))
        assert b"headers are too large" in line.makefile("rb").read()


def test_the_largest_call_fits(shop):
    history = [{"role": "user", "content": "é\n" * 5_000_000}]
    outcome = shop.call("email", {"text": "x" * 1_000_000}, context=history)
    assert outcome.status == "succeeded"


@pytest.mark.parametrize("body", [b"name=%ff", b"\xff", b"name=%00&password=%00&next=%00"])
def test_a_bad_form_is_refused(server, body):
    assert server.client().post("/sign-in", content=body).status_code in (400, 401)
