"""A sub-agent that a gated tool runs is gated too, whether or not it has its own `Approvals`.

LangGraph passes only callbacks down to a sub-agent, and those cannot answer for a tool. So the
two methods through which every `ToolNode` runs a tool are wrapped. Outside a gated tool they pass.
"""

from functools import partial
from typing import Any

from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import ToolCallRequest

from sayso.adapters.bridge.calls import in_a_tool, inherited
from sayso.adapters.langchain.execution import GuardedToolCall
from sayso.adapters.langchain.middleware import Approvals


def _gating(method: str, hook: str) -> None:
    own = getattr(ToolNode, method)

    def execute(node: ToolNode, request: ToolCallRequest, input_type: str, config: Any) -> Any:
        handler = partial(own, node, input_type=input_type, config=config)
        if not in_a_tool() or GuardedToolCall.guards(request):
            return handler(request)
        approvals = inherited(Approvals)
        approvals._messages_key = node._messages_key
        return getattr(approvals, hook)(request, handler)

    setattr(ToolNode, method, execute)


def gate_sub_agents() -> None:
    _gating("_execute_tool_sync", "wrap_tool_call")
    _gating("_execute_tool_async", "awrap_tool_call")
