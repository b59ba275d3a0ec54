"""Concurrent callers share one commit, and so one wait for the disk."""

import threading
from collections.abc import Callable

from msgspec import Struct

from sayso.core.errors import StoreError, StoreUnavailable
from sayso.store.rows import Changes

_BATCH_LIMIT = 128


class _Waiter(Struct, eq=False):
    changes: Changes
    result: bool | Exception | None = None
    turn: "threading.Lock | None" = None


class GroupCommit:
    """The first caller in line writes for all behind it, so a lone caller pays for no thread.

    Callers leave the line in order, each waking the next. Woken all at once, they would only fight
    over the GIL, with one another and with the next writer. So one line either runs Python or waits
    for the database. With two `lines`, one does each.
    """

    def __init__(self, write: Callable[[list[Changes]], list[bool]], lines: int = 1) -> None:
        self._write = write
        self._lock = threading.Lock()
        self._lines: list[list[_Waiter]] = [[] for _ in range(lines)]

    def commit(self, changes: Changes) -> bool:
        """Returns True once the changes are synced, and False if a guard no longer holds."""
        waiter, line = _Waiter(changes), min(self._lines, key=len)
        try:
            with self._lock:
                if line:
                    waiter.turn = threading.Lock()
                    waiter.turn.acquire()
                line.append(waiter)
            if waiter.turn:
                waiter.turn.acquire()
            if waiter.result is None:
                self._run(line[:_BATCH_LIMIT])
            self._leave(waiter, line)
        except BaseException:
            # An interrupted caller leaves too, or those behind it would wait for ever.
            self._leave(waiter, line)
            raise
        if isinstance(waiter.result, Exception):
            raise waiter.result
        return bool(waiter.result)

    def _leave(self, waiter: _Waiter, line: list[_Waiter]) -> None:
        """This can be repeated, since a signal handler may raise in the middle of it."""
        with self._lock:
            if waiter in line:
                line.remove(waiter)
            if line and (turn := line[0].turn) and turn.locked():
                turn.release()

    def _run(self, waiters: list[_Waiter]) -> None:
        try:
            for index, written in enumerate(self._write([waiter.changes for waiter in waiters])):
                waiters[index].result = written
        except Exception as error:
            for waiter in waiters:
                if len(waiters) == 1 or isinstance(error, StoreUnavailable):
                    waiter.result = error
                else:
                    # One command's fault must not undo the others, so each gets a try of its own.
                    self._run([waiter])
            if not isinstance(error, StoreError) and not any(
                isinstance(waiter.result, Exception) for waiter in waiters
            ):
                raise  # It was no command's fault, so it is a signal handler's word to this thread.
