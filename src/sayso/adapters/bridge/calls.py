"""One call as a framework's hook sees it, and the run that it belongs to."""

import contextlib
import inspect
import logging
from collections.abc import Callable, Collection, Iterator, Sequence
from contextvars import ContextVar
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, TypeVar, cast

from sayso.adapters.bridge.coercions import FrameworkValidator, Reader
from sayso.adapters.bridge.framework_tools import FrameworkTool
from sayso.adapters.reasoning_fields import SplitArguments
from sayso.agent.base import entered_runs
from sayso.agent.gate import Gate
from sayso.agent.gated_function import approved_calls
from sayso.agent.run import Run, ToolContext
from sayso.agent.tool import Tool, secret_names
from sayso.agent.transcript import turn_key
from sayso.agent.validators import Reading
from sayso.core import arguments
from sayso.core.action import Action, Arguments
from sayso.core.conversation import ChatMessage, ToolCall
from sayso.core.errors import OutcomeUnknown, ToolPaused
from sayso.core.ids import NAME_LIMIT, key_of
from sayso.core.results import TypedResult, as_text, storable
from sayso.core.secret_arguments import with_masked_calls
from sayso.core.secrets import NO_SECRETS
from sayso.core.tools import Runner
from sayso.requests.actions import GetAction

if TYPE_CHECKING:
    from sayso.adapters.bridge.gating import Bridge

log = logging.getLogger("sayso")
Adapter = TypeVar("Adapter")
Execute = Callable[[Arguments], Any]
"""The framework's way to run a tool with the approved arguments, sync or async."""


def tool_call(id: str | None, name: str | None, given: Any) -> ToolCall:
    """A call in a form that stays the same when a framework stores and loads its history."""
    try:
        plain = arguments.parse({} if given is None else given)
    except arguments.BadArguments:
        plain = storable(given, NO_SECRETS)
    return ToolCall(id or "", name or "", arguments.canonical(plain).decode())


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
    read: Reader | None = None
    """Given if the framework takes more than the tool's schema says."""
    context: Any = None
    """The framework's runtime or context, for the tool's checks and previews."""
    resumed: bool = False
    """The framework has come back to it after a suspension."""
    returned: list[Any] = field(default_factory=list, init=False)
    """What the framework's tool gave, once it has run here."""

    def __post_init__(self) -> None:
        self._outer = _running_tool.get()
        if self.entry.tool.spec.runner is Runner.CALLER:
            # A tool that a worker may run has to be given the same here as there.
            self.run.framework = self.context
        self._action_id: str | None = None
        messages = list(self.conversation)
        while messages and not any(call.id == self.id for call in messages[-1].calls):
            messages.pop()
        self.conversation = messages

    @cached_property
    def turn(self) -> str:
        if not self.conversation:
            return ""
        *before, last = self.conversation
        # A short secret could be guessed from the key. It takes in only calls with these ids.
        ruled = {call.name: s for call in last.calls if (s := self.entry.secret_of(call.name))}
        names, ids = {**secret_names(self.run.gate.tools), **ruled}, {c.id for c in last.calls}
        if any(names.values()):
            *before, last = (
                with_masked_calls([said], names)[0][0]
                if any(call.id in ids for call in said.calls)
                else said
                for said in self.conversation
            )
        return turn_key(last.calls, before)

    @property
    def earlier(self) -> list[ToolCall]:
        """The calls of its turn that come before it."""
        calls = self.conversation[-1].calls if self.conversation else ()
        before = calls[: [call.id for call in calls].index(self.id)] if calls else ()
        return [call for call in before if call.name not in self.bypassing]

    @cached_property
    def sent(self) -> SplitArguments:
        return self.entry.fields.split(self.arguments)

    @property
    def tool(self) -> Tool:
        """Its tool, which reads arguments as the framework does."""
        tool = self.entry.tool
        # A function under `@gate.tool` is promised strict types.
        if self.read is None or tool.signature:
            return tool
        return tool.bound_to(None, FrameworkValidator(tool.validator, self.read))

    def is_as_sent(self, approved: Arguments) -> bool:
        """Whether the arguments are still the model's own, with no reviewer's edit."""
        return not arguments.changes(arguments.parse(self.sent.arguments), approved)

    @cached_property
    def _action(self) -> Action | None:
        """Of the running call. Only a read-only call runs before it is stored."""
        return self.run.gate.service.ask(GetAction(self._action_id)) if self._action_id else None

    def is_read_only(self) -> bool:
        """Of the running call. The store says, since an operator's policy overrides the tool."""
        return self._action is None or self._action.read_only

    def _can_resume(self) -> bool:
        if self.entry.resumable or self._action is None:
            return True
        return self._action.read_only or self._action.idempotent

    def outer_tools_can_resume(self) -> bool:
        """Resuming a sub-agent enters each of the tools that are running it again."""
        outer = self._outer
        return outer is None or (outer.call._can_resume() and outer.call.outer_tools_can_resume())

    def fail(self, value: Any, error: Exception) -> NoReturn:
        """The running tool failed, and its framework has put that in its own words."""
        self.returned.append(value)
        raise error

    def pause(self, question: Any, *, entered: bool = True) -> Exception:
        """What to raise when the framework suspends the running tool, to call it from the top."""
        if not entered or self._can_resume():
            return ToolPaused()
        name = self.entry.tool.name
        log.warning(
            "%s suspended its run, and is not entered again. If it has no effect of its own until "
            "then, say so to the adapter: resumable=[%r].",
            name,
            name,
        )
        asked = as_text(storable(question, NO_SECRETS))
        return OutcomeUnknown(
            f"It stopped midway, to ask: {asked} It is not `resumable`, so going on would have "
            "repeated what it had done until then."
        )

    def bound(
        self,
        bridge: "Bridge",
        execute: Execute,
        stored: Callable[[Any], TypedResult],
        starting: Callable[[], None],
    ) -> Tool:
        """Its tool, run through the framework. `stored` makes the action's result of the value."""

        def keep(value: Any) -> Any:
            self.returned.append(value)
            # A read that is only logged is never replayed, so it needs no types.
            return stored(value) if self._action_id else stored(value).value

        def run(reading: Reading, context: ToolContext) -> Any:
            starting()
            with self._running(bridge, reading, context):
                return keep(execute(arguments.copied(reading.sent)))

        async def arun(reading: Reading, context: ToolContext) -> Any:
            starting()
            with self._running(bridge, reading, context):
                return keep(await execute(arguments.copied(reading.sent)))

        return self.tool.bound_to(arun if inspect.iscoroutinefunction(execute) else run)

    @contextlib.contextmanager
    def _running(self, bridge: "Bridge", reading: Reading, context: ToolContext) -> Iterator[None]:
        tool, self._action_id = self.entry.tool, context.action_id
        # The framework will call a decorated function, which must not ask a second time.
        approval = approved_calls.set(
            {tool: partial(tool.call, reading, context)} if tool.call else {}
        )
        try:
            with inside_tool(bridge, self):
                yield
        finally:
            approved_calls.reset(approval)


class RunningTool(NamedTuple):
    bridge: "Bridge"
    call: FrameworkCall
    depth: int


_running_tool: ContextVar[RunningTool | None] = ContextVar("sayso_inside_tool", default=None)


@contextlib.contextmanager
def inside_tool(bridge: "Bridge", call: FrameworkCall) -> Iterator[None]:
    token = _running_tool.set(RunningTool(bridge, call, len(entered_runs.get())))
    try:
        yield
    finally:
        _running_tool.reset(token)


def running_tool() -> RunningTool | None:
    """The gated tool that is running this code, which makes an agent here its sub-agent."""
    return _running_tool.get()


def inherited(make: Callable[[Gate], Adapter]) -> Adapter:
    """An adapter for a sub-agent that has none, with the rules of the tool that runs it."""
    bridge = inherited_bridge()
    adapter = make(bridge.gate)
    vars(adapter)["_bridge"] = bridge
    return adapter


def inherited_bridge() -> "Bridge":
    inside = _running_tool.get()
    assert inside
    bridge = copy(inside.bridge)
    # The tool was not written to pass a suspension on, so the sub-agent waits in process.
    bridge.suspends = False
    return bridge


def run_id(name: object) -> str:
    """A framework's id for a conversation may be longer or odder than a run's."""
    text = str(name)
    return text if len(text) <= NAME_LIMIT and text.isprintable() else key_of(text)


def entered_run(gate: Gate) -> Run | None:
    """The run of `with gate.run(id):`, or inside a gated tool, a child of the tool's run."""
    entered, inside = entered_runs.get(), _running_tool.get()
    if inside and inside.depth == len(entered):
        # Each tool has one child run, so that delegating again does not reset the rejections.
        parent = inside.call.run
        return gate.run(
            run_id(f"{parent.id}/{inside.call.entry.tool.name}"),
            parent=parent,
            metadata=parent.info.metadata,
            on_hold=parent.on_hold,
        )
    if not entered:
        return None
    run = entered[-1].shared_with(gate)
    run.framework = None
    return cast(Run, run)
