"""The gate holds an agent's tools and its connection to the service. It cannot decide a call."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, overload

from sayso.agent import waiting
from sayso.agent.base import BaseGate, OnHold, entered_runs
from sayso.agent.console_notices import ConsoleNotices
from sayso.agent.flows import Flow, adrive, drive
from sayso.agent.gated_function import gated
from sayso.agent.leases import Leases
from sayso.agent.run import ProposedCall, Run
from sayso.agent.store_watch import FOREVER
from sayso.agent.tool import Tool, ToolOptions, one_or_more
from sayso.agent.worker import Worker
from sayso.connect import Url, connect, is_server, resolve
from sayso.core import arguments
from sayso.core.action import RunInfo
from sayso.core.durations import Duration, seconds
from sayso.core.errors import StoreUnavailable, UsageError
from sayso.core.ids import checked_name, checked_tenant, new_token
from sayso.core.outcome import Outcome
from sayso.core.principal import Principal, Role
from sayso.core.tools import Runner, ToolSpec
from sayso.requests.actions import GetAction
from sayso.requests.calls import DEFAULT_LEASE, CheckKey, ListHidden
from sayso.requests.protocol import Clock, Service
from sayso.service.learning.agent_signals import SIGNAL_LIMIT, is_signal_name

if TYPE_CHECKING:
    import asyncio

Function = TypeVar("Function", bound=Callable[..., Any])
Handler = TypeVar("Handler", bound=Callable[[Run, Any, list[Outcome]], Any])
Signal = TypeVar("Signal", bound=Callable[[ProposedCall], Any])
Builder = TypeVar("Builder", bound=Callable[[Run], Any])
ToolNames = str | Iterable[str] | None
_HIDDEN_KEPT = 10.0
_unconnected: ContextVar[bool] = ContextVar("sayso_unconnected", default=False)


@contextlib.contextmanager
def unconnected() -> Iterator[None]:
    """Gates made inside touch no store until used, so a command can import one and redirect it."""
    token = _unconnected.set(True)
    try:
        yield
    finally:
        _unconnected.reset(token)


class Gate(BaseGate):
    def __init__(
        self,
        name: str,
        version: str | None = None,
        *,
        url: Url | None = None,
        token: str | None = None,
        policy: str | PathLike[str] | None = None,
        deps: Any = None,
        lease: Duration = DEFAULT_LEASE,
        clock: Clock | None = None,
    ) -> None:
        self.name = checked_name("agent name", name)
        self.version = None if version is None else checked_name("version", str(version))
        self.deps, self.deps_builder = deps, None
        self.tools, self.signals, self.resume_handler = {}, {}, None
        self.leases = Leases(lambda: self.service, min(seconds(lease), 86400))
        self.policy_file = policy
        self.policy_text: str | None = None
        if policy is not None:
            from sayso.policy.loader import parse, read_text

            self.policy_text = read_text(policy)
            parse(self.policy_text, str(policy))
        self._lock = threading.RLock()
        self._worker: Worker | None = None
        self.redirect(url, token=token, clock=clock)
        if not _unconnected.get():
            # An application may start before its database does. The first call will say so.
            with contextlib.suppress(StoreUnavailable):
                self._connect()

    def redirect(
        self, url: Url | None, *, token: str | None = None, clock: Clock | None = None
    ) -> None:
        """Use another store from now on, such as a test's."""
        self.close()
        self.url, self.token, self.clock = resolve(url), token, clock
        self.notices = ConsoleNotices(self, lambda: self.service)
        self._service: Service | None = None
        self._transcripts, self.unheard = {}, {}
        self._hidden: dict[str, bool | None] = {}
        self._hidden_until: dict[str, float] = {}

    @property
    def service(self) -> Service:
        return self._service or self._connect()

    def _connect(self) -> Service:
        with self._lock:
            if self._service is None:
                agent = Principal(self.name, Role.AGENT, direct=True)
                service = connect(self.url, agent, token=self.token, create=True, clock=self.clock)
                if self.policy_text is not None:
                    from sayso.requests.policies import AdoptPolicy

                    service.ask(AdoptPolicy(self.policy_text, str(self.policy_file)))
                if any(tool.spec.secret for tool in self.tools.values()):
                    service.ask(CheckKey())
                self._service = service
            return self._service

    def require_key(self) -> None:
        """Fail as a secret is declared, and not at its first call, if it cannot be encrypted."""
        if self._service:
            with contextlib.suppress(StoreUnavailable):
                self._service.ask(CheckKey())

    @overload
    def tool(self, function: Function, /, **options: Unpack[ToolOptions]) -> Function: ...

    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[Function], Function]: ...

    def tool(self, function: Any = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Register a function as a tool, and gate it. With no options it needs approval."""

        def register(function: Callable[..., Any]) -> Callable[..., Any]:
            if not callable(function):
                raise UsageError("A tool's options are keywords: @gate.tool(tier='approve').")
            inner = Tool.of(function)
            own = inner.signature.function if inner and inner.signature else function
            tool = Tool(own, Runner.WORKER, True, **options)
            if tool.spec.secret:
                self.require_key()
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise UsageError(
                    f"{self.name} has a tool '{tool.name}' already. Pass another `name`."
                )
            return gated(self, tool)

        return register if function is None else register(function)

    @overload
    def signal(
        self, signal: Signal, /, *, name: str | None = None, tools: ToolNames = None
    ) -> Signal: ...

    @overload
    def signal(
        self, /, *, name: str | None = None, tools: ToolNames = None
    ) -> Callable[[Signal], Signal]: ...

    def signal(
        self, signal: Any = None, /, *, name: str | None = None, tools: ToolNames = None
    ) -> Any:
        """Register `signal(call)`, for `tools` (globs) or else for all that are not read-only.

        It returns its confidence in the call, from 0 to 1 or as a bool; or text, to object; or
        None, for no opinion.
        """
        if signal is None:
            return partial(self.signal, name=name, tools=tools)
        if not callable(signal):
            raise UsageError("A signal's options are keywords: @gate.signal(tools='refund').")
        name = name or str(getattr(signal, "__name__", ""))
        if not is_signal_name(name) or name in self.signals:
            raise UsageError(
                f"A signal cannot be called {name!r:.70}. Pass a `name` that is an identifier, "
                "and that no other signal has, built-in ones included."
            )
        if len(self.signals) == SIGNAL_LIMIT:
            raise UsageError(f"A gate can have up to {SIGNAL_LIMIT} signals of its own.")
        self.signals[name] = signal, None if tools is None else one_or_more(tools)
        return signal

    def on_resume(self, handler: Handler) -> Handler:
        """Register `handler(run, checkpoint, outcomes)`, which workers call to wake a run."""
        self.resume_handler = handler
        return handler

    def rebuild_deps(self, function: Builder) -> Builder:
        """Register `function(run)`, which gives the `deps` of a run that has none."""
        if not callable(function):
            raise UsageError(f"`rebuild_deps` takes a function of the run, not {function!r:.60}.")
        self.deps_builder = function
        return function

    def run(
        self,
        id: str | None = None,
        *,
        tenant: str | None = None,
        on_behalf_of: str | None = None,
        link: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        parent: Run | str | None = None,
        on_hold: OnHold | None = None,
        deps: Any = None,
    ) -> Run:
        """The run with this id, such as a ticket's. `on_hold` is given each holding message."""
        id = f"run-{new_token()}" if id is None else checked_name("run id", id)
        parents: tuple[str, ...] = ()
        tenant = checked_tenant(tenant) if parent is None else _shared_tenant(parent, tenant)
        if isinstance(parent, Run):
            parents = parent.info.lineage
            deps = parent.own_deps if deps is None and parent.gate is self else deps
            on_behalf_of, link = on_behalf_of or parent.info.on_behalf_of, link or parent.info.link
        elif parent is not None:
            parents = (
                *self.transcript(checked_name("parent's id", parent), tenant).parents,
                parent,
            )
        if parents:
            self.transcript(id, tenant).parents = parents
        if on_behalf_of is not None:
            checked_name("`on_behalf_of`", on_behalf_of)
        if link is not None and not (isinstance(link, str) and link.isprintable()):
            raise UsageError(f"A run's `link` must be a URL, not {link!r:.60}.")
        try:
            plain = arguments.parse(metadata) if metadata else {}
        except arguments.BadArguments as error:
            raise UsageError(f"A run's `metadata` is stored like arguments, and {error}.") from None
        if deps is None:
            deps = self._entered_deps(RunInfo(id, on_behalf_of, tenant=tenant))
        info = RunInfo(id, on_behalf_of, link, plain, parents, tenant, has_deps=deps is not None)
        run = Run(self, info, on_hold)
        run.own_deps = deps
        return run

    def _entered_deps(self, info: RunInfo) -> Any:
        for run in reversed(entered_runs.get()):
            if run.gate is self and run.info.serves(info):
                return run.own_deps
        return None

    def hidden(self, tools: Iterable[ToolSpec] | None = None) -> set[str]:
        """The names of the tools that a model should not be offered. By default, of the gate's own.

        While the store is away, its last answer stands. No call runs then anyway.
        """
        specs = [tool.spec for tool in self.tools.values()] if tools is None else list(tools)
        names = tuple(spec.name for spec in specs)
        if names and not (is_server(self.url) and self.remembers_hidden(names)):
            with contextlib.suppress(StoreUnavailable):
                self._hidden |= dict.fromkeys(names) | self.service.ask(ListHidden(names))
            self._hidden_until |= dict.fromkeys(names, time.monotonic() + _HIDDEN_KEPT)
        return {spec.name for spec in specs if self.was_hidden(spec)}

    def remembers_hidden(self, names: Iterable[str]) -> bool:
        """Whether the store was asked about these tools so recently that its answer will do."""
        now = time.monotonic()
        return all(now < self._hidden_until.get(name, 0) for name in names)

    def was_hidden(self, spec: ToolSpec) -> bool:
        """By the store's last answer."""
        said = self._hidden.get(spec.name)
        return bool(spec.hidden if said is None else said)

    def get(self, id: str) -> Outcome:
        """An action as it stands. This neither waits nor runs anything."""
        action = self.service.ask(GetAction(id))
        return waiting.outcome_of(action, self.tool_for(action))

    def resume(self, id: str, wait: float | None = None, *, tool: Tool | None = None) -> Outcome:
        """From any process: wait for the decision, and run the call if it was approved."""
        return drive(self._resume(id, wait, tool))

    async def aresume(
        self, id: str, wait: float | None = None, *, tool: Tool | None = None
    ) -> Outcome:
        return await adrive(self._resume(id, wait, tool))

    def _resume(self, id: str, wait: float | None, tool: Tool | None) -> Flow[Outcome]:
        ends = waiting.until(wait)
        # A claim checks the stored action itself, so one that was last seen approved needs no read.
        action = self.service.recall(id)
        runner = tool or (action and self.tool_for(action))
        if not (action and action.claimable and runner and runner.call):
            action = self.service.ask(GetAction(id))
        flow = waiting.follow(
            self.run_of(action.run),
            action,
            tool or self.tool_for(action),
            FOREVER if ends is None else ends,
        )
        del action  # Thousands may wait, and each would keep its arguments in memory.
        return (yield from flow)

    def worker(self, *, concurrency: int = 8) -> Worker:
        """For calls whose caller has gone: `.start()` it, `.run()` it, or `.drain()` once."""
        return Worker(self, concurrency=concurrency)

    def start_worker(self, loop: "asyncio.AbstractEventLoop | None" = None) -> Worker:
        """The gate's own background worker, started if it is not running."""
        with self._lock:
            if self._worker is None or not self._worker.running:
                self._worker = Worker(self, loop=loop).start()
            self._worker.loop = loop or self._worker.loop
            return self._worker

    def close(self) -> None:
        """Stop the gate's own worker, once its tools have finished."""
        if self._worker:
            self._worker.stop()

    def run_of(self, info: RunInfo, on_hold: OnHold | None = None) -> Run:
        run = Run(self, info, on_hold)
        run.own_deps = self._entered_deps(info)
        return run


def _shared_tenant(parent: Run | str, given: str | None) -> str | None:
    """A sub-run has its parent's tenant. An id alone says whose it is only inside that run."""
    around = (run for run in reversed(entered_runs.get()) if run.id == parent)
    known = parent if isinstance(parent, Run) else next(around, None)
    if known is None:
        return checked_tenant(given)
    if given not in (None, known.tenant):
        raise UsageError(f"A sub-run has its parent's tenant, {known.tenant!r}, not {given!r:.60}.")
    return known.tenant
