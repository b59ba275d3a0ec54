"""One suite for `sayso hook` and the SDK's callbacks, against a real server."""

import asyncio
import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from sayso import SaysoError
from sayso.adapters.claude import hooks, sdk
from sayso.core.errors import EditRefused
from tests.adapters.claude.conftest import event
from tests.helpers import eventually
from tests.server.running import Running

REFUND = {"tool": "mcp__shop__refund", "input": {"amount": 340}}


def call_back(registered, given):
    (callback,) = registered[given["hook_event_name"]][0].hooks
    return asyncio.run(callback(given, given.get("tool_use_id"), {}))


@pytest.fixture(params=["command", "sdk", "http"])
def send(request, served, run_hook):
    """Gives what the host would act on. Every event meets a new hook, as after a restart."""

    def send(given, *, wait=0, token=served.agent_token):
        if request.param == "sdk":
            reply = call_back(hooks(url=served.url, token=token, wait=wait), given)
            reply["continue"] = reply.get("continue_", True)
        elif request.param == "http":
            with served.server.client(headers={"authorization": f"Bearer {token}"}) as client:
                response = client.post(f"/api/v1/hooks/claude?wait={wait}", json=given)
            assert response.status_code == 200
            reply = response.json()
        else:
            options = ["--url", served.url, "--token", token, "--wait", str(wait)]
            status, output, log = run_hook(given, *options)
            if status:
                assert (status, output) == (2, "")
                return {"verdict": "deny", "told": log}
            reply = json.loads(output)
        said = reply.get("hookSpecificOutput", {})
        told = said.get("additionalContext") or said.get("permissionDecisionReason")
        return {**reply, **said, "verdict": said.get("permissionDecision"), "told": told}

    return send


def test_a_call_is_denied_while_it_waits_and_allowed_once_after_approval(send, served):
    reviewer = served.reviewer()
    for id in ("a", "b"):
        waiting = send(event(id=id))
        assert waiting["verdict"] == "deny"
        assert "same call again" in waiting["told"]
    (action,) = reviewer.pending()
    reviewer.approve(action.id)
    assert send(event(id="c"))["verdict"] == "allow"
    assert reviewer.get(action.id).status == "running"
    assert [send(event(id=id))["verdict"] for id in ("c", "d")] == ["deny", "deny"]

    assert send(event(id="c", name="PostToolUse", tool_response={"stdout": "ok"}))["told"] is None
    assert reviewer.get(action.id).result == {"stdout": "ok"}
    replayed = send(event(id="c"))
    assert replayed["verdict"] == "deny"
    assert "has run already" in replayed["told"]


def test_a_decision_within_the_wait_allows_the_call(send, served):
    reviewer = served.reviewer()

    def approve():
        ends = time.monotonic() + 60
        while not reviewer.pending() and time.monotonic() < ends:
            time.sleep(0.01)
        reviewer.approve(reviewer.pending()[0].id)

    with ThreadPoolExecutor() as threads:
        threads.submit(approve)
        assert send(event(), wait=60)["verdict"] == "allow"


def test_a_wait_outlasts_a_restart_of_the_server(send, served, request):
    reviewer = served.reviewer()

    def restart_and_approve():
        (action,) = eventually(reviewer.pending)
        served.server.close(wait=True)
        served.server = Running(served.store_url, served.clock, port=served.server.port)
        reviewer.approve(action.id)

    with ThreadPoolExecutor() as threads:
        restarted = threads.submit(restart_and_approve)
        reply = send(event(), wait=60)
        restarted.result()
    if request.node.callspec.params["send"] == "http":
        # The host sends an event once, so the model has to ask again.
        assert (reply["verdict"], "same call again" in reply["told"]) == ("deny", True)
        reply = send(event(id="again"))
    assert reply["verdict"] == "allow"


def test_of_hooks_that_race_for_one_approval_one_is_allowed(served):
    registered = hooks(url=served.url, token=served.agent_token, wait=0)
    call_back(registered, event())
    served.reviewer().approve(served.reviewer().pending()[0].id)
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda n: call_back(registered, event(id=f"{n % 2}")), range(8)))
    assert [r["hookSpecificOutput"]["permissionDecision"] for r in replies].count("allow") == 1


def test_the_edit_is_what_the_host_runs(send, served):
    served.apply('[tools."mcp__shop__*"]\nhuman_only_if = "args.amount > 500"')
    send(event(**REFUND))
    reviewer = served.reviewer()
    (action,) = reviewer.pending()
    for amount in (5000, "abc"):
        with pytest.raises(EditRefused):
            reviewer.approve(action.id, arguments={"amount": amount})
    reviewer.approve(action.id, arguments={"amount": 200})
    allowed = send(event(**REFUND, id="retry"))
    assert (allowed["verdict"], allowed["updatedInput"]) == ("allow", {"amount": 200})
    assert "changed amount from 340 to 200" in allowed["told"]


def test_two_rejections_stop_the_session_and_outrank_a_grant(send, served):
    reviewer = served.reviewer()
    for attempt in ("first", "second"):
        assert send(event(id=attempt))["verdict"] == "deny"
        reviewer.reject(reviewer.pending()[0].id)
        reviewer.grant("claude", "Bash", duration="1h")
        rejected = send(event(id=f"{attempt} again"))
        assert "A person rejected this" in rejected["told"]
    blocked = send(event(input={"command": "ls"}, id="third"))
    assert (blocked["verdict"], blocked["continue"]) == ("deny", False)
    assert "a reviewer has declined it" in blocked["stopReason"]


def test_a_host_that_never_reports_leaves_unknown_and_may_report_late(send, served, clock):
    served.apply('[tools.Bash]\ntier = "auto"')
    assert send(event())["verdict"] == "allow"
    clock.advance(1801)
    retry = send(event(id="retry"))
    assert retry["verdict"] == "deny"
    assert "may or may not have taken effect" in retry["told"]
    send(event(name="PostToolUse", tool_response="late"))
    assert [(a.status, a.result) for a in served.reviewer().actions()] == [("succeeded", "late")]


def test_after_a_failure_the_same_call_goes_to_a_person(send, served):
    served.apply('[tools.Bash]\ntier = "auto"')
    send(event())
    send(event(name="PostToolUseFailure", error="Timed out"))
    assert send(event(id="retry"))["verdict"] == "deny"
    assert [a.code for a in served.reviewer().actions()] == [
        "APPROVAL_PENDING",
        "TOOL_MAY_HAVE_RUN",
    ]


def test_a_look_up_is_left_to_the_host_s_permissions_and_logged(send, served):
    served.apply("[tools.Read]\nread_only = true")
    read = {"tool": "Read", "input": {"file_path": "a"}}
    assert send(event(**read))["verdict"] is None
    send(event(**read, name="PostToolUse", tool_response="text"))
    assert [(a.tool, a.result) for a in served.reviewer().actions()] == [("Read", "text")]


def test_a_hand_off_is_never_allowed_and_returns_the_person_s_result(send, served):
    served.apply('[tools.Bash]\ntier = "human_only"')
    assert "Only a person may do this" in send(event(), wait=60)["told"]
    served.reviewer().complete(served.reviewer().pending()[0].id, result="Deployed by hand.")
    done = send(event(id="later"))
    assert done["verdict"] == "deny"
    assert "Deployed by hand." in done["told"]


def test_expiry_and_a_pause_deny(send, served, clock):
    reviewer = served.reviewer()
    send(event())
    clock.advance(1801)
    assert "Nobody decided in time" in send(event(id="late"))["told"]
    send(event(id="anew"))
    reviewer.approve(reviewer.pending()[0].id)
    reviewer.pause(agent="claude")
    assert send(event(id="paused"))["verdict"] == "deny"


def test_a_result_that_nothing_allowed_is_reported(send, served):
    assert "not recorded" in send(event(name="PostToolUse"))["told"]
    assert list(served.reviewer().actions()) == []


def test_bad_tokens_and_bad_events_deny(send, served):
    served.apply('[tools."*"]\ntier = "auto"')
    for reply, cause in [
        (send(event(), token="wrong"), "does not know that token"),
        (send(event(), token=served.token("reviewer", "lead")), "could not be checked"),
        (send(event(input=[])), "tool_input"),
        (send(event(id="")), "tool_use_id"),
        (send(event(input={"content": "x" * 2**20})), "limit of 1 MiB"),
    ]:
        assert reply["verdict"] == "deny"
        assert cause in reply["told"]


@pytest.mark.parametrize(
    ("data", "arguments", "cause"),
    [
        (b"", "--url URL", "not a tool event"),
        (b"\xff{", "--url URL", "not a tool event"),
        (b"[" * 100_000, "--url URL", "not a tool event"),
        (event(name="Stop"), "--url URL --token TOKEN", "not a tool event"),
        (event(), "--url URL", "needs a token"),
        (event(), "", "needs a sayso server"),
        (event(), "--url sayso.db", "needs a sayso server"),
        (event(), "--ulr URL", "unrecognized arguments"),
        (event(), "--wait soon", "not a length of time"),
    ],
    ids=range(9),
)
def test_the_command_blocks_with_one_line(run_hook, served, data, arguments, cause):
    status, output, log = run_hook(
        data, *arguments.replace("URL", served.url).replace("TOKEN", served.agent_token).split()
    )
    assert (status, output, len(log.splitlines())) == (2, "", 1)
    assert cause in log


@pytest.fixture
def silent_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        yield SimpleNamespace(url=url, accept=listener.accept)


@pytest.mark.parametrize("ending", ["ran out of time", "was stopped"])
def test_the_command_blocks_when_it_is_stuck(silent_server, ending):
    grace = 0.1 if ending == "ran out of time" else 100
    code = f"from sayso.cli import hook, main; hook.GRACE = {grace}; exit(main())"
    options = ["hook", "--url", silent_server.url, "--token", "t", "--wait", "0"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", code, *options], text=True, **pipes) as process:
        process.stdin.write(json.dumps(event()))
        process.stdin.close()
        if ending == "was stopped":
            with silent_server.accept()[0]:
                process.terminate()
        assert (process.wait(), process.stdout.read()) == (2, "")
        assert ending in process.stderr.read()


def test_the_sdk_denies_when_the_server_is_silent(silent_server, monkeypatch):
    monkeypatch.setattr(sdk, "GRACE", 0.1)
    registered = hooks(url=silent_server.url, token="t", wait=0)
    assert call_back(registered, event())["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert registered["PreToolUse"][0].on_failure == "block"


def test_the_sdk_names_what_is_missing_at_set_up(monkeypatch):
    with pytest.raises(SaysoError, match="needs a sayso server"):
        hooks(url="sayso.db")
    monkeypatch.setitem(sys.modules, "claude_agent_sdk", None)
    with pytest.raises(SaysoError, match=r"pip install .*\[claude\]"):
        hooks()


def test_the_command_loads_neither_sql_nor_frameworks(served):
    options = ["hook", "--url", served.url, "--token", served.agent_token, "--wait", "0"]
    command = [sys.executable, "-X", "importtime", "-m", "sayso", *options]
    done = subprocess.run(command, input=json.dumps(event()), capture_output=True, text=True)
    assert "waiting for a person" in done.stdout
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "http.client" in loaded
    assert not loaded & {
        "msgspec",
        "logging",
        "sqlite3",
        "click",
        "pydantic",
        "jsonschema_rs",
        "httpx2",
        "claude_agent_sdk",
    }
