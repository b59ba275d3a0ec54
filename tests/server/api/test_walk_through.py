"""The walk-through in docs/guides/any-language.md, run with curl and jq as it is written."""

import os
import re
import subprocess

from tests.helpers import eventually
from tests.programs import ROOT, program

PAGE = ROOT / "docs/guides/any-language.md"
BLOCKS = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)
*_, SET_UP, PROPOSE, RUN, WAIT, TELL, SUSPEND, WAKE = BLOCKS


def walk_through(served, decide, script=SET_UP + PROPOSE + RUN + WAIT + TELL):
    for name in ("bash", "curl", "jq"):
        program(name)
    given = {"SAYSO_URL": served.url, "SAYSO_TOKEN": served.token("agent", "support")}
    with subprocess.Popen(
        ["bash", "-euo", "pipefail", "-c", script],
        env={"PATH": os.environ["PATH"], **given},
        stdout=subprocess.PIPE,
        text=True,
    ) as agent:
        try:
            if decide:
                (action,) = eventually(served.reviewer().pending)
                decide(action.id)
            output = agent.communicate(timeout=60)[0]
        finally:
            agent.kill()
    assert agent.returncode == 0
    return output


def test_an_agent_in_another_language_runs_the_edited_call_once(served):
    output = walk_through(served, lambda id: served.reviewer().approve(id, {"amount": 200}))
    ran, message = output.splitlines()[:2]
    assert ran == "Refunding 200"
    assert "changed" in message
    assert walk_through(served, None) == output.removeprefix(f"{ran}\n")


def test_an_agent_in_another_language_hears_of_a_rejection(served):
    output = walk_through(served, lambda id: served.reviewer().reject(id, "Too late."))
    assert "Too late." in output
    assert "Refunding" not in output


def test_a_suspended_run_is_woken_once_by_another_process(served):
    def wake():
        return walk_through(served, None, SET_UP + RUN + WAKE).splitlines()

    walk_through(served, None, SET_UP + PROPOSE + SUSPEND)
    assert wake() == []
    served.reviewer().approve(served.reviewer().pending()[0].id)
    assert wake() == ["Refunding 340", "Chat 7 goes on with: Refunded."]
    served.clock.advance(600)
    assert wake() == []
