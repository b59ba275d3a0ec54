"""One command's reads and writes.

A command reads without locks, decides, and commits on condition that nothing it read has changed.
If something has, it runs again. So a command must have no effect outside its unit.
"""

import time
from collections.abc import Callable
from functools import cache
from random import random
from typing import Any, TypeVar

from msgspec import DecodeError, json

from sayso.core.action import Action
from sayso.core.errors import SaysoError, StoreError, StoreUnavailable
from sayso.core.events import Event, details_digest
from sayso.core.ids import action_number, digest
from sayso.store import rows
from sayso.store.base import Store
from sayso.store.changes import DEPLOYMENT, Changes, Key

T = TypeVar("T")
_CONTENTION_TIMEOUT = 30.0
DEPLOYMENT_HEAD = "audit/deployment"
_encode = json.Encoder().encode


@cache
def _decoder(kind: Any) -> Callable[[str], Any]:
    return json.Decoder(kind).decode


class Unit:
    __slots__ = ("_actions", "_guess", "_guessed", "_saved", "changes", "store")

    def __init__(self, store: Store, *, guess: bool) -> None:
        self.store = store
        self.changes = Changes()
        self._guess = guess
        self._guessed = False
        self._actions: dict[str, Action] = {}
        self._saved: dict[str, Action] = {}

    def doc(self, key: Key, *, rare: bool = False) -> str | None:
        """A row's JSON. `rare` says that it is seldom there, so its absence is a fair guess."""
        changes = self.changes
        if key in changes.records:
            return changes.records[key]
        if key in changes.guards:
            return changes.guards[key]
        doc = self.store.cache.get(key) if self._guess else None
        if doc is not None or (rare and self._guess):
            self._guessed = True
        else:
            doc = self.store.doc(key)
        changes.guards[key] = doc
        return doc

    def get(self, key: str, kind: type[T], *, rare: bool = False) -> T | None:
        doc = self.doc(key, rare=rare)
        try:
            return None if doc is None else _decoder(kind)(doc)  # type: ignore[arg-type]
        except DecodeError as error:
            raise StoreError(f"The record {key} is damaged ({error}). Restore a backup.") from None

    def put(self, key: str, value: Any) -> None:
        self.changes.records[key] = _encode(value).decode()

    def delete(self, key: str) -> None:
        self.changes.records[key] = None

    def action(self, id: str) -> Action | None:
        action = self._actions.get(id) if type(id) is str else None
        if action is None:
            number = action_number(id)
            if doc := self.doc(number):
                action = self._actions[id] = rows.decoded(number, doc)
        return action

    def save(self, action: Action) -> Action:
        """Write an action that this unit read, or a new one."""
        self._actions[action.id] = self._saved[action.id] = action
        return action

    def log(
        self, action: Action | None, type: str, at: float, actor: str, details: dict[str, Any]
    ) -> tuple[int, str]:
        """Add an event to an action's chain or the deployment's. Returns its length and head."""
        id = status = call = None
        if action is None:
            count, head = self.get(DEPLOYMENT_HEAD, tuple[int, str]) or (0, "")
        else:
            count, head = action.event_count, action.event_head
            id, status, call = action.id, action.status, action.digest
        detail = _encode(details)
        event = Event(
            id, count + 1, type, at, actor, head, details_digest(head, detail), status, call
        )
        body, number = _encode(event), int(id[4:], 16) if id else DEPLOYMENT
        self.changes.events.append((number, count + 1, body.decode(), detail.decode()))
        chain = count + 1, digest(body)
        if action is None:
            self.put(DEPLOYMENT_HEAD, chain)
        return chain

    def commit(self) -> bool:
        changes, store = self.changes, self.store
        if not (self._saved or changes.records or changes.texts or changes.rewrites):
            return self.guesses_hold()
        for id, action in self._saved.items():
            number = int(id[4:], 16)
            changes.guards.setdefault(number, None)
            changes.actions.append(rows.row(number, action, _encode(action).decode()))
        if not store.commit(changes):
            return False
        for row in changes.actions:
            store.remember(row[0], row[-1])
        for key, doc in changes.records.items():
            store.remember(key, doc)
        return True

    def guesses_hold(self) -> bool:
        return not self._guessed or self.store.holds(self.changes.guards)


def transact(store: Store, command: Callable[[Unit], T], *, guess: bool = True) -> T:
    """Run a command until it commits. The first try may rest on cached rows."""
    unit = Unit(store, guess=guess)
    try:
        result = command(unit)
    except StoreError:
        raise
    except SaysoError:
        if unit.guesses_hold():
            raise
    else:
        if unit.commit():
            return result
    give_up = time.monotonic() + _CONTENTION_TIMEOUT
    for attempt in range(1_000_000):
        # Threads that fight over one row take turns, or most of their work would be thrown away.
        queued = attempt > 0 and store.contended.acquire(timeout=1)
        try:
            unit = Unit(store, guess=False)
            result = command(unit)
            if unit.commit():
                return result
        finally:
            if queued:
                store.contended.release()
        if time.monotonic() > give_up:
            break
        time.sleep(random() * min(attempt, 20) / 1000)
    raise StoreUnavailable("Too many writers are changing the same record. Try again.")
