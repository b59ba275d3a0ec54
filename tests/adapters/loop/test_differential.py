"""The same call through a hand-written loop and through a helper.

The tool must receive the same arguments, and the model the same result.
"""

import inspect
import json
from itertools import count
from typing import Literal

import jsonschema
import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from pydantic import BaseModel, validate_call

from tests.adapters.loop import apis
from tests.adapters.loop.apis import Call, Reply
from tests.adapters.loop.conftest import APIS, plain

PATHS = ["auto", "approved", "edited", "late", "replayed", "resumed"]
ASKED = {"role": "user", "content": "Do it."}
RUNS = count()


class Box(BaseModel):
    width: int
    label: str | None


class Patch(BaseModel):
    name: str | None = None
    email: str | None = None


WORDS = st.text(max_size=8)
NUMBERS = st.floats(allow_nan=False, allow_infinity=False)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | NUMBERS | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)
BOX = {"width": {"type": "integer"}, "label": {"type": ["string", "null"]}}
# Each kind of argument: its annotation, its schema and its values.
KINDS = [
    (str, {"type": "string"}, WORDS),
    (int, {"type": "integer"}, st.integers()),
    (float, {"type": "number"}, NUMBERS),
    (bool, {"type": "boolean"}, st.booleans()),
    (Literal["a", "b"], {"type": "string", "enum": ["a", "b"]}, st.sampled_from("ab")),
    (list[int], {"type": "array", "items": {"type": "integer"}}, st.lists(st.integers())),
    (str | None, {"type": ["string", "null"]}, st.none() | WORDS),
    (dict, {"type": "object"}, st.dictionaries(WORDS, JSON, max_size=2)),
    (
        Box,
        {"type": "object", "properties": BOX, "required": list(BOX)},
        st.fixed_dictionaries({"width": st.integers(), "label": st.none() | WORDS}),
    ),
]
NAMES = st.lists(st.sampled_from(["a", "b", "id", "reasoning", "input"]), unique=True, max_size=4)


class Case:
    """A tool, from a signature or a schema, and the arguments that the model means to give it."""

    def __init__(self, parameters, schema, arguments, returned=None, strict=False):
        # Every tool takes a `copies`, which is what a reviewer edits.
        self.parameters = [parameter("copies", int), *parameters]
        self.schema = schema and {
            **schema,
            "properties": {"copies": {"type": "integer"}, **schema["properties"]},
        }
        self.arguments, self.returned, self.strict = {"copies": 1, **arguments}, returned, strict

    def __repr__(self):
        return f"Case({vars(self)})"

    def tool(self, received):
        def act(**arguments):
            if not self.schema:
                bound = act.__signature__.bind(**arguments)
                bound.apply_defaults()
                arguments = bound.arguments
            received.append({name: as_seen(value) for name, value in arguments.items()})
            return self.returned

        if not self.schema:
            act.__signature__ = inspect.Signature(self.parameters)
            act.__annotations__ = {p.name: p.annotation for p in self.parameters}
        return act


def parameter(name, kind, **default):
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind, **default)


def as_seen(value):
    """With its type, since `True == 1`, and with the fields of a model that count as given."""
    if isinstance(value, BaseModel):
        return type(value), value.model_dump(exclude_unset=True)
    return json.dumps(value, sort_keys=True)


@st.composite
def cases(draw, api):
    parameters, properties, required, arguments = [], {}, [], {}
    for name in draw(NAMES):
        kind, properties[name], values = draw(st.sampled_from(KINDS))
        optional = kind is not Box and draw(st.booleans())
        parameters.append(parameter(name, kind, **({"default": draw(values)} if optional else {})))
        required += [] if optional else [name]
        if not optional or draw(st.booleans()):
            arguments[name] = draw(values)
    schema = {"type": "object", "properties": properties, "required": required}
    data = st.text("ABCDabcd0189+/", min_size=4, max_size=12)
    block = st.text("ab é\n", max_size=5).map("Text {}".format).map(api.text)
    blocks = st.lists(block | data.map(api.image) | data.map(api.file), min_size=1, max_size=3)
    returned = draw(st.one_of(blocks, st.text(), JSON.filter(lambda value: value is not None)))
    schema = draw(st.sampled_from([None, schema]))
    return Case(parameters, schema, arguments, returned, strict=draw(st.booleans()))


def by_hand(case, arguments):
    """What the tool receives in a loop without sayso, and what that loop gives the model."""
    received = []
    tool = case.tool(received)
    returned = (tool if case.schema else validate_call(tool))(**json.loads(json.dumps(arguments)))
    return received, returned


def as_the_model_writes(arguments, offered):
    """A strict model gives each field that is required, even one that it would leave out."""
    if not isinstance(arguments, dict) or "required" not in offered:
        return arguments
    fields, written = offered["properties"], {}
    for name in dict.fromkeys([*offered["required"], *arguments]):
        if name in arguments:
            written[name] = as_the_model_writes(arguments[name], fields[name])
        elif fields[name].get("type") == "string":
            written[name] = "The customer asked."
        else:
            notes = fields[name].get("description", "")
            noted = json.loads(notes) if notes.endswith("}") else {}
            written[name] = noted.get("default")
    return written


def through_the_gate(deployment, api, case, path):
    """What the tool receives, and the messages that bring the model its result."""
    received, run_id, reviewer = [], f"run-{next(RUNS)}", deployment.reviewer()

    def new_process():
        gate, options = deployment.gate(), {"schema": case.schema} if case.schema else {}
        tier = "auto" if path in ("auto", "replayed") else "approve"
        gate.tool(case.tool(received), tier=tier, **options)
        return api.helper(gate.run(run_id), strict=case.strict)

    tools, history = new_process(), [ASKED]
    (offered,) = (schema.get("function", schema) for schema in tools.schemas)
    offered = offered.get("parameters") or offered["input_schema"]
    written = as_the_model_writes(case.arguments, offered)
    jsonschema.validate(written, offered, jsonschema.Draft202012Validator)
    api.script.append(Reply([Call("act", written)]))
    history.append(api.create(api.client, history, tools.schemas))
    turn = tools.answer(history, wait=0, suspend=path == "resumed")
    if path not in ("auto", "replayed"):
        reviewer.approve(turn.outcomes[0].id, {"copies": 2} if path == "edited" else None)
    if path == "late":
        history += turn.messages
    if path in ("late", "replayed", "resumed"):
        tools, history = new_process(), plain(history)
    if path == "resumed":
        woken = []
        tools.run.gate.on_resume(lambda run, checkpoint, outcomes: woken.append(checkpoint))
        tools.run.gate.worker().drain()
        history = tools.restore(*woken)
    if path != "auto":
        turn = tools.answer(history, wait=0)
    api.create(api.client, history + turn.messages, tools.schemas)
    return received, turn.messages


def contents(messages):
    """The text and blocks in messages, in their order."""
    for message in messages:
        content = message.get("content", message.get("output"))
        for part in [content] if isinstance(content, str) else content:
            is_result = isinstance(part, dict) and part["type"] == "tool_result"
            yield from contents([part]) if is_result else [part]


def assert_told(api, messages, returned, *, introduced):
    """`introduced` says that words about an edit or a wait come before the result."""
    told = list(contents(messages))
    kinds = [make("")["type"] for make in (api.text, api.image, api.file)]
    if isinstance(returned, list) and any(
        type(b) is dict and b.get("type") in kinds for b in returned
    ):
        assert ("Result: " in told[0].get("text", "")) == introduced
        told = told[introduced:]
        if isinstance(api, apis.Chat) and messages[0]["role"] == "tool":
            # Its tool message has the text, and points to the rest in the message that follows.
            told = [block for block in told if not block.get("text", "").startswith("[")]
            returned = sorted(returned, key=lambda block: block["type"] != "text")
        assert told == returned
        return
    (text,) = (part if isinstance(part, str) else part["text"] for part in told)
    text = text.split(" ran. Result: ", 1)[1] if introduced else text
    if isinstance(returned, str):
        assert text == returned
    else:
        assert json.dumps(json.loads(text)) == json.dumps(returned)


def compare(deployment, api, case, path):
    edited = {**case.arguments, "copies": 2} if path == "edited" else case.arguments
    expected, returned = by_hand(case, edited)
    received, messages = through_the_gate(deployment, api, case, path)
    assert received == expected
    assert_told(api, messages, returned, introduced=path in ("edited", "late"))


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize("name", APIS)
def test_a_gated_call_is_the_call_that_a_hand_written_loop_makes(on_sqlite, name, path):
    api = APIS[name]()

    @settings(
        max_examples=8,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=[HealthCheck.too_slow],
    )
    @seed(f"{name} {path}")
    @given(cases(api))
    def check(case):
        compare(on_sqlite, api, case, path)

    check()


@pytest.mark.parametrize("path", ["late", "resumed"])
def test_an_image_and_a_file_reach_the_model_from_every_store(everywhere, path):
    api = everywhere.api
    returned = [api.text("Here:"), api.image("iVBORw0K"), api.file("JVBERi0x")]
    compare(everywhere.shop.deployment, api, Case([], None, {}, returned), path)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("path", ["auto", "resumed"])
def test_a_field_that_the_model_left_out_does_not_count_as_given(on_sqlite, path, strict):
    case = Case([parameter("patch", Patch)], None, {"patch": {"name": "Ann"}}, "Saved.", strict)
    compare(on_sqlite, apis.Chat(), case, path)
