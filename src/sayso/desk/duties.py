"""The background: timers, seals and deliveries. Any number of processes may run it."""

import atexit
import logging
import os
import threading
from collections.abc import Callable

from sayso.core.errors import StoreError
from sayso.core.principal import SYSTEM
from sayso.desk.local import LocalDesk
from sayso.desk.sweeping import sweep
from sayso.store.base import Store

Duty = Callable[[LocalDesk, threading.Event], None]
"""Runs in a thread of its own until the event is set."""

log = logging.getLogger("sayso")
_lock = threading.Lock()
_started: dict[tuple[int, Store], "Duties"] = {}


def every(period: float, chore: Callable[[LocalDesk], object]) -> Duty:
    def repeat(desk: LocalDesk, stopping: threading.Event) -> None:
        while not stopping.is_set():
            chore(desk)
            stopping.wait(period)

    return repeat


def _duties() -> dict[str, Duty]:
    return {"timers": every(0.5, sweep)}


class Duties:
    def __init__(self, desk: LocalDesk) -> None:
        self._desk = desk.acting_as(SYSTEM)
        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._keep, args=(duty,), name=f"sayso-{name}", daemon=True)
            for name, duty in _duties().items()
        ]
        for thread in self._threads:
            thread.start()

    def _keep(self, duty: Duty) -> None:
        while not self._stopping.is_set():
            try:
                duty(self._desk, self._stopping)
            except StoreError as error:
                log.warning("%s", error)
            except Exception:
                log.exception("A background duty failed, and will start again.")
            self._stopping.wait(2)

    def stop(self, patience: float = 3) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join(patience)


def start_once(desk: LocalDesk) -> None:
    """For a process with no server in it. They run until it exits."""
    with _lock:
        if (key := (os.getpid(), desk.store)) not in _started:
            _started[key] = Duties(desk)


@atexit.register
def stop_all() -> None:
    with _lock:
        while _started:
            _started.popitem()[1].stop()
