"""The presets as a user sets them up. The commands here are only text."""

import json
import re

import pytest
from mcp_server_git.server import GitTools

from sayso.cli import main
from sayso.policy.loader import parse
from sayso.requests.policies import ApplyPolicy
from tests.adapters.claude.conftest import event


@pytest.fixture
def preset(capsys):
    def printed(name, *, uncommented=False):
        assert main(["policy", "preset", name]) == 0
        text = capsys.readouterr().out
        return re.sub(r"(?m)^# (\w+ = )", r"\1", text) if uncommented else text

    return printed


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project/src").mkdir(parents=True)
    (tmp_path / "project/out").symlink_to(tmp_path)
    monkeypatch.setenv("CLAUDE_PROJECT_DIR", str(tmp_path / "project"))
    return tmp_path / "project"


@pytest.fixture
def passes(served, run_hook, project):
    def send(tool, **given):
        one = event(tool, given, id=json.dumps(given)[:200], cwd=str(project / "src"))
        options = ["--url", served.url, "--token", served.agent_token, "--wait", "0"]
        status, output, log = run_hook(one, *options)
        assert status == 0, log
        return '"deny"' not in output

    return send


def test_reading_in_the_project_passes_and_the_rest_asks(served, preset, passes, project):
    served.apply(preset("claude"))
    assert passes("Bash", command="cd .. && git status && wc -l *.py | sort -n")
    assert passes("Bash", command="ls", dangerouslyDisableSandbox=False)
    assert passes("Read", file_path=f"{project}/a.py")
    assert passes("Grep", pattern="/etc")
    assert passes("Glob", pattern="**/*.py", path=str(project))
    assert passes("ToolSearch", query="select:Edit")
    assert passes("StructuredOutput", answer=1)
    assert passes("Agent", prompt="Look around.")
    assert served.reviewer().pending() == []

    assert not passes("Bash", command="git status && rm -rf x")
    assert not passes("Bash", command="cat ../out/secret")
    assert not passes("Bash", command="npm test")
    assert not passes("Read", file_path=f"{project}/out/secret")
    assert not passes("Grep", pattern="a", path="~")
    assert not passes("Glob", pattern="/etc/*")
    assert not passes("Edit", file_path=f"{project}/a.py")
    assert not passes("WebFetch", url="https://example.com")
    assert not passes("Bash", command="ls 'a")
    assert not passes("Bash", command="ls", dangerouslyDisableSandbox=True)
    (project / "notes").symlink_to(".env")
    assert not passes("Read", file_path=f"{project}/notes")
    assert not passes("Grep", pattern="KEY", path=".env")
    pending = served.reviewer().pending()
    assert len(pending) == 12
    assert sum("an open quote" in "".join(action.notes) for action in pending) == 1


def test_tests_and_edits_are_one_line_each(served, preset, passes, project):
    served.apply(preset("claude", uncommented=True))
    assert passes("Bash", command="pytest -q tests 2>&1 | tail")
    assert passes("Edit", file_path=f"{project}/a.py")
    assert passes("Write", file_path=f"{project}/src/new.py")
    assert not passes("Bash", command="npm test; npm publish")
    assert not passes("Write", file_path=f"{project}/.claude/settings.json")
    assert not passes("Write", file_path=f"{project}/out/a")
    assert not passes("mcp__files__delete", file_path=f"{project}/a.py")


def test_an_agents_own_policy_cannot_widen_the_operators_rule(served, preset, passes):
    served.apply(preset("claude"))
    wider = '[tools.Bash]\nroutine_commands = ["make"]\n[programs.rm]\noperands = "path*"'
    served.admin.ask(ApplyPolicy(wider, agent="claude"))
    assert not passes("Bash", command="make")
    assert not passes("Bash", command="rm a")


def test_a_link_still_counts_when_an_approved_call_is_claimed(served, passes, project):
    assert not passes("Write", file_path=f"{project}/out/a")
    served.apply('[tools.Write]\nauto_if = "in_project(args.file_path)"')
    assert not passes("Write", file_path=f"{project}/out/b")
    reviewer = served.reviewer()
    for action in reviewer.pending():
        reviewer.approve(action.id)
    served.apply('[tools.Write]\nhuman_only_if = "!in_project(args.file_path)"')
    assert not passes("Write", file_path=f"{project}/out/b")


@pytest.mark.parametrize("name", ["claude", "filesystem", "git", "sql"])
@pytest.mark.parametrize("uncommented", [False, True])
def test_a_preset_has_no_mistake(preset, name, uncommented, tmp_path):
    (tmp_path / "policy.toml").write_text(text := preset(name, uncommented=uncommented))
    assert parse(text).tools
    assert main(["check", "--policy", str(tmp_path / "policy.toml")]) == 0


def test_the_git_preset_passes_only_tools_that_the_server_has(preset):
    reading = {name for name, rule in parse(preset("git")).tools.items() if rule.read_only}
    changing = {"git_add", "git_commit", "git_reset", "git_checkout", "git_create_branch"}
    assert {tool.value for tool in GitTools} - reading == changing


def test_the_sql_preset_is_not_fooled_by_a_second_argument(served, preset, passes):
    served.apply(preset("sql"))
    assert passes("execute_sql", query="SELECT 1")
    assert not passes("execute_sql", sql="SELECT 1", query="DROP TABLE a")
    assert passes("mysql_query", sql="SELECT `a` FROM b")
    assert passes("describe_table", table_name="orders")
    assert not passes("describe_table", table_name="a); DROP TABLE a; --")
    assert not passes("query", sql="SELECT 1; DROP  TABLE a")


def test_check_flags_a_prefix_rule_with_its_line(tmp_path, capsys):
    (tmp_path / "p.toml").write_text("[tools.Bash]\nauto_if = \"args.command.startsWith('ls')\"")
    assert main(["check", "--json", "--policy", str(tmp_path / "p.toml")]) == 1
    (mistake,) = json.loads(capsys.readouterr().out)["mistakes"]
    assert "line 2" in mistake
    assert "is_routine(args.command)" in mistake


def test_an_unknown_preset_is_refused_with_the_names(capsys):
    assert main(["policy", "preset", "../shell/programs"]) == 1
    assert "claude, filesystem, git, sql" in capsys.readouterr().err


def test_a_failing_test_and_rejected_commands_leave_the_session_working(
    served, preset, run_hook, project
):
    served.apply(preset("claude", uncommented=True))
    options = ["--url", served.url, "--token", served.agent_token, "--wait", "0"]

    def send(command, id, **more):
        one = event("Bash", {"command": command}, id=id, cwd=str(project), **more)
        return run_hook(one, *options)[1]

    for id in "ab":
        assert '"deny"' not in send("npm test", id)
        send("npm test", id, name="PostToolUseFailure", error="Exit code 1")
    for id in "cd":
        send(f"npm test && rm -rf {id}", id)
        served.reviewer().reject(served.reviewer().pending()[0].id)
    blocked = json.loads(send("env rm -r e", "e"))
    assert blocked["hookSpecificOutput"]["permissionDecision"] == "deny"
    assert "continue" not in blocked
    assert '"deny"' not in send("git status && npm test", "f")
    assert served.reviewer().pending() == []
