"""Kept-alive connections to one server."""

import os
import time
from collections import deque
from functools import cache
from http.client import HTTPConnection

from sayso.client.connection import Connections
from sayso.client.exchange import Response, exchange

_IDLE_LIMIT = 50.0
"""Load balancers drop a quiet connection after a minute, some of them without a word."""
_KEPT = 64


class Pool(Connections):
    def __init__(self, url: str) -> None:
        super().__init__(url)
        self._idle: deque[tuple[float, HTTPConnection]] = deque()

    def exchange(
        self, method: str, path: str, body: bytes | None, headers: dict[str, str], timeout: float
    ) -> tuple[Response, bytes]:
        """Send a request once. Raises `OSError` or `HTTPException` if no whole reply came."""
        connection = self._reusable(timeout) or self.connect(timeout)
        try:
            response, content = exchange(
                connection.sock, method, self._base + path, self._headers | headers, body or b""
            )
        except BaseException:
            # Whatever ended this one has probably ended the others.
            connection.close()
            self._reusable(timeout, idle_limit=0)
            raise
        if response.will_close or len(self._idle) >= _KEPT:
            connection.close()
        else:
            self._idle.append((time.time(), connection))
        return response, content

    def _reusable(self, timeout: float, idle_limit: float = _IDLE_LIMIT) -> HTTPConnection | None:
        while True:
            try:
                since, connection = self._idle.pop()
            except IndexError:
                return None
            if abs(time.time() - since) < idle_limit:
                if connection.sock.timeout != timeout:
                    connection.sock.settimeout(timeout)
                return connection
            connection.close()


def connections_to(url: str) -> Pool:
    """One pool for each process, since a forked child must not use its parent's sockets."""
    return _connections(url, os.getpid())


@cache
def _connections(url: str, pid: int) -> Pool:
    return Pool(url)
