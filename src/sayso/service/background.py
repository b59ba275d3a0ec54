"""The background: timers, seals and deliveries. Any number of processes may run it."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Callable

from sayso.core.errors import StoreError
from sayso.core.principal import SYSTEM
from sayso.service.actions.sweeper import sweep
from sayso.service.delivery import on_call
from sayso.service.delivery.dispatcher import FLUSH_PATIENCE, deliver
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.store.base import Store

Duty = Callable[[Engine, threading.Event], None]
"""Runs in a thread of its own until the event is set."""

_SETTLING = 1.0
_STOP_PATIENCE = 3.0
log = logging.getLogger("sayso")
_lock = threading.Lock()
_started: dict[tuple[int, Store], "Background"] = {}


def every(period: float, chore: Callable[[Engine], object]) -> Duty:
    def repeat(engine: Engine, stopping: threading.Event) -> None:
        while not stopping.is_set():
            chore(engine)
            stopping.wait(period)

    return repeat


def _upkeep(engine: Engine, stopping: threading.Event) -> None:
    """The duties that a script which is about to exit need not even load."""
    if stopping.wait(_SETTLING):
        return
    from sayso.service.delivery import slack_socket

    duties = {name: every(period, chore) for name, (period, chore) in _chores().items()}
    for thread in _start({"slack": slack_socket.listen, **duties}, engine, stopping):
        thread.join()


def _chores() -> dict[str, tuple[float, Callable[[Engine], object]]]:
    """Each with the seconds between its rounds."""
    from sayso.service.audit import purges, seals
    from sayso.service.learning import learner

    return {
        "seals": (10, seals.seal),
        "retention": (3600, purges.apply_retention),
        "learning": (5, learner.catch_up),
    }


def _start(
    duties: dict[str, Duty], engine: Engine, stopping: threading.Event
) -> list[threading.Thread]:
    def keep(duty: Duty) -> None:
        # Each duty runs at least once, so that even the briefest script delivers.
        while True:
            try:
                duty(engine, stopping)
            except StoreError as error:
                log.warning("%s", error)
            except Exception:
                log.exception("A background duty failed, and will start again.")
            if stopping.wait(2):
                return

    threads = [
        threading.Thread(target=keep, args=(duty,), name=f"sayso-{name}", daemon=True)
        for name, duty in duties.items()
    ]
    for thread in threads:
        thread.start()
    return threads


class Background:
    def __init__(self, engine: Engine) -> None:
        self._stopping = threading.Event()
        duties = {
            "delivery": deliver,
            "timers": every(0.5, sweep),
            "on-call": every(2, on_call.refresh_all),
            "upkeep": _upkeep,
        }
        self._threads = _start(duties, engine.acting_as(SYSTEM), self._stopping)

    def stop(self) -> None:
        self._stopping.set()
        delivery, *others = self._threads
        give_up = time.monotonic() + _STOP_PATIENCE
        # Its own patience starts only once its channels have loaded.
        delivery.join(2 * FLUSH_PATIENCE)
        for thread in others:
            thread.join(max(give_up - time.monotonic(), 0))


def start_once(engine: Engine, *, inbox_url: str | None = None) -> None:
    """They run until the process exits. Links use `inbox_url` unless a policy sets its own."""
    if inbox_url is not None:
        engine.commit(lambda ctx: ctx.put(records.SERVED_AT.key(), inbox_url))
    with _lock:
        if (key := (os.getpid(), engine.store)) not in _started:
            _started[key] = Background(engine)


def run_once(engine: Engine) -> None:
    """One round of everything, for a process that a scheduler starts. Delivery comes last."""
    engine = engine.acting_as(SYSTEM)
    try:
        sweep(engine)
        on_call.refresh_all(engine)
        for _, chore in _chores().values():
            chore(engine)
    finally:
        start_once(engine)
        stop_all()


@atexit.register
def stop_all() -> None:
    with _lock:
        running = list(_started.values())
        _started.clear()
    for duties in running:
        duties.stop()
