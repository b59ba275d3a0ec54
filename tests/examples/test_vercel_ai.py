"""The Vercel AI SDK example, in Node against a real server."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.helpers import PATIENCE, eventually, in_background
from tests.programs import ROOT, node_package, program

EXAMPLE = ROOT / "examples" / "vercel_ai"


@pytest.fixture
def node(served, tmp_path):
    folder = shutil.copytree(
        EXAMPLE, tmp_path / "example", ignore=shutil.ignore_patterns("node_modules")
    )
    shutil.copy(Path(__file__).with_name("vercel_ai_turns.mjs"), folder)
    (folder / "node_modules").symlink_to(node_package("ai").parent)
    given = {"SAYSO_URL": served.url, "SAYSO_TOKEN": served.token("agent", "support")}
    env, command = {"PATH": os.environ["PATH"], **given}, program("node")

    def run(*arguments):
        return subprocess.check_output(
            [command, *arguments], cwd=folder, env=env, text=True, timeout=PATIENCE
        )

    return run


def play(node, *turns, **options):
    return json.loads(node("vercel_ai_turns.mjs", json.dumps({"turns": turns, **options})))


def edited_to(amount, served, node):
    agent, reviewer = in_background(node, "agent.mjs"), served.reviewer()
    (action,) = eventually(lambda: agent.done() or reviewer.pending())
    reviewer.approve(action.id, {"amount": amount})
    return agent.result()


def test_the_tool_gets_the_edit_and_the_secret_and_the_store_keeps_no_secret(served, node):
    ran, heard = edited_to(200, served, node).splitlines()
    assert ran == "Refunding 200 on 88213, with a PIN of 6 digits"
    assert heard.startswith("A reviewer changed amount from 340 to 200.")
    assert heard.endswith("Result: Refunded.")
    texts = str(served.store.texts(""))
    assert "My PIN is [secret]." in texts
    assert "731904" not in texts


def test_an_edit_that_only_zod_can_refuse_does_not_run(served, node):
    heard = edited_to(900, served, node)
    assert "Refunding" not in heard
    assert "failed and changed nothing" in heard
    assert "It is more than the order cost." in heard


def test_a_call_that_outlasts_the_wait_runs_once_when_the_model_comes_back(served, node):
    first = play(node, [{"amount": 3}], wait=0)
    assert first["ran"] == []
    assert "call it again with exactly the same arguments" in first["heard"][0]
    (action,) = served.reviewer().pending()
    served.reviewer().approve(action.id)
    later = play(node, [{"amount": "bad"}], [{"amount": 3}])
    assert (later["ran"], later["heard"][-1]) == ([300], "Paid.")
    assert served.reviewer().pending() == []


def test_equal_calls_of_a_turn_both_run_and_a_failure_is_tried_once_for_each_call(node):
    twice, fails = [{"amount": 1}, {"amount": 1}], [{"amount": 2, "fails": True}]
    played = play(node, twice, fails, fails, tier="auto", idempotent=True)
    assert played["ran"] == [100, 100, 200, 200]
    assert all("The bank hung up." in told for told in played["heard"][2:])
    assert "needs no new approval" in played["heard"][-1]


def test_the_client_is_short_and_is_the_one_in_the_manual():
    client = (EXAMPLE / "sayso.mjs").read_text()
    assert len(client.splitlines()) < 40
    assert max(map(len, client.splitlines())) <= 100
    assert f"```js\n{client}```" in (ROOT / "docs/guides/any-language.md").read_text()
