"""What a running tool can know about its call."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sayso.agent.run import Run


@dataclass(frozen=True, slots=True)
class ToolContext:
    """Annotate a parameter with this. The model never sees it."""

    action_id: str | None
    """Pass it on as an idempotency key. None until the call is stored."""
    run: "Run"
    deps: Any
    """What the application gave as `Gate(deps=...)`."""


entered_runs: ContextVar[tuple["Run", ...]] = ContextVar("sayso_runs", default=())
running_actions: set[str] = set()
"""The ids of the actions whose tools are running in this process."""
cleared: ContextVar[dict[object, Callable[[], Any]]] = ContextVar("sayso_cleared")
"""By tool: the approved call that an adapter is about to make through its framework. Used once."""
