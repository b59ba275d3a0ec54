"""What the handlers of one server share."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request

from sayso.accounts import credentials
from sayso.accounts.credentials import Identity
from sayso.accounts.model import Use
from sayso.core.errors import UsageError
from sayso.core.principal import SYSTEM
from sayso.core.text import one_line
from sayso.desk.local import LocalDesk
from sayso.desk.wire import too_large
from sayso.server.streams import Streams

if TYPE_CHECKING:
    from sayso.accounts.oidc import Provider

T = TypeVar("T")
_PUBLIC_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w~-][\w.~-]*)*", re.ASCII)


class Site:
    def __init__(
        self, desk: LocalDesk, public_url: str | None = None, provider: "Provider | None" = None
    ) -> None:
        self.desk = desk.acting_as(SYSTEM)
        self.public_url = public_url.rstrip("/") if public_url else None
        if self.public_url and not _PUBLIC_URL.fullmatch(self.public_url):
            raise UsageError(
                "The public URL must look like https://example.com or https://example.com/sayso, "
                f"not {one_line(self.public_url, 80)}"
            )
        self.prefix = urlsplit(self.public_url or "").path
        self.provider = provider
        self.streams = Streams(self)
        # Pages have Starlette's threads, so slow ones cannot hold up agents.
        self._threads = ThreadPoolExecutor(32, "sayso-api")

    async def off_loop(self, function: Callable[..., T], *arguments: Any) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, function, *arguments)

    def identify(self, use: Use, secret: str) -> Identity:
        """Read from the store each time, so that a revocation holds at once on every copy."""
        work = self.desk.scratch()
        return credentials.identify(work.unit, use, secret, work.now)

    def close(self) -> None:
        self._threads.shutdown(wait=False)


def site_of(request: Request) -> Site:
    site: Site = request.app.state.site
    return site


async def read_body(request: Request, limit: int) -> bytes:
    """Stops reading as soon as the body is known to be past the limit."""
    chunks, size = [], 0
    if int(request.headers.get("content-length", 0)) <= limit:
        try:
            async for chunk in request.stream():
                if (size := size + len(chunk)) > limit:
                    break
                chunks.append(chunk)
            else:
                return b"".join(chunks)
        except ClientDisconnect:
            raise UsageError("The request ended before its body did.") from None
    raise too_large(limit)
