"""Sleep until the store reports a change. Whoever waits for an action waits here."""

import math
import time

from sayso.agent.flows import Bell, Flow
from sayso.core.action import Action
from sayso.core.errors import StoreUnavailable
from sayso.core.watchers import Watchers
from sayso.requests.actions import GetAction
from sayso.requests.protocol import Service

FOREVER = math.inf
_OUTAGE_PATIENCE = 300.0


class StoreWatch(Bell):
    """A bell that the store rings. A test's clock rings it too, when the test moves time on."""

    __slots__ = ("_clock", "_ids", "_service")

    def __init__(self, service: Service, clock: Watchers | None = None) -> None:
        super().__init__()
        self._service, self._clock = service, clock
        self._ids: tuple[str | None, ...] = ()
        if clock is not None:
            clock.add(None, self)

    def add(self, id: str | None) -> None:
        """Listen to one action, or with None to all."""
        if id not in self._ids:
            self._service.watch(id, self)
            self._ids += (id,)
            # A change just before the subscription was not heard, so the next sleep is skipped.
            self.rung = True

    def next_state(self, id: str, ends: float, due_at: float | None) -> Flow[Action]:
        """Sleep until something may have changed, and then read the action again.

        The sleep is over by `ends` on the steady clock, and by `due_at` on the store's. It outlasts
        a restart of the store, since a person may take half an hour to decide.
        """
        self.add(id)
        if not self.rung:
            yield self.within(ends - time.monotonic(), due_at and due_at - self._service.now())
        give_up = min(ends, time.monotonic() + _OUTAGE_PATIENCE)
        while True:
            self.rung = False
            try:
                return self._service.ask(GetAction(id))
            except StoreUnavailable:
                if time.monotonic() >= give_up:
                    raise
            yield self.within(1)

    def close(self) -> None:
        for id in self._ids:
            self._service.unwatch(id, self)
        if self._clock is not None:
            self._clock.remove(None, self)
