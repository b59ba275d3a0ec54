"""What a client in another language is told to run, and to tell its model."""

import jsonschema_rs
import pytest

from sayso.requests.audit import Erase
from sayso.server.api import openapi

TOOL = {
    "name": "pay",
    "secret": ["pin"],
    "runner": "caller",
    "schema": {"properties": {"amount": {}, "pin": {}, "note": {"default": "none"}}},
}
SENT = {"amount": 340, "pin": "731904"}
RUN = {"id": "http"}


@pytest.fixture
def post(server):
    api = server.api("agent", "support")
    return lambda path, **body: api.post(f"/api/v1{path}", json=body).json()


def call(**tool):
    return {"run": RUN, "call_id": "c1", "tool": TOOL | tool, "arguments": SENT}


def test_only_the_winning_claim_gets_the_arguments_and_only_while_it_runs(served, post):
    proposed = post("/actions", call=call(), executor="me")
    path = f"/actions/{proposed['id']}"
    assert proposed["run_with"] is None
    assert post(f"{path}/claim", executor="me")["run_with"] is None
    served.reviewer().approve(proposed["id"], {"amount": 200})
    assert post(f"{path}/claim", executor="me", probe=True)["run_with"] is None
    assert post(f"{path}/claim", executor="")["code"] == "BAD_INPUT"

    won = post(f"{path}/claim", executor="me")
    assert won["run_with"] == {"amount": 200, "pin": "731904"}
    assert won["action"]["arguments"] == {"amount": 200, "pin": "[secret]", "note": "none"}
    assert post(f"{path}/claim", executor="me") == won
    for lost in (post(f"{path}/claim", executor="other"), post("/actions", call=call())):
        assert lost["run_with"] is None
        assert "731904" not in str(lost)

    post(f"{path}/finish", executor="me", ending="succeeded")
    assert post(f"{path}/claim", executor="me")["run_with"] is None


def test_a_proposal_that_runs_at_once_gets_them_too(served, post):
    def run_with(executor):
        return post("/actions", call=call(tier="auto"), executor=executor, lease=5)["run_with"]

    assert [run_with("me"), run_with("other"), run_with("me")] == [SENT, None, SENT]
    served.clock.advance(6)
    assert run_with("me") is None


def test_a_claim_to_stage_is_no_word_to_run(post):
    staging = post("/actions", call=call(shadow=True), executor="me")
    assert (staging["staging"], staging["run_with"]) == (True, None)


def test_a_repeated_claim_does_not_run_what_an_erasure_left(served, post):
    claim = f"/actions/{post('/actions', call=call(tier='auto'))['id']}/claim"
    assert post(claim, executor="me")["run_with"] == SENT
    served.admin.ask(Erase(run_id="http"))
    assert post(claim, executor="me")["run_with"] is None


@pytest.mark.parametrize("tier", ["auto", "approve", "human_only"])
def test_a_result_is_promised_only_to_a_run_that_will_be_woken(post, tier):
    waiting = post("/actions", call=call(tier=tier))
    assert "you will get" not in waiting["message"]
    assert "call it again with exactly the same arguments" in waiting["message"]
    post("/runs/suspend", run=RUN, state={}, waiting_for=[waiting["id"]])
    assert "you will get" in post("/actions", call=call(tier=tier))["message"]


def nested(value):
    if isinstance(value, dict):
        yield value
    for inner in value.values() if isinstance(value, dict) else value:
        if isinstance(inner, dict | list):
            yield from nested(inner)


def test_generated_types_can_take_free_objects_and_leave_out_optional_fields():
    document = openapi.document()
    objects = [one for one in nested(document) if one.get("type") == "object"]
    assert [one for one in objects if not one.keys() & {"properties", "additionalProperties"}] == []
    named = document["components"]["schemas"].items()
    inputs = [one for name, one in named if name.endswith("Input") and "properties" in one]
    inputs += [one for one in nested(document["paths"]) if "properties" in one]
    assert len(inputs) > 30
    fields = [field for one in inputs for field in one["properties"].values()]
    assert [field for field in fields if "default" in field] == []


def test_the_description_demands_run_with_in_a_proposals_reply(post):
    document = openapi.document()
    content = document["paths"]["/api/v1/actions"]["post"]["responses"]["200"]["content"]
    schema = content["application/json"]["schema"] | {"components": document["components"]}
    validator, reply = jsonschema_rs.Draft202012Validator(schema), post("/actions", call=call())
    assert validator.is_valid(reply)
    del reply["run_with"]
    assert not validator.is_valid(reply)


def test_an_edit_that_the_client_refuses_goes_back_to_its_reviewer(served, post):
    id = post("/actions", call=call())["id"]
    digest = served.reviewer().approve(id, {"amount": 900}).digest
    findings = {"refusal": "INVALID_ARGUMENTS", "cause": "Too much."}
    claimed = post(f"/actions/{id}/claim", executor="me", digest=digest, findings=findings)
    assert (claimed["run_with"], claimed["action"]["status"]) == (None, "pending")


def test_a_staged_call_keeps_its_approval_until_a_claim_brings_a_preview(served, post):
    id = post("/actions", call=call(shadow=True), executor="me")["id"]
    preview = {"result": "A draft"}
    post(f"/actions/{id}/finish", executor="me", ending="staged", preview=preview)
    served.reviewer().approve(id)
    assert post(f"/actions/{id}/claim", executor="old")["action"]["status"] == "approved"
    claimed = post(f"/actions/{id}/claim", executor="new", preview=preview)
    assert claimed["action"]["status"] == "running"
