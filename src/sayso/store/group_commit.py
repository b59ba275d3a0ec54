"""Concurrent callers share one commit, and so one wait for the disk."""

import threading
from collections.abc import Callable, Sequence

from sayso.core.errors import StoreUnavailable
from sayso.store.rows import Changes

_BATCH_LIMIT = 128


class _Job:
    __slots__ = ("changes", "result", "turn")

    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.result: bool | Exception | None = None
        self.turn: threading.Lock | None = None


class GroupCommit:
    """The first caller in line writes for all behind it, so a lone caller pays for no thread.

    Callers leave the line in order, each waking the next. Woken all at once, they would only fight
    over the GIL, with one another and with the next writer.
    """

    def __init__(self, write: Callable[[list[Changes]], list[bool]]) -> None:
        self._write = write
        self._lock = threading.Lock()
        self._line: list[_Job] = []

    def commit(self, changes: Changes) -> bool:
        """True once written and synced. False if a guard no longer holds."""
        job, line = _Job(changes), self._line
        try:
            with self._lock:
                if line:
                    job.turn = threading.Lock()
                    job.turn.acquire()
                line.append(job)
            if job.turn:
                job.turn.acquire()
            if job.result is None:
                batch = line[:_BATCH_LIMIT]
                results = self._results([queued.changes for queued in batch])
                for queued, result in zip(batch, results, strict=True):
                    queued.result = result
        finally:
            # Also when interrupted, or the line would stand for ever.
            with self._lock:
                if job in line:
                    was_first = line[0] is job
                    line.remove(job)
                    if was_first and line and line[0].turn:
                        line[0].turn.release()
        if isinstance(job.result, Exception):
            raise job.result
        return bool(job.result)

    def _results(self, batch: list[Changes]) -> Sequence[bool | Exception]:
        try:
            return self._write(batch)
        except Exception as error:
            if len(batch) == 1 or isinstance(error, StoreUnavailable):
                return [error] * len(batch)
        # One command's fault must not undo the others'.
        return [self._results([changes])[0] for changes in batch]
