"""Run commands for one caller on one store."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, TypeVar

from sayso.core.principal import Principal
from sayso.core.watchers import Listener
from sayso.policy.model import PolicyVersion
from sayso.requests.protocol import Clock, Reply, Request
from sayso.service.engine.context import CommandContext
from sayso.store.base import Store
from sayso.store.transaction import Transaction, transact

T = TypeVar("T")


class Engine(ABC):
    """What a handler is given. `LocalService` adds the two methods that need the features."""

    def __init__(self, store: Store, caller: Principal, *, clock: Clock | None = None) -> None:
        self.store = store
        self.caller = caller
        self.clock = clock
        self.url = store.url
        self.policy_file: PolicyVersion | None = None
        """The file that the calling agent's process was given."""

    @abstractmethod
    def ask(self, request: Request[Reply]) -> Reply: ...

    @abstractmethod
    def start_background(self) -> None: ...

    def acting_as(self, caller: Principal) -> Self:
        return type(self)(self.store, caller, clock=self.clock)

    def commit(self, command: Callable[[CommandContext], T], *, guess: bool = True) -> T:
        """Run a command in one transaction. With `guess`, its first try may use cached rows."""

        def attempt(transaction: Transaction) -> tuple[T, CommandContext]:
            ctx = CommandContext(transaction, self.caller, self.now(), self.policy_file)
            return command(ctx), ctx

        reply, ctx = transact(self.store, attempt, guess=guess)
        if ctx.posted and self.caller.direct:
            self.start_background()
        return reply

    def scratch(self) -> CommandContext:
        """A context for reading. It is never committed, so nothing written to it is kept."""
        return CommandContext(
            Transaction(self.store, guess=False), self.caller, self.now(), self.policy_file
        )

    def now(self) -> float:
        return self.clock() if self.clock else self.store.now()

    def watch(self, action_id: str | None, listener: Listener) -> None:
        self.store.watch(action_id, listener)

    def unwatch(self, action_id: str | None, listener: Listener) -> None:
        self.store.watchers.remove(action_id, listener)


Handler = Callable[[Engine, Any], Any]
Handlers = dict[type[Request[Any]], Handler]


def command(handle: Callable[[CommandContext, Any], Any], *, guess: bool = True) -> Handler:
    """A handler that is one transaction. It runs again if it loses a race."""
    return lambda engine, request: engine.commit(lambda ctx: handle(ctx, request), guess=guess)
