"""Each schema that is offered is one that the API takes, and strict mode alters no call."""

from typing import Literal

import jsonschema
import pytest
from pydantic import BaseModel

from sayso.adapters.loop.schemas import OPENAI, without_nulls
from tests.adapters.loop import schema_rules
from tests.adapters.loop.apis import Call
from tests.adapters.loop.conftest import APIS, Agent
from tests.adapters.loop.test_schemas import offered

TEXT = {"type": "string"}
NULLABLE = {"type": ["string", "null"]}


def table(required=None, **fields):
    required = list(fields) if required is None else required
    return {"type": "object", "properties": fields, "required": required}


def nested(levels):
    return table(a=nested(levels - 1)) if levels else TEXT


def choice(count, width=1):
    return {**TEXT, "enum": [f"{n:0{width}}" for n in range(count)]}


def doubling(levels):
    """Written out, its references would make a billion parts."""
    steps = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(levels)}
    return {**table(a={"$ref": "#/$defs/d0"}), "$defs": {**steps, f"d{levels}": TEXT}}


def with_tools(shop, api, *schemas, strict=True, **options):
    """An agent with a tool t0, t1... for each schema. Each returns what it was given."""
    agent = Agent(shop, APIS[api](), is_async=False)
    names = [f"t{n}" for n in range(len(schemas))]
    for name, schema in zip(names, schemas, strict=True):
        agent.gate.tool(lambda **given: given, name=name, schema=schema, tier="auto")
    agent.tools = agent.api.helper(agent.run, only=names, strict=strict, reasoning=False, **options)
    return agent


def strict_ones(agent):
    """The API has to take the request."""
    agent.step()
    return [name for name, (_, strict) in offered(agent).items() if strict]


def many(count, schema, width=1):
    return {f"{n:0{width}}": schema for n in range(count)}


OPENAI_LIMITS = {
    "properties": (lambda n: table(**many(n, {"type": "null"})), 5000),
    "depth": (nested, 10),
    "enum values": (lambda n: table(a=choice(500), b=choice(n - 500)), 1000),
    "long enum": (lambda n: table(a=choice(n, width=50)), 300),
    "characters": (lambda n: table(a=choice(1, width=n - 1)), 120_000),
}


@pytest.mark.parametrize("limit", OPENAI_LIMITS)
def test_a_schema_past_a_limit_of_openai_is_offered_without_strict_mode(limit):
    schema, most = OPENAI_LIMITS[limit]
    taken = OPENAI.schemas({"past": schema(most + 1), "at": schema(most)})
    assert list(taken) == ["at"]
    schema_rules.check_openai(taken.values())


@pytest.mark.parametrize(
    ("schema", "most"),
    [
        (table(a=TEXT), 20),
        (table(a=NULLABLE, b={"type": "array", "items": {"anyOf": [TEXT, table()]}}), 8),
        (table([], a=TEXT, b=table([], c=TEXT)), 8),
    ],
    ids=["tools", "unions", "optional"],
)
def test_tools_past_a_limit_of_anthropic_are_offered_without_strict_mode(shop, schema, most):
    agent = with_tools(shop, "anthropic", *[schema] * (most + 2))
    assert strict_ones(agent) == [f"t{n}" for n in range(most)]
    assert len(agent.tools.schemas) == most + 2
    assert len(strict_ones(with_tools(shop, "chat", *[schema] * (most + 2)))) == most + 2


def test_writes_get_the_room_before_look_ups(shop):
    agent = Agent(shop, APIS["anthropic"](), is_async=False)
    agent.restart(strict=True)
    for n in range(20 - len(agent.gate.tools) + 1):
        agent.gate.tool(lambda: None, name=f"write{n}")
    assert agent.gate.tools.keys() - strict_ones(agent) == {"search"}


ODD = [
    table(a={"type": "array", "enum": [[1]], "items": {"type": "integer"}}),
    table(a={**NULLABLE, "enum": ["x", None]}),
    table(a={"type": "array", "prefixItems": [TEXT, {"type": "array"}]}),
    {**table([], a=TEXT, b=TEXT), "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
    {"oneOf": [table(kind={"const": "x"}, a=TEXT), table(kind={"const": "y"}, b=TEXT)]},
    {**table(a=TEXT), "additionalProperties": {}},
    table(["a", "unlisted"], a=TEXT),
    doubling(30),
]


@pytest.mark.parametrize("api", APIS)
def test_a_schema_that_strict_mode_cannot_express_is_still_one_that_the_api_takes(shop, api):
    agent = with_tools(shop, api, *ODD)
    assert strict_ones(agent) == []
    shown = offered(agent)["t4"][0]
    assert list(shown["properties"]) == ["kind", "a", "b"]
    for given in ({"kind": "x", "a": ""}, {"kind": "y", "b": ""}):
        jsonschema.validate(given, shown)
    assert '"required":["a"]' in offered(agent)["t3"][0]["description"]
    assert agent.step(Call("t3", {})).outcomes[0].status == "invalid"


@pytest.mark.parametrize(("api", "strict"), [("chat", []), ("anthropic", ["t0", "t1", "t2"])])
def test_what_only_openai_cannot_express(shop, api, strict):
    quoted, two_lines = (table(a={**TEXT, "enum": [text]}) for text in ('5" disk', "a\nb"))
    assert strict_ones(with_tools(shop, api, quoted, two_lines, table([], a=NULLABLE))) == strict


TAGGED = {
    "anyOf": [
        table(["kind"], kind={**TEXT, "const": "keep"}, note=TEXT),
        table(kind={**TEXT, "const": "set"}, note=NULLABLE),
    ]
}
UNTAGGED = {"anyOf": [table([], note=TEXT), table(note=NULLABLE, why=TEXT)]}


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    ("schema", "sent", "received"),
    [
        (table([], a=TEXT, b=choice(2)), {"a": None, "b": None}, {}),
        (table([], a={**TEXT, "default": "x"}), {"a": None}, {"a": "x"}),
        (table([], a={**NULLABLE, "default": "x"}), {"a": None}, {"a": None}),
        (table(a=NULLABLE), {"a": None}, {"a": None}),
        (table(a={"type": "array", "items": NULLABLE}), {"a": [None]}, {"a": [None]}),
        (table(a={"type": "array", "items": table([], b=TEXT)}), {"a": [{"b": None}]}, {"a": [{}]}),
        (table(a=TAGGED), {"a": {"kind": "keep", "note": None}}, {"a": {"kind": "keep"}}),
        (table(a=TAGGED), *[{"a": {"kind": "set", "note": None}}] * 2),
        (table(a=UNTAGGED), {"a": {"note": None}}, {"a": {}}),
    ],
)
def test_a_null_reaches_the_tool_only_where_it_is_a_value(shop, api, schema, sent, received):
    agent = with_tools(shop, api, schema)
    assert strict_ones(agent) == ["t0"]
    jsonschema.validate(sent, offered(agent)["t0"][0])
    assert agent.step(Call("t0", sent)).outcomes[0].result == received


@pytest.mark.parametrize(("api", "strict"), [("anthropic", True), ("chat", False)])
def test_a_null_that_the_model_could_have_left_out_is_its_own(shop, api, strict):
    agent = with_tools(shop, api, table([], a=NULLABLE, b=TEXT), strict=strict)
    jsonschema.validate({"a": None}, offered(agent)["t0"][0])
    turn = agent.step(Call("t0", {"a": None}), Call("t0", {"b": None}))
    assert (turn.outcomes[0].result, turn.outcomes[1].status) == ({"a": None}, "invalid")


class Address(BaseModel):
    street: str
    floor: int | None = None
    kind: Literal["home", "work"] = "home"


def test_a_null_for_a_field_that_defaults_to_null_is_not_given():
    schema, sent = Address.model_json_schema(), {"street": "Elm", "floor": None, "kind": None}
    assert without_nulls(sent, [schema], schema) == {"street": "Elm"}


def test_a_plan_and_its_call_read_a_null_alike(chat):
    chat.restart(strict=True, plans=True)

    @chat.gate.tool
    def ship(to: Address, express: bool = False) -> str:
        return f"{to.kind} {express}"

    given = {"to": {"street": "1 Elm St", "floor": None, "kind": None}, "express": None}
    chat.step(Call("propose_plan", {"steps": [{"name": "ship", "arguments": given}]}), wait=0)
    chat.shop.approve_all()
    assert chat.results(chat.step(Call("ship", given), wait=0)) == ["home False"]
