"""The worker runs approved calls whose caller has gone, cleans up, and wakes suspended runs."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from sayso.agent import execution
from sayso.agent.base import BaseGate
from sayso.agent.flows import Flow, drive, invoke
from sayso.agent.store_watch import StoreWatch
from sayso.agent.tool import Tool
from sayso.agent.waiting import outcome_of
from sayso.core.action import Action
from sayso.core.errors import SaysoError, UsageError
from sayso.core.ids import new_token
from sayso.core.outcome import Outcome
from sayso.core.text import one_line
from sayso.requests.actions import GetAction
from sayso.requests.execution import OFFER_INTERVAL, Chores, ListChores, OfferTools
from sayso.requests.runs import Release, Wake

if TYPE_CHECKING:
    import asyncio

log = logging.getLogger("sayso")
Job = Callable[[], Flow[bool]]
_SLOW_POLL = 5.0
_SHORTEST_PAUSE = 0.005


class Worker:
    """Any number may run for one agent, in any processes. `loop` is where async tools run."""

    def __init__(
        self,
        gate: BaseGate,
        *,
        concurrency: int = 8,
        loop: "asyncio.AbstractEventLoop | None" = None,
    ) -> None:
        if concurrency < 1:
            raise UsageError(f"A worker's concurrency must be 1 or more, not {concurrency}.")
        self.loop = loop
        self._gate = gate
        self._concurrency = concurrency
        self._busy: set[str] = set()
        self._job_threads: set[threading.Thread] = set()
        self._failed_at: dict[str, float] = {}
        self._unfit: set[tuple[str, int]] = set()
        self._offered: tuple[float, int] | None = None
        self._stopping = threading.Event()
        self._watch: StoreWatch | None = None
        self._thread = threading.Thread(target=self.run, name="sayso-worker", daemon=True)

    def drain(self) -> int:
        """Do all that can be done now, in this thread. Returns how many things were done."""
        done = 0
        while count := sum(self._do(key, job) for key, job in self._jobs(self._chores())):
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
        with ThreadPoolExecutor(self._concurrency, "sayso-job", self._enlist) as pool:
            while not self._stopping.is_set():
                try:
                    self._work(pool)
                except SaysoError as error:
                    log.warning("%s", error)
                    self._stopping.wait(1)

    def _work(self, pool: ThreadPoolExecutor) -> None:
        service = self._gate.service
        with closing(self._gate.watch()) as watch:
            self._watch = watch
            watch.add(None)
            while not self._stopping.is_set():
                watch.rung = False
                chores = self._chores()
                self._dispatch(chores, pool)
                next_in = chores.next_at and chores.next_at - service.now()
                # A busy store rings all the time, so the pause limits how often it is asked.
                if not self._stopping.wait(_SHORTEST_PAUSE):
                    watch.within(_SLOW_POLL, next_in).sleep()

    def _chores(self) -> Chores:
        service, tools = self._gate.service, self._gate.tools
        offer = service.now() // OFFER_INTERVAL, len(tools)
        if offer != self._offered:
            service.ask(OfferTools(tuple(tool.spec for tool in list(tools.values()))))
            self._offered = offer
        return service.ask(ListChores())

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
        self._unfit &= {(action.id, action.revision) for action in chores.runnable}
        for action in chores.runnable:
            tool = gate.tool_for(action)
            is_left = action.id in self._failed_at or (action.id, action.revision) in self._unfit
            if tool and tool.call and not is_left:
                yield action.id, partial(self._execute, action, tool)
        for id in chores.to_discard:
            if id not in self._failed_at:
                yield f"discard {id}", partial(self._discard, id)
        if handler := gate.resume_handler:
            for run_id in chores.to_wake:
                yield f"wake {run_id}", partial(self._wake, run_id, None, handler)
            for tenant, ids in chores.tenants_to_wake.items():
                for run_id in ids:
                    yield f"{tenant!r}: wake {run_id}", partial(self._wake, run_id, tenant, handler)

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
        run = gate.run_of(action.run)
        try:
            yield from run.load_deps(tool, action)
        except Exception:
            self._failed_at[action.id] = time.monotonic()
            raise
        found = yield from execution.claim_and_run(run, action, tool, deliver=False)
        gate.notices.announce(found.action)
        if isinstance(found, Outcome):
            log.info("%s %s: %s", action.id, found.status, one_line(action.summary))
        elif found.unfit:
            self._unfit.add((action.id, action.revision))
            log.info("%s is left to a process of another release.", action.id)
        return isinstance(found, Outcome) or found.action.status is not action.status

    def _discard(self, id: str) -> Flow[bool]:
        action = self._gate.service.ask(GetAction(id))
        tool = self._gate.tool_for(action)
        if tool and (yield from execution.discard(self._gate.run_of(action.run), action, tool)):
            return True
        self._failed_at[id] = time.monotonic()
        return False

    def _wake(self, run_id: str, tenant: str | None, handler: Callable[..., Any]) -> Flow[bool]:
        """Call the handler under a lease. If it raises or its process dies, it is called again."""
        gate, holder, leases = self._gate, new_token(), self._gate.leases
        wakeup = gate.service.ask(Wake(run_id, holder, leases.length, tenant))
        if wakeup is None:
            return False
        leases.hold(leases.runs, key := (run_id, wakeup.run.tenant), holder)
        gate.unheard.update({action.id: action for action in wakeup.actions})
        failed = True
        try:
            outcomes = [outcome_of(action, gate.tool_for(action)) for action in wakeup.actions]
            with gate.run_of(wakeup.run) as run:
                yield from run.load_deps()
                yield from invoke(partial(handler, run, wakeup.state, outcomes))
            failed = False
        finally:
            leases.runs.pop(key, None)
            for action in wakeup.actions:
                gate.unheard.pop(action.id, None)
            if stall := gate.service.ask(Release(run_id, holder, failed, tenant=tenant)):
                log.warning("%s", stall)
        return True
