"""One command's reads and writes.

A command reads without locks, decides, and commits on condition that nothing it read has changed.
If something has, it runs again. So a command must have no effect outside its transaction.
"""

from typing import Any

from sayso.core.action import Action
from sayso.core.ids import action_number
from sayso.store.base import Store
from sayso.store.large_arguments import set_apart
from sayso.store.rows import LARGE, SEPARATOR, Changes, Key, T, decoded, decoded_record, encode, row


class Transaction:
    """With `guess`, it reads this process's cached rows. Their guards catch a wrong guess."""

    __slots__ = ("_actions", "_apart", "_guess", "_guessed", "_saved", "changes", "store")

    def __init__(self, store: Store, guess: bool = False) -> None:
        self.store = store
        self.changes = Changes()
        self._guess = guess
        self._guessed = False
        self._actions: dict[int, Action] = {}
        self._saved: dict[int, Action] = {}
        self._apart: dict[int, Action] = {}
        """The actions that were read with large arguments."""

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
        return None if doc is None else decoded_record(key, doc, kind)

    def put(self, key: str, value: Any) -> None:
        self.changes.records[key] = encode(value).decode()

    def delete(self, *keys: str) -> None:
        self.changes.records |= dict.fromkeys(keys)

    def put_or_delete(self, key: str, value: Any) -> None:
        """An empty or false value deletes the record."""
        self.changes.records[key] = encode(value).decode() if value else None

    def action(self, id: str) -> Action | None:
        number = action_number(id)
        if number in self._actions:
            return self._actions[number]
        if (doc := self.doc(number)) is None:
            return None
        action = self._actions[number] = decoded(number, doc)
        if SEPARATOR in doc:
            self._apart[number], self.changes.guards[number] = action, doc[: doc.index(SEPARATOR)]
        return action

    def save(self, action: Action) -> Action:
        """Write an action that this transaction has read, or a new one."""
        number = int(action.id[4:], 16)
        self._actions[number] = self._saved[number] = action
        return action

    def commit(self) -> bool:
        """Returns False, and writes nothing, if a row that was read has changed."""
        changes = self.changes
        if not (self._saved or changes.records or changes.texts or changes.rewrites):
            return self.guesses_hold()
        written: dict[Any, str | None] = {**changes.records}
        for number, action in self._saved.items():
            changes.guards.setdefault(number, None)
            before = self._apart.get(number)
            doc = written[number] = None if before else encode(action).decode()
            if doc is None or len(doc) > LARGE:
                doc = encode(set_apart(changes, number, action, before)).decode()
            changes.actions.append(row(number, action, doc))
        if not self.store.commit(changes):
            return False
        for key, doc in written.items():
            self.store.remember(key, doc)
        return True

    def guesses_hold(self) -> bool:
        return not self._guessed or self.store.holds(self.changes.guards)
