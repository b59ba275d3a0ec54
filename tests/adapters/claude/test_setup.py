"""`sayso hook --install`, in a home folder of its own."""

import json
import os
import subprocess
import sys

import pytest

from tests.adapters.claude.conftest import event

# The scanner keeps its compiled rules here, and compiling them again would take seconds.
CACHE = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
OWN_HOOKS = [
    {"type": "command", "command": "echo sayso hook"},
    {"type": "command", "command": "lint && sayso hook"},
    {"type": "http", "url": "https://example.com/hooks"},
]
THEIRS = {
    "model": "é",
    "hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": OWN_HOOKS}], "Stop": []},
    "permissions": {"deny": ["WebFetch"]},
}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("CLAUDE_CONFIG_DIR", raising=False)
    (tmp_path / ".claude").mkdir()
    return tmp_path / ".claude/settings.json"


@pytest.fixture
def install(served, run_hook):
    def run(*options, token=served.agent_token):
        return run_hook(b"", "--install", "--url", served.url, "--token", token, *options)

    return run


def test_it_keeps_the_users_settings_and_replaces_only_its_own_hooks(
    path, install, run_hook, served
):
    (linked := path.with_name("dotfile")).write_text(json.dumps(THEIRS))
    path.symlink_to(linked)
    for options, kind in (([], "command"), (["--wait", "5m"], "command"), (["--http"], "http")):
        assert install(*options)[0] == 0
        theirs, ours = json.loads(linked.read_text())["hooks"]["PreToolUse"]
        assert theirs["hooks"] == OWN_HOOKS
        assert [(hook["type"], hook["onFailure"]) for hook in ours["hooks"]] == [(kind, "block")]
        assert (served.agent_token in linked.read_text()) is (kind == "http")
    assert linked.stat().st_mode & 0o777 == 0o600
    assert run_hook(b"", "--uninstall")[0] == 0
    assert (path.is_symlink(), json.loads(path.read_text())) == (True, THEIRS)


def test_a_file_that_may_be_shared_gets_no_token(path, install, served):
    assert install("--http", "--file", str(shared := path.with_name("shared.json")))[0] == 0
    assert "$SAYSO_TOKEN" in shared.read_text()
    assert served.agent_token not in shared.read_text()


@pytest.mark.parametrize("text", ["{", "[]", '{"hooks": []}', '{"hooks": {"Stop": [1]}}'])
def test_settings_that_are_not_understood_are_left_alone(path, install, text):
    path.write_text(text)
    status, _, log = install()
    assert (status, path.read_text()) == (2, text)
    assert "left as it is" in log


def test_only_a_working_token_of_an_agent_is_installed(path, install, served):
    assert "does not know that token" in install(token="wrong")[2]
    assert "could read this token" in install(token=served.token("admin", "boss"))[2]
    assert not path.exists()


def test_with_no_url_one_command_runs_a_server_with_the_preset(path, tmp_path):
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "XDG_CACHE_HOME": CACHE}
    command = [
        sys.executable,
        "-u",
        "-m",
        "sayso",
        "hook",
        "--install",
        "--port",
        "0",
        "--wait",
        "0",
    ]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout.readline().startswith("Loading the rules that mask credentials.")
            assert any("/welcome/" in line for line in server.stdout)
            hook = json.loads(path.read_text())["hooks"]["PreToolUse"][0]["hooks"][0]["command"]
            for line, verdict in (("git status", "allow"), ("touch a", "deny")):
                given = json.dumps(event(input={"command": line}, id=line, cwd=str(tmp_path)))
                reply = subprocess.check_output(hook, shell=True, input=given, text=True)
                assert json.loads(reply)["hookSpecificOutput"]["permissionDecision"] == verdict
        finally:
            server.terminate()
    assert server.returncode == 0
    assert (tmp_path / ".sayso/claude.token").stat().st_mode & 0o777 == 0o600
