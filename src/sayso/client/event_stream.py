"""One event stream wakes all the waiters that share a token in a process."""

import logging
import os
import threading
import time
from contextlib import closing
from functools import cache
from http.client import HTTPException
from random import uniform

from msgspec import DecodeError, json

from sayso.client.pool import connections_to
from sayso.core.watchers import Listener, Watchers
from sayso.requests.wire import HEARTBEAT, Change

log = logging.getLogger("sayso")
_LINGERS = 2.0
_LONGEST_PAUSE = 2.0


class EventStream:
    def __init__(self, url: str, authorization: str) -> None:
        self.watchers = Watchers()
        self._url = url
        self._headers = {"authorization": authorization, "accept": "text/event-stream"}
        self._lock = threading.Lock()
        self._following = False
        self._needed_at = 0.0

    def watch(self, action_id: str | None, listener: Listener) -> None:
        self.watchers.add(action_id, listener)
        with self._lock:
            self._needed_at = time.monotonic()
            if not self._following:
                self._following = True
                threading.Thread(target=self._follow, name="sayso-watch", daemon=True).start()

    def _follow(self) -> None:
        pause = 0.05
        while True:
            began = time.monotonic()
            try:
                self._read()
            except (OSError, HTTPException, DecodeError) as error:
                log.debug("Lost the event stream, and will try again: %r", error)
            with self._lock:
                if not self.watchers:
                    self._following = False
                    return
            lasted = time.monotonic() - began > _LONGEST_PAUSE
            pause = 0.05 if lasted else min(pause * 2, _LONGEST_PAUSE)
            time.sleep(uniform(pause / 2, pause))

    def _read(self) -> None:
        """Each stream begins with a reset, so that nothing is missed between two."""
        connections = connections_to(self._url)
        with closing(connections.connect(HEARTBEAT * 2)) as connection:
            response = connections.send(connection, "GET", "/events", None, self._headers)
            if response.status != 200:
                # Waiters find the cause, such as a revoked token, by asking.
                self.watchers.wake([None] if response.status < 500 else [])
                return
            for text in response:
                if text.startswith(b"data:"):
                    self.watchers.wake([json.decode(text[5:], type=Change).id])
                if not self.watchers and time.monotonic() - self._needed_at > _LINGERS:
                    return


def stream_from(url: str, authorization: str) -> EventStream:
    return _stream(url, authorization, os.getpid())


@cache
def _stream(url: str, authorization: str, pid: int) -> EventStream:
    return EventStream(url, authorization)
