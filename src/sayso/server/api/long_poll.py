"""The long poll and the event stream. Neither holds a thread while it waits."""

import asyncio
from typing import Annotated, Any

from msgspec import Meta
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from sayso.core.accounts import Use
from sayso.core.action import Action
from sayso.core.status import Status
from sayso.requests import wire
from sayso.requests.actions import GetAction
from sayso.requests.protocol import ALWAYS, ANYONE, Request
from sayso.server.api import bodies
from sayso.server.api.operations import bearer, body_of, service_for, spend
from sayso.server.site import site_of
from sayso.server.streams import ring, rung


class WaitForAction(Request[Action], frozen=True):
    """Reply once the action is claimable or settled, or as it stands when the time is up."""

    route = "GET /actions/{id}/wait"
    roles = ANYONE
    for_tenants = True
    id: str
    timeout: Annotated[float, Meta(ge=0, le=300)] = 30
    """In seconds."""
    status: Status | None = None
    """Wait until it has left this status instead."""


class StreamEvents(Request[wire.Change], frozen=True):
    """Server-sent events: `change` for each action that the caller may see, and `reset`.

    A `reset` comes first, and whenever anything may have changed: read again what you wait for.
    """

    route = "GET /events"
    roles = ANYONE
    overdraft = ALWAYS
    for_tenants = True


WAIT, EVENTS = wire.operation(WaitForAction), wire.operation(StreamEvents)


async def _read(operation: wire.Operation, request: HttpRequest) -> Request[Any]:
    body = await body_of(request, ANYONE)
    spend(request, body, operation.kind.overdraft)
    return await site_of(request).off_loop(bodies.request_from, operation, request, body)


async def wait(request: HttpRequest) -> Response:
    site, loop, bell = site_of(request), asyncio.get_running_loop(), asyncio.Event()
    await site.off_loop(service_for, request, ANYONE)
    asked = await _read(WAIT, request)
    assert isinstance(asked, WaitForAction)
    ends = loop.time() + asked.timeout

    def look() -> Response | float:
        """The reply, or the longest that it is worth sleeping."""
        service = service_for(request, ANYONE)
        action, now, left = service.ask(GetAction(asked.id)), service.now(), ends - loop.time()
        ready = (
            action.status != asked.status if asked.status else action.claimable or action.settled
        )
        if ready or left <= 0 or site.streams.closed:
            return bodies.response(bodies.encoded(WAIT, request, action), now=now)
        return left if action.due_at is None else min(left, action.due_at - now)

    def heard(id: str | None) -> None:
        ring(loop, bell)

    site.service.watch(asked.id, heard)
    site.streams.bells.add(bell)
    try:
        while not isinstance(found := await site.off_loop(look), Response):
            await rung(bell, found)
        return found
    finally:
        site.streams.bells.discard(bell)
        site.service.unwatch(asked.id, heard)


async def events(request: HttpRequest) -> Response:
    site = site_of(request)
    service = await site.off_loop(service_for, request, ANYONE)
    await _read(EVENTS, request)
    return site.streams.response(Use.TOKEN, bearer(request), service.caller)
