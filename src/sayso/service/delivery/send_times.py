"""When a channel may send: digests for bursts, and backing off after failures."""

from collections.abc import Iterator
from itertools import product
from random import uniform

from msgspec.structs import replace

from sayso.core.notices import Notice
from sayso.notify import DeliveryError
from sayso.service.delivery.outbox import OutboxState, Pace

Batch = dict[str, Notice]
"""Notices by key."""

_MINUTE = 60
_DIGEST_GAP = 15
_LONGEST_BACKOFF = 60
_LONGEST_PAUSE = 5
_LONGEST_RETRY_AFTER = 3600


def ready(notices: Batch, state: OutboxState, now: float, *, in_order: bool) -> Batch:
    """Each action's first notice. Those that have failed go last, so they block nothing else.

    Unless all must be `in_order`, one that has failed holds up only those for the same people,
    and none once it has reached some of them.
    """
    seen: set[tuple[str, tuple[str, ...] | None]] = set()
    heads = []
    for key, notice in notices.items():
        is_first = seen.isdisjoint(product(notice.actions, (None, notice.to)))
        if is_first and (not notice.failures or state.retry_at <= now):
            heads.append((key, notice))
        holds_all = in_order or (is_first and not notice.failures)
        if in_order or not notice.reached:
            seen.update(product(notice.actions, [None if holds_all else notice.to]))
    return dict(sorted(heads, key=lambda head: head[1].failures))


def bundles(
    news: Batch, state: OutboxState, now: float, allowance: int, *, hold: bool
) -> Iterator[Batch]:
    """The notices of each message that may go out now."""
    alike: dict[object, Batch] = {}
    for key, notice in news.items():
        alone = notice.begun or not notice.actions
        sort = key if alone else (notice.type, notice.queue, notice.agent, notice.to, notice.tenant)
        alike.setdefault(sort, {})[key] = notice
    left: dict[str, int] = {}
    for batch in alike.values():
        first = next(iter(batch.values()))
        pace, sort = _pace(state, first, now), _sort(first)
        if len(batch) <= left.setdefault(sort, allowance - pace.count):
            yield from ({key: notice} for key, notice in batch.items())
            left[sort] -= len(batch)
        elif first.begun or not first.actions or not hold or _digest_due(pace, allowance, now):
            yield dict(sorted(batch.items()))


def _digest_due(pace: Pace, allowance: int, now: float) -> bool:
    return pace.count <= allowance or pace.latest + _DIGEST_GAP <= now


def _sort(notice: Notice) -> str:
    return f"{notice.type} {notice.queue}"


def _pace(state: OutboxState, notice: Notice, now: float) -> Pace:
    pace = state.paces.get(_sort(notice))
    return pace if pace and pace.since + _MINUTE > now else Pace(now, 0, 0)


def counted(state: OutboxState, notice: Notice, now: float) -> OutboxState:
    pace = _pace(state, notice, now)
    paces = {sort: one for sort, one in state.paces.items() if one.since + _MINUTE > now}
    paces[_sort(notice)] = Pace(pace.since, pace.count + len(notice.actions), now)
    return replace(state, paces=paces)


def succeeded(state: OutboxState, now: float) -> OutboxState:
    return replace(state, sent_at=now, failures=0, paused_until=0, retry_at=0)


def failed(state: OutboxState, error: DeliveryError, tries: int, now: float) -> OutboxState:
    failures = state.failures + 1
    backoff = min(2 ** min(max(failures, tries) - 1, 10), _LONGEST_BACKOFF) * uniform(0.75, 1)
    asked = min(error.retry_after, _LONGEST_RETRY_AFTER)
    return replace(
        state,
        failures=failures,
        error=str(error),
        error_at=now,
        paused_until=now + (asked or min(backoff, _LONGEST_PAUSE)),
        retry_at=now + (asked or backoff),
    )
