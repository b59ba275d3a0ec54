"""When to ask SQLite whether another process has committed. It cannot tell us by itself."""

import contextlib
import sys
import time
from collections.abc import Iterator
from itertools import chain, repeat

_POLL = 0.004
_SYNC = 0.001
# A write to the journal shows only once it is synced, so it is looked for at growing intervals.
_PAUSES_MS, _IDLE_MS = (1, 1, 2, 4, 8, 16, 32, 64, 128, 256), 1000


def moments(path: str) -> Iterator[None]:
    """Sleeps between its yields: on Linux until the journal is written, and elsewhere briefly."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # a user can run out of inotify instances
            yield from _after_writes(f"{path}-wal")
    while True:
        yield
        time.sleep(_POLL)


def _after_writes(journal: str) -> Iterator[None]:
    from inotify_simple import INotify, flags

    with INotify() as writes:
        while True:
            for pause in chain(_PAUSES_MS, repeat(_IDLE_MS)):
                # The watch is added each time, as SQLite removes the file with its last connection.
                with contextlib.suppress(FileNotFoundError):
                    writes.add_watch(journal, flags.MODIFY)
                yield
                if writes.read(timeout=pause):
                    break
            # In a store that never rests, a look after each write would be wasted work.
            time.sleep(_POLL if pause == _PAUSES_MS[0] else _SYNC)
