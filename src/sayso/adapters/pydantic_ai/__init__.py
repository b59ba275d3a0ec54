"""Pydantic AI, through a capability."""

from sayso.core.errors import MissingExtra

try:
    from sayso.adapters.pydantic_ai.capability import Approvals, gate_sub_agents
    from sayso.adapters.pydantic_ai.history import resumption, waiting_for
except ModuleNotFoundError as error:
    raise MissingExtra.named("pydantic-ai", "The Pydantic AI adapter") from error

__all__ = ["Approvals", "resumption", "waiting_for"]

gate_sub_agents()
