"""Write a procedure once, and run it from sync or async code.

A flow is a generator of ordinary blocking code. It yields only for what differs between the two
worlds: a long wait, an awaitable, or the start of a user's blocking function.
"""

import contextlib
import contextvars
import inspect
import os
import threading
import time
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, TypeVar

from sayso.agent.handover import Abandoned, Handover, current
from sayso.core.errors import StoreUnavailable

if TYPE_CHECKING:
    import asyncio

T = TypeVar("T")
_LONGEST_SLEEP = 3600.0
_TAKE_BACK_PATIENCE = 1.0
"""How long a cancellation waits for the store to hear of it."""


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
        # An `Event` can stay locked if a signal handler raises, and would block whoever rings.
        rings: SimpleQueue[None] = SimpleQueue()
        self.wake = partial(rings.put, None)
        if not self.rung:
            with contextlib.suppress(Empty):
                rings.get(timeout=self.timeout)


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
    handover = Handover()
    outer = current.get(handover)
    try:
        try:
            current.set(handover)
            return _run_here(flow, loop)
        finally:
            current.set(outer)
    except BaseException as error:
        if error is not handover.answer:
            handover.abandon()
            try:
                current.set(handover)
                _wind_down(flow, handover, at_once=not isinstance(error, StoreUnavailable))
            finally:
                current.set(outer)
        raise


def _run_here(flow: Flow[T], loop: "asyncio.AbstractEventLoop | None") -> T:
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

    context, handover = contextvars.copy_context(), Handover()
    context.run(caller_loop.set, asyncio.get_running_loop())
    context.run(current.set, handover)
    value: Any = None
    error: BaseException | None = None
    cancellation: BaseException | None = None
    step: Future[tuple[bool, Any]] | None = None
    slow = False
    try:
        while True:
            step = _pools(os.getpid())[slow].submit(context.run, _step, flow, value, error)
            if cancellation:
                raise cancellation
            done, effect = await _result_of(step)
            if done:
                return effect  # type: ignore[no-any-return]
            # Thousands may sleep, and a finished step with its locks takes 2 kB.
            value = error = task = step = None
            slow = effect is None
            try:
                if isinstance(effect, Bell):
                    await _AsyncSleep(effect, asyncio.get_running_loop()).future
                elif effect is not None:
                    # The task starts in the flow's context, because the current run is set there.
                    task = context.run(asyncio.ensure_future, effect)
                    value = await task
            except GeneratorExit:
                raise
            except BaseException as raised:
                if task and task.done() and not task.cancelled() and task.exception() is None:
                    # The cancellation came too late to stop the tool, whose result must be stored.
                    value, cancellation = task.result(), raised
                else:
                    error = raised
    except GeneratorExit:
        raise
    except BaseException as raised:
        if raised is not handover.answer:
            await _leave(context, flow, step, handover, raised)
        raise


async def _leave(
    context: contextvars.Context,
    flow: Flow[Any],
    step: Future[tuple[bool, Any]] | None,
    handover: Handover,
    cause: BaseException,
) -> None:
    """Wait for the store to know, so that a retry from any process finds the call."""
    import asyncio

    def after_step() -> None:
        with contextlib.suppress(BaseException):
            if step and inspect.iscoroutine(effect := step.result()[1]):
                effect.close()
        context.run(_wind_down, flow, handover, at_once=True)

    pool, has_news = _pools(os.getpid())[1], handover.abandon()
    if inspect.getgeneratorstate(flow) != inspect.GEN_CLOSED:
        # The step goes on in its thread, perhaps in a tool that takes long.
        pool.submit(after_step)
    if has_news:
        at_once = not isinstance(cause, StoreUnavailable)
        taken_back = _result_of(pool.submit(handover.take_back, at_once=at_once))
        give_up = time.monotonic() + _TAKE_BACK_PATIENCE
        while not taken_back.done() and (left := give_up - time.monotonic()) > 0:
            try:
                await asyncio.wait([taken_back], timeout=left)
            except asyncio.CancelledError as again:
                cause = again
        raise cause


caller_loop: contextvars.ContextVar["asyncio.AbstractEventLoop | None"] = contextvars.ContextVar(
    "sayso_caller_loop", default=None
)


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


def _wind_down(flow: Flow[Any], handover: Handover, *, at_once: bool) -> None:
    """Raise `Abandoned` in the flow until it has cleaned up, and then undo what is left."""
    with contextlib.suppress(Abandoned, Exception):
        while not (step := _step(flow, None, Abandoned()))[0]:
            if inspect.iscoroutine(step[1]):
                step[1].close()
    handover.tool_is_running = False
    if handover.abandon():
        handover.take_back(at_once=at_once)
