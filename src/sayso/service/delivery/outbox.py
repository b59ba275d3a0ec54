"""The records behind delivery, and their keys."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from sayso.core.ids import key_of
from sayso.core.notices import Dropped, Notice
from sayso.policy.rulebook import Rulebook
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.store.base import Store

PAGE = 1000


class Lane(Struct, frozen=True):
    """One channel's share of the outbox. Two agents' own policies may each have an "ops"."""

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
        return records.LANE.key(self.key)

    def table(self, ctx: CommandContext) -> dict[str, Any] | None:
        return ctx.rules(self.agent).channels.get(self.channel)


class Pace(Struct, frozen=True, array_like=True):
    """How many messages of one sort went out in the minute that began at `since`."""

    since: float
    count: int
    latest: float


class LaneState(Struct, frozen=True, omit_defaults=True):
    sent_at: float | None = None
    failures: int = 0
    """Since the last success."""
    error: str | None = None
    error_at: float | None = None
    options: str = ""
    """Stands for the options that failed. With new ones there is no need to wait."""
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


class Courier(Struct, frozen=True, omit_defaults=True):
    """A process that delivers."""

    until: float
    lacks: dict[str, str] = {}
    """Why it cannot use some lanes, by their keys."""


Mentions = list[tuple[Lane, str]]
"""The open requests that name an action, by lane and id."""


def socket_fault_key(app_token_env: object) -> str:
    return records.SLACK_SOCKET_FAULT.named(str(app_token_env))


def lane_of(ctx: CommandContext, agent: str | None, channel: str) -> Lane:
    return Lane(channel, None if channel in ctx.rules(None).channels else agent)


def rulebooks(ctx: CommandContext) -> dict[str | None, Rulebook]:
    return {agent: ctx.rules(agent) for agent in (None, *ctx.controls.agent_policies)}


def lanes(ctx: CommandContext) -> list[Lane]:
    """Of the policies in force."""
    found = (
        lane_of(ctx, a, name) for a, rules in rulebooks(ctx).items() for name in rules.channels
    )
    return list(dict.fromkeys(found))


def busy_lanes(store: Store) -> Iterator[Lane]:
    """Hops from lane to lane, without reading what waits in them."""
    after = ""
    start = records.NOTICE.prefix()
    while first := store.get_all(start, Notice, after=after, limit=1):
        key, notice = first.popitem()
        prefix = key[: key.index("/", len(start)) + 1]
        shared = Lane(notice.channel, None)
        yield shared if shared.prefix == prefix else Lane(notice.channel, notice.agent)
        after = prefix + "~"


def notices(store: Store, lane: Lane) -> dict[str, Notice]:
    """A page of them by key: the oldest action's first, and each action's in their order."""
    return store.get_all(lane.prefix, Notice, limit=PAGE)


def couriers(store: Store) -> dict[str, Courier]:
    return store.get_all(records.COURIER.prefix(), Courier)
