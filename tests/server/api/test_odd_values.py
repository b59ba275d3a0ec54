"""Schemathesis seldom gets past a proposal's first check. This spoils one part of a good one."""

import copy
import os

import pytest

from tests.deployment import Deployment

CALL = {
    "run": {"id": "r", "on_behalf_of": "a", "link": "https://example.com", "parents": ["p"]},
    "call_id": "c",
    "tool": {
        "name": "refund",
        "description": "Refund.",
        "schema": {
            "type": "object",
            "properties": {"amount": {"type": "number", "maximum": 900}, "key": {"pattern": "k"}},
            "required": ["amount"],
        },
        "risk": {"level": "high", "reversible": True, "blast_radius": "user"},
        "summary": "Refund {amount}",
        "human_only_if": "args.amount > 500",
        "queue": "payments",
        "timeout": 60,
        "secret": ["key"],
    },
    "arguments": {"amount": 3, "key": "k1234567"},
    "version": "v1",
    "turn": "t",
    "reasoning": "Damaged.",
    "findings": {"notes": ["A note."]},
    "evidence": {
        "confidence": 0.9,
        "samples": [[{"name": "refund", "arguments": {"amount": 3}}]],
        "signals": {"any": 1},
    },
}
ODD = ["\0", "{(", "x" * 10_000, 2**70, -1e308, None, {"$ref": "#"}, []]
if os.environ.get("SAYSO_FUZZ_EXAMPLES"):
    ODD += ["", "{0.__class__}", "é" * 500, 1e308, 0, True, {"\0": "\0"}, [[]], [None], {}]


def places(value, path=()):
    inner = value if isinstance(value, dict) else range(len(value)) if type(value) is list else ()
    for key in inner:
        yield (*path, key)
        yield from places(value[key], (*path, key))


def spoilt(path, odd):
    call = parent = copy.deepcopy(CALL)
    call["run"]["id"] = os.urandom(8).hex()
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = odd
    return call


@pytest.mark.parametrize("odd", ODD, ids=lambda odd: repr(odd)[:12])
def test_no_proposal_breaks_the_server_or_a_reviewer_s_page(postgres, clock, tmp_path, odd):
    served = Deployment(postgres.new_url(), clock, tmp_path, http=True)
    agent, person = served.server.api("agent", "support"), served.server.browser("admin", "ops")
    assert agent.post("/api/v1/actions", json={"call": CALL}).json()["status"] == "pending"
    broken = []
    for path in places(CALL):
        reply = agent.post("/api/v1/actions", json={"call": spoilt(path, odd)})
        if reply.is_success:
            reply = person.get(f"/actions/{reply.json()['id']}")
        if reply.is_server_error:
            broken.append((path, reply.request.method))
    served.close()
    assert broken == []
