"""The credentials here are made up on the spot."""

import json
import random
import string
import threading
from contextlib import closing

import pytest
from msgspec import json as structs

from sayso.cli import main
from sayso.cli.policy import PRESETS
from sayso.connect import connect
from sayso.core.errors import EditRefused, MissingKey
from sayso.core.principal import SYSTEM
from sayso.requests.execution import GetArguments
from sayso.server.launch import serving
from sayso.server.site import Site
from sayso.service.actions import credential_masks
from sayso.service.actions.credential_masks import masked
from tests.adapters.claude.conftest import event
from tests.deployment import Deployment

chance = random.Random(1)


def noise(length):
    return "".join(chance.choices(string.ascii_letters + string.digits, k=length))


def key_file(*lines):
    body = "\n".join([noise(64), *lines, noise(64)])
    return f"-----BEGIN RSA PRIVATE KEY-----\n{body}\n-----END RSA PRIVATE KEY-----"


def stored(served):
    """Every row of the store's own tables."""
    tables = ("sayso_actions", "sayso_events", "sayso_state", "sayso_texts")
    store = served.server.service.store
    return repr([store.scan(f"SELECT * FROM {table}", ()) for table in tables])


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (f"é\0\0\0 GH=ghp_{noise(36)} make", "é\0\0\0 GH=[secret] make"),
        (
            f"psql postgres://bob:{noise(14)}@db.corp.io/x",
            "psql postgres://bob:[secret]@db.corp.io/x",
        ),
        (f"mongodb://bob:{noise(14)}@db.corp.io/x", "mongodb://[secret]@db.corp.io/x"),
        (
            f"curl -H 'Authorization: Bearer {noise(40)}' a",
            "curl -H 'Authorization: Bearer [secret]' a",
        ),
        ({"aws_secret_access_key": [noise(40)]}, {"aws_secret_access_key": ["[secret]"]}),
        (
            key_file("$(touch x); echo y"),
            "-----BEGIN RSA PRIVATE KEY-----\n[secret]\n$(touch x); echo y\n[secret]\n"
            "-----END RSA PRIVATE KEY-----",
        ),
        (f"git show {chance.randbytes(20).hex()}", None),
    ],
    ids=range(7),
)
def test_a_credential_is_masked_and_its_host_and_shell_syntax_are_not(given, shown):
    assert masked(given) == (shown or given)


def test_a_credential_is_masked_wherever_a_window_ends():
    token = f"ghp_{noise(36)}"
    for edge in (32 * 1024, 48 * 1024, 80 * 1024):
        for length in range(edge - 48, edge + 4, 3):
            before, after = " " * length, " " * (length % 2 * 40_000)
            assert masked(before + token + after).split() == ["[secret]"]


def test_the_scanner_gets_bounded_windows_of_a_long_text(monkeypatch):
    scanner, sizes = credential_masks.scanner(), []
    scan = scanner.scan
    monkeypatch.setattr(scanner, "scan", lambda data: sizes.append(len(data)) or scan(data))
    masked(text := "-----BEGIN RSA PRIVATE KEY-----" * 5000)
    assert max(sizes) <= 48 * 1024
    assert sum(sizes) < 1.6 * len(text)


@pytest.fixture
def send(served, run_hook):
    def send(given):
        options = ("--url", served.url, "--token", served.agent_token, "--wait", "0")
        return json.loads(run_hook(given, *options)[1]).get("hookSpecificOutput", {})

    return send


def test_no_row_keeps_a_credential_of_an_input_a_result_or_the_transcript(send, served, tmp_path):
    served.apply(
        "[tools.Read]\nread_only = true\n[tools.Bash]\nauto_if = 'is_routine(args.command)'"
    )
    bearer, *tokens = noise(40), *(f"sk_live_{noise(24)}" for _ in range(5))
    key = key_file(*(noise(64) for _ in range(40)))
    call = {"type": "tool_use", "id": "a", "name": "Write", "input": {"content": f"a\n{tokens[0]}"}}
    messages = [{"role": "user", "content": key}, {"role": "assistant", "content": [call]}]
    transcript = tmp_path / "transcript.jsonl"
    transcript.write_text("".join(json.dumps({"message": said}) + "\n" for said in messages))
    command = f"curl -H 'Authorization: Bearer {bearer}' a"
    given = {"input": {"command": command, "description": tokens[1]}}

    send(event(**given, transcript_path=str(transcript)))
    reviewer = served.reviewer()
    card = reviewer.card(reviewer.pending()[0].id)
    assert bearer not in structs.encode(card).decode()
    assert len(card.conversation) == 2
    reviewer.approve(card.action.id)
    allowed = send(event(**given))
    assert (allowed["permissionDecision"], allowed.get("updatedInput")) == ("allow", None)
    send(event(**given, name="PostToolUse", tool_response={"stdout": f"{tokens[2]} {bearer}"}))
    send(event("Read", {"file_path": tokens[3]}, "b", "PostToolUseFailure", error=tokens[4]))

    assert reviewer.get(card.action.id).result == {"stdout": "[secret] [secret]"}
    rows = stored(served)
    assert "Bearer [secret]" in rows
    assert [one for one in (bearer, *tokens, *key.split("\n")[1:-1]) if one in rows] == []


def test_calls_that_differ_only_in_a_credential_stay_apart(send, served):
    first, second = ({"command": f"deploy ghp_{noise(36)}"} for _ in range(2))
    send(event(input=first))
    reviewer = served.reviewer()
    reviewer.approve(reviewer.pending()[0].id)
    assert send(event(input=second))["permissionDecision"] == "deny"
    assert send(event(input={"command": "deploy [secret]"}))["permissionDecision"] == "deny"
    assert send(event(input=first))["permissionDecision"] == "allow"
    assert send(event(input=second, name="PermissionRequest")) == {}
    assert send(event(input=first, name="PermissionRequest"))["decision"] == {"behavior": "allow"}


def test_the_rules_and_the_tool_get_the_credential_itself(send, served):
    served.apply("[tools.pay]\nhuman_only_if = \"args.key.startsWith('sk_live_')\"")
    live = send(event("pay", {"key": f"sk_live_{noise(24)}"}))
    assert "Only a person" in live["permissionDecisionReason"]
    given = {"key": f"ghp_{noise(36)}", "amount": 340}
    send(event("pay", given, "b"))
    reviewer = served.reviewer()
    (action,) = (one for one in reviewer.pending() if one.status == "pending")
    with pytest.raises(EditRefused, match="holds a secret"):
        reviewer.approve(action.id, arguments={"key": "[secret]x"})
    reviewer.approve(action.id, arguments={"amount": 200})
    assert send(event("pay", given, "b"))["updatedInput"] == given | {"amount": 200}


def test_a_rejection_counts_against_the_kind_of_a_command_that_held_a_credential(send, served):
    rule = "[tools.Bash]\nauto_if = 'is_routine(args.command)'\nroutine_commands = ['git push *']"
    served.apply(rule)
    token, reviewer = f"ghp_{noise(36)}", served.reviewer()
    send(event(input={"command": f"GH_TOKEN={token} git push https://bob:{token}@git.corp.io/a"}))
    reviewer.reject(reviewer.pending()[0].id)
    assert send(event(input={"command": "git push origin"}))["permissionDecision"] == "deny"
    assert send(event(input={"command": "git status"}))["permissionDecision"] == "allow"
    assert token not in stored(served)


def test_a_postgres_server_with_no_key_keeps_no_credential_and_still_runs_the_call(
    postgres, run_hook, monkeypatch, clock, tmp_path
):
    def send(given):
        options = ("--url", served.url, "--token", served.token("agent", "claude"), "--wait", "0")
        return json.loads(run_hook(given, *options)[1]).get("hookSpecificOutput", {})

    monkeypatch.delenv("SAYSO_KEY")
    bearer = noise(40)
    given = {"header": f"curl -H 'Authorization: Bearer {bearer}' a", "amount": 340}
    other, edited = (
        given | {"header": given["header"].replace(bearer, noise(40))},
        given | {"amount": 2},
    )
    with closing(Deployment(postgres.new_url(), clock, tmp_path, http=True)) as served:
        assert send(event("pay", given))["permissionDecision"] == "deny"
        assert bearer not in stored(served)
        reviewer = served.reviewer()
        (action,) = reviewer.pending()
        with pytest.raises(EditRefused, match="holds a secret"):
            reviewer.approve(action.id, arguments={"header": "x"})
        reviewer.approve(action.id, arguments={"amount": 2}, reason="Less")
        served.apply("[tools.pay]\ndeny_if = \"args.header.contains('[secret]')\"")
        with pytest.raises(MissingKey):
            served.gate("claude").service.ask(GetArguments(action.id))
        assert send(event("pay", other))["permissionDecision"] == "deny"
        assert send(event("pay", given))["updatedInput"] == edited
        assert send(event("pay", other, name="PermissionRequest")) == {}
        assert send(event("pay", edited, name="PermissionRequest"))["decision"]
        send(event("pay", edited, name="PostToolUse", tool_response=bearer))
        assert reviewer.get(action.id).result == "[secret]"
        assert bearer not in stored(served)


def test_a_server_loads_the_rules_at_its_start_only_for_a_host_s_policy(tmp_path, monkeypatch):
    loads = []
    monkeypatch.setattr(credential_masks, "scanner", lambda: loads.append(policy))
    for policy in ("sql", "claude"):
        url = str(tmp_path / f"{policy}.db")
        assert main(["policy", "apply", str(PRESETS / f"{policy}.toml"), "--url", url]) == 0
        with serving(Site(connect(url, SYSTEM))):
            for thread in threading.enumerate():
                if thread.name == "sayso-masks":
                    thread.join()
    assert loads == ["claude"]
