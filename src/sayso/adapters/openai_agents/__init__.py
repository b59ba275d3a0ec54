"""The OpenAI Agents SDK, through a guard on the agent."""

from sayso.core.errors import MissingExtra

try:
    from sayso.adapters.openai_agents.tool_wrapper import Approvals, gate_sub_agents
except ModuleNotFoundError as error:
    raise MissingExtra.named("openai-agents", "The OpenAI Agents adapter") from error

__all__ = ["Approvals"]

gate_sub_agents()
