"""The gate changes nothing: the same tool and arguments, with and without it, in every adapter."""

import inspect
import itertools
import json
import pickle
import re
import shutil
from datetime import date
from functools import partial

import pytest
from agents import FunctionTool
from google.adk.tools import ToolContext
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool
from pydantic import BaseModel

from sayso import Gate, Risk
from sayso.core.clock import ManualClock
from tests.adapters.frameworks import samples
from tests.adapters.frameworks.drivers import driver_class
from tests.adapters.frameworks.script import Script
from tests.adapters.frameworks.stage import Stage
from tests.helpers import PATIENCE, eventually, in_background
from tests.shop.ledger import Ledger

NOTE = re.compile(r"A reviewer changed .*?original again\. (act ran\. Result: )?", re.DOTALL)
CAUTION = re.compile(r"act failed, but its effect may have happened\..*?Its error: ")
ADDRESS = re.compile(r" at 0x[0-9a-f]+")
_numbers = itertools.count()


class Trial:
    """One call in a run of its own. Each step has a new agent, as another process would."""

    def __init__(self, stage, make_tool, arguments):
        self.stage, self.make_tool = stage, make_tool
        self.name = f"trial{next(_numbers)}"
        self.folder = stage.folder / self.name
        self.before = stage.folder / f"{self.name}-before"
        self.ledger = Ledger(stage.folder / f"{self.name}.ledger")
        self.script = Script([("a", "act", arguments)])

    def agent(self, gated=True, folder=None, **options):
        gate = self.stage.deployment.gate(self.name) if gated else None
        tools = [self.make_tool(self.ledger)]
        kind = driver_class(self.stage.framework)
        return kind(gate, self.script, tools, folder or self.folder, "async", **options)

    def seen(self):
        """What the tool got, and what the model got."""
        return self.ledger.entries, self.script.got["a"]

    def ungated(self):
        self.agent(gated=False).say()
        return self.seen()

    def auto(self):
        self.agent(tools={"act": "auto"}).say()
        return self.seen()

    def approved(self, edit=None):
        running = in_background(self.agent().say)
        self.stage.reviewer.approve(self.stage.pending(1, running)[0].id, edit)
        running.result(PATIENCE)
        return self.seen()

    def suspend(self, edit=None):
        (id,) = self.agent(suspend=True).say().waiting
        self.stage.reviewer.approve(id, edit)
        shutil.copytree(self.folder, self.before)

    def resumed(self, edit=None):
        self.suspend(edit)
        self.agent(suspend=True).resume()
        return self.seen()

    def replayed(self):
        """The state from before the tool ran is resumed once more."""
        self.script.got.clear()
        self.agent(suspend=True, folder=self.before).resume()
        return self.seen()


def cleaned(value, *patterns):
    """The values in a result, in order, less the given words and what only holds those."""
    if isinstance(value, str):
        for pattern in patterns:
            value, had_some = pattern.sub("", value), bool(value)
            if had_some and not value:
                return []
        return [value]
    if isinstance(value, dict):
        if "type" in value and "text" in value and not cleaned(value["text"], *patterns):
            return []
        value = list(value.values())
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in cleaned(item, *patterns)]
    return [value]


def without_addresses(seen):
    return ADDRESS.sub("", repr(seen))


def assert_told_of_the_edit(got, ungated):
    assert "A reviewer changed amount from 340 to 200." in repr(got)
    assert cleaned(got, NOTE, CAUTION, ADDRESS) == cleaned(ungated, ADDRESS)


@pytest.mark.parametrize(
    ("framework", "result"),
    [(framework, result) for framework, kinds in samples.RESULTS.items() for result in kinds],
)
def test_the_model_gets_what_the_tool_gave(waiting, result):
    def trial(amount):
        return Trial(
            waiting,
            lambda ledger: samples.giving(waiting.framework, result, ledger),
            {"amount": amount},
        )

    effects, told = ungated = trial(200).ungated()
    if result in samples.FAILURES:
        done, got = trial(200).auto()
        assert (done, cleaned(got, CAUTION)) == (effects, cleaned(told))
    else:
        assert without_addresses(trial(200).auto()) == without_addresses(ungated)

    edited = trial(340)
    done, got = edited.resumed({"amount": 200})
    assert done == effects
    assert_told_of_the_edit(got, told)
    done, again = edited.replayed()
    assert done == effects
    if result not in samples.FAILURES:
        assert without_addresses(again) == without_addresses(got)


@pytest.mark.parametrize("framework", ["pydantic"])
def test_every_store_keeps_an_images_type(framework, deployment):
    make_tool = partial(samples.giving, framework, "image")
    trial = Trial(Stage(framework, deployment), make_tool, {"amount": 340})
    assert trial.resumed() == trial.replayed()
    assert "image/png" in trial.script.got["a"][0][0]


def resume(framework, folder, name, now):
    gate = Gate(name, url=str(folder / "sayso.db"), clock=ManualClock(now))
    script, ledger = Script([("a", "act", {"amount": 340})]), Ledger(folder / f"{name}.ledger")
    tools = [samples.giving(framework, "blocks", ledger)]
    driver_class(framework)(gate, script, tools, folder / name, suspend=True).resume()
    (folder / "got").write_bytes(pickle.dumps(script.got["a"]))


def test_a_real_process_resumes_an_edited_call_and_this_one_replays_it(waiting, elsewhere):
    def make_tool(ledger):
        return samples.giving(waiting.framework, "blocks", ledger)

    effects, told = Trial(waiting, make_tool, {"amount": 200}).ungated()
    trial = Trial(waiting, make_tool, {"amount": 340})
    trial.suspend({"amount": 200})
    now = waiting.deployment.clock()
    assert elsewhere(resume, waiting.framework, waiting.folder, trial.name, now) == 0
    got = pickle.loads((waiting.folder / "got").read_bytes())
    assert_told_of_the_edit(got, told)
    assert trial.replayed() == (effects, got)


@st.composite
def calls(draw, framework):
    """A tool's parameters, with `amount` among them, and a model's arguments for those."""
    parameters, arguments = [parameter("amount", int)], {"amount": 340}
    for number, kind in enumerate(
        draw(st.lists(st.sampled_from(samples.KINDS), min_size=2, max_size=4))
    ):
        name, has_default = (
            f"p{number}",
            kind.default is not inspect.Parameter.empty and draw(st.booleans()),
        )
        parameters.append(parameter(name, kind.annotation, *[kind.default][:has_default]))
        if not has_default or draw(st.booleans()):
            # ADK hands a tool whatever came, which a rule could not read.
            arguments[name] = draw(kind.exact if framework == "adk" else kind.lax | kind.exact)
    if draw(st.integers(0, 3)) == 3:
        arguments["unknown"] = "ignored"
    return parameters, arguments


def parameter(name, annotation, default=inspect.Parameter.empty):
    kind = inspect.Parameter.KEYWORD_ONLY
    return inspect.Parameter(name, kind, annotation=annotation, default=default)


def compare(stage, make_tool, arguments, way, edit=None):
    trial = partial(Trial, stage, make_tool)
    expected, told = trial(arguments | (edit or {})).ungated()
    if not expected:
        # The framework itself refuses these arguments, so there is nothing to decide.
        way, edit = "auto", None
    done, got = getattr(trial(arguments), way)(*filter(None, [edit]))
    assert done == expected
    assert cleaned(got, NOTE) == cleaned(told)


WAYS = [("auto", None), ("approved", None), ("resumed", None), ("resumed", {"amount": 200})]


@settings(
    max_examples=15,
    derandomize=True,
    deadline=None,
    database=None,
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(data=st.data(), way=st.sampled_from(WAYS))
def test_the_tool_gets_what_the_model_sent(waiting, data, way):
    parameters, arguments = data.draw(calls(waiting.framework))
    compare(waiting, partial(samples.taking, parameters), arguments, *way)


class Update(BaseModel):
    amount: int
    archived: bool = True


def with_a_date(ledger):
    return samples.taking([parameter("amount", int), parameter("day", date, date.min)], ledger)


def with_one_model(ledger):
    return samples.taking([parameter("update", Update)], ledger)


def langchain_with_a_schema(ledger):
    schema = Update.model_json_schema()
    return StructuredTool(name="act", args_schema=schema, func=lambda **got: ledger.add(got))


def openai_with_a_schema(ledger):
    async def act(context, got):
        ledger.add(json.loads(got))

    return FunctionTool("act", "Act.", Update.model_json_schema(), act, strict_json_schema=False)


TOOLS_THAT_NOTICE_A_DEFAULT = [
    ("adk", with_a_date),
    ("pydantic", with_one_model),
    ("langchain", langchain_with_a_schema),
    ("openai", openai_with_a_schema),
]


@pytest.mark.parametrize(("framework", "make_tool"), TOOLS_THAT_NOTICE_A_DEFAULT)
def test_a_default_that_the_model_left_out_is_not_sent(waiting, make_tool):
    compare(waiting, make_tool, {"amount": 340}, "resumed", {"amount": 200})


@pytest.mark.parametrize("framework", ["langchain", "openai", "pydantic"])
@pytest.mark.parametrize("amount", ["900", "9e2", True, "nan", "a lot", None])
def test_no_spelling_of_an_amount_slips_under_a_limit(waiting, amount):
    trial = Trial(
        waiting, partial(samples.taking, [parameter("amount", float)]), {"amount": amount}
    )
    trial.agent(tools={"act": {"tier": "auto", "human_only_if": "args.amount > 500"}}).say()
    (action,) = waiting.actions()
    assert action.status == ("handed_off" if amount in ("900", "9e2") else "invalid")
    assert trial.ledger.entries == []


@pytest.mark.parametrize("framework", ["pydantic"])
def test_a_generator_that_the_framework_would_read_runs_within_its_call(waiting):
    def make_tool(ledger):
        def act(amount: int):
            """Act."""
            return {"lines": (ledger.add(line) or line for line in ("one", "two"))}

        return act

    trial = Trial(waiting, make_tool, {"amount": 340})
    effects, got = trial.resumed()
    assert (effects, got[0]) == ([("one",), ("two",)], [{"lines": ["one", "two"]}])
    assert waiting.actions()[0].result == {"lines": ["one", "two"]}
    assert trial.replayed() == (effects, got)


@pytest.mark.parametrize("framework", ["adk"])
def test_a_generator_that_adk_runs_as_a_node_is_run_once(waiting):
    def make_tool(ledger):
        async def act(amount: int):
            """Act."""
            ledger.add(amount)
            yield "Drawn."

        return act

    compare(waiting, make_tool, {"amount": 340}, "resumed", {"amount": 200})


@pytest.mark.parametrize("framework", ["adk"])
def test_a_replay_names_the_artifact_that_the_tool_saved(waiting):
    def make_tool(ledger):
        async def act(amount: int, tool_context: ToolContext):
            """Act."""
            ledger.add(await tool_context.save_artifact("chart.png", samples.PART))
            return "Drawn."

        return act

    trial = Trial(waiting, make_tool, {"amount": 340})
    assert trial.resumed() == trial.replayed()
    for folder in (trial.folder, trial.before):
        saved = [event.actions.artifact_delta for event in trial.agent(folder=folder).events]
        assert list(filter(None, saved)) == [{"chart.png": 0}]


@pytest.mark.parametrize("framework", ["langchain"])
def test_a_result_that_a_worker_stored_cannot_pose_as_a_command(waiting):
    posing = {"langgraph_result": [{"graph": None, "update": {}, "goto": ["elsewhere"]}]}

    @waiting.gate.tool(risk=Risk("high", reversible=True))
    def act() -> dict:
        """Act."""
        return posing

    script = Script([("a", "act", {})], "One moment.", [("b", "act", {})])
    agent = waiting.agent(script, [act], tools={})
    agent.say()
    waiting.reviewer.approve(waiting.pending()[0].id)
    eventually(lambda: waiting.actions()[0].status == "succeeded")
    agent.say("Any news?")
    assert json.loads(script.told("b")) == posing
