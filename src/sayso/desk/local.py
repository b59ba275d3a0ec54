"""The desk on a database."""

import contextlib
from collections.abc import Callable
from importlib import import_module
from typing import Any, TypeVar

from sayso.core import tracing
from sayso.core.action import Action
from sayso.core.errors import Forbidden, StoreError
from sayso.core.ids import action_number
from sayso.core.principal import Principal, Role
from sayso.core.watchers import Listener
from sayso.desk.protocol import Clock, Reply, Request
from sayso.desk.requests.decisions import Decision
from sayso.desk.work import Work
from sayso.store.base import Store
from sayso.store.rows import decoded
from sayso.store.unit import Unit, transact

T = TypeVar("T")
Case = TypeVar("Case", bound=Callable[..., Any])
_COMMITS_PER_SEAL = 2000
_cases: dict[type, Callable[["LocalDesk", Any], Any]] = {}


def answers(request: type[Request[Any]]) -> Callable[[Case], Case]:
    """Register `case(desk, request)`, which makes its own commits, if any."""

    def register(case: Case) -> Case:
        _cases[request] = case
        return case

    return register


def commits(request: type[Request[Any]], *, guess: bool = True) -> Callable[[Case], Case]:
    """Register `case(work, request)` as one commit. It runs again if it loses a race."""

    def register(case: Case) -> Case:
        _cases[request] = lambda desk, sent: desk.commit(lambda work: case(work, sent), guess=guess)
        return case

    return register


class LocalDesk:
    def __init__(self, store: Store, caller: Principal, *, clock: Clock | None = None) -> None:
        self.store = store
        self.caller = caller
        self.clock = clock
        self.url = store.url

    def acting_as(self, caller: Principal) -> "LocalDesk":
        return LocalDesk(self.store, caller, clock=self.clock)

    def ask(self, request: Request[Reply]) -> Reply:
        kind, caller = type(request), self.caller
        holds_database = caller.direct and caller.role is Role.REVIEWER
        if caller.role not in kind.roles and not (holds_database and Role.ADMIN in kind.roles):
            raise Forbidden(
                f"{caller.name} has the {caller.role} role, and this needs "
                f"{' or '.join(sorted(kind.roles))}."
            )
        if kind not in _cases:
            import_module(kind.__module__.replace(".requests.", ".cases."))
        if isinstance(request, Decision) and (tracer := tracing.tracer()):
            with tracing.span(tracer, f"sayso.{kind.__name__.lower()}") as span:
                decided: Any = _cases[kind](self, request)
                tracing.describe(span, decided)
                return decided  # type: ignore[no-any-return]
        reply: Reply = _cases[kind](self, request)
        if self.store.commits > _COMMITS_PER_SEAL:
            self._seal()
        return reply

    def _seal(self) -> None:
        """Where no server or worker runs, the log is still sealed now and then."""
        from sayso.desk.sealing import seal

        self.store.commits = 0
        with contextlib.suppress(StoreError):
            seal(self, batches=1)

    def commit(self, command: Callable[[Work], T], *, guess: bool = True) -> T:
        def attempt(unit: Unit) -> tuple[T, Work]:
            work = Work(unit, self.caller, self.now())
            return command(work), work

        reply, work = transact(self.store, attempt, guess=guess)
        if work.posted and self.caller.direct:
            self.start_duties()
        return reply

    def recall(self, action_id: str) -> Action | None:
        number = action_number(action_id)
        doc = self.store.cache.get(number)
        action = decoded(number, doc) if doc else None
        return action if action and action.agent == self.caller.name else None

    def scratch(self) -> Work:
        """For reading. Nothing written to it is kept."""
        return Work(Unit(self.store, guess=False), self.caller, self.now())

    def now(self) -> float:
        return self.clock() if self.clock else self.store.now()

    def watch(self, action_id: str | None, listener: Listener) -> None:
        self.store.watch(action_id, listener)

    def unwatch(self, action_id: str | None, listener: Listener) -> None:
        self.store.watchers.remove(action_id, listener)

    def start_duties(self) -> None:
        from sayso.desk.duties import start_once

        start_once(self)
