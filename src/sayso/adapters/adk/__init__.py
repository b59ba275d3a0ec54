"""Google's Agent Development Kit, through a plugin."""

from sayso.core.errors import MissingExtra

try:
    from sayso.adapters.adk.events import resumption, waiting_for
    from sayso.adapters.adk.plugin import Approvals, gate_sub_agents
except ModuleNotFoundError as error:
    raise MissingExtra.named("adk", "The ADK adapter") from error

__all__ = ["Approvals", "resumption", "waiting_for"]

gate_sub_agents()
