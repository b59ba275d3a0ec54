"""What the model is shown, and the signals that it sends back."""

from enum import Enum
from typing import Annotated, Any

import jsonschema
import pytest
from pydantic import BaseModel, Field

from sayso.adapters.loop import AnthropicTools
from sayso.adapters.reasoning_fields import ReasoningFields
from tests.adapters.loop.apis import Call, Reply


class Colour(Enum):
    RED = "red"


class Line(BaseModel):
    sku: Annotated[str, Field(pattern="^S")]
    colour: Colour = Colour.RED


class Tree(BaseModel):
    children: list["Tree"]


def offered(agent):
    tools = [schema.get("function", schema) for schema in agent.tools.schemas]
    return {t["name"]: (t.get("parameters") or t["input_schema"], t.get("strict")) for t in tools}


def test_calls_with_effects_are_asked_for_their_reasoning(chat):
    schemas = offered(chat)
    assert schemas["refund"][0]["required"] == ["reasoning", "order_id", "amount"]
    assert list(schemas["search"][0]["properties"]) == ["query"]
    assert "reasoning" not in chat.gate.tools["refund"].spec.schema["properties"]
    assert chat.results(chat.step(Call("search", {"query": "x", "reasoning": "?"}))) == [
        '["about x"]'
    ]
    chat.restart(reasoning=False)
    assert offered(chat)["refund"][0] == chat.gate.tools["refund"].spec.schema


def test_a_tool_keeps_its_own_reasoning_and_confidence_arguments(chat):
    chat.restart(confidence=True)

    @chat.gate.tool(tier="auto")
    def diagnose(reasoning: str, confidence: str) -> str:
        return f"{reasoning} {confidence}"

    ours = {"reasoning_for_reviewer": "Asked for.", "confidence_for_reviewer": 0.9}
    given = {"reasoning": "Fever.", "confidence": "low", **ours}
    jsonschema.validate(given, offered(chat)["diagnose"][0])
    (outcome,) = chat.step(Call("diagnose", given)).outcomes
    assert (outcome.result, outcome.action.reasoning) == ("Fever. low", "Asked for.")


def test_a_schema_that_is_only_a_reference_admits_the_fields():
    schema = Tree.model_json_schema()
    schema["$defs"]["Tree"]["additionalProperties"] = False
    given = {"reasoning": "Why.", "children": [{"children": []}]}
    jsonschema.validate(given, ReasoningFields(schema).schema())


def test_an_argument_in_a_branch_behind_a_reference_is_the_tools_own():
    branch = {"properties": {"reasoning": {"type": "string"}}, "anyOf": [{"$ref": "#"}]}
    schema = {"type": "object", "oneOf": [{"$ref": "#/$defs/A"}], "$defs": {"A": branch}}
    assert ReasoningFields(schema).split({"reasoning": "Mine."}).arguments == {"reasoning": "Mine."}


def test_strict_schemas_are_accepted_and_the_gate_keeps_their_limits(agent):
    agent.restart(strict=True, confidence=True, plans=True, questions=True)

    @agent.gate.tool(tier="auto")
    def order(lines: list[Line], note: str | None = None, count: Annotated[int, Field(le=3)] = 1):
        return "Ordered."

    @agent.gate.tool
    def label(labels: dict[str, str]): ...

    @agent.gate.tool
    def plant(tree: Tree): ...

    @agent.gate.tool
    def store(value: Any): ...

    loose = {name for name, (_, strict) in offered(agent).items() if not strict}
    assert loose == {"label", "plant", "store", "propose_plan"}
    given = {"lines": [{"sku": "S1", "colour": "red"}], "note": None, "count": 2}
    given |= {"reasoning": "Asked for.", "confidence": 0.9}
    schema = offered(agent)["order"][0]
    jsonschema.validate(given, schema)
    assert '"maximum":3' in schema["properties"]["count"]["description"]
    turn = agent.step(Call("order", given), Call("order", {**given, "count": 4}))
    assert [outcome.status for outcome in turn.outcomes] == ["succeeded", "invalid"]


@pytest.mark.parametrize(
    ("confidence", "status"), [(0.95, "succeeded"), (0.4, "pending"), ("sure", "pending")]
)
def test_low_or_senseless_confidence_sends_an_auto_call_to_a_person(chat, confidence, status):
    chat.restart(confidence=True)
    assert offered(chat)["email"][0]["required"][-1] == "confidence"
    turn = chat.step(Call("email", {"text": "Hi", "confidence": confidence}), wait=0)
    assert turn.outcomes[0].status == status


@pytest.mark.parametrize(("other", "status"), [("Hi", "succeeded"), ("Bye", "pending")])
def test_samples_are_drawn_once_a_turn_and_only_when_they_matter(agent, other, status):
    api, asked = agent.api, []

    def sample(history):
        asked.append(len(history))
        api.script += [Reply([Call("email", {"text": other, "reasoning": r})]) for r in "ab"]
        return [api.create(api.client, history, agent.tools.schemas) for _ in range(2)]

    async def asample(history):
        return sample(history)

    agent.restart(sample=asample if agent.is_async else sample)
    agent.step(Call("search", {"query": "x"}))
    before = len(agent.history)
    turn = agent.step(Call("email", {"text": "Hi", "reasoning": "Asked for."}), wait=0)
    assert (turn.outcomes[0].status, asked) == (status, [before])


def test_a_sampler_that_fails_sends_the_call_to_a_person(chat):
    chat.restart(sample=lambda history: chat.api.create(chat.api.client, history, []))
    (outcome,) = chat.step(Call("email", {"text": "Hi"}), wait=0).outcomes
    assert outcome.status == "pending"
    assert "list of the model's replies" in outcome.action.rule


def test_a_hidden_tool_is_offered_neither_by_itself_nor_as_a_step(on_sqlite):
    on_sqlite.apply("[tools.wipe]\nhidden = true")
    gate = on_sqlite.gate()
    for name in ("wipe", "keep"):
        gate.tool(name=name)(lambda: None)
    schemas = AnthropicTools(gate.run(), plans=True).schemas
    assert [schema["name"] for schema in schemas] == ["keep", "propose_plan"]
    assert "wipe" not in str(schemas)
