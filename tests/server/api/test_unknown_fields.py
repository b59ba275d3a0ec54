"""Each object of each request refuses a field that it lacks. The cases come from the types."""

import jsonschema_rs
import pytest
from msgspec import convert, inspect, json

from sayso.core.action import Action
from sayso.core.principal import Role
from sayso.requests import wire
from sayso.server.api import long_poll, openapi

OPERATIONS = [*wire.operations(), long_poll.WAIT, long_poll.EVENTS]
STRAY = "strayField"
CALL = {"run": {"id": "r"}, "call_id": "c", "tool": {"name": "pay"}, "arguments": {"amount": 900}}


def strays(info):
    """For each object in a type: a value with a stray field there, and the place's name."""
    if isinstance(info, inspect.StructType):
        yield {STRAY: 1}, ""
        for field in info.fields:
            for value, place in strays(field.type):
                yield {field.encode_name: value}, f".{field.encode_name}{place}"
    elif isinstance(info, inspect.UnionType):
        for option in info.types:
            yield from strays(option)
    elif isinstance(info, inspect.CollectionType):
        yield from (([value], f"[0]{place}") for value, place in strays(info.item_type))
    elif isinstance(info, inspect.DictType):
        yield from (({"k": value}, f".k{place}") for value, place in strays(info.value_type))
    else:
        # A kind of container that is new to the API needs a case here and in the server.
        assert not any(hasattr(info, inner) for inner in ("fields", "item_types", "type")), info


def test_a_stray_field_is_refused_in_each_object_query_and_body(server):
    clients = {role: server.api(role, "ops") for role in ("agent", "admin", "app")}
    places = set()
    for one in OPERATIONS:
        client = next(client for role, client in clients.items() if Role(role) in one.kind.roles)
        path = wire.API + one.path.format(id="act_1")
        cases = [({"params": {STRAY: 1}}, "")]
        cases += [({"json": body}, place) for body, place in strays(inspect.type_info(one.kind))]
        for sent, place in cases:
            reply = client.request(one.method, path, **sent)
            assert reply.status_code == 400, (path, sent)
            where = f" in `{place[1:]}`" if place else ""
            assert reply.json()["message"].startswith(f"There is no field '{STRAY}'{where}.")
            places.add(place)
    assert {".call.tool.risk", ".call.conversation.messages[0].calls[0]", ".preview"} <= places


def test_the_description_forbids_a_stray_field_in_each_object_of_a_body():
    document = openapi.document()
    for one in (one for one in OPERATIONS if one.method == "POST"):
        described = document["paths"][wire.API + one.path]["post"]
        if set(one.kind.__struct_fields__) <= set(one.in_path):
            assert "requestBody" not in described
            continue
        schema = described["requestBody"]["content"]["application/json"]["schema"]
        validator = jsonschema_rs.Draft202012Validator(
            schema | {"components": document["components"]}
        )
        for body, place in strays(inspect.type_info(one.kind)):
            errors = validator.evaluate(body).errors()
            assert any(f"'{STRAY}' was unexpected" in e["error"] for e in errors), (one.path, place)
    assert "additionalProperties" not in document["components"]["schemas"]["RunInfo"]


@pytest.mark.parametrize(
    ("part", "name", "meant"),
    [("tool", "humanOnlyIf", "human_only_if"), ("run", "onBehalfOf", "on_behalf_of")],
)
def test_a_misspelt_rule_is_refused_with_the_likely_name(shop, server, part, name, meant):
    call = CALL | {part: CALL[part] | {name: "args.amount > 500"}}
    reply = server.api("agent", "support").post("/api/v1/actions", json={"call": call})
    message = f"There is no field '{name}' in `call.{part}`. Did you mean '{meant}'?"
    assert (reply.status_code, reply.json()["message"]) == (400, message)
    assert shop.reviewer.pending() == []


def test_a_field_in_the_wrong_place_or_given_twice_is_refused(shop, server):
    id, admin = shop.refund().id, server.api("admin", "ops")
    for reply, cause in [
        (admin.post(f"/api/v1/actions/{id}/approve?revision=7"), "belongs in the body"),
        (admin.request("GET", "/api/v1/actions", json={"tool": "a"}), "belongs in the query"),
        (admin.get("/api/v1/actions?tool=a&tool=b"), "more than once"),
    ]:
        assert (reply.status_code, cause in reply.json()["message"]) == (400, True), reply.text
    assert len(shop.reviewer.pending()) == 1


def test_free_form_json_stays_free(server):
    free, agent = {"humanOnlyIf": [{"role": "x", STRAY: {}}]}, server.api("agent", "support")
    call = CALL | {
        "run": {"id": "r", "metadata": free},
        "tool": {"name": "pay", "tier": "auto", "schema": free},
        "arguments": free,
        "evidence": {"signals": {"anyName": 1}},
    }
    body = {"call": call, "executor": "me", "checkpoint": {"state": free}}
    id = agent.post("/api/v1/actions", json=body).json()["id"]
    end = {"executor": "me", "ending": "succeeded", "result": free}
    action = agent.post(f"/api/v1/actions/{id}/finish", json=end).json()
    assert action["arguments"] == action["run"]["metadata"] == action["result"] == free


def test_a_reply_or_a_row_with_a_newer_field_is_still_read(shop):
    action = shop.refund().action
    written = json.decode(json.encode(action))
    newer = written | {STRAY: 1, "run": written["run"] | {STRAY: 1}}
    assert convert(newer, Action) == action
