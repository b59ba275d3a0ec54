"""Listen on a port, and stop promptly."""

import asyncio
import socket
import threading
from collections.abc import Sequence
from typing import Self

import uvicorn
from starlette.applications import Starlette
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from sayso.core.errors import UsageError
from sayso.server.site import Site

_GRACE = 3
_HEADER_LIMIT = 64 * 1024
_KEEP_ALIVE = 75
"""This is longer than common proxies keep an idle connection, so that they close it first."""


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, TypeError) as error:
        cause = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise UsageError(
            f"Cannot listen on {host} port {port}: {cause}. Choose another --host or --port."
        ) from None
    # Accepted connections inherit this. Without it each reply waits 40 ms for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class _Protocol(HttpToolsProtocol):
    """httptools is much quicker than h11, but would buffer headers of any length."""

    _outside_body = 0

    def data_received(self, data: bytes) -> None:
        self._outside_body += len(data)
        super().data_received(data)
        if self._outside_body > _HEADER_LIMIT and not self.transport.is_closing():
            self.send_400_response("The request's headers are too large.")

    def on_body(self, body: bytes) -> None:
        self._outside_body = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._outside_body = 0
        super().on_message_complete()


class Server(uvicorn.Server):
    """Serves from a thread of its own, which leaves signals to the caller."""

    def __init__(
        self, app: Starlette, listener: socket.socket, *, proxies: Sequence[str] = ()
    ) -> None:
        super().__init__(
            uvicorn.Config(
                app,
                http=_Protocol,
                ws="none",
                lifespan="off",
                log_config=None,
                access_log=False,  # The path of a sign-in link is a secret.
                server_header=False,
                forwarded_allow_ips=list(proxies) or ["127.0.0.1", "::1"],
                timeout_keep_alive=_KEEP_ALIVE,
                timeout_graceful_shutdown=_GRACE,
            )
        )
        self.site: Site = app.state.site
        self.address = address(listener)
        self.url = self.site.public_url or self.address
        self._thread = threading.Thread(
            target=self.run, args=([listener],), name="sayso-server", daemon=True
        )

    def start(self) -> Self:
        """The port is already open, so requests can be sent at once."""
        self._thread.start()
        return self

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def stop(self, *, wait: bool = True) -> None:
        self.should_exit = True
        if wait:
            self._thread.join()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self.site.streams.close()
        await asyncio.sleep(0)
        await super().shutdown(sockets)
        self.site.close()
