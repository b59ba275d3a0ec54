"""How much each token may send. Each copy of the server counts for itself, in memory."""

import math
import threading
import time
from collections.abc import Callable

from sayso.core.errors import RateLimited
from sayso.core.ids import digest

REQUESTS = 30_000
MEBIBYTES = 256
_MINUTE = 60.0


class Rates:
    """A token can save up one minute's allowance, and owe one more."""

    def __init__(
        self,
        requests: int = REQUESTS,
        mebibytes: int = MEBIBYTES,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._requests, self._mebibytes, self._clock = requests, mebibytes, clock
        self._lock = threading.Lock()
        self._paid_at: dict[str, tuple[float, float]] = {}
        """For each token, when time will have made up for its requests and for its bytes."""

    def spend(self, token: str, size: int, overdraft: float = 0) -> None:
        """Call it with a valid token only, so that strangers take no memory."""
        key = digest(token.encode())
        with self._lock:
            now = self._clock()
            requests, sent = (max(at - now, 0) for at in self._paid_at.get(key, (now, now)))
            requests += _MINUTE / self._requests
            # A body's own size is left out, or one above the allowance could never be sent.
            wait = max(requests, sent) - _MINUTE - overdraft
            if wait > 1e-6:
                seconds = math.ceil(round(wait, 6))
                limit = (
                    f"{self._requests:,} requests a minute (--token-requests)"
                    if requests > sent
                    else f"{self._mebibytes:,} MiB a minute (--token-mib)"
                )
                raise RateLimited(
                    f"This token is past the server's limit of {limit}. Try again in {seconds} s.",
                    seconds,
                )
            sent += _MINUTE * size / (self._mebibytes * 2**20)
            self._paid_at[key] = (now + min(requests, 2 * _MINUTE), now + min(sent, 2 * _MINUTE))
