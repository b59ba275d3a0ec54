"""The background: timers, seals and deliveries. Any number of processes may run it."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable
from pkgutil import resolve_name

from sayso.core.errors import StoreError
from sayso.core.principal import SYSTEM
from sayso.desk.delivery import on_call, outbox
from sayso.desk.delivery.dispatching import FLUSH_PATIENCE, deliver
from sayso.desk.local import LocalDesk
from sayso.desk.sweeping import sweep
from sayso.store.base import Store

Duty = Callable[[LocalDesk, threading.Event], None]
"""Runs in a thread of its own until the event is set."""

_UPKEEP = {
    "seals": ("sayso.desk.sealing:seal", 10),
    "retention": ("sayso.desk.purging:apply_retention", 3600),
    "learning": ("sayso.desk.learning.learner:catch_up", 5),
}
_SETTLING = 1.0
_STOP_PATIENCE = 3.0
log = logging.getLogger("sayso")
_lock, _importing = threading.Lock(), threading.Lock()
_started: dict[tuple[int, Store], "Duties"] = {}


def every(period: float, chore: Callable[[LocalDesk], object]) -> Duty:
    def repeat(desk: LocalDesk, stopping: threading.Event) -> None:
        while not stopping.is_set():
            chore(desk)
            stopping.wait(period)

    return repeat


def _later(name: str, period: float | None = None) -> Duty:
    """A duty, or with `period` a chore, that a script which is about to exit need not even load."""

    def settled(desk: LocalDesk, stopping: threading.Event) -> None:
        if not stopping.wait(_SETTLING):
            with _importing:
                found = resolve_name(name)
            (every(period, found) if period else found)(desk, stopping)

    return settled


def _duties() -> dict[str, Duty]:
    return {
        "delivery": deliver,
        "timers": every(0.5, sweep),
        "on-call": every(2, on_call.refresh_all),
        "slack": _later("sayso.desk.delivery.slack_socket:listen"),
        **{name: _later(chore, period) for name, (chore, period) in _UPKEEP.items()},
    }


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
        """Each duty runs at least once, so that even the briefest script delivers."""
        while True:
            try:
                duty(self._desk, self._stopping)
            except StoreError as error:
                log.warning("%s", error)
            except Exception:
                log.exception("A background duty failed, and will start again.")
            if self._stopping.wait(2):
                return

    def stop(self) -> None:
        self._stopping.set()
        delivery, *others = self._threads
        give_up = time.monotonic() + _STOP_PATIENCE
        # Its own patience starts only once its channels have loaded.
        delivery.join(2 * FLUSH_PATIENCE)
        for thread in others:
            thread.join(max(give_up - time.monotonic(), 0))


def start_once(desk: LocalDesk, *, inbox_url: str | None = None) -> None:
    """They run until the process exits. Links use `inbox_url` unless a policy sets its own."""
    if inbox_url is not None:
        desk.commit(lambda work: work.unit.put(outbox.SERVED_AT, inbox_url))
    with _lock:
        if (key := (os.getpid(), desk.store)) not in _started:
            _started[key] = Duties(desk)


def run_once(desk: LocalDesk) -> None:
    """One round of everything, for a process that a scheduler starts. Delivery comes last."""
    desk = desk.acting_as(SYSTEM)
    try:
        sweep(desk)
        on_call.refresh_all(desk)
        for chore, _ in _UPKEEP.values():
            resolve_name(chore)(desk)
    finally:
        start_once(desk)
        stop_all()


@atexit.register
def stop_all() -> None:
    with _lock:
        running = list(_started.values())
        _started.clear()
    for duties in running:
        duties.stop()
