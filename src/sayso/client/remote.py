"""Send a request to the JSON API, again if its reply was lost."""

import time
from collections.abc import Callable
from functools import cache
from http.client import HTTPException
from random import uniform
from typing import Any
from urllib.parse import quote, urlencode

from msgspec import DecodeError, json, to_builtins

from sayso.client.connection import authorization, rate_limited
from sayso.client.event_stream import stream_from
from sayso.client.pool import connections_to
from sayso.core.action import Action
from sayso.core.errors import (
    NotFound,
    RateLimited,
    StoreError,
    StoreUnavailable,
    TooLarge,
    UsageError,
)
from sayso.core.ids import no_such_action
from sayso.core.principal import Principal, Role
from sayso.core.text import one_line
from sayso.core.watchers import Listener
from sayso.requests import wire
from sayso.requests.decisions import Approve
from sayso.requests.protocol import AGENTS, Clock, Reply, Request

PATIENCE = 15.0
"""How long a request is sent again to a server that has answered before: enough for a restart."""
RATE_PATIENCE = 120.0
"""How long a request waits in all for its token to be within the limits again."""
_FIRST_PATIENCE = 1.0
_AGENT_TIMEOUT = 45.0
_REPORT_TIMEOUT = 600.0
"""People also ask for work on the whole store, such as a purge or a check of the log."""
_approved: dict[str, tuple[str, bytes]] = {}
"""For each server, the action that this process approved last."""


@cache
def _decoder(reply: Any) -> Callable[[bytes], Any]:
    return json.Decoder(reply).decode


class RemoteService:
    """A caller with an empty name is whoever holds the token."""

    def __init__(
        self, url: str, token: str | None, caller: Principal, *, clock: Clock | None = None
    ) -> None:
        connections_to(url)
        self.url = url
        self._name, self._clock = caller.name, clock
        self._authorization = authorization(url, token)
        self._headers = {
            "authorization": self._authorization,
            "content-type": "application/json",
            "prefer": wire.COMPACT,
        }
        if caller.name:
            kind = "agent" if caller.role is Role.AGENT else "person"
            self._headers[wire.CALLER_HEADER] = f"{kind} {quote(caller.name)}"

    def ask(self, request: Request[Reply]) -> Reply:
        operation = wire.operation(type(request))
        path, body = _encoded(operation, request)
        timeout = _AGENT_TIMEOUT if request.roles & AGENTS and not request.slow else _REPORT_TIMEOUT
        give_up, pause, waited = None, 0.0, 0.0
        while True:
            try:
                content = self._try(operation.method, path, body, timeout)
                break
            except TooLarge:
                if (simpler := request.simpler()) is None:
                    raise
                return self.ask(simpler)
            except RateLimited as error:
                if not request.patient or (waited := waited + error.retry_after) > RATE_PATIENCE:
                    raise
                time.sleep(error.retry_after)
                give_up = None
            except StoreUnavailable:
                may_restart = request.patient and connections_to(self.url).answered
                patience = PATIENCE if may_restart else _FIRST_PATIENCE
                give_up = give_up or time.monotonic() + patience
                if time.monotonic() + pause > give_up:
                    raise
            # The first retry is at once: most often an idle connection had been closed.
            time.sleep(uniform(pause / 2, pause))
            pause = min(pause * 2 or 0.05, 1)
        try:
            reply: Reply = _decoder(operation.reply)(content)
        except DecodeError as error:
            raise StoreError(
                f"The reply of {self.url} cannot be read ({error}). Use the server's sayso version."
            ) from None
        if isinstance(request, Approve):
            _approved[self.url] = request.id, content
        return reply

    def _try(self, method: str, path: str, body: bytes | None, timeout: float) -> bytes:
        connections = connections_to(self.url)
        try:
            response, content = connections.exchange(method, path, body, self._headers, timeout)
        except (OSError, HTTPException) as error:
            raise connections.no_answer(error) from None
        there = response.getheader(wire.TIME_HEADER)
        if there is None:
            raise connections.not_from_sayso(response)
        if response.status != 200:
            problem = json.decode(content, type=wire.Problem)
            if problem.code == RateLimited.code:
                raise rate_limited(response, problem.message)
            raise wire.error_from(problem)
        connections.answered, connections.clock_offset = True, float(there) - time.time()
        return content

    def recall(self, action_id: str) -> Action | None:
        """An application that approves a call often runs it next, so that one reply is kept."""
        id, content = _approved.pop(self.url, (None, b""))
        action: Action | None = _decoder(Action)(content) if id == action_id else None
        return action if action and action.agent == self._name else None

    def now(self) -> float:
        return self._clock() if self._clock else time.time() + connections_to(self.url).clock_offset

    def watch(self, action_id: str | None, listener: Listener) -> None:
        stream_from(self.url, self._authorization).watch(action_id, listener)

    def unwatch(self, action_id: str | None, listener: Listener) -> None:
        stream_from(self.url, self._authorization).watchers.remove(action_id, listener)

    def start_background(self) -> None:
        """The server runs the timers and delivers the notifications."""


def _encoded(operation: wire.Operation, request: Request[Any]) -> tuple[str, bytes | None]:
    try:
        segments = {name: _segment(operation, getattr(request, name)) for name in operation.in_path}
        path = operation.path.format_map(segments)
        if operation.method != "GET":
            body = json.encode(request)
            if len(body) > wire.BODY_LIMIT:
                raise wire.too_large(wire.BODY_LIMIT)
            return path, body
        query = urlencode(
            [
                (name, item if isinstance(item, str) else json.encode(item))
                for name, value in to_builtins(request).items()
                if name not in segments
                for item in (value if isinstance(value, list | tuple) else [value])
            ]
        )
    except (TypeError, ValueError, RecursionError) as error:
        raise UsageError(f"The request cannot be sent as JSON: {one_line(str(error))}") from None
    return f"{path}?{query}" if query else path, None


def _segment(operation: wire.Operation, value: object) -> str:
    """An id must not be able to turn the path into another route's."""
    text = str(value)
    if 0 < len(text) <= 512 and text.isprintable() and "/" not in text and text.strip("."):
        return quote(text)
    if operation.path.startswith("/actions/"):
        raise no_such_action(value)
    raise NotFound(f"Nothing has the id '{one_line(text, 60)}'.")
