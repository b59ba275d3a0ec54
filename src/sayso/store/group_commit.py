"""Concurrent callers share one commit, and so one wait for the disk."""

import threading
from collections.abc import Callable, Sequence

from sayso.core.errors import StoreUnavailable
from sayso.store.changes import Changes

_BATCH_LIMIT = 128


class _Job:
    __slots__ = ("changes", "result", "turn")

    def __init__(self, changes: Changes) -> None:
        self.changes = changes
        self.result: bool | Exception | None = None
        self.turn: threading.Lock | None = None


class GroupCommit:
    """The first caller in line writes for all behind it, so a lone caller pays for no thread."""

    def __init__(self, write: Callable[[list[Changes]], list[bool]]) -> None:
        self._write = write
        self._lock = threading.Lock()
        self._line: list[_Job] = []

    def commit(self, changes: Changes) -> bool:
        """True once written and synced. False if a guard no longer holds."""
        job = _Job(changes)
        try:
            with self._lock:
                if self._line:
                    job.turn = threading.Lock()
                    job.turn.acquire()
                self._line.append(job)
            if job.turn:
                job.turn.acquire()
            if job.result is None:
                self._write_for(self._line[:_BATCH_LIMIT])
        finally:
            if job.result is None:
                self._leave(job)
        if isinstance(job.result, Exception):
            raise job.result
        return bool(job.result)

    def _write_for(self, batch: list[_Job]) -> None:
        results = self._results([job.changes for job in batch])
        with self._lock:
            for job, result in zip(batch, results, strict=True):
                job.result = result
            self._line = [job for job in self._line if job.result is None]
            for job in batch[1:] + self._line[:1]:
                _wake(job)

    def _results(self, batch: list[Changes]) -> Sequence[bool | Exception]:
        try:
            return self._write(batch)
        except Exception as error:
            if len(batch) == 1 or isinstance(error, StoreUnavailable):
                return [error] * len(batch)
        # One command's fault must not undo the others'.
        return [self._results([changes])[0] for changes in batch]

    def _leave(self, job: _Job) -> None:
        """An interrupted caller hands on its place, or the line would stand for ever."""
        with self._lock:
            if job in self._line:
                led = self._line[0] is job
                self._line.remove(job)
                if led and self._line:
                    _wake(self._line[0])


def _wake(job: _Job) -> None:
    if job.turn and job.turn.locked():
        job.turn.release()
