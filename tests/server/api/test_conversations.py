"""The API reads a conversation as the library does."""

import json
import re

import jsonschema_rs
import pytest

from sayso.server.api import openapi
from tests.programs import ROOT

PIN = "731904"
SAID, LOGIN = f"My PIN is {PIN}.", {"user": "ann", "pin": PIN}
HISTORIES = {
    "chat": [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "name": "ann", "content": [{"type": "text", "text": SAID}]},
        {
            "role": "assistant",
            "content": None,
            "annotations": [],
            "tool_calls": [
                {"id": "c1", "function": {"name": "login", "arguments": json.dumps(LOGIN)}}
            ],
        },
        {"role": "tool", "tool_call_id": "c1", "content": f"{PIN} is right."},
    ],
    "functions": [
        SAID,
        {
            "role": "assistant",
            "content": None,
            "function_call": {"name": "login", "arguments": LOGIN},
        },
    ],
    "responses": [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": SAID}]},
        {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Sign in first."}]},
        {"type": "function_call", "call_id": "c1", "name": "login", "arguments": json.dumps(LOGIN)},
        {"type": "function_call_output", "call_id": "c1", "output": "Welcome."},
    ],
    "ai-sdk": [
        {"role": "user", "content": SAID},
        {
            "role": "assistant",
            "content": [
                {"type": "reasoning", "text": "Sign in first."},
                {"type": "tool-call", "toolCallId": "c1", "toolName": "login", "input": LOGIN},
            ],
        },
        {
            "role": "tool",
            "content": [
                {"type": "tool-result", "toolCallId": "c1", "output": {"type": "json", "value": 0}}
            ],
        },
    ],
    "anthropic": [
        {"role": "user", "content": SAID},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Sign in first.", "signature": "x"},
                {"type": "tool_use", "id": "c1", "name": "login", "input": LOGIN},
            ],
        },
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "Hi"}],
        },
    ],
}
EXCERPT = jsonschema_rs.Draft202012Validator(
    {"$ref": "#/components/schemas/ExcerptInput", "components": openapi.document()["components"]}
)


def propose(server, tool, arguments, messages, base=None, **more):
    call = {"run": {"id": "http"}, "call_id": tool["name"], "tool": tool, "arguments": arguments}
    call |= {"conversation": {"messages": messages, "base": base}, **more}
    return server.api("agent", "support").post("/api/v1/actions", json={"call": call})


def shown(served, id):
    return (
        served.server.api("admin", "ops").get(f"/api/v1/actions/{id}/card").json()["conversation"]
    )


@pytest.mark.parametrize("shape", HISTORIES)
def test_a_history_is_read_and_masked_as_the_library_does_it(served, server, shape):
    history, gate = HISTORIES[shape], served.gate()
    gate.tool(lambda user, pin: None, name="login", secret="pin")
    gate.tool(lambda: None, name="refund")
    wanted = shown(served, gate.run("python").call("refund", {}, context=history, wait=0).id)
    assert "My PIN is [secret]." in [message["text"] for message in wanted]
    assert EXCERPT.is_valid({"messages": history})

    login = propose(server, {"name": "login", "secret": ["pin"]}, LOGIN, history).json()
    later = propose(server, {"name": "refund"}, {}, history, reasoning=f"{PIN} worked.").json()
    assert shown(served, login["id"]) == shown(served, later["id"]) == wanted
    assert later["reasoning"] == "[secret] worked."
    assert PIN not in str(server.service.store.texts(""))


def test_the_key_of_a_conversation_tells_nothing_of_a_secret(server):
    tool = {"name": "login", "secret": ["pin"]}
    keys = {
        propose(server, tool, {"pin": pin}, [f"It is {pin}."], call_id=pin).json()["conversation"]
        for pin in ("1111", "2222")
    }
    assert len(keys) == 1


def test_later_messages_go_on_top_of_earlier_ones_and_none_is_blank(served, server):
    page = (ROOT / "docs/reference/api.md").read_text()
    example = json.loads(re.search(r'```json\n({"messages.*?)```', page, re.DOTALL)[1])
    base = propose(server, {"name": "a"}, {}, example["messages"]).json()["conversation"]
    more = [{"role": "assistant", "content": ""}, {"role": "user"}, {"role": "user", "text": "Go."}]
    messages = shown(served, propose(server, {"name": "b"}, {}, more, base).json()["id"])
    assert [message["text"] for message in messages] == ["Order 88213 arrived damaged.", "", "Go."]
    assert messages[1]["calls"][0]["name"] == "issue_refund"


def test_a_conversation_on_an_unknown_base_says_that_its_start_is_missing(served, server):
    conversation = {"messages": [{"role": "user", "text": "Go."}], "base": "0" * 20}
    call = {"run": {"id": "r"}, "call_id": "a", "tool": {"name": "a"}, "arguments": {}}
    body = {"call": call | {"conversation": conversation}}
    id = server.api("agent", "support").post("/api/v1/actions", json=body).json()["id"]
    first, last = shown(served, id)
    assert (first["role"], last["text"]) == ("system", "Go.")
    assert first["text"].endswith("earlier messages left out]")


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ({"role": "model", "parts": [{"text": "Hi"}]}, "no field 'parts'"),
        ({"role": "user", "contents": "Hi"}, "no field 'contents'"),
        ({"role": "user", "content": "", "text": "Hi"}, "no field 'content'"),
        ({"content": "Hi"}, "no field 'content'"),
        (7, "Expected `object`"),
    ],
)
def test_a_message_in_no_known_shape_is_refused(server, message, cause):
    reply = propose(server, {"name": "a"}, {}, [message])
    assert (reply.status_code, cause in reply.json()["message"]) == (400, True), reply.text
    assert not EXCERPT.is_valid({"messages": [message]})
