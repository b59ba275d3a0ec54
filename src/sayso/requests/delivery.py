"""Whether notifications get through."""

from msgspec import Struct

from sayso.core.notices import Dropped, Trial
from sayso.requests.protocol import ADMINS, PEOPLE, Request


class ChannelHealth(Struct, frozen=True):
    name: str
    agent: str | None
    """The agent whose own policy defines it. None is the operator's."""
    kind: str
    backlog: int
    """Notifications that have not gone out, counted up to 1000."""
    oldest_at: float | None
    sent_at: float | None
    failures: int
    """Tries that have failed since the last success."""
    error: str | None
    error_at: float | None
    dropped: list[Dropped]
    """The latest that were given up, within the last day."""


class DeliveryHealth(Struct, frozen=True):
    warnings: list[str]
    """All that is wrong, a sentence each. Empty when all is well."""
    delivering: bool
    """Whether any process is running the timers and the outbox."""
    silent_queues: list[str]
    channels: list[ChannelHealth]
    now: float


class GetDeliveryHealth(Request[DeliveryHealth], frozen=True):
    """Failing channels, queues that notify nobody, and whether anything is delivering."""

    route = "GET /delivery"
    roles = PEOPLE


class TryChannels(Request[list[Trial]], frozen=True):
    """Send a test message through each channel in force, from the process that answers."""

    route = "POST /delivery/trials"
    roles = ADMINS
