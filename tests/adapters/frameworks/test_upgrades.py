"""A framework that renames or bypasses something private stops the agent, and ungates nothing."""

import asyncio
import importlib
import inspect
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path
from traceback import walk_stack

import pytest
from agents import FunctionTool, Handoff, Runner, function_tool, handoff
from agents.run import AgentRunner
from google.adk.agents import LlmAgent
from google.adk.plugins.plugin_manager import PluginManager
from google.adk.tools import FunctionTool as AdkFunctionTool
from google.adk.tools.mcp_tool import McpTool, StreamableHTTPConnectionParams
from google.adk.tools.mcp_tool.mcp_session_manager import MCPSessionManager
from langchain_core.tools import StructuredTool
from langgraph.prebuilt import ToolNode
from mcp.types import Tool as McpDeclaration
from packaging.requirements import Requirement
from pydantic_ai import Agent, FunctionToolset
from pydantic_ai.toolsets.combined import _CombinedToolsetTool

from sayso.adapters.openai_agents import Approvals
from sayso.adapters.pydantic_ai import capability
from sayso.core.errors import MissingExtra
from tests.adapters.frameworks.drivers import DRIVERS
from tests.adapters.frameworks.script import FINAL, Script, email, refund

PATCHED = [
    ("langchain", ToolNode, "_execute_tool_sync"),
    ("langchain", ToolNode, "_execute_tool_async"),
    ("langgraph", ToolNode, "_run_one"),
    ("langgraph", ToolNode, "_arun_one"),
    ("openai", AgentRunner, "run"),
    ("openai", AgentRunner, "run_streamed"),
    ("pydantic", Agent, "_bind_run_capabilities"),
    ("adk", PluginManager, "run_before_run_callback"),
]
UNSUPPORTED = r"cannot gate the installed version.*pip install 'sayso\["


@pytest.fixture(autouse=True)
def _as_in_a_new_process(framework, monkeypatch):
    """An upgrade comes with a restart, which forgets the proof."""
    patches = importlib.import_module(f"sayso.adapters.{DRIVERS[framework][0]}.probe").PATCHES
    monkeypatch.setattr(patches, "_proven", [])


def assert_stops(stage, agent=None, match=UNSUPPORTED):
    agent = agent or stage.agent(Script([email("a")]))
    with pytest.raises(Exception, match=match):
        agent.say()
    assert stage.shop.effects == []


def rename(monkeypatch, owner, name):
    """Only sayso's own code finds the attribute gone, as if the framework had renamed it."""
    original = inspect.getattr_static(owner, name, None)

    def get(instance):
        # A pydantic model looks a missing attribute up once more.
        callers = (frame.f_globals["__name__"] for frame, _ in walk_stack(sys._getframe(1)))
        if next(name for name in callers if name != "pydantic.main").startswith("sayso."):
            raise AttributeError(name)
        if name in vars(instance):
            return vars(instance)[name]
        return original.__get__(instance) if hasattr(original, "__get__") else original

    def set(instance, value):
        vars(instance)[name] = value

    monkeypatch.setattr(owner, name, property(get, set), raising=False)


@pytest.mark.parametrize(("framework", "owner", "name"), PATCHED)
def test_a_patch_that_the_framework_bypasses_stops_the_set_up(waiting, monkeypatch, owner, name):
    monkeypatch.setattr(owner, name, getattr(owner, name).__wrapped__)
    assert_stops(waiting)
    assert waiting.actions() == []


@pytest.mark.parametrize(("framework", "owner", "name"), [PATCHED[0], *PATCHED[-3:]])
def test_another_librarys_patch_is_proved_again_and_accepted(waiting, monkeypatch, owner, name):
    waiting.agent(Script()).say()
    ours = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args, **kwargs: ours(*args, **kwargs))
    assert waiting.agent(Script([email("a")]), folder="second").say().text == FINAL
    monkeypatch.setattr(owner, name, ours.__wrapped__)
    with pytest.raises(MissingExtra, match=UNSUPPORTED):
        waiting.agent(Script(), folder="third").say()


@pytest.mark.parametrize(
    ("framework", "module", "name"),
    [
        *((framework, owner, name) for framework, owner, name in PATCHED),
        ("langchain", "langgraph._internal._constants", "CONFIG_KEY_CALL"),
        ("openai", "agents.tool", "_DEFAULT_FAILURE_HANDLED_ATTR"),
        ("openai", "agents.util._approvals", "evaluate_function_tool_approval"),
        ("openai", "agents.util._approvals", None),
        ("pydantic", "pydantic_ai._run_context", "get_current_run_context"),
        ("adk", "google.adk.agents._callback_metadata", None),
        ("adk", "google.adk.agents.llm.task._finish_task_tool", None),
        ("adk", "google.adk.tools._confirmation_utils", None),
        ("adk", "google.adk.utils._callback_pipeline", "_run_callbacks"),
        ("adk", "google.adk.workflow._errors", None),
    ],
)
def test_a_private_name_that_is_gone_stops_the_import(framework, monkeypatch, module, name):
    # The new import must leave neither its patches nor its modules behind.
    for _, owner, method in PATCHED:
        monkeypatch.setattr(owner, method, getattr(owner, method))
    package = f"sayso.adapters.{DRIVERS[framework][0]}"
    for loaded in [loaded for loaded in sys.modules if loaded.startswith(package)]:
        monkeypatch.delitem(sys.modules, loaded)
    if name is None:
        monkeypatch.setitem(sys.modules, module, None)
    else:
        monkeypatch.delattr(sys.modules[module] if isinstance(module, str) else module, name)
    with pytest.raises(MissingExtra, match=UNSUPPORTED):
        importlib.import_module(package)


@pytest.mark.parametrize(
    ("framework", "owner", "name"),
    [
        ("langchain", ToolNode, "_messages_key"),
        ("openai", FunctionTool, "_agent_instance"),
        ("openai", FunctionTool, "_mcp_server_ref"),
        ("openai", FunctionTool, "__wrapped__"),
        ("pydantic", _CombinedToolsetTool, "source_tool"),
        ("adk", AdkFunctionTool, "_get_declaration"),
        ("adk", AdkFunctionTool, "_preprocess_args"),
        ("adk", LlmAgent, "canonical_before_tool_callbacks"),
    ],
)
def test_a_renamed_attribute_stops_the_set_up(waiting, monkeypatch, owner, name):
    rename(monkeypatch, owner, name)
    assert_stops(waiting)


@pytest.mark.parametrize("framework", ["openai"])
def test_a_hand_off_whose_agent_cannot_be_found_stops_the_guard(waiting, monkeypatch):
    rename(monkeypatch, Handoff, "_agent_ref")
    agent = waiting.agent(Script([email("a")]))
    agent.extras = {"handoffs": [handoff(agent.agent("billing"))]}
    assert_stops(waiting, agent, "_agent_ref")


@pytest.mark.parametrize("framework", ["openai"])
def test_a_guarded_agent_that_runs_outside_the_patch_calls_no_tool(waiting, monkeypatch):
    agent = Approvals(waiting.gate).guard(waiting.agent(Script([refund("a")])).agent())
    monkeypatch.setattr(AgentRunner, "run", AgentRunner.run.__wrapped__)
    with pytest.raises(Exception, match=UNSUPPORTED):
        asyncio.run(Runner.run(agent, "Refund it."))
    assert waiting.shop.effects == []


@pytest.mark.parametrize("framework", ["openai"])
def test_a_tools_own_predicate_cannot_be_dodged_by_a_spelling(waiting):
    async def is_large(context, arguments, id):
        return arguments["amount"] == 900

    tool = function_tool(waiting.shop.function("refund"), needs_approval=is_large)
    agent = waiting.agent(Script([refund("a", "900")]), [tool], tools={"refund": "auto"})
    assert (agent.say(), waiting.shop.effects) == ((None, []), [])


@pytest.mark.parametrize("framework", ["pydantic"])
def test_resuming_never_becomes_a_toolsets_approval(suspending, monkeypatch):
    agent = suspending.agent(Script([refund("a")]), [])
    agent.extras = {"toolsets": [FunctionToolset(suspending.shop.functions).approval_required()]}
    suspending.reviewer.approve(*agent.say().waiting)
    monkeypatch.setattr(capability, "get_current_run_context", lambda: None)
    with pytest.raises(MissingExtra, match="resuming would count as the tool's own approval"):
        agent.resume()
    assert suspending.shop.effects == []


@pytest.mark.parametrize("framework", ["adk"])
@pytest.mark.parametrize(
    ("owner", "name"),
    [(McpTool, "_mcp_session_manager"), (MCPSessionManager, "_connection_params")],
)
def test_an_adk_mcp_tool_whose_server_cannot_be_found_is_not_offered(
    waiting, monkeypatch, owner, name
):
    rename(monkeypatch, owner, name)
    manager = MCPSessionManager(StreamableHTTPConnectionParams(url="http://files.example/mcp"))
    declared = McpDeclaration(name="delete", input_schema={"type": "object"})
    tool = McpTool(mcp_tool=declared, mcp_session_manager=manager)
    assert_stops(waiting, waiting.agent(Script(), [tool]), name)


@pytest.mark.parametrize("framework", ["langchain"])
def test_a_langchain_mcp_tool_whose_server_cannot_be_found_is_not_offered(waiting):
    async def delete() -> str:
        """Delete it."""

    delete.__module__ = "langchain.remote_tools"
    tool = StructuredTool.from_function(coroutine=delete, metadata={"mcp": {"server": {}}})
    assert_stops(waiting, waiting.agent(Script(), [tool]), "MCP server of delete was not found")


@pytest.mark.parametrize(
    ("framework", "extra"),
    [("langchain",) * 2, ("openai", "openai-agents"), ("pydantic", "pydantic-ai"), ("adk",) * 2],
)
def test_no_later_release_than_the_tested_one_is_installed(extra):
    project = tomllib.loads((Path(__file__).parents[3] / "pyproject.toml").read_text())["project"]
    for needed in map(Requirement, project["optional-dependencies"][extra]):
        major, minor, *_ = version(needed.name).split(".")
        assert version(needed.name) in needed.specifier
        assert f"{major}.{int(minor) + 1}" not in needed.specifier
