"""One call as a framework's hook sees it, and the run that it belongs to."""

import contextlib
import inspect
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from sayso.adapters.bridge.framework_tools import FrameworkTool
from sayso.agent.base import entered_runs
from sayso.agent.gate import Gate
from sayso.agent.gated_function import approved_calls
from sayso.agent.run import Run, ToolContext
from sayso.agent.tool import Tool
from sayso.agent.transcript import turn_key
from sayso.core import arguments
from sayso.core.action import Arguments
from sayso.core.conversation import ChatMessage, ToolCall
from sayso.core.ids import NAME_LIMIT, key_of
from sayso.core.results import storable
from sayso.core.secrets import NO_SECRETS

if TYPE_CHECKING:
    from sayso.adapters.bridge.answers import Bridge

Adapter = TypeVar("Adapter")
Execute = Callable[[Arguments], Any]
"""The framework's way to run a tool with the approved arguments, sync or async."""


def tool_call(id: str | None, name: str | None, given: Any) -> ToolCall:
    """A call in a form that stays the same when a framework stores and loads its history."""
    with contextlib.suppress(arguments.BadArguments):
        given = arguments.parse({} if given is None else given)
    return ToolCall(id or "", name or "", arguments.canonical(storable(given, NO_SECRETS)).decode())


@dataclass(eq=False)
class FrameworkCall:
    run: Run
    entry: FrameworkTool
    id: str
    arguments: Any
    """The mapping or JSON text that the model gave, with its reasoning still in it."""
    conversation: Sequence[ChatMessage] = ()
    """Anything after the message that made this call is dropped."""
    can_suspend: bool = True
    bypassing: Collection[str] = ()
    """The names of the framework's own tools, such as hand-offs, which never come to the gate."""
    returned: list[Any] = field(default_factory=list, init=False)
    """What the framework's tool returned, once it has run here."""

    def __post_init__(self) -> None:
        messages = list(self.conversation)
        while messages and not any(call.id == self.id for call in messages[-1].calls):
            messages.pop()
        self.conversation = messages

    @cached_property
    def turn(self) -> str:
        if not self.conversation:
            return ""
        return turn_key(self.conversation[-1].calls, self.conversation[:-1])

    @property
    def earlier(self) -> list[ToolCall]:
        """The calls of its turn that come before it."""
        calls = self.conversation[-1].calls if self.conversation else ()
        before = calls[: [call.id for call in calls].index(self.id)] if calls else ()
        return [call for call in before if call.name not in self.bypassing]

    def bound(
        self,
        bridge: "Bridge",
        execute: Execute,
        stored: Callable[[Any], Any],
        starting: Callable[[], None],
    ) -> Tool:
        """Its tool, run through the framework. `stored` makes the action's result of the value."""

        def keep(value: Any) -> Any:
            self.returned.append(value)
            return stored(value)

        def run(_sayso_context: ToolContext, /, **values: Any) -> Any:
            starting()
            with self._running(bridge, values, _sayso_context) as approved:
                return keep(execute(approved))

        async def arun(_sayso_context: ToolContext, /, **values: Any) -> Any:
            starting()
            with self._running(bridge, values, _sayso_context) as approved:
                return keep(await execute(approved))

        return self.entry.tool.bound_to(arun if inspect.iscoroutinefunction(execute) else run)

    @contextlib.contextmanager
    def _running(
        self, bridge: "Bridge", values: dict[str, Any], context: ToolContext
    ) -> Iterator[Arguments]:
        tool = self.entry.tool
        # The framework will call a decorated function, which must not ask a second time.
        once: dict[Tool, Callable[[], Any]] = {}
        if tool.signature:
            once[tool] = partial(tool.signature.call, values, context)
        inside = _running_tool.set(
            _RunningTool(bridge, self.run, tool.name, len(entered_runs.get()))
        )
        approval = approved_calls.set(once)
        try:
            yield arguments.parse(values) if tool.signature else values
        finally:
            approved_calls.reset(approval)
            _running_tool.reset(inside)


class _RunningTool(NamedTuple):
    bridge: "Bridge"
    run: Run
    tool: str
    depth: int


_running_tool: ContextVar[_RunningTool | None] = ContextVar("sayso_inside_tool", default=None)


def in_a_tool() -> bool:
    """Whether this is a sub-agent, which a gated tool is running."""
    return _running_tool.get() is not None


def inherited(make: Callable[[Gate], Adapter]) -> Adapter:
    """An adapter for a sub-agent that has none, with the rules of the tool that runs it."""
    inside = _running_tool.get()
    assert inside
    adapter, bridge = make(inside.bridge.gate), copy(inside.bridge)
    # The tool was not written to pass a suspension on, so the sub-agent waits in process.
    bridge.suspends = False
    vars(adapter)["_bridge"] = bridge
    return adapter


def entered_run(gate: Gate) -> Run | None:
    """The run of `with gate.run(id):`, or inside a gated tool, a child of the tool's run."""
    entered, inside = entered_runs.get(), _running_tool.get()
    if inside and inside.depth == len(entered):
        # Each tool has one child run, so that delegating again does not reset the rejections.
        parent, id = inside.run, f"{inside.run.id}/{inside.tool}"
        return gate.run(
            id if len(id) <= NAME_LIMIT else key_of(id),
            parent=parent,
            metadata=parent.info.metadata,
            on_hold=parent.on_hold,
        )
    return gate.run_of(entered[-1].info, entered[-1].on_hold) if entered else None
