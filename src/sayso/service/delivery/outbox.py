"""The outboxes, in which notices wait for their channels, and the other records of delivery."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from sayso.core.ids import key_of
from sayso.core.notices import Dropped, Notice
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.store.base import Store

PAGE = 1000


class Outbox(Struct, frozen=True):
    """One channel's waiting notices. Two agents' own policies may each have a channel "ops"."""

    channel: str
    agent: str | None
    """None for a channel of the operator's policy."""

    @property
    def key(self) -> str:
        return key_of(self.channel, self.agent or "")

    @property
    def prefix(self) -> str:
        return records.NOTICE.prefix(self.key)

    @property
    def state_key(self) -> str:
        return records.OUTBOX_STATE.key(self.key)

    def table(self, ctx: CommandContext) -> dict[str, Any] | None:
        return ctx.rules(self.agent).channels.get(self.channel)


class Pace(Struct, frozen=True, array_like=True):
    """How many messages of one sort went out in the minute that began at `since`."""

    since: float
    count: int
    latest: float


class OutboxState(Struct, frozen=True, omit_defaults=True):
    sent_at: float | None = None
    failures: int = 0
    """How many tries have failed since the last success."""
    error: str | None = None
    error_at: float | None = None
    options: str = ""
    """A digest of the channel's options. If they are changed, a failure's pause ends at once."""
    paused_until: float = 0
    retry_at: float = 0
    """Until then, only what has not failed yet is tried."""
    dropped: tuple[Dropped, ...] = ()
    paces: dict[str, Pace] = {}


class OpenRequest(Struct, frozen=True, omit_defaults=True):
    """A message that asks people for something, kept until all its actions are settled."""

    notice: Notice
    waiting: tuple[str, ...]
    receipt: str | None = None
    updated_at: float = 0


class DeliveryProcess(Struct, frozen=True, omit_defaults=True):
    """A process that delivers."""

    until: float
    lacks: dict[str, str] = {}
    """Why it cannot use some channels, by the keys of their outboxes."""


Mentions = list[tuple[Outbox, str]]
"""The open requests that name an action, by outbox and id."""


def socket_fault_key(app_token_env: object) -> str:
    return records.SLACK_SOCKET_FAULT.named(str(app_token_env))


def of(ctx: CommandContext, agent: str | None, channel: str) -> Outbox:
    return Outbox(channel, None if channel in ctx.rules(None).channels else agent)


def in_force(ctx: CommandContext) -> list[Outbox]:
    """The outboxes of the channels that the policies in force define."""
    found = (of(ctx, a, name) for a, rules in ctx.rulebooks().items() for name in rules.channels)
    return list(dict.fromkeys(found))


def with_notices(store: Store) -> Iterator[Outbox]:
    """The outboxes that hold a notice. Only the first notice of each is read."""
    after = ""
    start = records.NOTICE.prefix()
    while first := store.get_all(start, Notice, after=after, limit=1):
        key, notice = first.popitem()
        prefix = key[: key.index("/", len(start)) + 1]
        shared = Outbox(notice.channel, None)
        yield shared if shared.prefix == prefix else Outbox(notice.channel, notice.agent)
        after = prefix + "~"


def notices(store: Store, box: Outbox) -> dict[str, Notice]:
    """A page of notices by key: the oldest action's first, and each action's in their order."""
    return store.get_all(box.prefix, Notice, limit=PAGE)


def processes(store: Store) -> dict[str, DeliveryProcess]:
    return store.get_all(records.DELIVERY_PROCESS.prefix(), DeliveryProcess)
