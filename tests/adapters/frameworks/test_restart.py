"""Real processes."""

import signal
import subprocess
import sys

import pytest

from sayso import Gate, Reviewer
from sayso.core.clock import ManualClock
from tests.adapters.frameworks.drivers import driver_class
from tests.adapters.frameworks.script import Script, refund
from tests.adapters.frameworks.stage import RULES, functions_of
from tests.shop.ledger import Ledger


def drive(framework, folder, now, order, step):
    gate = Gate("support", url=str(folder / "sayso.db"), clock=ManualClock(now))
    script, functions = (
        Script([refund("a", order_id=order)]),
        functions_of(Ledger(folder / "ledger")),
    )
    agent = driver_class(framework)(
        gate, script, functions, folder / "state", tools=RULES, suspend=True
    )
    getattr(agent, step)()
    (folder / "told").write_text(repr(script.results))


def approve(folder, now, id):
    Reviewer("lead", url=str(folder / "sayso.db"), clock=ManualClock(now)).approve(id)


def test_propose_approve_and_resume_in_three_processes_runs_once(suspending, elsewhere):
    stage, now = suspending, suspending.deployment.clock()
    assert elsewhere(drive, stage.framework, stage.folder, now, "A", "say") == 0
    (action,) = stage.pending()
    assert (action.deadline, stage.shop.effects) == (now + 1800, [])
    assert elsewhere(approve, stage.folder, now + 60, action.id) == 0
    assert elsewhere(drive, stage.framework, stage.folder, now + 120, "A", "resume") == 0
    assert stage.shop.effects == [("refund", "A", 340)]
    assert "refunded 340" in (stage.folder / "told").read_text()


def test_the_deadline_is_kept_across_a_restart(suspending):
    stage, script = suspending, Script([refund("a")])
    stage.agent(script).say()
    stage.deployment.clock.advance("31m")
    stage.agent(script, gate=stage.deployment.gate()).resume()
    assert "Nobody decided in time" in script.told("a")


def test_a_kill_between_the_refund_and_its_result_gives_unknown(suspending, elsewhere):
    stage, script = suspending, Script([refund("a", order_id="crash")])
    stage.reviewer.approve(*stage.agent(script).say().waiting)
    before, now = stage.snapshot("before"), stage.deployment.clock()
    killed = elsewhere(drive, stage.framework, stage.folder, now, "crash", "resume")
    assert killed == -signal.SIGKILL

    stage.deployment.clock.advance("1m")
    stage.agent(script, folder=before).resume()
    assert "may or may not have taken effect" in script.told("a")
    assert [action.status for action in stage.reviewer.pending()] == ["unknown"]
    assert stage.shop.effects == [("refund", "crash", 340)]


@pytest.mark.parametrize(
    ("module", "package", "extra"),
    [
        ("langchain", "langchain", "langchain"),
        ("openai_agents", "agents", "openai-agents"),
        ("pydantic_ai", "pydantic_ai", "pydantic-ai"),
        ("adk", "google", "adk"),
    ],
)
def test_a_missing_extra_names_its_install_command(module, package, extra):
    code = f"import sys; sys.modules[{package!r}] = None; import sayso.adapters.{module}"
    failed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    last_line = failed.stderr.splitlines()[-1]
    assert "MissingExtra" in last_line
    assert "pip install" in last_line
    assert f"[{extra}]" in last_line
