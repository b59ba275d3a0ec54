"""Keep people in control of what AI agents do."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sayso.adapters.loop import AnthropicTools, ChatTools, ResponsesTools, Turn
    from sayso.agent.evidence import CONFIDENCE_PROMPT, Sampler
    from sayso.agent.gate import Gate
    from sayso.agent.prepared_calls import ToolRequest
    from sayso.agent.previews import Staged
    from sayso.agent.run import ProposedCall, Run, ToolContext
    from sayso.core.action import Action
    from sayso.core.confirmation import Confirmation
    from sayso.core.errors import OutcomeUnknown, SaysoError, ToolError, TryAgain
    from sayso.core.outcome import NotExecuted, Outcome
    from sayso.core.risk import Risk, Tier
    from sayso.core.status import Code, Status
    from sayso.review.reviewer import Reviewer

# Loaded on first use, so that a command or a hook pays only for what it needs.
_HOMES = {
    "adapters.loop": ("AnthropicTools", "ChatTools", "ResponsesTools", "Turn"),
    "agent.evidence": ("CONFIDENCE_PROMPT", "Sampler"),
    "agent.gate": ("Gate",),
    "agent.prepared_calls": ("ToolRequest",),
    "agent.run": ("ProposedCall", "Run", "ToolContext"),
    "agent.previews": ("Staged",),
    "core.action": ("Action",),
    "core.confirmation": ("Confirmation",),
    "core.errors": ("OutcomeUnknown", "SaysoError", "ToolError", "TryAgain"),
    "core.outcome": ("NotExecuted", "Outcome"),
    "core.risk": ("Risk", "Tier"),
    "core.status": ("Code", "Status"),
    "review.reviewer": ("Reviewer",),
}
__all__ = [
    "CONFIDENCE_PROMPT",
    "Action",
    "AnthropicTools",
    "ChatTools",
    "Code",
    "Confirmation",
    "Gate",
    "NotExecuted",
    "Outcome",
    "OutcomeUnknown",
    "ProposedCall",
    "ResponsesTools",
    "Reviewer",
    "Risk",
    "Run",
    "Sampler",
    "SaysoError",
    "Staged",
    "Status",
    "Tier",
    "ToolContext",
    "ToolError",
    "ToolRequest",
    "TryAgain",
    "Turn",
]

if not TYPE_CHECKING:  # or a type checker would accept any misspelt name

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"sayso.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'sayso' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
