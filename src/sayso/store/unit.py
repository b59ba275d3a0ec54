"""One command's reads and writes.

A command reads without locks, decides, and commits on condition that nothing it read has changed.
If something has, it runs again. So a command must have no effect outside its unit.
"""

import os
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
from sayso.store.changes import ABSENT, DEPLOYMENT, Changes

T = TypeVar("T")
_CONTENTION_TIMEOUT = 30.0
DEPLOYMENT_HEAD = "audit/deployment"
_encode = json.Encoder().encode


@cache
def _decoder(kind: Any) -> Callable[[str], Any]:
    return json.Decoder(kind).decode


class Unit:
    def __init__(self, store: Store, *, guess: bool) -> None:
        self.store = store
        self.changes = Changes(int.from_bytes(os.urandom(7)) + 1)
        self._guess = guess
        self._guessed = False
        self._docs: dict[str, str | None] = {}
        self._actions: dict[int, Action] = {}
        self._saved: dict[int, Action] = {}

    def doc(self, key: str, *, rare: bool = False) -> str | None:
        """A record's JSON. `rare` says that it is seldom there, so its absence is a fair guess."""
        if key in self._docs:
            return self._docs[key]
        row = self.store.cache.get(key) if self._guess else None
        if row is not None or (rare and self._guess):
            self._guessed = True
        else:
            row = self._fetch(key, "SELECT token, doc FROM sayso_records WHERE key = ?")
        token, doc = row or (ABSENT, None)
        self.changes.record_guards[key] = token
        self._docs[key] = doc
        return doc

    def get(self, key: str, kind: type[T], *, rare: bool = False) -> T | None:
        doc = self.doc(key, rare=rare)
        try:
            return None if doc is None else _decoder(kind)(doc)  # type: ignore[arg-type]
        except DecodeError as error:
            raise StoreError(f"The record {key} is damaged ({error}). Restore a backup.") from None

    def put(self, key: str, value: Any) -> None:
        self._docs[key] = self.changes.records[key] = _encode(value).decode()

    def delete(self, key: str) -> None:
        self._docs[key] = self.changes.records[key] = None

    def action(self, id: str) -> Action | None:
        number = action_number(id)
        if number in self._actions:
            return self._actions[number]
        row = self.store.cache.get(number) if self._guess else None
        if row is not None:
            self._guessed = True
        elif not (row := self._fetch(number, "SELECT token, doc FROM sayso_actions WHERE id = ?")):
            return None
        self.changes.action_guards[number] = row[0]
        action = self._actions[number] = rows.decoded(number, row[1])
        return action

    def _fetch(self, key: str | int, sql: str) -> tuple[int, str] | None:
        for token, doc in self.store.fetch(sql, (key,)):
            self.store.remember(key, token, doc)
            return token, doc
        self.store.cache.pop(key, None)
        return None

    def save(self, action: Action) -> Action:
        """Write an action that this unit read, or a new one."""
        number = int(action.id[4:], 16)
        self.changes.action_guards.setdefault(number, ABSENT)
        self._actions[number] = self._saved[number] = action
        return action

    def log(
        self, action: Action | None, type: str, at: float, actor: str, details: dict[str, Any]
    ) -> tuple[int, str]:
        """Add an event to an action's chain or the deployment's. Returns its length and head."""
        if action is None:
            count, head = self.get(DEPLOYMENT_HEAD, tuple[int, str]) or (0, "")
            number, id, status, call = DEPLOYMENT, None, None, None
        else:
            count, head = action.event_count, action.event_head
            number, id, status, call = (
                int(action.id[4:], 16),
                action.id,
                action.status,
                action.digest,
            )
        detail = _encode(details)
        body = _encode(
            Event(id, count + 1, type, at, actor, head, details_digest(head, detail), status, call)
        )
        self.changes.events.append((number, count + 1, body.decode(), detail.decode()))
        chain = count + 1, digest(body)
        if action is None:
            self.put(DEPLOYMENT_HEAD, chain)
        return chain

    def commit(self) -> bool:
        changes, store = self.changes, self.store
        if not (self._saved or changes.records or changes.texts or changes.rewrites):
            return self.guesses_hold()
        token, docs = changes.token, []
        for number, action in self._saved.items():
            doc = _encode(action).decode()
            docs.append((number, doc))
            columns = rows.changing_columns(action, doc)
            if changes.action_guards[number] == ABSENT:
                run = action.run_key
                changes.inserts.append((number, token, action.agent, run, action.tool, *columns))
            else:
                changes.updates.append((number, token, *columns))
        if not store.commit(changes):
            return False
        for number, doc in docs:
            store.remember(number, token, doc)
        for key, record in changes.records.items():
            if record is None:
                store.cache.pop(key, None)
            else:
                store.remember(key, token, record)
        return True

    def guesses_hold(self) -> bool:
        if not self._guessed:
            return True
        records, actions = self.changes.record_guards, self.changes.action_guards
        for table, column, guards in (("records", "key", records), ("actions", "id", actions)):
            if guards:
                marks = ",".join("?" * len(guards))
                sql = f"SELECT {column}, token FROM sayso_{table} WHERE {column} IN ({marks})"
                tokens: dict[Any, int] = dict(self.store.fetch(sql, list(guards)))
                if any(tokens.get(key, ABSENT) != token for key, token in guards.items()):
                    return False
        return True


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
