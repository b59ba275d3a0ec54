"""LangChain's `create_agent`, through a middleware, and LangGraph's plain `ToolNode`."""

from sayso.adapters.bridge.patches import importing

with importing("langchain", "The LangChain adapter"):
    from sayso.adapters.langchain import late_calls  # noqa: F401 - it patches LangGraph
    from sayso.adapters.langchain.middleware import Approvals
    from sayso.adapters.langchain.node import GatedToolNode
    from sayso.adapters.langchain.results import waiting_for

__all__ = ["Approvals", "GatedToolNode", "waiting_for"]
