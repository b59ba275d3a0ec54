"""Sub-agents with no adapter, which prove that the patches to `ToolNode` hold."""

from collections.abc import Callable
from typing import Any

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langsmith import tracing_context

from sayso.adapters.bridge.patches import Patches


def _graph_and_input(function: Callable[[], str]) -> tuple[Any, Any]:
    graph = StateGraph(MessagesState).add_node("tools", ToolNode([function]))
    asked = AIMessage("", tool_calls=[{"id": "probe", "name": function.__name__, "args": {}}])
    return graph.add_edge(START, "tools").compile(), {"messages": [asked]}


async def _invoke(function: Callable[[], str]) -> None:
    graph, input = _graph_and_input(function)
    with tracing_context(enabled=False):
        graph.invoke(input)


async def _ainvoke(function: Callable[[], str]) -> None:
    graph, input = _graph_and_input(function)
    with tracing_context(enabled=False):
        await graph.ainvoke(input)


PATCHES = Patches("langchain", _invoke, _ainvoke)
