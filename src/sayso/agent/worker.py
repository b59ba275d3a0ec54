"""Does what a caller that has gone would have done: run, clean up, and wake its run."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Self

from sayso.agent import execution, suspended_runs
from sayso.agent.flows import Flow, drive
from sayso.agent.tool import Tool
from sayso.agent.waiting import StoreBell
from sayso.core.action import Action
from sayso.core.errors import SaysoError, UsageError
from sayso.core.outcome import Outcome
from sayso.core.text import one_line
from sayso.requests.actions import GetAction
from sayso.requests.execution import Chores, ListChores

if TYPE_CHECKING:
    import asyncio

    from sayso.agent.gate import Gate

log = logging.getLogger("sayso")
Job = Callable[[], Flow[bool]]
_SLOW_POLL = 5.0
_BREATHER = 0.005


class Worker:
    """Any number may run for one agent, in any processes. `loop` is where async tools run."""

    def __init__(
        self, gate: "Gate", *, concurrency: int = 8, loop: "asyncio.AbstractEventLoop | None" = None
    ) -> None:
        if concurrency < 1:
            raise UsageError(f"A worker's concurrency must be 1 or more, not {concurrency}.")
        self.loop = loop
        self._gate = gate
        self._concurrency = concurrency
        self._busy: set[str] = set()
        self._job_threads: set[threading.Thread] = set()
        self._failed_at: dict[str, float] = {}
        self._stopping = threading.Event()
        self._watch: StoreBell | None = None
        self._thread = threading.Thread(target=self.run, name="sayso-worker", daemon=True)

    def drain(self) -> int:
        """Do all that can be done now, in this thread. Returns how many things were done."""
        done = 0
        while count := sum(
            self._do(key, job) for key, job in self._jobs(self._gate.service.ask(ListChores()))
        ):
            done += count
        return done

    def start(self) -> Self:
        self._thread.start()
        return self

    @property
    def running(self) -> bool:
        return self._thread.is_alive() and not self._stopping.is_set()

    def stop(self) -> None:
        """Take nothing new, and wait for running tools, unless they need this very thread."""
        self._stopping.set()
        if self._watch:
            self._watch()
        if self._thread.is_alive() and not self._needs_this_thread():
            self._thread.join()

    def _needs_this_thread(self) -> bool:
        import asyncio

        on_its_loop = self.loop is not None and self.loop is asyncio._get_running_loop()
        current = threading.current_thread()
        return current is self._thread or current in self._job_threads or on_its_loop

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def run(self) -> None:
        """Work in this thread until `stop` is called."""
        gate, watching = self._gate, False
        watch = self._watch = StoreBell(gate)
        try:
            with ThreadPoolExecutor(self._concurrency, "sayso-job", self._enlist) as pool:
                while not self._stopping.is_set():
                    watch.rung = False
                    try:
                        if not watching:
                            watch.add_all()
                            watching = True
                        chores = gate.service.ask(ListChores())
                        self._dispatch(chores, pool)
                        next_in = chores.next_at and chores.next_at - gate.service.now()
                    except SaysoError as error:
                        log.warning("%s", error)
                        next_in = 1
                    # In a busy store the bell never stops, and asking is not free.
                    if not self._stopping.wait(_BREATHER):
                        watch.within(_SLOW_POLL, next_in).sleep()
        finally:
            watch.close()

    def _enlist(self) -> None:
        self._job_threads.add(threading.current_thread())

    def _dispatch(self, chores: Chores, pool: ThreadPoolExecutor) -> None:
        for key, job in self._jobs(chores):
            if key not in self._busy:
                self._busy.add(key)
                try:
                    pool.submit(self._do, key, job).add_done_callback(partial(self._done, key))
                except RuntimeError:  # the interpreter is exiting
                    self._stopping.set()

    def _done(self, key: str, job: Future[bool]) -> None:
        self._busy.discard(key)
        if self._watch and (self._watch.rung or (job.exception() is None and job.result())):
            self._watch()

    def _jobs(self, chores: Chores) -> Iterator[tuple[str, Job]]:
        gate, now = self._gate, time.monotonic()
        self._failed_at = {
            k: at for k, at in self._failed_at.copy().items() if now - at < _SLOW_POLL
        }
        for action in chores.runnable:
            if (tool := gate.tool_for(action)) and tool.signature:
                yield action.id, partial(self._execute, action, tool)
        for id in chores.to_discard:
            if id not in self._failed_at:
                yield f"discard {id}", partial(self._discard, id)
        if handler := gate.resume_handler:
            for run_id in chores.to_wake:
                yield f"wake {run_id}", partial(suspended_runs.wake, gate, run_id, handler)

    def _do(self, key: str, job: Job) -> bool:
        try:
            return not self._stopping.is_set() and drive(job(), self.loop)
        except SaysoError as error:
            log.warning("%s: %s", one_line(key), error)
        except Exception:
            log.exception("%s failed, and will be tried again.", one_line(key))
        return False

    def _execute(self, action: Action, tool: Tool) -> Flow[bool]:
        gate = self._gate
        found = yield from execution.claim_and_run(gate.run_of(action), action, tool, deliver=False)
        gate.attention.notice(found.action)
        if isinstance(found, Outcome):
            log.info("%s %s: %s", action.id, found.status, one_line(action.summary))
        return isinstance(found, Outcome) or found.action.status is not action.status

    def _discard(self, id: str) -> Flow[bool]:
        action = self._gate.service.ask(GetAction(id))
        tool = self._gate.tool_for(action)
        if tool and (yield from execution.discard(self._gate.run_of(action), action, tool)):
            return True
        self._failed_at[id] = time.monotonic()
        return False
