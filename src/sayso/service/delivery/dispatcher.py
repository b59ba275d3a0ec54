"""Deliver the outbox: a thread for each channel that has work, so a dead one delays no other."""

import contextlib
import logging
import threading
import time

from sayso.core.errors import StoreError
from sayso.core.ids import new_token
from sayso.notify import Channel, DeliveryError
from sayso.notify.channel_checks import build
from sayso.service.delivery import leases, outbox
from sayso.service.delivery.outbox import Courier, Lane
from sayso.service.delivery.sender import Sender
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext

FLUSH_PATIENCE = 10.0
_POLL = 0.5
# A busy store rings for every call, and most calls notify nobody.
_SHORTEST_ROUND = 0.02
_BEAT = 10
_BEATS_MISSED = 3
log = logging.getLogger("sayso")


def deliver(engine: Engine, stopping: threading.Event) -> None:
    dispatcher = Dispatcher(engine)

    def ring_when_stopping() -> None:
        stopping.wait()
        dispatcher.ring()

    threading.Thread(target=ring_when_stopping, daemon=True).start()
    try:
        while not stopping.is_set():
            try:
                dispatcher.round()
            except StoreError as error:
                log.warning("%s", error)
                stopping.wait(2)
            stopping.wait(_SHORTEST_ROUND)
            dispatcher.bell.wait(_POLL)
    finally:
        dispatcher.leave()
    dispatcher.flush()


class Dispatcher:
    def __init__(self, engine: Engine) -> None:
        self.bell = threading.Event()
        self._engine = engine
        self._id = new_token()
        self._channels: dict[Lane, Channel] = {}
        self._lacks: dict[str, str] = {}
        self._threads: dict[Lane, threading.Thread] = {}
        self._resting: dict[Lane, float] = {}
        self._policies: object = None
        self._watching = False
        self._beat_at: float | None = None
        self._renewed_at = 0.0
        self._hold = True

    def ring(self, action_id: str | None = None) -> None:
        self.bell.set()

    def round(self) -> None:
        self.bell.clear()
        self._follow_policy()
        self._show_presence()
        self._renew()
        for lane in outbox.busy_lanes(self._engine.store):
            if lane not in self._threads and self._resting.get(lane, 0) <= time.monotonic():
                self._start(lane)

    def _follow_policy(self) -> None:
        ctx = self._engine.scratch()
        policies = (ctx.controls.policies_digest, ctx.controls.agent_policies)
        if policies != self._policies:
            channels: dict[Lane, Channel] = {}
            lacks = {}
            for lane in outbox.lanes(ctx):
                try:
                    channels[lane] = build(lane.channel, lane.table(ctx) or {})
                except DeliveryError as error:
                    lacks[lane.key] = str(error)
            self._channels, self._lacks = channels, lacks
            self._policies, self._beat_at = policies, None

    def _show_presence(self) -> None:
        """With no channel in any policy, this costs the store nothing."""
        if not (self._channels or self._lacks):
            return
        if not self._watching:
            self._watching = True
            self._engine.watch(None, self.ring)
        if self._beat_at is None or self._beat_at + _BEAT <= self._engine.now():
            self._engine.commit(self._beat)
            self._beat_at = self._engine.now()

    def _beat(self, ctx: CommandContext) -> None:
        for key, courier in outbox.couriers(self._engine.store).items():
            if courier.until <= ctx.now:
                ctx.delete(key)
        alive = Courier(ctx.now + _BEAT * _BEATS_MISSED, self._lacks)
        ctx.put(records.COURIER.key(self._id), alive)
        ctx.changes.synced = False

    def _renew(self) -> None:
        """A lane's own thread may be stuck in a send for longer than its lease."""
        if self._renewed_at + leases.RENEWAL <= time.monotonic():
            self._renewed_at = time.monotonic()
            for lane in list(self._threads):
                leases.take(self._engine, lane.key, self._id, renewing=True)

    def _start(self, lane: Lane) -> None:
        if lane.key in self._lacks:
            return self._leave_to_others(lane)
        if lane not in self._channels and (table := lane.table(self._engine.scratch())) is not None:
            # Its channel has passed from an agent's policy to the operator's, or the other way.
            try:
                self._channels[lane] = build(lane.channel, table)
            except DeliveryError:
                return None
        name = f"sayso-channel-{lane.channel}"
        thread = threading.Thread(target=self._drain, args=(lane,), name=name, daemon=True)
        self._threads[lane] = thread
        return thread.start()

    def _leave_to_others(self, lane: Lane) -> None:
        if lane not in self._resting and not self._has_company(lane):
            why = self._lacks[lane.key]
            log.warning("Channel '%s': notifications wait in the outbox. %s", lane.channel, why)
        self._resting[lane] = 0

    def _has_company(self, lane: Lane) -> bool:
        """Whether another process can deliver this lane."""
        now, mine = self._engine.now(), records.COURIER.key(self._id)
        return any(
            key != mine and courier.until > now and lane.key not in courier.lacks
            for key, courier in outbox.couriers(self._engine.store).items()
        )

    def _drain(self, lane: Lane) -> None:
        channel, policies = self._channels.get(lane), self._policies
        sender, moved = Sender(self._engine, lane, channel, self._id), False
        try:
            while policies is self._policies and sender.send_ready(
                hold=self._hold or self._has_company(lane)
            ):
                moved = True
        except StoreError as error:
            log.warning("%s", error)
        except Exception:
            log.exception("Delivery to the channel '%s' failed, and will go on.", lane.channel)
        # What is left waits for a retry, a digest or another process, and must not spin.
        self._resting[lane] = 0 if moved else time.monotonic() + _POLL / 2
        del self._threads[lane]
        if moved:
            self.ring()

    def leave(self) -> None:
        self._engine.unwatch(None, self.ring)
        if self._watching:
            with contextlib.suppress(StoreError):
                self._engine.commit(lambda ctx: ctx.delete(records.COURIER.key(self._id)))

    def flush(self) -> None:
        """Send what can be sent now. The last process to leave holds no digest back."""
        waiting = list(outbox.busy_lanes(self._engine.store))
        self._follow_policy()
        give_up, self._hold = time.monotonic() + FLUSH_PATIENCE, False
        while (waiting or self._threads) and time.monotonic() < give_up:
            for lane in [lane for lane in waiting if lane not in self._threads]:
                waiting.remove(lane)
                self._start(lane)
            for thread in list(self._threads.values()):
                thread.join(_SHORTEST_ROUND)
            self._renew()
