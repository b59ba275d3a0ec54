"""Connections to one server.

This is `http.client` because a hook starts once per tool call, and it imports in a seventh of the
time that httpx takes. A process that sends many requests keeps its connections in a `Pool`.
"""

import ssl
from base64 import b64encode
from functools import cached_property
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection, InvalidURL
from typing import Protocol
from urllib.parse import quote, unquote, urlsplit

from sayso.core.api import API
from sayso.core.errors import (
    RateLimited,
    SaysoError,
    StoreError,
    StoreUnavailable,
    TooLarge,
    Unauthenticated,
    UsageError,
)
from sayso.core.text import one_line

_CONNECT_TIMEOUT = 5.0


class Head(Protocol):
    """What comes before a reply's body."""

    status: int
    reason: str

    def getheader(self, name: str, /) -> str | None: ...


class Connections:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            self._secure = parts.scheme == "https"
            self._port = parts.port or (443 if self._secure else 80)
            self._host = (parts.hostname or "").encode("idna").decode()
            HTTPConnection(self._host, self._port)
            usable = self._host and not ("@" in parts.netloc or parts.query or parts.fragment)
        except (ValueError, InvalidURL):
            usable = False
        if not usable:
            raise UsageError(
                "A server's URL is http(s)://HOST[:PORT][/PREFIX], with its token given separately."
            )
        self._url = url
        self.answered = False
        """The server has replied to this process before, so its silence may be a restart."""
        self.clock_offset = 0.0
        self._base = quote(parts.path, safe="/%") + API
        host = f"[{self._host}]" if ":" in self._host else self._host
        host += "" if self._port == (443 if self._secure else 80) else f":{self._port}"
        # Common firewalls block a request that has no User-Agent.
        self._headers = {
            "host": host,
            "user-agent": "sayso",
        }

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return ssl.create_default_context()

    def _https(self) -> HTTPSConnection:
        from urllib.request import getproxies, proxy_bypass

        proxy = getproxies().get("https")
        if not proxy or proxy_bypass(self._host):
            return HTTPSConnection(self._host, self._port, context=self._tls)
        via = urlsplit(proxy if "://" in proxy else f"http://{proxy}")
        login = b64encode(unquote(f"{via.username}:{via.password or ''}").encode()).decode()
        tunnel = HTTPSConnection(via.hostname or "", via.port or 80, context=self._tls)
        headers = {"proxy-authorization": f"Basic {login}"} if via.username else {}
        tunnel.set_tunnel(self._host, self._port, headers)
        return tunnel

    def connect(self, timeout: float) -> HTTPConnection:
        connection = self._https() if self._secure else HTTPConnection(self._host, self._port)
        connection.timeout = _CONNECT_TIMEOUT
        connection.connect()
        connection.sock.settimeout(timeout)
        return connection

    def send(
        self,
        connection: HTTPConnection,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
    ) -> HTTPResponse:
        connection.request(method, self._base + path, body, self._headers | headers)
        return connection.getresponse()

    def no_answer(self, error: Exception) -> SaysoError:
        if isinstance(error, ssl.SSLCertVerificationError):
            return StoreError(
                f"The certificate of {self._url} is not trusted: {error.verify_message}. "
                "SSL_CERT_FILE can name your own authority."
            )
        cause = one_line(getattr(error, "strerror", None) or str(error) or repr(error))
        return StoreUnavailable(f"The sayso server at {self._url} did not answer: {cause}.")

    def not_from_sayso(self, response: Head) -> SaysoError:
        said = f"{self._url} answered {response.status} {one_line(response.reason, 40)}"
        if response.status >= 500 or response.status in (408, 429):
            return StoreUnavailable(f"{said}, so the sayso server behind it may be down.")
        if response.status == 413:
            return TooLarge(f"{said}. Let its proxy pass bodies of up to 32 MiB.")
        if target := response.getheader("location"):
            return StoreError(f"{said}, towards {one_line(target)}. Give the server's final URL.")
        return StoreError(f"{said}, not as a sayso server would. Check the URL and its prefix.")


def rate_limited(response: Head, message: str) -> RateLimited:
    """The error for a sayso server's reply with a `Retry-After`."""
    return RateLimited(message, int(response.getheader("retry-after") or 1))


def authorization(url: str, token: str | None) -> str:
    token = (token or "").strip()
    if not token:
        raise Unauthenticated(
            f"{url} is a server, so it needs a token: pass one, or set SAYSO_TOKEN. "
            "An admin makes one with `sayso token create`."
        )
    if not (token.isascii() and token.isprintable() and len(token) < 1024):
        raise Unauthenticated("That is not a token. `sayso token create` prints one.")
    return f"Bearer {token}"
