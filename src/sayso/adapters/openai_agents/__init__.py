"""The OpenAI Agents SDK, through a guard on the agent."""

from sayso.adapters.bridge.patches import importing

with importing("openai-agents", "The OpenAI Agents adapter"):
    from sayso.adapters.openai_agents.approvals import Approvals

__all__ = ["Approvals"]
