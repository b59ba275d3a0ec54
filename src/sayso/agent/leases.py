"""Renew the leases on running actions and woken runs, in a thread that no tool can block."""

import logging
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from sayso.core.errors import SaysoError, StoreUnavailable
from sayso.requests.execution import Renew
from sayso.requests.protocol import Request, Service

log = logging.getLogger("sayso")


class Leases:
    def __init__(self, service: Callable[[], Service], length: float) -> None:
        self.length = length
        self._service = service
        self._pid = 0
        self._lock = threading.Lock()
        self.actions: dict[str, str] = {}
        self.runs: dict[str, str] = {}
        self._unsent: list[Request[Any]] = []

    def hold(self, held: dict[str, str], id: str, token: str) -> None:
        """Renew a lease until it is popped from `held`, which is `actions` or `runs`."""
        with self._lock:
            if self._pid != os.getpid():
                # A forked child must not keep its parent's leases alive.
                for inherited in (self.actions, self.runs, self._unsent):
                    inherited.clear()
                self._pid = os.getpid()
                threading.Thread(target=self._beat, name="sayso-heartbeat", daemon=True).start()
            held[id] = token

    def keep_sending(self, request: Request[Any]) -> None:
        """A result that the store could not take is offered for as long as the process lives."""
        self._unsent.append(request)

    def _beat(self) -> None:
        while True:
            time.sleep(self.length / 4)
            with self._lock:
                if not (self.actions or self.runs or self._unsent):
                    self._pid = 0
                    return
                renewal = Renew(self.actions.copy(), self.runs.copy(), self.length)
            for request in (renewal, *self._unsent):
                try:
                    self._service().ask(request)
                except StoreUnavailable as error:
                    log.warning("%s", error)
                    break
                except SaysoError as error:
                    log.error("%s", error)
                if request is not renewal:
                    self._unsent.remove(request)
