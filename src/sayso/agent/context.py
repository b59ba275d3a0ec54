"""What a tool and a signal are told about their call."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sayso.agent.signature import BaseContext
from sayso.core.action import Arguments

if TYPE_CHECKING:
    from sayso.agent.run import Run


@dataclass(frozen=True, slots=True)
class ToolContext(BaseContext):
    """Annotate a parameter with this. The model never sees it."""

    action_id: str | None
    """Pass it on as an idempotency key. It is None until the call is stored."""
    run: "Run"
    deps: Any
    """What the application gave as `Gate(deps=...)`."""


@dataclass(frozen=True, slots=True)
class ProposedCall:
    """What a signal of your own is given."""

    tool: str
    arguments: Arguments
    """The validated arguments, with secrets in the clear."""
    reasoning: str | None
    context: Sequence[Any]
    """The conversation, as the caller passed it."""
    run: "Run"
