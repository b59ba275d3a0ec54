"""The background: timers, seals, deliveries and opinions. Any number of processes may run it."""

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

Task = Callable[[Engine, threading.Event], None]
"""Runs in a thread of its own until the event is set."""

_SETTLING = 1.0
_STOP_PATIENCE = 3.0
log = logging.getLogger("sayso")
_lock = threading.Lock()
_started: dict[tuple[int, Store], "Background"] = {}


def every(period: float, job: Callable[[Engine], object]) -> Task:
    def repeat(engine: Engine, stopping: threading.Event) -> None:
        while not stopping.is_set():
            job(engine)
            stopping.wait(period)

    return repeat


def _upkeep(engine: Engine, stopping: threading.Event) -> None:
    """Start the slower tasks after a moment, so that a short script need not even load them."""
    if stopping.wait(_SETTLING):
        return
    from sayso.service.delivery import slack_socket

    tasks = {name: every(period, job) for name, (period, job) in _periodic().items()}
    for thread in _start({"slack": slack_socket.listen, **tasks}, engine, stopping):
        thread.join()


def _judge_leftovers(engine: Engine) -> None:
    """Take up the jobs of a process that has died, or that lacks the judge's key."""
    if engine.store.records(records.JUDGE_JOB.prefix(), limit=1):
        engine.wake_judge(())


def _periodic() -> dict[str, tuple[float, Callable[[Engine], object]]]:
    """The periodic tasks, each with the seconds between its rounds."""
    from sayso.service.audit import purges, seals
    from sayso.service.learning import learner
    from sayso.service.search import indexer

    return {
        "opinions": (0.5, _judge_leftovers),
        "seals": (10, seals.seal),
        "retention": (3600, purges.apply_retention),
        "learning": (5, learner.catch_up),
        "search": (5, indexer.catch_up),
        "stale-terms": (600, indexer.drop_stale_terms),
    }


def _start(
    tasks: dict[str, Task], engine: Engine, stopping: threading.Event
) -> list[threading.Thread]:
    def keep(task: Task) -> None:
        # Each task runs at least once, so that even the briefest script delivers.
        while True:
            try:
                task(engine, stopping)
            except StoreError as error:
                log.warning("%s", error)
            except Exception:
                log.exception("A background task failed, and will start again.")
            if stopping.wait(2):
                return

    threads = [
        threading.Thread(target=keep, args=(task,), name=f"sayso-{name}", daemon=True)
        for name, task in tasks.items()
    ]
    for thread in threads:
        thread.start()
    return threads


class Background:
    def __init__(self, engine: Engine) -> None:
        self._stopping = threading.Event()
        tasks = {
            "delivery": deliver,
            "timers": every(0.5, sweep),
            "on-call": every(2, on_call.refresh_all),
            "upkeep": _upkeep,
        }
        self._threads = _start(tasks, engine.acting_as(SYSTEM), self._stopping)

    def stop(self) -> None:
        self._stopping.set()
        delivery, *others = self._threads
        give_up = time.monotonic() + _STOP_PATIENCE
        # Delivery starts counting its own patience only once its channels have loaded.
        delivery.join(2 * FLUSH_PATIENCE)
        for thread in others:
            thread.join(max(give_up - time.monotonic(), 0))


def start_once(engine: Engine, *, inbox_url: str | None = None) -> None:
    """Run the background until the process exits. Links use `inbox_url` if no policy sets one."""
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
        for _, job in _periodic().values():
            job(engine)
    finally:
        start_once(engine)
        stop_all()


@atexit.register
def stop_all() -> None:
    with _lock:
        running = list(_started.values())
        _started.clear()
    for background in running:
        background.stop()
