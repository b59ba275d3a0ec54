"""The Claude Code that the SDK bundles, with a scripted model, in a scratch folder."""

import json
import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import claude_agent_sdk
import pytest

from sayso.cli.policy import PRESETS
from tests.adapters.claude.scripted_api import ScriptedApi
from tests.programs import ROOT

CLAUDE = Path(claude_agent_sdk.__file__).with_name("_bundled") / "claude"
EXAMPLE = ROOT / "examples" / "claude_agent.py"
pytestmark = pytest.mark.skipif(
    not CLAUDE.exists(), reason="the Claude Agent SDK bundles no Claude Code for this platform"
)


def bash(command, description="Pay the customer"):
    return "Bash", {"command": command, "description": description}


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def claude(api, served, project, settings, *options):
    environment = api.environment(project.parent, SAYSO_TOKEN=served.agent_token)
    command = [CLAUDE, "-p", "Refund order 7.", "--settings", settings, *options]
    subprocess.run(command, cwd=project, env=environment, stdin=subprocess.DEVNULL, check=True)


@contextmanager
def deciding(served, decide):
    """A reviewer who answers whatever waits. It gives the actions that they were asked about."""
    asked, over, reviewer = [], threading.Event(), served.reviewer()

    def work():
        while not over.wait(0.02):
            for action in reviewer.pending():
                asked.append(action)
                decide(reviewer, action)

    with ThreadPoolExecutor() as threads:
        working = threads.submit(work)
        try:
            yield asked
        finally:
            over.set()
    working.result()


def approve(reviewer, action):
    reviewer.approve(action.id)


def test_claude_code_waits_runs_the_edit_once_and_reports_results(served, project, run_hook):
    served.apply(
        "[tools.Read]\nread_only = true\n[tools.Agent]\ntier = 'auto'\n"
        "[tools.Bash]\nauto_if = \"args.command == 'exit 3'\""
    )
    settings = run_hook(b"", "--settings", "--url", served.url, "--wait", "0")[1]
    reviewer = served.reviewer()

    def edit_and_retry():
        reviewer.approve(reviewer.pending()[0].id, arguments={"command": "echo 200 >> ledger"})
        return bash("echo 340 >> ledger", "Try the payment again")

    helper = {"description": "Help", "prompt": "Clean up.", "run_in_background": False}
    with ScriptedApi(
        bash("echo 340 >> ledger"),
        edit_and_retry,
        ("Read", {"file_path": str(project / "ledger")}),
        ("Agent", {**helper, "subagent_type": "general-purpose"}),
        bash("exit 3"),
        bash("rm ledger"),
    ) as api:
        claude(api, served, project, settings)
    assert (project / "ledger").read_text() == "200\n"
    assert "waiting for a person's approval" in api.told
    assert "A reviewer changed command" in api.told
    removal, failure, agent, read, payment = reviewer.actions()
    assert (payment.code, payment.result["stdout"]) == ("SUCCEEDED_WITH_EDITS", "")
    assert payment.reasoning.endswith("Pay the customer")
    assert (read.status, read.read_only, agent.status) == ("succeeded", True, "succeeded")
    assert (failure.code, failure.error) == ("TOOL_MAY_HAVE_RUN", "Exit code 3")
    assert (removal.status, removal.run.parents) == ("pending", (payment.run_id,))
    assert "Clean up." in reviewer.card(removal.id).conversation[0].text


@pytest.mark.parametrize("fault", ["none of ours", "no server", "no program", "too slow"])
def test_claude_code_runs_nothing_when_the_hook_fails(served, project, run_hook, fault):
    served.apply("[tools.Bash]\ntier = 'auto'" if fault != "too slow" else "#")
    url = f"{served.url}/elsewhere" if fault == "no server" else served.url
    settings = json.loads(run_hook(b"", "--settings", "--url", url)[1])
    hook = settings["hooks"]["PreToolUse"][0]["hooks"][0]
    if fault == "no program":
        hook["command"] = "/gone" + hook["command"]
        del hook["onFailure"]  # as an older host would ignore it
    elif fault == "too slow":
        hook["timeout"] = 1
    with ScriptedApi(bash("touch ran")) as api:
        claude(api, served, project, json.dumps(settings), "--allowedTools", "Bash")
    assert (project / "ran").exists() is (fault == "none of ours")


@pytest.mark.parametrize("fault", ["no server", "bad token"])
def test_the_http_hook_fails_closed(served, project, run_hook, fault):
    served.apply("[tools.Bash]\ntier = 'auto'")
    settings = json.loads(run_hook(b"", "--settings", "--http", "--url", served.url)[1])
    if fault == "no server":
        served.server.close(wait=True)
    else:
        served.agent_token = "wrong"
        del settings["hooks"]["PreToolUse"][0]["hooks"][0]["onFailure"]
    with ScriptedApi(bash("touch ran")) as api:
        claude(api, served, project, json.dumps(settings), "--allowedTools", "Bash")
    assert not (project / "ran").exists()
    assert ("does not know that token" if fault == "bad token" else "onFailure") in api.told


def test_the_host_does_not_ask_what_a_person_answered_and_its_refusal_ends_the_call(
    served, project, run_hook
):
    served.apply("[tools.Bash]\nauto_if = \"args.command == 'touch auto'\"")
    settings = json.loads(run_hook(b"", "--settings", "--http", "--url", served.url)[1])
    settings["permissions"] = {"ask": ["Bash"], "deny": ["Bash(touch denied)"]}
    protected = "Write", {"file_path": str(project / ".git/note"), "content": "a"}
    steps = [bash(f"touch {name}") for name in ("asked", "auto", "denied", "denied")]
    with ScriptedApi(protected, *steps) as api, deciding(served, approve):
        claude(api, served, project, json.dumps(settings))
    assert {path.name for path in project.iterdir()} == {".git", "asked"}
    actions = list(served.reviewer().actions())
    assert [a.status for a in actions] == [*["failed"] * 3, *["succeeded"] * 2]
    assert "has been denied" in actions[0].error


PLANNER = """
import asyncio, claude_agent_sdk as sdk
from sayso.adapters.claude import hooks

async def at_the_terminal(name, given, context):
    print(name)
    return sdk.PermissionResultDeny(message="Nobody is here.")

async def main():
    options = sdk.ClaudeAgentOptions(
        hooks=hooks(), permission_mode="plan", can_use_tool=at_the_terminal
    )
    async with sdk.ClaudeSDKClient(options) as client:
        await client.query("Plan a greeting.")
        async for _ in client.receive_response():
            pass

asyncio.run(main())
"""


def test_an_approved_plan_is_not_put_to_the_user_and_an_approved_question_is(served, project):
    options = [{"label": word, "description": word} for word in ("Hello", "Hi")]
    question = {"question": "Which?", "header": "Word", "options": options, "multiSelect": False}

    def write_the_plan():
        path = Path(re.findall(r"/[\w./-]+/plans/[\w-]+\.md", api.told)[0])
        path.parent.mkdir(exist_ok=True)
        path.write_text("Add a greeting.")
        return "ExitPlanMode", {}

    steps = [("AskUserQuestion", {"questions": [question]}), write_the_plan]
    with ScriptedApi(*steps) as api, deciding(served, approve):
        environment = api.environment(
            project.parent, SAYSO_URL=served.url, SAYSO_TOKEN=served.agent_token
        )
        command = [sys.executable, "-c", PLANNER]
        asked = subprocess.check_output(command, cwd=project, env=environment, text=True)
    assert asked.split() == ["AskUserQuestion"]
    assert [a.status for a in served.reviewer().actions()] == ["succeeded", "failed"]


def test_under_the_preset_a_session_asks_only_where_it_says(served, project, run_hook, monkeypatch):
    preset = (PRESETS / "claude.toml").read_text()
    served.apply(re.sub(r"(?m)^# (\w+ = )", r"\1", preset).replace('"npm test"', '"sh test.sh"'))
    monkeypatch.setenv("HOME", str(project.parent))
    assert run_hook(b"", "--install", "--url", served.url, "--token", served.agent_token)[0] == 0
    (code := project / "total").write_text("1\n")
    (project / "test.sh").write_text("grep -x 3 total\n")

    def change(old, new):
        return "Edit", {"file_path": str(code), "old_string": old, "new_string": new}

    def decide(reviewer, action):
        if "rm" in action.arguments["command"]:
            reviewer.reject(action.id, reason="Keep the test.")
        else:
            reviewer.approve(action.id)

    with (
        ScriptedApi(
            ("Read", {"file_path": str(code)}),
            change("1", "2"),
            bash("sh test.sh"),
            bash("cat total && rm test.sh"),
            bash("cat test.sh | wc -l"),
            change("2", "3"),
            bash("sh test.sh"),
            bash("touch done"),
        ) as api,
        deciding(served, decide) as asked,
    ):
        claude(api, served, project, "{}")
    assert [a.arguments["command"] for a in asked] == ["cat total && rm test.sh", "touch done"]
    statuses = [a.status for a in served.reviewer().actions()][::-1]
    assert statuses == [*["succeeded"] * 2, "failed", "rejected", *["succeeded"] * 4]
    assert {path.name for path in project.iterdir()} == {"total", "test.sh", "done"}
    assert "Keep the test." in api.told


def test_the_sdk_example_runs_what_is_approved_and_stops_after_two_rejections(served, project):
    reviewer = served.reviewer()
    steps = [bash("echo 340 >> ledger"), *(bash(f"rm ledger # {n}") for n in range(4))]
    with ScriptedApi(*steps) as api:
        environment = api.environment(
            project.parent, SAYSO_URL=served.url, SAYSO_TOKEN=served.agent_token
        )
        command = [sys.executable, EXAMPLE, "Refund order 7."]
        with subprocess.Popen(command, cwd=project, env=environment) as agent:
            while agent.poll() is None:
                for action in reviewer.pending():
                    if "rm" in action.arguments["command"]:
                        reviewer.reject(action.id, reason="Keep the ledger.")
                    else:
                        reviewer.approve(action.id)
                time.sleep(0.05)
    assert (agent.returncode, (project / "ledger").read_text()) == (0, "340\n")
    assert [a.status for a in reviewer.actions()] == ["blocked", *["rejected"] * 2, "succeeded"]
    assert "Keep the ledger." in api.told
    assert len(api.steps) == 1
