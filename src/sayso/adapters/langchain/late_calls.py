"""`invoke(None)` does nothing on a thread that has gone past its calls. This makes them again."""

from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, NamedTuple

from langchain_core import messages as lc
from langchain_core.runnables.config import run_in_executor
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from sayso.adapters.bridge import late_calls
from sayso.adapters.langchain.middleware import Approvals
from sayso.adapters.langchain.probe import PATCHES
from sayso.core.conversation import field


class _GatedNode(NamedTuple):
    name: str
    node: ToolNode
    approvals: Approvals


def _gated_nodes(graph: Pregel[Any], input: Any, config: Any) -> list[_GatedNode]:
    """The graph's suspending tool nodes, if this resumes the latest state of a thread."""
    resumes = input is None or (isinstance(input, Command) and input.resume is not None)
    if not (resumes and isinstance(graph.checkpointer, BaseCheckpointSaver)):
        return []
    where = field(config, "configurable") or {}
    if not where.get("thread_id") or where.get("checkpoint_id") or where.get("checkpoint_ns"):
        return []
    return [
        _GatedNode(name, node.bound, approvals)
        for name, node in graph.nodes.items()
        if isinstance(node.bound, ToolNode)
        and (approvals := _approvals_of(node.bound))
        and approvals._bridge.suspends
    ]


def _approvals_of(node: ToolNode) -> Approvals | None:
    """`create_agent` keeps its middleware only in the closures that it chains."""
    found: list[Any] = [node._wrap_tool_call]
    for each in found:
        if isinstance(owner := getattr(each, "__self__", None), Approvals):
            return owner
        inner = [getattr(each, "__wrapped__", None)]
        for cell in getattr(each, "__closure__", None) or ():
            with suppress(ValueError):  # The variable has no value.
                inner.append(cell.cell_contents)
        found += [one for one in inner if callable(one) and not any(one is f for f in found)]
    return None


def _repeating(nodes: list[_GatedNode], state: StateSnapshot) -> Command[Any] | None:
    """The input that takes a finished thread to its late calls, if it has any."""
    for name, node, approvals in () if state.next else nodes:
        run = approvals._run(state.config["configurable"]["thread_id"], state.values)
        if due := late_calls.due(run, node.tools_by_name):
            calls = [lc.ToolCall(id=c.id, name=c.tool, args=c.arguments) for c in due]
            added = [lc.HumanMessage(late_calls.NOTICE), lc.AIMessage("", tool_calls=calls)]
            is_list = isinstance(state.values, list)
            return Command(update=added if is_list else {node._messages_key: added}, goto=name)
    return None


@PATCHES.wrap(Pregel, "stream")
def _stream(own: Any, graph: Pregel[Any], input: Any, config: Any = None, **options: Any) -> Any:
    stream = partial(own, graph, config=config, **options)

    def with_late_calls() -> Iterator[Any]:
        if late := _repeating(nodes, graph.get_state(config)):
            yield from stream(late)
            return
        yield from stream(input)
        if late := _repeating(nodes, graph.get_state(config)):
            yield from stream(late)

    return with_late_calls() if (nodes := _gated_nodes(graph, input, config)) else stream(input)


@PATCHES.wrap(Pregel, "astream")
def _astream(own: Any, graph: Pregel[Any], input: Any, config: Any = None, **options: Any) -> Any:
    stream = partial(own, graph, config=config, **options)

    async def repeating() -> Command[Any] | None:
        return await run_in_executor(None, _repeating, nodes, await graph.aget_state(config))

    async def with_late_calls() -> AsyncIterator[Any]:
        first = await repeating()
        async with aclosing(stream(first or input)) as chunks:
            async for chunk in chunks:
                yield chunk
        if not first and (late := await repeating()):
            async with aclosing(stream(late)) as chunks:
                async for chunk in chunks:
                    yield chunk

    return with_late_calls() if (nodes := _gated_nodes(graph, input, config)) else stream(input)
