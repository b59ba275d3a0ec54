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
from sayso.service.delivery.outbox import DeliveryProcess, Outbox
from sayso.service.delivery.sender import Sender
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext

FLUSH_PATIENCE = 10.0
_POLL = 0.5
# Every call wakes the dispatcher and most notify nobody, so rounds are kept this far apart.
_SHORTEST_ROUND = 0.02
_HEARTBEAT = 10
_HEARTBEATS_MISSED = 3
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
        self._channels: dict[Outbox, Channel] = {}
        self._lacks: dict[str, str] = {}
        self._threads: dict[Outbox, threading.Thread] = {}
        self._resting: dict[Outbox, float] = {}
        self._policies: object = None
        self._watching = False
        self._heartbeat_at: float | None = None
        self._renewed_at = 0.0
        self._hold = True

    def ring(self, action_id: str | None = None) -> None:
        self.bell.set()

    def round(self) -> None:
        self.bell.clear()
        self._follow_policy()
        self._announce_self()
        self._renew()
        for box in outbox.with_notices(self._engine.store):
            if box not in self._threads and self._resting.get(box, 0) <= time.monotonic():
                self._start(box)

    def _follow_policy(self) -> None:
        ctx = self._engine.scratch()
        policies = (ctx.controls.policies_digest, ctx.controls.agent_policies)
        if policies != self._policies:
            channels: dict[Outbox, Channel] = {}
            lacks = {}
            for box in outbox.in_force(ctx):
                try:
                    channels[box] = build(box.channel, box.table(ctx) or {})
                except DeliveryError as error:
                    lacks[box.key] = str(error)
            self._channels, self._lacks = channels, lacks
            self._policies, self._heartbeat_at = policies, None

    def _announce_self(self) -> None:
        """Tell other processes that this one delivers. With no channel, nothing is written."""
        if not (self._channels or self._lacks):
            return
        if not self._watching:
            self._watching = True
            self._engine.watch(None, self.ring)
        if self._heartbeat_at is None or self._heartbeat_at + _HEARTBEAT <= self._engine.now():
            self._engine.commit(self._heartbeat)
            self._heartbeat_at = self._engine.now()

    def _heartbeat(self, ctx: CommandContext) -> None:
        for key, process in outbox.processes(self._engine.store).items():
            if process.until <= ctx.now:
                ctx.delete(key)
        alive = DeliveryProcess(ctx.now + _HEARTBEAT * _HEARTBEATS_MISSED, self._lacks)
        ctx.put(records.DELIVERY_PROCESS.key(self._id), alive)
        ctx.changes.synced = False

    def _renew(self) -> None:
        """Renew the leases here, because a channel's own thread may be stuck in a long send."""
        if self._renewed_at + leases.RENEWAL <= time.monotonic():
            self._renewed_at = time.monotonic()
            for box in list(self._threads):
                leases.take(self._engine, box.key, self._id, renewing=True)

    def _start(self, box: Outbox) -> None:
        if box.key in self._lacks:
            return self._leave_to_others(box)
        if box not in self._channels and (table := box.table(self._engine.scratch())) is not None:
            # Its channel has passed from an agent's policy to the operator's, or the other way.
            try:
                self._channels[box] = build(box.channel, table)
            except DeliveryError:
                return None
        name = f"sayso-channel-{box.channel}"
        thread = threading.Thread(target=self._drain, args=(box,), name=name, daemon=True)
        self._threads[box] = thread
        return thread.start()

    def _leave_to_others(self, box: Outbox) -> None:
        if box not in self._resting and not self._others_can_deliver(box):
            why = self._lacks[box.key]
            log.warning("Channel '%s': notifications wait in the outbox. %s", box.channel, why)
        self._resting[box] = 0

    def _others_can_deliver(self, box: Outbox) -> bool:
        now, mine = self._engine.now(), records.DELIVERY_PROCESS.key(self._id)
        return any(
            key != mine and process.until > now and box.key not in process.lacks
            for key, process in outbox.processes(self._engine.store).items()
        )

    def _drain(self, box: Outbox) -> None:
        channel, policies = self._channels.get(box), self._policies
        sender, moved = Sender(self._engine, box, channel, self._id), False
        try:
            while policies is self._policies and sender.send_ready(
                hold=self._hold or self._others_can_deliver(box)
            ):
                moved = True
        except StoreError as error:
            log.warning("%s", error)
        except Exception:
            log.exception("Delivery to the channel '%s' failed, and will go on.", box.channel)
        # What is left waits for a retry, a digest or another process, and must not spin.
        self._resting[box] = 0 if moved else time.monotonic() + _POLL / 2
        del self._threads[box]
        if moved:
            self.ring()

    def leave(self) -> None:
        self._engine.unwatch(None, self.ring)
        if self._watching:
            with contextlib.suppress(StoreError):
                self._engine.commit(lambda ctx: ctx.delete(records.DELIVERY_PROCESS.key(self._id)))

    def flush(self) -> None:
        """Send what can be sent now. The last process to leave holds no digest back."""
        waiting = list(outbox.with_notices(self._engine.store))
        self._follow_policy()
        give_up, self._hold = time.monotonic() + FLUSH_PATIENCE, False
        while (waiting or self._threads) and time.monotonic() < give_up:
            for box in [box for box in waiting if box not in self._threads]:
                waiting.remove(box)
                self._start(box)
            for thread in list(self._threads.values()):
                thread.join(_SHORTEST_ROUND)
            self._renew()
