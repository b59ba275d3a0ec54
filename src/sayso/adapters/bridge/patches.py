"""Patches to a framework, and the proof that its installed version still goes through them.

No framework passes a hook down to every agent that a tool may run. If an upgrade left a patch
aside, such an agent would run ungated and nothing would say so.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import Context, ContextVar
from functools import wraps
from types import ModuleType
from typing import Any, TypeVar

from sayso.adapters.bridge.answers import Answer
from sayso.adapters.bridge.calls import FrameworkCall, inside_tool
from sayso.adapters.bridge.gating import Bridge
from sayso.agent.flows import Flow
from sayso.agent.gate import Gate
from sayso.agent.tool import Tool, described
from sayso.core.errors import MissingExtra

Function = TypeVar("Function", bound=Callable[..., Any])
SubAgent = Callable[[Callable[[], str]], Awaitable[object]]
"""Runs an agent that has no adapter, and whose scripted model calls the given function."""
_patches_reached: ContextVar[set[str] | None] = ContextVar("sayso_patches_reached", default=None)


def unsupported(extra: str, cause: str) -> MissingExtra:
    return MissingExtra(
        f"sayso cannot gate the installed version of this framework: {cause}. "
        f"Install one that it supports: pip install 'sayso[{extra}]'"
    )


@contextlib.contextmanager
def importing(extra: str, feature: str) -> Iterator[None]:
    """Tell a framework that is missing from one that has moved something private."""
    try:
        yield
    except (ImportError, AttributeError) as error:
        if isinstance(error, ModuleNotFoundError) and "._" not in (error.name or ""):
            raise MissingExtra.named(extra, feature) from error
        raise unsupported(extra, described(error)) from error


class Patches:
    def __init__(self, extra: str, *sub_agents: SubAgent) -> None:
        self._extra, self._sub_agents = extra, sub_agents
        self._methods: list[tuple[type | ModuleType, str]] = []
        self._proven: list[object] = []

    def wrap(self, owner: type | ModuleType, name: str) -> Callable[[Function], Function]:
        """Put the function in the method's place. It gets that method as its first argument."""

        def install(function: Function) -> Function:
            own = getattr(owner, name)

            @wraps(own)
            def method(*args: Any, **kwargs: Any) -> Any:
                if (reached := _patches_reached.get()) is not None:
                    reached.add(name)
                return function(own, *args, **kwargs)

            setattr(owner, name, method)
            self._methods.append((owner, name))
            return function

        return install

    def prove(self, gate: Gate) -> None:
        """Once in a process, and again if other code has replaced a patched method since."""
        methods: list[object] = [vars(owner).get(name) for owner, name in self._methods]
        if methods == self._proven or _patches_reached.get() is not None:
            return
        # A thread and a context of its own keep it apart from the caller's loop, run and trace.
        with ThreadPoolExecutor(1) as thread:
            proof = thread.submit(Context().run, asyncio.run, self._fault(gate))
        if error := proof.exception():
            raise unsupported(self._extra, described(error)) from error
        if fault := proof.result():
            raise unsupported(self._extra, fault)
        self._proven = methods

    async def _fault(self, gate: Gate) -> str | None:
        reached, ran = set[str](), list[bool]()
        _patches_reached.set(reached)

        def sayso_probe() -> str:
            """Must not run."""
            ran.append(True)
            return "ran"

        # It poses as a function under `@gate.tool`, which adapters find through private names.
        vars(sayso_probe)["__sayso_tool__"] = tool = Tool(sayso_probe)
        for run_sub_agent in self._sub_agents:
            bridge = _RefusingBridge(gate)
            parent = FrameworkCall(
                gate.run("sayso-probe"), bridge.tools.refusing("probe", ""), "", {}
            )
            with inside_tool(bridge, parent):
                await run_sub_agent(sayso_probe)
            if ran or not bridge.asked:
                return "a sub-agent's call did not come to the gate"
            if bridge.asked != [tool]:
                return "a tool's function was not found"
        missed = [
            f"{owner.__name__}.{name}" for owner, name in self._methods if name not in reached
        ]
        return f"it does not call {', '.join(missed)}" if missed else None


class _RefusingBridge(Bridge):
    """Answers without the store."""

    def __init__(self, gate: Gate) -> None:
        super().__init__(gate)
        self.asked: list[Tool] = []

    def hidden(self, entries: object) -> set[str]:
        return set()

    def answer(self, call: FrameworkCall, *_: Any, **__: Any) -> Flow[Answer]:
        self.asked.append(call.entry.tool)
        yield from ()
        return Answer("It did not run.")
