"""Work through one channel's outbox. A notice is removed only after it has been sent."""

import logging
from collections.abc import Callable
from typing import TypeVar

from msgspec import json
from msgspec.structs import replace

from sayso.core.ids import digest
from sayso.core.notices import Dropped, Notice
from sayso.notify import Channel, DeliveryError, Message
from sayso.policy.rulebook import DAY
from sayso.service.delivery import leases, messages, on_call, outbox, send_times
from sayso.service.delivery.outbox import Mentions, OpenRequest, Outbox, OutboxState
from sayso.service.delivery.send_times import Batch
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext

T = TypeVar("T")
_GIVE_UP_AFTER = 3 * DAY
_DROPPED_KEPT = 20
_DIGEST_UPDATE_GAP = 5
_WHOLE_TRIES = 2
"""If the cause of a refusal is unclear, this many tries fail before the brief form is tried."""
log = logging.getLogger("sayso")


class _Stop(Exception):
    """The channel failed, or another process has its lease now."""


class _Removed(Channel):
    """Stands in for a channel that has left the policy, so that its notices are accounted for."""

    def send(self, message: Message) -> None:
        raise DeliveryError("The channel is no longer in the policy.", permanent=True)

    def update(self, message: Message) -> None:
        """With this method, the records of the channel's open requests are cleared as they end."""


class Sender:
    def __init__(self, engine: Engine, box: Outbox, channel: Channel | None, holder: str) -> None:
        self._engine = engine
        self._box = box
        self._channel = channel or _Removed()
        self._holder = holder
        self._options = digest(json.encode(self._channel))[:16]
        self._follows_up = type(self._channel).update is not Channel.update

    def send_ready(self, *, hold: bool = True) -> bool:
        """Send what is ready, and say whether any was. With `hold`, a digest may wait to grow."""
        state, now = self._state(self._engine.scratch()), self._engine.now()
        if state.paused_until > now:
            return False
        page = outbox.notices(self._engine.store, self._box)
        channel = self._channel
        in_order = self._follows_up or not channel.for_people
        ready = send_times.ready(page, state, now, in_order=in_order)
        revising = {k: n for k, n in ready.items() if self._revises(n)}
        unwanted = [k for k, n in ready.items() if k not in revising and not channel.wants(n.type)]
        news = {k: n for k, n in ready.items() if k not in revising and channel.wants(n.type)}
        bundles = [{key: notice} for key, notice in news.items()]
        if channel.for_people:
            hold &= len(page) < outbox.PAGE
            bundles = list(send_times.bundles(news, state, now, channel.digest_after, hold=hold))
        if not (revising or unwanted or bundles):
            return False
        if not leases.take(self._engine, self._box.key, self._holder):
            return False
        try:
            self._commit(lambda ctx: ctx.delete(*unwanted))
            # What has not failed yet goes first, and new requests before updates of old ones.
            for bundle in (b for b in bundles if not _failures(b)):
                self._send(bundle)
            self._revise(revising)
            for bundle in filter(_failures, bundles):
                self._send(bundle)
        except _Stop:
            return False
        finally:
            leases.release(self._engine, self._box.key, self._holder)
        return True

    def _revises(self, notice: Notice) -> bool:
        return self._follows_up and notice.type.revises and not notice.revised

    def _state(self, ctx: CommandContext) -> OutboxState:
        state = ctx.get(self._box.state_key, OutboxState) or OutboxState()
        if state.options != self._options:
            return replace(state, options=self._options, paused_until=0, retry_at=0)
        return state

    def _commit(self, command: Callable[[CommandContext], T], *, synced: bool = False) -> T:
        """Commit only under the lease. Most need no sync, as losing one only repeats a message."""

        def fenced(ctx: CommandContext) -> T:
            if not leases.holds(ctx, self._box.key, self._holder):
                raise _Stop
            ctx.changes.synced = synced
            return command(ctx)

        return self._engine.commit(fenced)

    def _require_unchanged(self, ctx: CommandContext, batch: Batch) -> None:
        """The page was read before the lease was taken, so its last holder may have sent these."""
        if any(ctx.get(key, Notice) != notice for key, notice in batch.items()):
            raise _Stop

    def _send(self, bundle: Batch) -> None:
        channel, ctx = self._channel, self._engine.scratch()
        self._require_unchanged(ctx, bundle)
        key, notice = next(iter(bundle.items()))
        ids = tuple(id for one in bundle.values() for id in one.actions)
        waiting = messages.still_asked(ctx, notice, ids)
        if channel.for_people and notice.type.asks:
            if not waiting:
                return self._commit(lambda ctx: ctx.delete(*bundle))
            ids = ids if notice.begun else waiting
        if not notice.begun and (len(bundle) > 1 or self._follows_up):
            notice = replace(notice, actions=ids, begun=True)
            self._commit(lambda ctx: self._begin(ctx, bundle, notice, waiting), synced=True)
        rules = ctx.rules(notice.agent)
        if (queue := rules.queues.get(notice.queue)) and queue.on_call:
            # In a process that has just started, the background may not have read the schedule yet.
            on_call.refresh(self._engine, queue.on_call, grace=on_call.PERIOD)
            ctx = self._engine.scratch()
        message = messages.message(ctx, channel, notice, waiting)
        receipt, error = self._try(channel.send, message, notice.failures)
        if error and error.reached:
            notice = replace(notice, reached=(*notice.reached, *error.reached), begun=True)

        def mark(ctx: CommandContext) -> bool:
            if not self._record_try(ctx, {key: notice}, error, counts=channel.for_people):
                return False
            ctx.delete(key)
            request_key = records.OPEN_REQUEST.key(notice.id)
            if receipt and (request := ctx.get(request_key, OpenRequest)):
                ctx.put(request_key, replace(request, receipt=str(receipt)))
            return True

        if not self._commit(mark):
            raise _Stop
        return None

    def _begin(
        self, ctx: CommandContext, bundle: Batch, notice: Notice, waiting: tuple[str, ...]
    ) -> None:
        """Fix a message before it is sent, so that after a crash it is repeated and followed up."""
        ctx.delete(*bundle)
        ctx.put(next(iter(bundle)), notice)
        if self._follows_up and waiting:
            ctx.put(records.OPEN_REQUEST.key(notice.id), OpenRequest(notice, waiting))
            for id in waiting:
                known = ctx.get(records.MENTIONS.key(id), Mentions) or []
                ctx.put(records.MENTIONS.key(id), [*known, (self._box, notice.id)])

    def _revise(self, batch: Batch) -> None:
        """Update each earlier request once, however many of its actions have changed."""
        ctx = self._engine.scratch()
        self._require_unchanged(ctx, batch)
        causes: dict[str, Batch] = {}
        for key, notice in batch.items():
            for box, id in ctx.get(records.MENTIONS.key(notice.actions[0]), Mentions) or ():
                if box == self._box:
                    causes.setdefault(id, {})[key] = notice
        for id, because in causes.items():
            self._update(id, because)
        self._commit(lambda ctx: self._revised(ctx, batch))

    def _revised(self, ctx: CommandContext, batch: Batch) -> None:
        for key, notice in batch.items():
            is_wanted = self._channel.wants(notice.type)
            ctx.put_or_delete(key, is_wanted and replace(notice, revised=True, failures=0))

    def _update(self, id: str, because: Batch) -> None:
        ctx = self._engine.scratch()
        request = ctx.get(records.OPEN_REQUEST.key(id), OpenRequest)
        if request is None:
            return
        changed = [notice.actions[0] for notice in because.values()]
        settled = set(changed) - set(messages.still_asked(ctx, request.notice, changed))
        waiting = tuple(action for action in request.waiting if action not in settled)
        notice, error, updated = request.notice, None, replace(request, waiting=waiting)
        # Working through a digest must not use up the rate limit that new requests need.
        recent = request.updated_at + _DIGEST_UPDATE_GAP > ctx.now
        if not (recent and waiting and len(notice.actions) > 1):
            message = messages.message(ctx, self._channel, notice, waiting, request.receipt)
            _, error = self._try(self._channel.update, message, _failures(because))
            updated = replace(updated, updated_at=ctx.now)

        def mark(ctx: CommandContext) -> bool:
            if not self._record_try(ctx, because, error, counts=False):
                return False
            ctx.put_or_delete(records.OPEN_REQUEST.key(id), waiting and updated)
            for action in settled:
                known = ctx.get(records.MENTIONS.key(action), Mentions) or []
                ctx.put_or_delete(
                    records.MENTIONS.key(action), [one for one in known if one[1] != id]
                )
            return True

        if not self._commit(mark):
            raise _Stop

    def _try(
        self, deliver: Callable[[Message], str | None], message: Message, failures: int
    ) -> tuple[str | None, DeliveryError | None]:
        try:
            return deliver(message), None
        except DeliveryError as error:
            error.args = (self._channel.cause(error),)
            is_due = error.permanent or failures >= _WHOLE_TRIES
            if not (error.shorten and is_due) or message.brief:
                return None, error
            log.info("Channel '%s': trying a brief form. %s", self._box.channel, error)
            brief = replace(message.in_brief(), reached=message.reached + error.reached)
            receipt, again = self._try(deliver, brief, failures)
            if again:
                again.reached += error.reached
            return receipt, again
        except Exception as error:
            return None, DeliveryError(self._channel.cause(error))

    def _record_try(
        self, ctx: CommandContext, batch: Batch, error: DeliveryError | None, *, counts: bool
    ) -> bool:
        """Record how a try went. Returns True if the message was delivered or given up."""
        state, now, notice = self._state(ctx), ctx.now, next(iter(batch.values()))
        over = error is None or error.permanent or now - notice.at > _GIVE_UP_AFTER
        # A message that all but a dead address got shows that the channel works.
        if error is None or (error.permanent and notice.reached):
            state = send_times.succeeded(
                send_times.counted(state, notice, now) if counts else state, now
            )
        if error and over:
            dropped = Dropped(now, notice.type, next(iter(notice.actions), None), str(error))
            state = replace(state, dropped=(*state.dropped, dropped)[-_DROPPED_KEPT:])
        elif error:
            state = send_times.failed(state, error, notice.failures + 1, now)
            for key, one in batch.items():
                ctx.put(key, replace(one, failures=one.failures + 1))
        if error and (over or state.failures == 1):
            then = "given up" if over else "kept for another try"
            log.warning("Channel '%s': a notification was %s. %s", self._box.channel, then, error)
        ctx.put(self._box.state_key, state)
        return over


def _failures(batch: Batch) -> int:
    return next(iter(batch.values())).failures
