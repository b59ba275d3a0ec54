"""Write a procedure once, and run it from sync or async code.

A flow is a generator of ordinary blocking code. It yields only for what differs between the two
worlds: a long wait, an awaitable, or the start of a user's blocking function.
"""

import contextlib
import contextvars
import inspect
import os
import threading
from collections.abc import Awaitable, Callable, Generator, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
_LONGEST_SLEEP = 3600.0


class Bell:
    """A flow yields it to sleep until another thread calls it, or until its time is up.

    Reset `rung` before reading what you wait for, so that a change during the read is not lost.
    """

    __slots__ = ("rung", "timeout", "wake")

    def __init__(self) -> None:
        self.rung = False
        self.timeout = _LONGEST_SLEEP
        self.wake: Callable[[], object] | None = None

    def __call__(self, action_id: str | None = None) -> None:
        self.rung = True
        if wake := self.wake:
            wake()

    def within(self, *limits: float | None) -> "Bell":
        self.timeout = max(min([_LONGEST_SLEEP, *(s for s in limits if s is not None)]), 0.001)
        return self

    def sleep(self) -> None:
        event = threading.Event()
        self.wake = event.set
        if not self.rung:
            event.wait(self.timeout)


class Abandoned(BaseException):
    """The async caller was cancelled. Raised at a yield, before any user function has started."""


Effect = Bell | Awaitable[Any] | None
"""A flow yields None before code that may block for long, to get a thread that may do so."""
Flow = Generator[Effect, Any, T]


def invoke(function: Callable[[], Any]) -> Flow[Any]:
    """Call a user's function, sync or async."""
    yield None
    value = function()
    return (yield value) if inspect.isawaitable(value) else value


def _step(flow: Flow[T], value: Any, error: BaseException | None) -> tuple[bool, Any]:
    try:
        return False, flow.send(value) if error is None else flow.throw(error)
    except StopIteration as stop:
        return True, stop.value


def drive(flow: Flow[T], loop: "asyncio.AbstractEventLoop | None" = None) -> T:
    """Run a flow in this thread. Awaitables go to `loop` while that runs in another thread."""
    value: Any = None
    error: BaseException | None = None
    while True:
        done, effect = _step(flow, value, error)
        if done:
            return effect  # type: ignore[no-any-return]
        value = error = None
        try:
            if isinstance(effect, Bell):
                effect.sleep()
            elif effect is not None:
                value = _await_here(effect, loop)
        except BaseException as raised:
            error = raised


def _await_here(awaitable: Awaitable[T], loop: "asyncio.AbstractEventLoop | None") -> T:
    import asyncio

    async def awaited() -> T:
        return await awaitable

    if loop is not None and loop.is_running():
        future = asyncio.run_coroutine_threadsafe(awaited(), loop)
        finished = threading.Event()
        future.add_done_callback(lambda _: finished.set())
        while not finished.wait(0.5):
            if loop.is_closed() or (not loop.is_running() and _exiting()):
                future.cancel()
        if future.cancelled():
            raise asyncio.CancelledError
        return future.result()
    if asyncio._get_running_loop() is None:
        return asyncio.run(awaited())
    # This thread's loop is blocked by the sync call that we are in.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(contextvars.copy_context().run, asyncio.run, awaited()).result()


def _exiting() -> bool:
    """Whether the interpreter is exiting, in which case a stopped loop will never run again."""
    try:
        _pools(os.getpid())[0].submit(int)
    except RuntimeError:
        return True
    return False


@cache
def _pools(pid: int) -> tuple[ThreadPoolExecutor, ThreadPoolExecutor]:
    """Tools have a pool of their own, so that slow ones cannot keep a decision from being read."""
    return ThreadPoolExecutor(16, "sayso-service"), ThreadPoolExecutor(256, "sayso-tool")


async def adrive(flow: Flow[T]) -> T:
    """Run a flow's steps in threads, and its waits on the event loop, where they hold nothing."""
    import asyncio

    context = contextvars.copy_context()
    context.run(caller_loop.set, asyncio.get_running_loop())
    cancellations: list[BaseException] = []
    context.run(caller_cancelled.set, cancellations)
    value: Any = None
    error: BaseException | None = None
    slow = False
    while True:
        step = _pools(os.getpid())[slow].submit(context.run, _step, flow, value, error)
        try:
            done, effect = await _result_of(step)
        except asyncio.CancelledError as cancellation:
            cancellations.append(cancellation)
            # The step goes on in its thread, and may have made a claim that has to be ended.
            _pools(os.getpid())[1].submit(_abandon, context, flow, step)
            raise
        if done:
            return effect  # type: ignore[no-any-return]
        value = error = None
        slow = effect is None
        del step
        try:
            if isinstance(effect, Bell):
                await _AsyncSleep(effect, asyncio.get_running_loop()).future
            elif effect is not None:
                # The task starts in the flow's context, because the current run is set there.
                value = await context.run(asyncio.ensure_future, effect)
        except GeneratorExit:
            raise
        except BaseException as raised:
            error = raised


caller_loop: contextvars.ContextVar["asyncio.AbstractEventLoop | None"] = contextvars.ContextVar(
    "sayso_caller_loop", default=None
)
caller_cancelled: contextvars.ContextVar[Sized] = contextvars.ContextVar(
    "sayso_caller_cancelled", default=()
)
"""It gets an item when the async caller is cancelled, which a blocking tool cannot notice."""


def _result_of(step: Future[T]) -> "asyncio.Future[T]":
    """Like `wrap_future`, but cancelling it leaves the step alone."""
    import asyncio

    loop = asyncio.get_running_loop()
    future: asyncio.Future[T] = loop.create_future()

    def copy() -> None:
        if not future.done():
            error = step.exception()
            future.set_result(step.result()) if error is None else future.set_exception(error)

    step.add_done_callback(lambda _: _call_soon(loop, copy))
    return future


def _call_soon(loop: "asyncio.AbstractEventLoop", callback: Callable[[], object]) -> None:
    with contextlib.suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
        loop.call_soon_threadsafe(callback)


class _AsyncSleep:
    __slots__ = ("future", "timer")

    def __init__(self, bell: Bell, loop: "asyncio.AbstractEventLoop") -> None:
        self.future: asyncio.Future[None] = loop.create_future()
        self.timer = loop.call_later(bell.timeout, self)
        bell.wake = self
        if bell.rung:
            self._end()

    def __call__(self) -> None:
        _call_soon(self.future.get_loop(), self._end)

    def _end(self) -> None:
        self.timer.cancel()
        if not self.future.done():
            self.future.set_result(None)


def _abandon(context: contextvars.Context, flow: Flow[Any], step: Future[tuple[bool, Any]]) -> None:
    """Let the step finish, then raise `Abandoned` in the flow until it has cleaned up."""
    with contextlib.suppress(BaseException):
        done, effect = step.result()
        while not done:
            if inspect.iscoroutine(effect):
                effect.close()
            done, effect = context.run(_step, flow, None, Abandoned())
