"""What both databases share. SQL here is portable, with `?` for parameters."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from sayso.core.errors import StoreUnavailable
from sayso.core.events import LoggedEvent, logged
from sayso.core.ids import action_id
from sayso.core.watchers import Listener, Watchers
from sayso.store.group_commit import GroupCommit
from sayso.store.large_arguments import DOC
from sayso.store.rows import DEPLOYMENT, LARGE, Changes, Key, decoded_record

T = TypeVar("T")
SqlRow = tuple[Any, ...]
_CACHED_ROWS = 512
_ACTION = f"SELECT {DOC} FROM sayso_actions WHERE id = ?"
_RECORD = "SELECT doc FROM sayso_state WHERE key = ?"
_EVENTS = "SELECT position, body, details FROM sayso_events"
_CHANGES_NAMED = 2000
_WATCH_LINGERS = 2.0
log = logging.getLogger("sayso")


class Store(ABC):
    url: str
    """Names the store from any directory, with no password in it."""

    gapless = False
    """Whether the log's positions count up by one."""

    has_fts5 = False
    """Whether the text index is SQLite's, and not PostgreSQL's."""

    writers = 1
    """How many commits of one process may be under way at once."""

    def __init__(self) -> None:
        self.commits = 0
        self.reset()

    def reset(self) -> None:
        """Start with no threads or locks, as a forked child must."""
        self.cache: dict[Key, str] = {}
        self.opened: dict[str, set[str]] = {}
        """By run, the actions that this process has opened, and neither counted nor seen end."""
        self.contended = threading.RLock()
        self.indexing = threading.Lock()
        self.watchers = Watchers()
        self._group = GroupCommit(self._write, self.writers)
        self._watching = False
        self._watch_lock = threading.Lock()

    @abstractmethod
    def fetch(self, sql: str, parameters: Sequence[Any] = ()) -> list[SqlRow]:
        """A look-up by key."""

    @abstractmethod
    def scan(self, sql: str, parameters: Sequence[Any] = ()) -> list[SqlRow]:
        """A read that may take long, and so must not hold up commits."""

    @abstractmethod
    def snapshot(self, read: Callable[[], T]) -> T:
        """Call `read`, whose scans all see the store as it was at one moment."""

    @abstractmethod
    def aside(self, write: Callable[[Callable[..., Any]], T]) -> T:
        """Give `write` the `execute` of one transaction, for data that can be made again."""

    @abstractmethod
    def vacuum(self) -> None:
        """Drop the old copies that the database keeps of changed and deleted rows."""

    @abstractmethod
    def now(self) -> float: ...

    @abstractmethod
    def log_end(self) -> int:
        """A position in the log at or below which no event can still appear."""

    @abstractmethod
    def close(self) -> None:
        """Drop the connections. The next use opens new ones."""

    @abstractmethod
    def using(self, index: str) -> str:
        """SQL to put after a table's name so that this index is used, if the database needs it."""

    @abstractmethod
    def _write(self, batch: list[Changes]) -> list[bool]: ...

    @abstractmethod
    def _follow(self) -> Iterator[list[str | None]]:
        """Keep yielding the ids of changed actions. None, which comes first, stands for all."""

    def commit(self, changes: Changes) -> bool:
        if not self._group.commit(changes):
            return False
        self.commits += 1
        if self._watching:
            self.watchers.wake({changed(event[0]) for event in changes.events})
        return True

    def doc(self, key: Key) -> str | None:
        """The JSON of an action or a record, read now."""
        sql = _ACTION if type(key) is int else _RECORD
        found = self.fetch(sql, (key,))
        doc: str | None = found[0][0] if found else None
        self.remember(key, doc)
        return doc

    def remember(self, key: Key, doc: str | None) -> None:
        """Cache a row. It may go stale, so a command that uses it makes it a guard."""
        if doc is None or len(doc) > LARGE:
            self.cache.pop(key, None)
            return
        if len(self.cache) >= _CACHED_ROWS:
            self.cache = dict(list(self.cache.items())[-_CACHED_ROWS // 8 :])
        self.cache[key] = doc

    @abstractmethod
    def holds(self, guards: dict[Key, str | None]) -> bool:
        """Whether these rows are still as they were read."""

    def get_all(
        self, prefix: str, kind: type[T], *, after: str = "", limit: int = 2**31
    ) -> dict[str, T]:
        found = self.records(prefix, after, limit)
        return {key: decoded_record(key, doc, kind) for key, doc in found}

    def records(self, prefix: str, after: str = "", limit: int = 2**31) -> list[tuple[str, str]]:
        """The key and the JSON of each record under a prefix, in the order of their keys."""
        return self.scan(
            "SELECT key, doc FROM sayso_state WHERE key > ? AND key < ? ORDER BY key LIMIT ?",
            (max(prefix, after), prefix + "\U0010ffff", limit),
        )

    def text(self, key: str) -> str | None:
        rows = self.fetch("SELECT body FROM sayso_texts WHERE key = ?", (key,))
        return rows[0][0] if rows else None

    def texts(self, prefix: str) -> dict[str, str]:
        sql = "SELECT key, body FROM sayso_texts WHERE key > ? AND key < ?"
        return dict(self.scan(sql, (prefix, prefix + "\U0010ffff")))

    def events(self, after: int, through: int, limit: int, *, newest: bool) -> list[LoggedEvent]:
        order = "DESC" if newest else "ASC"
        sql = f"{_EVENTS} WHERE position > ? AND position <= ? ORDER BY position {order} LIMIT ?"
        return [logged(*row) for row in self.scan(sql, (after, through, limit))]

    def event_bodies(self, after: int, through: int, limit: int) -> list[SqlRow]:
        sql = "SELECT position, body FROM sayso_events WHERE position > ? AND position <= ?"
        return self.scan(f"{sql} ORDER BY position LIMIT ?", (after, through, limit))

    def chain(self, number: int) -> list[LoggedEvent]:
        sql = f"{_EVENTS} WHERE action = ? ORDER BY number"
        return [logged(*row) for row in self.scan(sql, (number,))]

    def watch(self, action_id: str | None, listener: Listener) -> None:
        """One thread per process follows the store, however many listen."""
        self.watchers.add(action_id, listener)
        with self._watch_lock:
            if not self._watching:
                threading.Thread(target=self._watch, name="sayso-watch", daemon=True).start()
                self._watching = True

    def _watch(self) -> None:
        needed_at, reported = time.monotonic(), None
        while True:
            try:
                for step, action_ids in enumerate(self._follow()):
                    if step:
                        reported = None
                    if action_ids:
                        self.watchers.wake(action_ids)
                    if self.watchers:
                        needed_at = time.monotonic()
                    elif time.monotonic() - needed_at > _WATCH_LINGERS:
                        break
            except Exception as error:
                if self.watchers and type(error) is not reported:
                    log.warning("Cannot follow the store's changes, and will try again: %s", error)
                    reported = type(error)
                if not isinstance(error, StoreUnavailable):
                    # This may never pass, so the waiters look for themselves.
                    self.watchers.wake([None])
                time.sleep(0.5)
            with self._watch_lock:
                if not self.watchers:
                    self._watching = False
                    return

    def _changed_since(self, position: int) -> tuple[int, list[str | None]]:
        end = self.log_end()
        if not 0 <= end - position <= _CHANGES_NAMED:
            return end, [None]
        sql = "SELECT action FROM sayso_events WHERE position > ? AND position <= ?"
        return end, list({changed(number) for (number,) in self.fetch(sql, (position, end))})


def changed(number: int) -> str | None:
    return None if number == DEPLOYMENT else action_id(number)
