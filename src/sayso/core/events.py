"""Audit events. Each names the hash of the one before it, per action.

The hash covers a digest of the details and not the details themselves, so that a purge can erase
personal data and leave the chain whole.
"""

from typing import Any

from msgspec import Struct, json

from sayso.core.ids import digest


class Event(Struct, frozen=True, omit_defaults=True):
    action: str | None
    """None for changes to the deployment: policies, pauses, grants, accounts."""
    number: int
    type: str
    at: float
    actor: str
    previous: str
    details_digest: str
    status: str | None = None
    call_digest: str | None = None


class LoggedEvent(Struct, frozen=True):
    """An event as it is listed and exported."""

    position: int
    event: Event
    hash: str
    details: dict[str, Any] | None
    """None once purged."""


class Seal(Struct, frozen=True):
    """Binds a stretch of the log to all before it, so that whole chains cannot vanish."""

    last: int
    count: int
    at: float
    hash: str


def details_digest(previous: str, details: bytes) -> str:
    return digest(previous.encode() + details)[:32]


def logged(position: int, body: str, details: str | None) -> LoggedEvent:
    return LoggedEvent(
        position,
        json.decode(body, type=Event),
        digest(body.encode()),
        None if details is None else json.decode(details),
    )
