"""Keep people in control of what AI agents do."""

from sayso.adapters.loop import AnthropicTools, ChatTools, ResponsesTools, Turn
from sayso.agent.context import ToolContext
from sayso.agent.evidence import CONFIDENCE_PROMPT, ProposedCall, Sampler
from sayso.agent.gate import Gate
from sayso.agent.proposing import ToolRequest
from sayso.agent.run import Run
from sayso.agent.staging import Staged
from sayso.core.action import Action
from sayso.core.errors import NotExecuted, OutcomeUnknown, SaysoError, ToolError
from sayso.core.outcome import Outcome
from sayso.core.risk import Risk, Tier
from sayso.core.status import Code, Status
from sayso.review.reviewer import Reviewer

__all__ = [
    "CONFIDENCE_PROMPT",
    "Action",
    "AnthropicTools",
    "ChatTools",
    "Code",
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
    "Turn",
]
