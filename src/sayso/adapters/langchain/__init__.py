"""LangChain's `create_agent`, through a middleware, and LangGraph's plain `ToolNode`."""

from sayso.core.errors import MissingExtra

try:
    from sayso.adapters.langchain.middleware import Approvals, gate_sub_agents
    from sayso.adapters.langchain.node import GatedToolNode
    from sayso.adapters.langchain.results import waiting_for
except ModuleNotFoundError as error:
    raise MissingExtra.named("langchain", "The LangChain adapter") from error

__all__ = ["Approvals", "GatedToolNode", "waiting_for"]

gate_sub_agents()
