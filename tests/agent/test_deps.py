"""Each run's own `deps`, in the process that has them and in one that has not."""

import pytest

from sayso import ToolContext
from sayso.core.errors import UsageError


@pytest.fixture
def process(deployment):
    def process():
        gate = deployment.gate()
        gate.deps = "the gate's"

        def check(context: ToolContext):
            return context.deps != "closed"

        def pay(context: ToolContext):
            return context.deps

        gate.tool(pay, check=check)
        gate.tool(pay, name="look", read_only=True)
        gate.tool(lambda: "plain", name="plain")
        return gate

    return process


def approved(deployment, gate, tool="pay"):
    id = gate.run("chat", on_behalf_of="ann", deps="own").call(tool, wait=0).id
    deployment.reviewer().approve(id)
    return id


def test_tools_checks_and_sub_runs_get_the_runs_own(process):
    gate = process()
    run = gate.run("chat", deps="own")
    runs = run, gate.run("sub", parent=run), gate.run("other"), process().run("sub", parent=run)
    assert [r.call("look").result for r in runs] == ["own", "own", "the gate's", "the gate's"]
    assert gate.run("chat", deps="closed").call("pay", wait=0).code == "CHECK_FAILED"


def test_a_process_without_them_does_not_use_the_gates(deployment, process):
    id, plain = approved(deployment, process()), approved(deployment, process(), "plain")
    gate = process()
    gate.worker().drain()
    assert (gate.get(id).status, gate.get(plain).status) == ("approved", "succeeded")
    with pytest.raises(UsageError, match="rebuild_deps"):
        gate.resume(id, 0)
    with gate.run("chat", deps="again"):
        assert gate.resume(id, 0).result == "again"


def test_a_worker_rebuilds_them_and_a_failure_spends_no_approval(deployment, process):
    id, gate, accounts, woken = approved(deployment, process()), process(), {}, []
    gate.run("chat", on_behalf_of="ann").suspend({}, [id])
    gate.on_resume(lambda run, state, outcomes: woken.append((run.deps, outcomes[0].result)))

    @gate.rebuild_deps
    async def account(run):
        return accounts[run.info.on_behalf_of]

    gate.worker().drain()
    assert gate.get(id).status == "approved"
    accounts["ann"] = "rebuilt"
    gate.worker().drain()
    assert woken == [("rebuilt", "rebuilt")]


def test_a_handler_without_them_asks_no_check_and_runs_no_tool_with_the_gates(deployment, process):
    id, gate, seen = approved(deployment, process(), "plain"), process(), []
    process().run("chat", on_behalf_of="ann", deps="own").suspend({}, [id])

    @gate.on_resume
    def carry_on(run, state, outcomes):
        for tool in ("look", "pay", "plain"):
            try:
                seen.append(run.call(tool, wait=0).status)
            except UsageError as error:
                seen.append("rebuild_deps" in str(error) and "refused")

    gate.worker().drain()
    assert seen == ["refused", "refused", "pending"]
