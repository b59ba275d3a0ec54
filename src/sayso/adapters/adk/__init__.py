"""Google's Agent Development Kit, through a plugin."""

from sayso.adapters.bridge.patches import importing

with importing("adk", "The ADK adapter"):
    from sayso.adapters.adk.events import resumption, waiting_for
    from sayso.adapters.adk.plugin import Approvals

__all__ = ["Approvals", "resumption", "waiting_for"]
