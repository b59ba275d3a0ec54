"""When a schema that came with a tool counts, and what happens to a call that is in doubt."""

import pytest

from sayso.adapters.loop import ChatTools
from sayso.agent.tool import Tool
from sayso.core.action import RunInfo
from sayso.core.tools import Runner, ToolSpec
from sayso.requests.calls import Call, Propose
from tests.odd_schemas import ARGUMENTS, READABLE, UNREADABLE, one

SCHEMA, MISFIT = one({"type": "number"}), {"a": "5"}
READS = "[tools.find]\nread_only = true\n"
BUDGET = READS + '[budgets.b]\ntools = ["find"]\nlimit = 99\n'
LEFT_TO_THE_TOOL = [
    READS,
    READS + "human_only_if = \"agent == 'other'\"\nsummary = 'Look it up'",
    BUDGET + 'per = "run"',
]
ENFORCED = [
    '[tools.find]\ntier = "auto"',
    READS + 'tier = "approve"',
    READS + 'human_only_if = "args.a > 9"',
    READS + 'summary = "Find {a}"',
    READS + 'route = [{ if = "args.a > 9", queue = "default" }]',
    BUDGET + 'sum = "a"',
    BUDGET + 'per = "args.a"',
]


def foreign(gate, schema=SCHEMA, **options):
    """As an adapter registers a tool whose function stands for a server."""
    gate.tools["find"] = Tool(lambda **given: given, name="find", schema=schema, **options)
    return gate.run()


def unvalidated(gate, schema, arguments):
    """As a hook or an agent in another language proposes."""
    spec = ToolSpec(name="find", schema=schema, runner=Runner.HOST)
    call = Call(run=RunInfo(gate.run().id), call_id="c", tool=spec, arguments=arguments)
    return gate.service.ask(Propose(call))


@pytest.mark.parametrize("policy", LEFT_TO_THE_TOOL + ENFORCED)
def test_a_read_is_left_to_its_tool_unless_the_policy_looks_at_its_arguments(on_sqlite, policy):
    on_sqlite.apply(policy)
    gate = on_sqlite.gate()
    outcome, action = foreign(gate).call("find", MISFIT, wait=0), unvalidated(gate, SCHEMA, MISFIT)
    if policy in ENFORCED:
        assert outcome.status == action.status == "invalid"
        assert outcome.action.error == action.error == "a: the value is not of type 'number'"
    else:
        assert (outcome.result, action.status, action.arguments) == (MISFIT, "approved", MISFIT)


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({}, "SUCCEEDED"),
        ({"check": lambda: "It is closed."}, "CHECK_FAILED"),
        ({"check": lambda a: None}, "INVALID_ARGUMENTS"),
        ({"human_only_if": lambda args: False}, "INVALID_ARGUMENTS"),
        ({"secret": "a"}, "INVALID_ARGUMENTS"),
        ({"summary": lambda a: f"Find {a + 1}"}, "INVALID_ARGUMENTS"),
        ({"preview": lambda a: {"next": a + 1}}, "INVALID_ARGUMENTS"),
    ],
)
def test_python_that_reads_the_arguments_gets_only_valid_ones(deployment, options, code):
    run = foreign(deployment.gate(), read_only=True, **options)
    assert run.call("find", MISFIT).code == code


def test_a_signal_and_a_decorated_function_get_only_valid_arguments(on_sqlite):
    gate = on_sqlite.gate()
    gate.tool(lambda **given: given, name="own", schema=SCHEMA, read_only=True)
    assert gate.run().call("own", MISFIT).status == "invalid"
    gate.signal(lambda call: 1, name="size", tools=["find"])
    assert foreign(gate, read_only=True).call("find", MISFIT).status == "invalid"


@pytest.mark.parametrize("pattern", [r"^\w+$", r"^[\w-.]+\b$", r"^[^\W\d]+$"])
def test_a_word_has_any_letter_for_a_tool_that_may_be_python(on_sqlite, pattern):
    gate, schema = on_sqlite.gate(), one({"pattern": pattern})
    run = foreign(gate, schema)
    assert run.call("find", {"a": "José!"}).status == "invalid"
    waiting = run.call("find", {"a": "José"}, wait=0)
    on_sqlite.reviewer().approve(waiting.id, {"a": "Zoë"})
    assert gate.resume(waiting.id).result == {"a": "Zoë"}
    assert (
        foreign(gate, one({"pattern": "^[0-9A-Za-z_]+$"})).call("find", {"a": "é"}).status
        == "invalid"
    )
    gate.tool(lambda **given: given, name="own", schema=schema)
    assert gate.run().call("own", {"a": "José"}).status == "invalid"


def test_a_doubted_call_waits_for_one_approval_even_under_a_grant(deployment):
    gate, reviewer = deployment.gate(), deployment.reviewer()
    gate.tool(lambda **given: given, name="find", schema=UNREADABLE["pattern"], read_only=True)
    assert gate.run().call("find", {}).status == "succeeded"
    reviewer.grant("support", "find", duration="1h")
    waiting = gate.run().call("find", ARGUMENTS, wait=0)
    said = "The arguments were not fully checked: the pattern `([` cannot be read."
    assert (waiting.status, waiting.action.rule) == ("pending", said)
    assert unvalidated(gate, UNREADABLE["pattern"], ARGUMENTS).rule == said
    reviewer.approve(waiting.id)
    assert gate.resume(waiting.id).result == ARGUMENTS


def test_an_odd_schema_breaks_no_page_edit_plan_or_loop(served):
    gate, reviewer = served.gate(), served.reviewer()
    browser = served.server.browser("admin", "ops")
    for name, schema in (READABLE | UNREADABLE).items():
        for strict in (True, False) if name in READABLE else ():
            for form in (schema, one(schema)):
                assert ChatTools(foreign(gate, form), strict=strict).schemas, name
        run = foreign(gate, schema)
        plan = run.propose_plan([{"name": "find", "arguments": ARGUMENTS}], wait=0)
        assert plan.status == "pending", name
        action = unvalidated(gate, schema, ARGUMENTS)
        for page in (f"/actions/{action.id}", f"/actions/{action.id}/edit"):
            assert "x-1" in browser.get(page).text, name
        assert reviewer.approve(action.id, {"a": "y"}).arguments == {"a": "y"}
    assert browser.get("/stats").status_code == 200
