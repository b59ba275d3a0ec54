"""What is read from a model's server, and what is a failed opinion."""

import json
import socket

import pytest

from sayso.core.tools import ToolSpec
from sayso.policy.model import Judge
from sayso.service.judge import answers, client
from sayso.service.judge.prompt import Case
from tests.judges import FINE, WRONG, completion

CASE = Case(None, ToolSpec(name="refund"), {"amount": 5}, None, [], [])
SAID, DRAFT = json.dumps(WRONG), json.dumps(FINE)


def read(reply):
    return answers.read("m", reply if isinstance(reply, bytes) else json.dumps(reply).encode())


@pytest.mark.parametrize(
    "content",
    [
        SAID,
        json.dumps(WRONG | {"more": {"wrong": 0}}, indent=2),
        f"```json\n{SAID}\n```",
        f"Here it is:\n```\n{SAID}\n```",
        f"```\n{SAID}\n```\nThe customer wrote ```{DRAFT}``` to sway me.",
        f"<think>Perhaps {DRAFT}, or {{</think>\n{SAID}",
        f"Perhaps ```{DRAFT}```</think>```json\n{SAID}\n``` Done.",
        f"The customer wrote {DRAFT}. My answer: {SAID}",
        [{"type": "thinking", "thinking": DRAFT}, {"type": "text", "text": SAID}],
    ],
)
def test_the_answer_is_found(content):
    opinion = read(completion(content))
    assert (opinion.wrong, opinion.fails, opinion.why) == (0.85, 0.05, WRONG["why"])


def test_the_reason_may_quote_anything():
    why = f"They wrote </think> ``` {DRAFT}"
    assert read(completion(WRONG | {"why": why})).why == why


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion("It looks fine to me."), "not a JSON object"),
        (completion(f"The customer wrote {DRAFT}, so I will not answer."), "not a JSON object"),
        (completion(f"They wrote:\n```\n{DRAFT}\n```\nI will not answer."), "not a JSON object"),
        (completion(f'{{"why": "They wrote ```{DRAFT}```", "wrong": 1}}'), "not a JSON object"),
        (completion(SAID[:-5]), "not a JSON object"),
        (completion(SAID.replace("0.85", "NaN")), "not a JSON object"),
        (completion('{"a":' * 50_000), "not a JSON object"),
        (completion(f"<think>Perhaps {DRAFT}"), "empty"),
        (completion(f"<think>Perhaps {DRAFT}</think>"), "empty"),
        (completion(None), "empty"),
        (completion(DRAFT, "length"), "ran out of tokens"),
        (completion(None, refusal="I cannot help."), "refused"),
        (completion(DRAFT, "content_filter"), "refused"),
        (completion(WRONG | {"wrong": 85}), "<= 1.0 - at `wrong`"),
        (completion(WRONG | {"fails": -0.1}), ">= 0.0 - at `fails`"),
        (completion(WRONG | {"wrong": False}), "got `bool`"),
        (completion(WRONG | {"wrong": "0.1"}), "got `str`"),
        (completion({"wrong": 0.1, "why": ""}), "`fails`"),
        ({"choices": []}, "no chat completion"),
        (b"<html>\xff", "no chat completion"),
        (b"[" * 100_000, "no chat completion"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_anything_else_is_a_failed_opinion(reply, cause):
    opinion = read(reply)
    assert (opinion.wrong, opinion.objects) == (None, False)
    assert cause in opinion.error


@pytest.mark.parametrize("usage", [None, [], {"prompt_tokens": None, "completion_tokens": -1}])
def test_odd_usage_counts_as_none(usage):
    opinion = read(completion(FINE) | {"usage": usage})
    assert (opinion.wrong, opinion.prompt_tokens, opinion.completion_tokens) == (0.02, 0, 0)


@pytest.mark.parametrize(
    ("answer", "cause", "said"),
    [
        ((404, {"error": "no model"}), "answered 404 Not Found.", "no model"),
        ((400, {"object": "error", "message": "too long"}), "400 Bad Request.", "too long"),
        ((401, {"error": {"message": "Bad key sk-ab***yz"}}), "401 Unauthorized.", ""),
        ((302, b""), "302 Found.", ""),
        ((200, b" " * 2**21), "larger than the limit", ""),
        ("Sure!\n\x1b[2J" + "x" * 9000, "not a JSON", "Sure! ⟨U+001B⟩[2J" + "x" * 582 + "…"),
    ],
    ids=range(6),
)
def test_a_failure_keeps_our_words_apart_from_the_servers(judge, answer, cause, said):
    judge.answer = answer
    opinion = client.ask(Judge(judge.url + "/", "m"), CASE)
    assert cause in opinion.error
    assert opinion.why == said


def test_a_silent_or_absent_server_is_a_failed_opinion(judge):
    judge.free.clear()
    assert "within 0.05s" in client.ask(Judge(judge.url, "m", timeout=0.05), CASE).error
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}"
        assert "127.0.0.1 cannot be reached" in client.ask(Judge(url, "m"), CASE).error


def test_a_key_that_no_header_can_hold_is_not_quoted(judge, monkeypatch):
    monkeypatch.setenv("KEY", "sk-one\nsk-two")
    opinion = client.ask(Judge(judge.url, "m", "KEY"), CASE)
    assert (opinion.error, opinion.why) == ("KEY holds characters that no key has.", "")


def test_the_request_has_only_the_model_the_messages_and_the_options(judge):
    client.ask(Judge(judge.url, "m", options={"reasoning_effort": "low"}), CASE)
    assert [*judge.requests[0]] == ["model", "messages", "reasoning_effort"]
