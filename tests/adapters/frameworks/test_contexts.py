"""A tool's checks, previews and stagers are given the request's context."""

from importlib import import_module

import pytest

from sayso import Staged, ToolContext
from tests.adapters.frameworks.script import FINAL, Script, refund

PAID = [("refund", "A", 340)]
TYPES = {
    "langchain": ("langchain.tools", "ToolRuntime"),
    "langgraph": ("langchain.tools", "ToolRuntime"),
    "openai": ("agents", "RunContextWrapper"),
    "pydantic": ("pydantic_ai", "RunContext"),
    "adk": ("google.adk.tools", "ToolContext"),
}


@pytest.fixture
def kind(framework):
    module, name = TYPES[framework]
    return getattr(import_module(module), name)


def test_each_function_about_a_call_can_take_the_frameworks_context(stage, kind):
    seen = {}

    def hook(option, answer):
        def asked(amount, given: kind):
            seen.setdefault(option, []).append(isinstance(given, kind))
            return answer

        return asked

    answers = {"check": True, "deny_if": False, "auto_if": False, "human_only_if": False}
    answers |= {"summary": "Pay back", "preview": {"paid": 0}}
    rules = {"refund": {option: hook(option, answer) for option, answer in answers.items()}}
    stage.play(stage.agent(Script([refund("a")]), tools=rules), stage.reviewer.approve)
    assert {option: set(found) for option, found in seen.items()} == {o: {True} for o in answers}
    assert (stage.shop.effects, stage.actions()[0].summary) == (PAID, "Pay back")


def test_a_lambda_takes_it_by_name_and_a_worker_leaves_the_tool_alone(suspending, kind):
    stage, check = suspending, lambda amount, runtime: isinstance(runtime, kind)
    agent = stage.agent(
        Script([refund("a")]),
        [stage.gate.tool(stage.shop.function("refund"), check=check)],
        tools={},
    )
    stage.reviewer.approve(*agent.say().waiting)
    assert stage.gate.worker().drain() == 0
    assert (agent.resume().text, stage.shop.effects) == (FINAL, PAID)


@pytest.mark.parametrize("framework", ["langchain", "openai", "pydantic", "adk"])
def test_a_check_gets_the_entered_runs_deps(waiting):
    def check(context: ToolContext):
        return f"The account of {context.deps} is closed."

    script = Script([refund("a")])
    agent = waiting.agent(script, tools={"refund": {"check": check}})
    with waiting.gate.run(agent.run_id, deps="ann"):
        agent.say()
    assert "The account of ann" in script.told("a")


@pytest.mark.parametrize("framework", ["langchain"])
def test_without_those_it_gets_the_frameworks_own(waiting):
    def check(context: ToolContext):
        return f"The account of {context.deps} is closed."

    script = Script([refund("a")])
    graph = waiting.agent(script, tools={"refund": {"check": check}}).graph()
    graph.invoke({"messages": [("user", "Refund it.")]}, context="ann")
    assert "The account of ann" in script.told("a")


@pytest.mark.parametrize("approves", [True, False])
def test_a_frameworks_tool_is_staged_and_goes_live_only_once_approved(stage, kind, approves):
    discarded = []

    def shadow(amount, given: kind):
        return Staged("staged", facts={"left": 500 - amount, "live": isinstance(given, kind)})

    shadow.fingerprint, shadow.discard = lambda: 1, lambda context, handle: discarded.append(1)

    def decide(id):
        action = stage.reviewer.get(id)
        assert (action.status, action.preview.facts) == ("staged", {"left": 160, "live": True})
        assert stage.shop.effects == []
        (stage.reviewer.approve if approves else stage.reviewer.reject)(id)

    stage.play(stage.agent(Script([refund("a")]), tools={"refund": {"shadow": shadow}}), decide)
    assert (stage.shop.effects, bool(discarded)) == (PAID * approves, True)


@pytest.mark.parametrize("framework", ["adk"])
def test_a_postponed_annotation_names_the_frameworks_class_and_not_ours(waiting, kind):
    scope = {"ToolContext": kind}
    exec("def check(given: 'ToolContext'): return given.user_id", scope)
    script = Script([refund("a")])
    waiting.agent(script, tools={"refund": {"check": scope["check"]}}).say()
    assert "customer" in script.told("a")
