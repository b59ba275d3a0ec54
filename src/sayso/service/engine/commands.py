"""Run commands for one caller on one store."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from random import random
from typing import Any, Self, TypeVar, TypeVarTuple

from sayso.core.action import Arguments
from sayso.core.errors import SaysoError, StoreUnavailable
from sayso.core.principal import Principal
from sayso.core.watchers import Listener
from sayso.policy.model import PolicyVersion
from sayso.requests.protocol import Clock, Reply, Request
from sayso.service.engine.context import CommandContext
from sayso.store.base import Store

T = TypeVar("T")
Ts = TypeVarTuple("Ts")
_CONTENTION_TIMEOUT = 30.0


class _ThisThread(threading.local):
    in_command = False


_thread = _ThisThread()


class Engine(ABC):
    """What a handler is given. `LocalService` adds the methods that need the features."""

    def __init__(self, store: Store, caller: Principal, *, clock: Clock | None = None) -> None:
        self.store = store
        self.caller = caller
        self.clock = clock
        self.now = clock or store.now
        self.url = store.url
        self.policy_file: PolicyVersion | None = None
        """The file that the calling agent's process was given."""
        self.lent: Arguments | None = None
        """The input of a host's call, whose credentials a store with no key does not keep."""

    @abstractmethod
    def ask(self, request: Request[Reply]) -> Reply: ...

    @abstractmethod
    def start_background(self) -> None: ...

    @abstractmethod
    def wake_judge(self, ids: tuple[str, ...]) -> None: ...

    def acting_as(self, caller: Principal) -> Self:
        return type(self)(self.store, caller, clock=self.clock)

    def lending(self, arguments: Arguments) -> Self:
        lender = self.acting_as(self.caller)
        lender.policy_file, lender.lent = self.policy_file, arguments
        return lender

    def commit(
        self, command: Callable[[CommandContext, *Ts], T], *arguments: *Ts, guess: bool = False
    ) -> T:
        """Run a command until it commits. With `guess`, its first try may use cached rows."""
        if _thread.in_command:
            raise RuntimeError("A command cannot commit inside another, which may yet run again.")
        store, losses, give_up = self.store, 0, 0.0
        while True:
            try:
                if losses > 1:
                    # Threads that fight over one row take turns, or most work would be wasted.
                    store.contended.acquire(timeout=1)
                _thread.in_command = True
                ctx = CommandContext(
                    store, self.caller, self.now(), self.policy_file, guess, self.lent
                )
                try:
                    reply = command(ctx, *arguments)
                except SaysoError as error:
                    # A refusal stands unless it may rest on a wrong guess.
                    if isinstance(error, StoreUnavailable) or ctx.guesses_hold():
                        raise
                else:
                    if ctx.commit():
                        break
            finally:
                _thread.in_command = False
                if losses > 1:
                    try:  # noqa: SIM105 (a signal handler could raise inside `suppress`)
                        store.contended.release()
                    except RuntimeError:
                        pass  # The turn never came.
            give_up = give_up or time.monotonic() + _CONTENTION_TIMEOUT
            if time.monotonic() > give_up:
                raise StoreUnavailable("Too many writers are changing the same record. Try again.")
            if losses > 1:
                time.sleep(random() * min(losses - 1, 20) / 1000)
            losses, guess = losses + 1, False
        if ctx.posted and self.caller.direct:
            self.start_background()
        if ctx.to_judge:
            self.wake_judge(ctx.to_judge)
        return reply

    def scratch(self) -> CommandContext:
        """A context for reading. It is never committed, so nothing written to it is kept."""
        return CommandContext(self.store, self.caller, self.now(), self.policy_file, lent=self.lent)

    def watch(self, action_id: str | None, listener: Listener) -> None:
        self.store.watch(action_id, listener)

    def unwatch(self, action_id: str | None, listener: Listener) -> None:
        self.store.watchers.remove(action_id, listener)


Handler = Callable[[Engine, Any], Any]
Handlers = dict[type[Request[Any]], Handler]


def command(handle: Callable[[CommandContext, Any], Any], *, guess: bool = False) -> Handler:
    """A handler that is one transaction. It runs again if it loses a race."""
    return lambda engine, request: engine.commit(handle, request, guess=guess)
