"""HTTP for channels: bounded in time and size, with each failure marked permanent or not."""

import os
import time
from email.utils import mktime_tz, parsedate_tz
from functools import cache
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from sayso.notify.channel import TIMEOUT, DeliveryError, Problems

if TYPE_CHECKING:
    import httpx2

# Only these statuses mean that the message itself is at fault. A 401, a 404 or the 400 with which
# most receivers refuse a signature points to the setup, which someone can still put right.
_NEVER_ACCEPTED = (413, 422)
_GONE_PAUSE = 3600
_REPLY_LIMIT = 1024 * 1024


def bad_url(url: str) -> str | None:
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or " " in url or not url.isprintable():
        return "`url` must be an address that starts with https:// or http://."
    return "`url` cannot hold a password: a policy is not secret." if parts.password else None


def url_problems(url: str) -> Problems:
    if problem := bad_url(url):
        yield "url", problem


@cache
def _client(process: int) -> "httpx2.Client":
    """Each process has its own client, since a forked child must not share connections."""
    import httpx2

    return httpx2.Client(headers={"user-agent": "sayso"}, limits=httpx2.Limits())


def request(method: str, url: str, *, timeout: float = TIMEOUT, **options: Any) -> bytes:
    """The body of a 2xx reply. Errors name only the host, since a path can be a secret."""
    import httpx2

    host, give_up, body = urlsplit(url).hostname, time.monotonic() + timeout, b""
    try:
        with _client(os.getpid()).stream(method, url, timeout=timeout, **options) as reply:
            for chunk in reply.iter_bytes():
                body += chunk
                if len(body) > _REPLY_LIMIT or time.monotonic() > give_up:
                    break
    except httpx2.HTTPError as error:
        raise DeliveryError(f"Cannot reach {host}: {error or type(error).__name__}") from None
    if reply.is_success:
        return body
    status = reply.status_code
    said = "" if b"<html" in body[:500].lower() else body[:200].decode(errors="replace").strip()
    raise DeliveryError(
        f"{host} answered {status} {reply.reason_phrase}" + (f": {said}" if said else ""),
        permanent=status in _NEVER_ACCEPTED,
        shorten=status in _NEVER_ACCEPTED,
        retry_after=_GONE_PAUSE if status == 410 else _delay(reply.headers.get("retry-after", "")),
    )


def _delay(retry_after: str) -> float:
    if retry_after.isdecimal():
        return float(retry_after)
    date = parsedate_tz(retry_after)
    return max(mktime_tz(date) - time.time(), 0) if date else 0
