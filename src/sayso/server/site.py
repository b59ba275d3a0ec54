"""What the handlers of one server share."""

import asyncio
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Literal, TypeVar
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request

from sayso.core.accounts import Use
from sayso.core.errors import UsageError
from sayso.core.principal import SYSTEM
from sayso.core.text import one_line
from sayso.requests.wire import too_large
from sayso.server.rates import Rates
from sayso.server.streams import Streams
from sayso.service.accounts import credentials
from sayso.service.accounts.credentials import Identity
from sayso.service.local import LocalService

if TYPE_CHECKING:
    from sayso.service.accounts.oidc import Provider

T = TypeVar("T")
Pool = Literal["api", "large", "pages", "public", "slow"]
_POOLS: dict[Pool, int] = {"api": 32, "large": 2, "pages": 32, "public": 8, "slow": 32}
"""Each kind of request has its own threads, so that a flood of one kind starves no other.

Large bodies get few, because one can take thirty times its size once it is decoded. Public pages
have their own, because they wait for password hashing or for the sign-on provider. Slow requests
wait for the judge.
"""
_PUBLIC_URL = re.compile(r"https?://[\w.:\[\]-]+(/[\w~-][\w.~-]*)*", re.ASCII)


class Site:
    """`public_url` is where people reach the server, with its path prefix if it has one."""

    def __init__(
        self,
        service: LocalService,
        public_url: str | None = None,
        provider: "Provider | None" = None,
        rates: Rates | None = None,
    ) -> None:
        self.service = service.acting_as(SYSTEM)
        self.public_url = public_url.rstrip("/") if public_url else None
        if self.public_url and not _PUBLIC_URL.fullmatch(self.public_url):
            raise UsageError(
                "The public URL must look like https://example.com or https://example.com/sayso, "
                f"not {one_line(self.public_url, 80)}"
            )
        self.prefix = urlsplit(self.public_url or "").path
        self.provider = provider
        self.rates = rates or Rates()
        self.streams = Streams(self.service, self.off_loop)
        self._threads = {pool: ThreadPoolExecutor(n, f"sayso-{pool}") for pool, n in _POOLS.items()}

    async def off_loop(self, function: Callable[..., T], *arguments: Any, pool: Pool = "api") -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads[pool], function, *arguments)

    def identify(self, use: Use, secret: str) -> Identity:
        """Read from the store each time, so that a revocation holds at once on every copy."""
        ctx = self.service.scratch()
        return credentials.identify(ctx, use, secret)

    def close(self) -> None:
        for threads in self._threads.values():
            threads.shutdown(wait=False)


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
