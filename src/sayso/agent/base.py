"""The parts of a gate and of a run that a call needs on its way to the service and back.

`Gate` and `Run` add the methods that users call, and those import the rest of this package. The
rest of the package depends on these bases, so that it need not import them in return.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import partial
from typing import Any, Self

from msgspec.structs import replace

from sayso.agent.console_notices import ConsoleNotices
from sayso.agent.flows import Flow, invoke
from sayso.agent.leases import Leases
from sayso.agent.signature import BaseContext
from sayso.agent.store_watch import StoreWatch
from sayso.agent.tool import Tool
from sayso.agent.transcript import Transcript
from sayso.core.action import Action, RunInfo
from sayso.core.clock import ManualClock
from sayso.core.errors import UsageError
from sayso.core.tools import Runner
from sayso.requests.calls import INSIDE_LIMIT, Call
from sayso.requests.protocol import Clock, Service

OnHold = Callable[[str], Any]
"""Is given a queue's holding message, to pass on to the customer."""
_RUNS_REMEMBERED = 512
entered_runs: ContextVar[tuple["BaseRun", ...]] = ContextVar("sayso_runs", default=())
"""The runs of the `with` blocks and running tools around the current code, outermost first."""
running_actions: set[str] = set()
"""The ids of the actions whose tools are running in this process."""


class BaseGate(ABC):
    name: str
    version: str | None
    clock: Clock | None
    tools: dict[str, Tool]
    signals: dict[str, tuple[Callable[..., Any], tuple[str, ...] | None]]
    """The application's signals by name, each with the globs of the tools that it applies to."""
    resume_handler: Callable[..., Any] | None
    deps: Any
    deps_builder: Callable[..., Any] | None
    unheard: dict[str, Action]
    """What running resume handlers were woken for, until an adapter has told the model."""
    leases: Leases
    notices: ConsoleNotices
    _transcripts: dict[tuple[str, str | None], Transcript]
    _lock: threading.RLock

    @property
    @abstractmethod
    def service(self) -> Service: ...

    @abstractmethod
    def run_of(self, info: RunInfo, on_hold: OnHold | None = None) -> "BaseRun": ...

    def tool_for(self, action: Action) -> Tool | None:
        """The tool with which any process of this agent may run a stored action."""
        return self.tools.get(action.tool) if action.runner is Runner.WORKER else None

    def transcript(self, run_id: str, tenant: str | None = None) -> Transcript:
        with self._lock:
            transcripts, key = self._transcripts, (run_id, tenant)
            transcripts[key] = found = transcripts.pop(key, None) or Transcript()
            if len(transcripts) > _RUNS_REMEMBERED:
                del transcripts[next(iter(transcripts))]
            return found

    def watch(self) -> StoreWatch:
        clock = self.clock
        return StoreWatch(self.service, clock.watchers if isinstance(clock, ManualClock) else None)


class BaseRun(ABC):
    __slots__ = ("framework", "gate", "info", "inside", "on_hold", "own_deps")

    def __init__(self, gate: BaseGate, info: RunInfo, on_hold: OnHold | None = None) -> None:
        self.gate = gate
        self.info = info
        self.on_hold = on_hold
        self.inside: tuple[str, ...] = ()
        """In the run that a tool is given: the ids of its action and of those around that."""
        self.own_deps: Any = None
        """Given with the run, or rebuilt for it."""
        self.framework: Any = None
        """The framework's context for the one call that an adapter makes with this object."""

    @property
    def id(self) -> str:
        return self.info.id

    @property
    def tenant(self) -> str | None:
        return self.info.tenant

    @property
    def key(self) -> tuple[str, str | None]:
        """Tells it from the gate's other runs, since two tenants may use the same id."""
        return self.info.id, self.info.tenant

    @property
    def transcript(self) -> Transcript:
        return self.gate.transcript(self.info.id, self.info.tenant)

    def load_deps(self, tool: Tool | None = None, action: Action | None = None) -> Flow[None]:
        """Rebuild them if need be. This comes before the claim, so a failure spends no approval."""
        if self.own_deps is not None or (tool and not tool.takes_context):
            return
        if self.gate.deps_builder:
            self.own_deps = yield from invoke(partial(self.gate.deps_builder, self))
        elif tool and (action.run if action else self.info).has_deps:
            raise UsageError(
                f"{tool.spec.name} belongs to a run with its own `deps`, which this process "
                "lacks. Resume it inside `with gate.run(id, deps=…):`, or register "
                "`@gate.rebuild_deps`."
            )

    def again(self, info: RunInfo) -> "BaseRun":
        """Another object for this run with the same context, or a plain one for another run."""
        if not self.info.serves(info):
            return self.gate.run_of(info)
        run = self.gate.run_of(info, self.on_hold)
        run.own_deps, run.framework = self.own_deps, self.framework
        return run

    def shared_with(self, gate: BaseGate) -> "BaseRun":
        """Another agent takes this run's id and its customer, but not its `deps`."""
        if gate is self.gate:
            return self.again(self.info)
        return gate.run_of(replace(self.info, has_deps=False), self.on_hold)

    @abstractmethod
    def tool_context(self, action_id: str | None) -> BaseContext: ...

    @abstractmethod
    def proposed_call(self, call: Call, context: Sequence[Any]) -> object: ...

    def enclosing_actions(self) -> tuple[str, ...]:
        """The running actions whose tools would be making a call from here, outermost first."""
        ids = self.inside
        for run in reversed(entered_runs.get()):
            ids = run.inside + ids
        # A task that a tool leaves behind keeps the tool's context after its action has ended.
        return (
            ids and tuple(filter(running_actions.__contains__, dict.fromkeys(ids)))[-INSIDE_LIMIT:]
        )

    def __enter__(self) -> Self:
        entered_runs.set((*entered_runs.get(), self))
        return self

    def __exit__(self, *exception: object) -> None:
        entered_runs.set(entered_runs.get()[:-1])
