"""What passes between the command and the server."""

import json
import socket

import pytest

from sayso.adapters.claude import relay
from sayso.adapters.claude.events import Tail
from sayso.adapters.claude.history import History
from tests.adapters.claude.conftest import event
from tests.helpers import eventually
from tests.server.running import Running


def lines(*texts):
    return "".join(json.dumps({"message": {"role": "user", "content": t}}) + "\n" for t in texts)


@pytest.fixture
def talk(served, run_hook, tmp_path):
    """Add to the transcript, make a call, and give the conversation on the newest card."""
    served.apply("[tools.Read]\nread_only = true")

    def say(text, tool="Bash", mode="a"):
        with (path := tmp_path / "transcript.jsonl").open(mode) as file:
            file.write(text)
        given = event(tool, {"command": text[-99:]}, text[-99:], transcript_path=str(path))
        options = ("--url", served.url, "--token", served.agent_token, "--wait", "0")
        assert run_hook(given, *options)[0] == 0
        reviewer = served.reviewer()
        return [said.text for said in reviewer.card(next(iter(reviewer.actions())).id).conversation]

    return say


def test_each_line_is_sent_once_and_every_card_has_them_all(talk, served, monkeypatch):
    sent, tail = [], relay._tail
    monkeypatch.setattr(relay, "_tail", lambda *given: sent.append(tail(*given)) or sent[-1])
    assert talk(lines("one")) == ["one"]
    talk(lines("two") + lines("three")[:9], "Read")
    assert talk(lines("three")[9:]) == ["one", "two", "three"]
    assert [one["text"] for one in sent] == [lines("one"), lines("two"), lines("three")]

    served.server.close(wait=True)
    served.server = Running(served.store_url, served.clock, port=served.server.port)
    assert talk(lines("four")) == ["one", "two", "three", "four"]
    assert talk(lines("anew"), mode="w") == ["anew"]


def test_what_is_too_long_to_send_is_marked_as_left_out(talk):
    talk(lines("first"))
    first, mark, last = talk(lines("x" * 2**20, "last"))
    assert (first, last, "left out" in mark) == ("first", "last", True)


def test_a_card_does_not_grow_with_its_session(talk):
    for number in range(4):
        said = talk(lines("x" * 800_000, str(number)))
    assert [text for text in said if text.isdigit()] == ["2", "3"]


def test_lines_that_parallel_calls_both_bring_are_kept_once():
    history = History()
    for text in (lines("a"), lines("a", "b"), lines("a")):
        history = history.extended(Tail(0, 0, len(text), text))
    assert [said.text for said in history.unstored] == ["a", "b"]


def test_a_long_wait_is_made_of_short_requests(served, monkeypatch):
    monkeypatch.setattr(relay, "_LONGEST_SILENCE", 0.01)
    one, tries = relay.Relay(relay.Server(served.url, served.agent_token), 60), []
    reviewer, ask = served.reviewer(), one._try

    def counted(body):
        tries.append(body)
        if len(tries) == 4:
            reviewer.approve(reviewer.pending()[0].id)
        return ask(body)

    monkeypatch.setattr(one, "_try", counted)
    assert one.answer(event())["hookSpecificOutput"]["permissionDecision"] == "allow"
    assert len(list(reviewer.actions())) == 1


def test_nothing_is_claimed_for_a_host_that_has_hung_up(served):
    body, reviewer = json.dumps(event()), served.reviewer()
    head = f"authorization: Bearer {served.agent_token}\r\ncontent-length: {len(body)}"
    with socket.create_connection(("127.0.0.1", served.server.port)) as line:
        line.sendall(f"POST /api/v1/hooks/claude HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        (action,) = eventually(reviewer.pending)
        waiting = served.server.listeners
    eventually(lambda: served.server.listeners < waiting)
    reviewer.approve(action.id)
    with served.server.api("agent", "claude") as client:
        reply = client.post("/api/v1/hooks/claude", json=event(id="again")).json()
    assert reply["hookSpecificOutput"]["permissionDecision"] == "allow"


@pytest.mark.parametrize(
    ("query", "body"),
    [("wait=nan", event()), ("wait=-1", event()), ("", []), ("", event(tool="")), ("", {})],
    ids=range(5),
)
def test_the_route_denies_bad_input_in_the_hosts_format(served, query, body):
    with served.server.api("agent", "claude") as client:
        reply = client.post(f"/api/v1/hooks/claude?{query}", json=body)
    assert reply.json()["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert list(served.reviewer().actions()) == []


@pytest.mark.parametrize("name", ["PermissionRequest", "PostToolBatch"])
def test_a_failure_that_permits_nothing_does_not_end_the_session(served, run_hook, name):
    assert run_hook(event(name=name), "--url", served.url, "--token", "wrong")[:2] == (1, "")


def test_half_a_character_denies_a_call_and_loses_no_result(served, run_hook):
    served.apply("[tools.Bash]\ntier = 'auto'")
    options = ("--url", served.url, "--token", served.agent_token)
    assert run_hook(event(input={"command": "a\ud83d"}), *options)[0] == 2
    run_hook(event(), *options)
    run_hook(event(name="PostToolUse", tool_response="a\ud83d"), *options)
    assert [action.result for action in served.reviewer().actions()] == ["a?"]
