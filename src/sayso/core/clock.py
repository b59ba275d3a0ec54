"""A clock for tests."""

import time

from sayso.core.durations import Duration, seconds
from sayso.core.watchers import Watchers


class ManualClock:
    """Stands still until it is advanced. Pass it as `clock=` to a `Gate` and its `Reviewer`."""

    def __init__(self, start: float | None = None) -> None:
        self._now = float(int(time.time())) if start is None else start
        self.watchers = Watchers()

    def __call__(self) -> float:
        return self._now

    def advance(self, duration: Duration) -> None:
        """Move time on, and wake whoever waits for a deadline."""
        self._now += seconds(duration)
        self.watchers.wake([None])
