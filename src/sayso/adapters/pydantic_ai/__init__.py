"""Pydantic AI, through a capability."""

from sayso.adapters.bridge.patches import importing

with importing("pydantic-ai", "The Pydantic AI adapter"):
    from sayso.adapters.pydantic_ai.capability import Approvals
    from sayso.adapters.pydantic_ai.history import resumption, waiting_for

__all__ = ["Approvals", "resumption", "waiting_for"]
