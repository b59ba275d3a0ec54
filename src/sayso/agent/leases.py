"""Renew the leases on running actions and woken runs, in a thread that no tool can block."""

import logging
import os
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from sayso.core.errors import SaysoError
from sayso.requests.execution import Renew
from sayso.requests.protocol import Service

Key = TypeVar("Key")
log = logging.getLogger("sayso")


class Leases:
    def __init__(self, service: Callable[[], Service], length: float) -> None:
        self.length = length
        self._service = service
        self._pid = 0
        self._lock = threading.Lock()
        self.actions: dict[str, str] = {}
        self.runs: dict[tuple[str, str | None], str] = {}
        """By id and tenant."""

    def hold(self, held: dict[Key, str], id: Key, token: str) -> None:
        """Renew a lease until it is popped from `held`, which is `actions` or `runs`."""
        with self._lock:
            if self._pid != os.getpid():
                # A forked child must not keep its parent's leases alive.
                self.actions.clear()
                self.runs.clear()
                threading.Thread(target=self._beat, name="sayso-heartbeat", daemon=True).start()
                self._pid = os.getpid()
            held[id] = token

    def _beat(self) -> None:
        while True:
            time.sleep(self.length / 4)
            with self._lock:
                if not (self.actions or self.runs):
                    self._pid = 0
                    return
                actions, runs = self.actions.copy(), self.runs.copy()
            by_tenant: dict[str | None, dict[str, str]] = {None: {}} if actions else {}
            for (id, tenant), token in runs.items():
                by_tenant.setdefault(tenant, {})[id] = token
            for tenant, held in by_tenant.items():
                try:
                    self._service().ask(Renew({} if tenant else actions, held, self.length, tenant))
                except SaysoError as error:
                    log.warning("%s", error)
