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
    over the GIL, with one another and with the next writer.
    """

    def __init__(self, write: Callable[[list[Changes]], list[bool]]) -> None:
        self._write = write
        self._lock = threading.Lock()
        self._line: list[_Waiter] = []

    def commit(self, changes: Changes) -> bool:
        """Returns True once the changes are synced, and False if a guard no longer holds."""
        waiter, line = _Waiter(changes), self._line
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
            self._leave(waiter)
        except BaseException:
            # An interrupted caller leaves too, or those behind it would wait for ever.
            self._leave(waiter)
            raise
        if isinstance(waiter.result, Exception):
            raise waiter.result
        return bool(waiter.result)

    def _leave(self, waiter: _Waiter) -> None:
        """This can be repeated, since a signal handler may raise in the middle of it."""
        line = self._line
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
