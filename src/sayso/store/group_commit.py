"""Concurrent callers share one commit, and so one wait for the disk."""

import threading
from collections.abc import Callable

from msgspec import Struct

from sayso.core.errors import StoreUnavailable
from sayso.store.rows import Changes

_BATCH_LIMIT = 128


class _Job(Struct, eq=False):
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
        self._line: list[_Job] = []

    def commit(self, changes: Changes) -> bool:
        """Returns True once the changes are synced, and False if a guard no longer holds."""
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
                self._run(line[:_BATCH_LIMIT])
        finally:
            # An interrupted caller leaves too, or those behind it would wait for ever.
            with self._lock:
                if line and line[0] is job:
                    del line[0]
                    if line and line[0].turn:
                        line[0].turn.release()
                elif job in line:
                    line.remove(job)
        if isinstance(job.result, Exception):
            raise job.result
        return bool(job.result)

    def _run(self, jobs: list[_Job]) -> None:
        try:
            for index, written in enumerate(self._write([job.changes for job in jobs])):
                jobs[index].result = written
        except Exception as error:
            for job in jobs:
                if len(jobs) == 1 or isinstance(error, StoreUnavailable):
                    job.result = error
                else:
                    # One command's fault must not undo the others, so each gets a try of its own.
                    self._run([job])
