"""One `Runner.run`. No context of the SDK has its session, or what its model last said."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

from sayso.adapters.bridge import Bridge
from sayso.adapters.bridge.calls import entered_run
from sayso.agent.run import Run
from sayso.core.conversation import ChatMessage
from sayso.core.errors import UsageError
from sayso.core.ids import new_token


@dataclass
class SdkRun:
    bridge: Bridge | None = None
    """The rules for the agents that have none of their own."""
    in_a_tool: bool = False
    session: Any = None
    conversation_id: str | None = None
    name: str = field(default_factory=lambda: f"run-{new_token()}")
    read: list[Any] = field(default_factory=list)
    conversation: list[ChatMessage] = field(default_factory=list)
    hidden: list[Any] = field(default_factory=list)
    """The tools of this turn that the model is not offered."""
    stop_message: str | None = None
    """What the run has to end with, after the rejection limit."""
    is_resumed: bool = False
    is_kept_remotely: bool = False
    """The provider has the history, and would refuse the result of a call that it did not make."""
    late: list[Any] = field(default_factory=list)
    """The calls that this turn makes in the model's place."""
    repeated: set[str] = field(default_factory=set)
    noted: dict[str, tuple[Any, Any]] = field(default_factory=dict)
    """By call id: an output with the gate's note in it, and the tool's own."""
    suspended: dict[tuple[str, str], str] = field(default_factory=dict)
    """The action that each call, by its id and arguments, waits for. An interruption cannot say."""

    def gate_run(self, bridge: Bridge) -> Run:
        if entered := entered_run(bridge.gate):
            return entered
        # A session that the provider keeps has its id only once the run has begun.
        id = self.conversation_id or (None if self.session is None else self.session.session_id)
        if bridge.suspends and not id:
            raise UsageError(
                "`suspend=True` needs a run id that outlives the process: give the Runner a "
                "`session` or a `conversation_id`, or call it inside `with gate.run(id):`."
            )
        return bridge.run(id or self.name)

    def own_output(self, call_id: str, output: Any) -> Any:
        """Without the gate's note, unless a guardrail has put something else in its place."""
        noted, own = self.noted.get(call_id, (output, output))
        return own if output is noted else output


current_run: ContextVar[SdkRun | None] = ContextVar("sayso_sdk_run", default=None)
runs_by_context: WeakKeyDictionary[object, SdkRun] = WeakKeyDictionary()
