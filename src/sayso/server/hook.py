"""Claude Code's hooks. Its `http` hook posts here, and so do `sayso hook` and the SDK's."""

import asyncio
import logging
import math
import threading
from contextlib import suppress
from functools import partial

from msgspec import DecodeError, Struct, json
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from sayso.adapters.claude import events, terms
from sayso.adapters.claude.events import Reply
from sayso.adapters.claude.history import Histories
from sayso.adapters.claude.host import Host
from sayso.agent.flows import Flow, adrive
from sayso.core.errors import SaysoError, StoreUnavailable, UsageError
from sayso.requests import wire
from sayso.requests.protocol import AGENTS, ALWAYS
from sayso.server.api import bodies, body_shape
from sayso.server.api.operations import body_of, service_for, spend
from sayso.server.site import Pool, site_of
from sayso.service.actions import credential_masks
from sayso.service.local import LocalService

log = logging.getLogger("sayso")
_LARGE_BODY = 2**20


class _Named(Struct):
    hook_event_name: str


def prepare(service: LocalService) -> None:
    """Where a policy has rules for the host's shell, load the masks before its first call comes."""
    policies = (one for rules in service.scratch().rulebooks().values() for one in rules.layers)
    if any("Bash" in policy.tools for policy in policies):
        threading.Thread(target=credential_masks.scanner, name="sayso-masks").start()


def routes() -> list[Route]:
    histories = Histories()

    async def answer(request: Request) -> Response:
        body = b""
        try:
            body = await body_of(request, AGENTS)
            pool: Pool = "large" if len(body) > _LARGE_BODY else "api"
            flow = await site_of(request).off_loop(_begin, request, body, histories, pool=pool)
            reply = await _while_wanted(request, flow)
        except Exception as error:
            if not isinstance(error, SaysoError):
                log.exception("A hook failed.")
                error = SaysoError("The server failed. Its log says why.")
            if "relayed" in request.query_params:
                problem = wire.problem_of(error)
                response = bodies.response(json.encode(problem), wire.status_of(error))
                response.headers.update(bodies.error_headers(error))
                return response
            # An error's status tells the model no cause, and blocks only with `onFailure`.
            reply = terms.failure(_event_name(body), str(error))
        return bodies.response(json.encode(reply))

    return [Route(wire.API + terms.ROUTE, answer, methods=["POST"])]


def _begin(request: Request, body: bytes, histories: Histories) -> Flow[Reply]:
    host = Host(partial(service_for, request, AGENTS), histories, _wait(request))
    # The host sends a result only once, so only new calls are held up.
    spend(request, body, ALWAYS if _event_name(body) in terms.EVENTS[1:] else 0)
    body_shape.check(body)
    return host.answer(events.read(body))


def _wait(request: Request) -> float:
    with suppress(ValueError):
        if 0 <= (wait := float(request.query_params.get("wait", terms.WAIT))) < math.inf:
            return wait
    raise UsageError("The `wait` in the hook's URL must be a number of seconds.")


def _event_name(body: bytes) -> str | None:
    with suppress(DecodeError, UnicodeError, RecursionError):
        return json.decode(body, type=_Named).hook_event_name
    return None


async def _while_wanted(request: Request, flow: Flow[Reply]) -> Reply:
    """Nothing is claimed for a host that has hung up, and no wait holds up the server's stop."""
    streams, over = site_of(request).streams, asyncio.Event()
    answering, leaving = (
        asyncio.ensure_future(adrive(flow)),
        asyncio.ensure_future(request.receive()),
    )
    answering.add_done_callback(lambda _: over.set())
    leaving.add_done_callback(lambda _: over.set())
    streams.bells.add(over)
    try:
        if not streams.closed:
            await over.wait()
    finally:
        streams.bells.discard(over)
        leaving.cancel()
        answering.cancel()
    try:
        return await answering
    except asyncio.CancelledError:
        raise StoreUnavailable("The sayso server is stopping. Make the same call again.") from None
