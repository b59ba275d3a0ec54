"""A call that a running tool makes names the actions that it is inside."""

import asyncio
import contextvars
from concurrent.futures import ThreadPoolExecutor

import pytest

from sayso import ToolContext
from sayso.requests.calls import INSIDE_LIMIT, Propose


def record_nesting(gate):
    """A list that fills with the tool and the `inside` of each call that the gate proposes."""
    seen, ask = [], gate.service.ask

    def recording(request):
        if isinstance(request, Propose):
            seen.append((request.call.tool.name, request.call.inside))
        return ask(request)

    gate.service.ask = recording
    return seen


@pytest.fixture
def gate(deployment):
    return deployment.gate()


@pytest.mark.parametrize("start", ["sync", "async"])
def test_every_way_to_call_names_the_running_actions_outermost_first(gate, start):
    seen, ids = record_nesting(gate), []

    @gate.tool(tier="auto")
    def leaf(way: str): ...

    @gate.tool(tier="auto")
    async def middle(context: ToolContext):
        ids.append(context.action_id)
        await context.run.acall("leaf", {"way": "acall"})
        await asyncio.to_thread(leaf, "function")

    @gate.tool(read_only=True)
    def look(context: ToolContext):
        context.run.call("middle")

    @gate.tool(tier="auto")
    def top(context: ToolContext):
        ids.append(context.action_id)
        look()
        gate.run("another").call("leaf", {"way": "another run"})
        with ThreadPoolExecutor(1) as thread:
            thread.submit(context.run.call, "leaf", {"way": "thread"}).result()

    run = gate.run("ticket")
    outcome = run.call("top") if start == "sync" else asyncio.run(run.acall("top"))
    assert outcome.status == "succeeded"
    run.call("leaf", {"way": "afterwards"})
    outer, both = (ids[0],), tuple(ids)
    assert seen == [
        ("top", ()),
        ("look", outer),
        ("middle", outer),
        ("leaf", both),
        ("leaf", both),
        ("leaf", outer),
        ("leaf", outer),
        ("leaf", ()),
    ]


def test_a_stager_is_inside_its_action(gate):
    seen = record_nesting(gate)

    @gate.tool(tier="auto")
    def copy(): ...

    @gate.tool(shadow=lambda: copy())
    def publish(): ...

    staged = gate.run("ticket").call("publish", wait=0)
    assert (staged.status, seen[-1]) == ("staged", ("copy", (staged.id,)))


def test_work_that_outlives_its_tool_is_no_longer_inside_it(gate):
    seen, left_behind = record_nesting(gate), []

    @gate.tool(tier="auto")
    def leaf(): ...

    @gate.tool(tier="auto")
    def top():
        left_behind.append(contextvars.copy_context())

    top()
    left_behind[0].run(leaf)
    assert seen == [("top", ()), ("leaf", ())]


@pytest.mark.parametrize("deployment", ["http"], indirect=True)
def test_calls_nested_past_the_limit_name_the_innermost(gate):
    seen, ids = record_nesting(gate), []

    @gate.tool(tier="auto")
    async def descend(levels: int, context: ToolContext):
        ids.append(context.action_id)
        if levels:
            await descend(levels - 1)

    asyncio.run(descend(INSIDE_LIMIT + 1))
    assert seen[-1] == ("descend", tuple(ids[1:-1]))
