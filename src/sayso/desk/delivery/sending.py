"""Work through one lane of the outbox. A notice is removed only after it has been sent."""

import logging
from collections.abc import Callable
from typing import TypeVar

from msgspec import json
from msgspec.structs import replace

from sayso.core.ids import digest
from sayso.core.notices import Dropped, Notice
from sayso.desk.delivery import composing, leasing, on_call, outbox, pacing
from sayso.desk.delivery.outbox import Lane, LaneState, Mentions, Request
from sayso.desk.delivery.pacing import Batch
from sayso.desk.local import LocalDesk
from sayso.desk.work import Work
from sayso.notify import Channel, DeliveryError, Message
from sayso.policy.rulebook import DAY

T = TypeVar("T")
_GIVE_UP_AFTER = 3 * DAY
_DROPPED_KEPT = 20
_DIGEST_UPDATE_GAP = 5
log = logging.getLogger("sayso")


class _Stop(Exception):
    """The channel failed, or another process has the lane now."""


class _Removed(Channel):
    """Stands in for a channel that has left the policy, so that its notices are accounted for."""

    def send(self, message: Message) -> None:
        raise DeliveryError("The channel is no longer in the policy.", permanent=True)

    def update(self, message: Message) -> None:
        """Defined, so that the records of its open requests are cleared as they end."""


class Sender:
    def __init__(self, desk: LocalDesk, lane: Lane, channel: Channel | None, holder: str) -> None:
        self._desk = desk
        self._lane = lane
        self._channel = channel or _Removed()
        self._holder = holder
        self._options = digest(json.encode(self._channel))[:16]
        self._follows_up = type(self._channel).update is not Channel.update

    def send_ready(self, *, hold: bool = True) -> bool:
        """One pass. True if it got somewhere. Without `hold`, no digest waits to grow."""
        state, now = self._state(self._desk.scratch()), self._desk.now()
        if state.paused_until > now:
            return False
        page = outbox.notices(self._desk.store, self._lane)
        ready, channel = pacing.ready(page, state, now), self._channel
        revising = {k: n for k, n in ready.items() if self._revises(n)}
        unwanted = [k for k, n in ready.items() if k not in revising and not channel.wants(n.type)]
        news = {k: n for k, n in ready.items() if k not in revising and channel.wants(n.type)}
        bundles = [{key: notice} for key, notice in news.items()]
        if channel.for_people:
            hold &= len(page) < outbox.PAGE
            bundles = list(pacing.bundles(news, state, now, channel.digest_after, hold=hold))
        if not (revising or unwanted or bundles):
            return False
        if not leasing.take(self._desk, self._lane.key, self._holder):
            return False
        try:
            self._commit(lambda work: self._forget(work, *unwanted))
            # What has not failed yet goes first, and new requests before updates of old ones.
            for bundle in (b for b in bundles if not _failures(b)):
                self._send(bundle)
            self._revise(revising)
            for bundle in filter(_failures, bundles):
                self._send(bundle)
        except _Stop:
            return False
        finally:
            leasing.release(self._desk, self._lane.key, self._holder)
        return True

    def _revises(self, notice: Notice) -> bool:
        return self._follows_up and notice.type.revises and not notice.revised

    def _state(self, work: Work) -> LaneState:
        state = work.unit.get(self._lane.state_key, LaneState) or LaneState()
        if state.options != self._options:
            return replace(state, options=self._options, paused_until=0, retry_at=0)
        return state

    def _commit(self, command: Callable[[Work], T], *, synced: bool = False) -> T:
        """A mark that is lost to a power cut only repeats a message, so most skip the disk."""

        def fenced(work: Work) -> T:
            if not leasing.holds(work, self._lane.key, self._holder):
                raise _Stop
            work.unit.changes.synced = synced
            return command(work)

        return self._desk.commit(fenced, guess=False)

    def _forget(self, work: Work, *keys: str) -> None:
        for key in keys:
            work.unit.delete(key)

    def _unchanged(self, work: Work, batch: Batch) -> None:
        """The page was read before the lease was taken, so its last holder may have sent these."""
        if any(work.unit.get(key, Notice) != notice for key, notice in batch.items()):
            raise _Stop

    def _send(self, bundle: Batch) -> None:
        channel, work = self._channel, self._desk.scratch()
        self._unchanged(work, bundle)
        key, notice = next(iter(bundle.items()))
        ids = tuple(id for one in bundle.values() for id in one.actions)
        waiting = composing.still_asked(work, notice, ids)
        if channel.for_people and notice.type.asks:
            if not waiting:
                return self._commit(lambda work: self._forget(work, *bundle))
            ids = ids if notice.begun else waiting
        if not notice.begun and (len(bundle) > 1 or self._follows_up):
            notice = replace(notice, actions=ids, begun=True)
            self._commit(lambda work: self._begin(work, bundle, notice, waiting), synced=True)
        rules = work.rules(notice.agent)
        if (queue := rules.queues.get(notice.queue)) and queue.on_call:
            # Only in a process that has just started: otherwise the duty has looked already.
            on_call.refresh(self._desk, queue.on_call, rules.people, grace=on_call.PERIOD)
            work = self._desk.scratch()
        message = composing.message(work, channel, notice, waiting)
        receipt, error = self._try(channel.send, message)

        def mark(work: Work) -> bool:
            if not self._account(work, {key: notice}, error, counts=channel.for_people):
                return False
            self._forget(work, key)
            if receipt and (request := work.unit.get(outbox.request_key(notice.id), Request)):
                work.unit.put(outbox.request_key(notice.id), replace(request, receipt=str(receipt)))
            return True

        if not self._commit(mark):
            raise _Stop
        return None

    def _begin(self, work: Work, bundle: Batch, notice: Notice, waiting: tuple[str, ...]) -> None:
        """Fix a message before it is sent, so that after a crash it is repeated and followed up."""
        self._forget(work, *bundle)
        work.unit.put(next(iter(bundle)), notice)
        if self._follows_up and waiting:
            work.unit.put(outbox.request_key(notice.id), Request(notice, waiting))
            for id in waiting:
                known = work.unit.get(outbox.mentions_key(id), Mentions) or []
                work.unit.put(outbox.mentions_key(id), [*known, (self._lane, notice.id)])

    def _revise(self, batch: Batch) -> None:
        """Update each earlier request once, however many of its actions have changed."""
        work = self._desk.scratch()
        self._unchanged(work, batch)
        causes: dict[str, Batch] = {}
        for key, notice in batch.items():
            for lane, id in work.unit.get(outbox.mentions_key(notice.actions[0]), Mentions) or ():
                if lane == self._lane:
                    causes.setdefault(id, {})[key] = notice
        for id, because in causes.items():
            self._update(id, because)
        self._commit(lambda work: self._revised(work, batch))

    def _revised(self, work: Work, batch: Batch) -> None:
        for key, notice in batch.items():
            if self._channel.wants(notice.type):
                work.unit.put(key, replace(notice, revised=True, failures=0))
            else:
                work.unit.delete(key)

    def _update(self, id: str, because: Batch) -> None:
        work = self._desk.scratch()
        request = work.unit.get(outbox.request_key(id), Request)
        if request is None:
            return
        changed = [notice.actions[0] for notice in because.values()]
        settled = set(changed) - set(composing.still_asked(work, request.notice, changed))
        waiting = tuple(action for action in request.waiting if action not in settled)
        notice, error, updated = request.notice, None, replace(request, waiting=waiting)
        # Working through a digest must not use up the rate limit that new requests need.
        recent = request.updated_at + _DIGEST_UPDATE_GAP > work.now
        if not (recent and waiting and len(notice.actions) > 1):
            message = composing.message(work, self._channel, notice, waiting, request.receipt)
            _, error = self._try(self._channel.update, message)
            updated = replace(updated, updated_at=work.now)

        def mark(work: Work) -> bool:
            if not self._account(work, because, error, counts=False):
                return False
            _keep(work, outbox.request_key(id), waiting and updated)
            for action in settled:
                known = work.unit.get(outbox.mentions_key(action), Mentions) or []
                _keep(work, outbox.mentions_key(action), [one for one in known if one[1] != id])
            return True

        if not self._commit(mark):
            raise _Stop

    def _try(
        self, deliver: Callable[[Message], str | None], message: Message
    ) -> tuple[str | None, DeliveryError | None]:
        try:
            return deliver(message), None
        except DeliveryError as error:
            error.args = (self._channel.cause(error),)
            return None, error
        except Exception as error:
            return None, DeliveryError(self._channel.cause(error))

    def _account(
        self, work: Work, batch: Batch, error: DeliveryError | None, *, counts: bool
    ) -> bool:
        """Note how a try went. True if it is over: delivered, or given up."""
        state, now, notice = self._state(work), work.now, next(iter(batch.values()))
        over = error is None or error.permanent or now - notice.at > _GIVE_UP_AFTER
        if error is None:
            state = pacing.succeeded(pacing.counted(state, notice, now) if counts else state, now)
        elif over:
            dropped = Dropped(now, notice.type, next(iter(notice.actions), None), str(error))
            state = replace(state, dropped=(*state.dropped, dropped)[-_DROPPED_KEPT:])
        else:
            state = pacing.failed(state, error, notice.failures + 1, now)
            for key, one in batch.items():
                work.unit.put(key, replace(one, failures=one.failures + 1))
        if error and (over or state.failures == 1):
            then = "given up" if over else "kept for another try"
            log.warning("Channel '%s': a notification was %s. %s", self._lane.channel, then, error)
        work.unit.put(self._lane.state_key, state)
        return over


def _failures(batch: Batch) -> int:
    return next(iter(batch.values())).failures


def _keep(work: Work, key: str, value: object) -> None:
    if value:
        work.unit.put(key, value)
    else:
        work.unit.delete(key)
