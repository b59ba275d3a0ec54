"""Event streams. One task reads each changed action once, for all who listen."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any

from msgspec import json
from starlette.responses import StreamingResponse

from sayso.core.accounts import Use
from sayso.core.errors import StoreError, Unauthenticated
from sayso.core.principal import Principal
from sayso.requests.wire import HEARTBEAT, Change
from sayso.service.accounts import credentials, permissions
from sayso.service.local import LocalService

log = logging.getLogger("sayso")
_RESET = b"event: reset\ndata: {}\n\n"
_BACKLOG_LIMIT = 256 * 1024
_BREATHER = 0.01


class _Subscriber:
    def __init__(self, use: Use, secret: str, principal: Principal, bell: asyncio.Event) -> None:
        self.use, self.secret, self.principal, self.bell = use, secret, principal, bell
        self.backlog = b"retry: 1000\n" + _RESET
        self.ended = False

    def offer(self, events: bytes) -> None:
        """A reader that has fallen behind is told to look at everything again."""
        fits = len(self.backlog) + len(events) <= _BACKLOG_LIMIT
        self.backlog = self.backlog + events if fits else _RESET
        self.bell.set()


class Streams:
    def __init__(self, service: LocalService, off_loop: Callable[..., Awaitable[Any]]) -> None:
        self.closed = False
        self.bells: set[asyncio.Event] = set()
        """Each stream and long poll waits on one of these. All are set when the server stops."""
        self._service = service
        self._off_loop = off_loop
        self._subscribers: set[_Subscriber] = set()
        self._relay: asyncio.Task[None] | None = None

    def close(self) -> None:
        self.closed = True
        for bell in self.bells:
            bell.set()

    def response(self, use: Use, secret: str, principal: Principal) -> StreamingResponse:
        return StreamingResponse(
            self._stream(use, secret, principal),
            media_type="text/event-stream",
            headers={"x-accel-buffering": "no"},
        )

    async def _stream(self, use: Use, secret: str, principal: Principal) -> AsyncIterator[bytes]:
        subscriber = _Subscriber(use, secret, principal, asyncio.Event())
        self._subscribers.add(subscriber)
        self.bells.add(subscriber.bell)
        if self._relay is None:
            self._relay = asyncio.create_task(self._relay_changes())
        try:
            # Let the relay start first. A change just after the first event would be missed.
            await asyncio.sleep(0)
            while not (self.closed or subscriber.ended):
                subscriber.bell.clear()
                events, subscriber.backlog = subscriber.backlog, b""
                if events:
                    yield events
                await subscriber.bell.wait()
        finally:
            self._subscribers.discard(subscriber)
            self.bells.discard(subscriber.bell)
            if not self._subscribers and self._relay:
                self._relay.cancel()
                self._relay = None

    async def _relay_changes(self) -> None:
        loop, bell, lock = asyncio.get_running_loop(), asyncio.Event(), threading.Lock()
        changed: set[str | None] = set()

        def heard(id: str | None) -> None:
            with lock:
                first = not changed
                changed.add(id)
            if first:
                ring(loop, bell)

        self._service.watch(None, heard)
        beat_at = loop.time() + HEARTBEAT
        try:
            while True:
                await rung(bell, beat_at - loop.time())
                with lock:
                    ids = changed.copy()
                    changed.clear()
                if beat := loop.time() >= beat_at:
                    beat_at = loop.time() + HEARTBEAT
                subscribers = list(self._subscribers)
                try:
                    news = await self._off_loop(self._news, subscribers, ids, beat)
                except Exception as error:
                    # End every stream. Its reader reconnects and is authenticated again.
                    log.warning("%s", error, exc_info=not isinstance(error, StoreError))
                    news = dict.fromkeys(subscribers)
                for subscriber, events in news.items():
                    subscriber.ended |= events is None
                    subscriber.offer(events or b"")
                await asyncio.sleep(_BREATHER)
        finally:
            self._service.unwatch(None, heard)

    def _news(
        self, subscribers: list[_Subscriber], ids: set[str | None], beat: bool
    ) -> dict[_Subscriber, bytes | None]:
        """What to send to whom. None ends a stream whose credential no longer holds."""
        news: dict[_Subscriber, bytes | None] = {}
        ctx = self._service.scratch()
        actions = [] if None in ids else [ctx.action(id) for id in ids if id]
        seen_by: dict[Principal, bytes] = {}
        for subscriber in subscribers:
            if beat or None in ids:
                try:
                    identity = credentials.identify(ctx, subscriber.use, subscriber.secret)
                except Unauthenticated:
                    news[subscriber] = None
                    continue
                subscriber.principal = identity.principal
            ctx.caller = caller = subscriber.principal
            if caller not in seen_by:
                seen_by[caller] = b"".join(
                    b"event: change\ndata: %s\n\n" % json.encode(Change(a.id, a.status))
                    for a in actions
                    if a and permissions.may_see(ctx, a)
                )
            if events := _RESET if None in ids else seen_by[caller] or (b":\n\n" if beat else b""):
                news[subscriber] = events
        return news


def ring(loop: asyncio.AbstractEventLoop, bell: asyncio.Event) -> None:
    """Set the event from any thread. It does nothing once the server has stopped."""
    with suppress(RuntimeError):
        loop.call_soon_threadsafe(bell.set)


async def rung(bell: asyncio.Event, within: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(within):
            await bell.wait()
    bell.clear()
