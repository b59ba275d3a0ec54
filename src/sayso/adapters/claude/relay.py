"""Pass a hook's event to the server, with what only this machine knows.

`sayso hook` starts for every event, so this loads little beyond `http.client` and `json`.
"""

import json
import os
import socket
import time
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from typing import Any

from sayso.adapters.claude.terms import GRACE, OWN, ROUTE, TAIL
from sayso.client.connection import Connections, authorization, rate_limited
from sayso.core.api import TIME_HEADER
from sayso.core.errors import RateLimited, SaysoError, StoreUnavailable, UsageError

_LONGEST_SILENCE = 30.0
"""A longer wait takes several requests, since proxies drop a quiet connection."""
_FIRST_PATIENCE = 1.0
_RETRY_PAUSE = 0.2


class Server:
    def __init__(self, url: str | None, token: str | None) -> None:
        self.url = self.located(url)
        self.connections = Connections(self.url)
        self.headers = {
            "authorization": authorization(self.url, token or os.environ.get("SAYSO_TOKEN")),
            "content-type": "application/json",
        }

    @staticmethod
    def located(url: str | None) -> str:
        url = (url or os.environ.get("SAYSO_URL") or "").strip().rstrip("/")
        if not url.startswith(("http://", "https://")):
            raise UsageError(
                "An agent with a shell could edit a database, so this needs a sayso server: "
                "give its http(s):// URL, or set SAYSO_URL."
            )
        return url


class Relay:
    """Of one event. Another thread may `abandon` it, and the server then gives up its claim."""

    def __init__(self, server: Server, wait: float, project: str | None = None) -> None:
        self._server = server
        self._ends = time.monotonic() + wait
        self._connection: HTTPConnection | None = None
        self._abandoned = False
        self._own: dict[str, Any] = {
            "id": os.urandom(12).hex(),
            "project": project,
            "home": os.path.expanduser("~"),
            "sightings": {},
        }

    def answer(self, event: dict[str, Any]) -> dict[str, Any]:
        try:
            while True:
                reply = self._ask(json.dumps(event | {OWN: self._own}).encode())
                wanted = reply.pop(OWN, {})
                if "transcript" in wanted:
                    self._own["transcript"] = _tail(event, wanted["transcript"])
                elif "paths" in wanted:
                    from sayso.agent.disk import examine

                    self._own["sightings"] |= examine(wanted["paths"])
                elif not (wanted.get("waits") and time.monotonic() < self._ends):
                    return reply
        finally:
            self._hang_up()

    def abandon(self) -> None:
        self._abandoned = True
        if line := self._connection and self._connection.sock:
            with suppress(OSError):
                line.shutdown(socket.SHUT_RDWR)

    def _ask(self, body: bytes) -> dict[str, Any]:
        give_up, pause = time.monotonic() + _FIRST_PATIENCE, 0.0
        while True:
            try:
                return self._try(body)
            except RateLimited as error:
                self._hang_up()
                if self._abandoned or time.monotonic() + error.retry_after > self._ends + GRACE / 2:
                    raise
                pause = error.retry_after
            except StoreUnavailable:
                self._hang_up()
                # A server that has answered before may be restarting while a person decides.
                until = self._ends + GRACE / 2 if self._server.connections.answered else give_up
                if self._abandoned or time.monotonic() > until:
                    raise
            time.sleep(pause)
            pause = _RETRY_PAUSE

    def _try(self, body: bytes) -> dict[str, Any]:
        connections, headers = self._server.connections, self._server.headers
        wait = min(max(self._ends - time.monotonic(), 0), _LONGEST_SILENCE)
        path = f"{ROUTE}?relayed=1&wait={wait:.3f}"
        try:
            self._connection = self._connection or connections.connect(_LONGEST_SILENCE + GRACE)
            if self._abandoned:
                raise SaysoError("The host has stopped waiting.")
            response = connections.send(self._connection, "POST", path, body, headers)
            content = response.read()
        except (OSError, HTTPException) as error:
            raise connections.no_answer(error) from None
        if response.getheader(TIME_HEADER) is None:
            raise connections.not_from_sayso(response)
        reply: dict[str, Any] = json.loads(content)
        if response.status != 200:
            if reply["code"] == RateLimited.code:
                raise rate_limited(response, reply["message"])
            is_away = reply["code"] == StoreUnavailable.code
            raise (StoreUnavailable if is_away else SaysoError)(reply["message"])
        connections.answered = True
        if response.will_close:
            self._hang_up()
        return reply

    def _hang_up(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None


def _tail(event: dict[str, Any], asked: int) -> dict[str, Any]:
    """The transcript's whole lines from the byte that the server asked for."""
    path = event.get("transcript_path") or ""
    if agent := event.get("agent_id"):
        path = os.path.join(os.path.splitext(path)[0], "subagents", f"agent-{agent}.jsonl")
    try:
        with open(path, "rb") as file:
            size = file.seek(0, os.SEEK_END)
            first = asked if asked <= size else 0
            start = file.seek(max(first, size - TAIL))
            data = file.read(TAIL)
    except (OSError, ValueError):
        return {"asked": asked, "start": asked, "end": asked, "text": ""}
    skipped, whole = (data.find(b"\n") + 1 if start > first else 0), data.rfind(b"\n") + 1
    text = data[skipped:whole].decode(errors="replace")
    return {"asked": asked, "start": start + skipped, "end": start + whole, "text": text}
