"""One command's reads and writes.

A command reads without locks, decides, and commits on condition that nothing it read has changed.
If something has, it runs again. So a command must have no effect outside its transaction.
"""

import threading
import time
from collections.abc import Callable
from functools import cache
from random import random
from typing import Any, TypeVar

from msgspec import DecodeError, json

from sayso.core.action import Action
from sayso.core.errors import SaysoError, StoreError, StoreUnavailable
from sayso.core.events import Event
from sayso.core.ids import action_number, digest
from sayso.store import rows
from sayso.store.base import Store
from sayso.store.changes import DEPLOYMENT, Changes, Key

T = TypeVar("T")
_CONTENTION_TIMEOUT = 30.0
_encode = json.Encoder().encode


class _ThisThread(threading.local):
    in_command = False


_thread = _ThisThread()


@cache
def _decoder(kind: Any) -> Callable[[str], Any]:
    return json.Decoder(kind).decode


class Transaction:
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

    def log(self, event: Event, details: bytes) -> str:
        """Add an event to the audit log. Returns its hash, which the next in its chain names."""
        body, number = _encode(event), int(event.action[4:], 16) if event.action else DEPLOYMENT
        self.changes.events.append((number, event.number, body.decode(), details.decode()))
        return digest(body)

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


def transact(store: Store, command: Callable[[Transaction], T], *, guess: bool = True) -> T:
    """Run a command until it commits. The first try may rest on cached rows."""
    if _thread.in_command:
        raise RuntimeError("A command cannot commit inside another, which may yet run again.")
    _thread.in_command = True
    try:
        return _until_committed(store, command, guess)
    finally:
        _thread.in_command = False


def _until_committed(store: Store, command: Callable[[Transaction], T], guess: bool) -> T:
    transaction = Transaction(store, guess=guess)
    try:
        result = command(transaction)
    except StoreUnavailable:
        raise
    except SaysoError:
        if transaction.guesses_hold():
            raise
    else:
        if transaction.commit():
            return result
    give_up = time.monotonic() + _CONTENTION_TIMEOUT
    for attempt in range(1_000_000):
        # Threads that fight over one row take turns, or most of their work would be thrown away.
        queued = attempt > 0 and store.contended.acquire(timeout=1)
        try:
            transaction = Transaction(store, guess=False)
            result = command(transaction)
            if transaction.commit():
                return result
        finally:
            if queued:
                store.contended.release()
        if time.monotonic() > give_up:
            break
        time.sleep(random() * min(attempt, 20) / 1000)
    raise StoreUnavailable("Too many writers are changing the same record. Try again.")
