"""How delivery is doing."""

from collections.abc import Iterator

from sayso.core.durations import spoken
from sayso.core.notices import Trial
from sayso.core.text import one_line
from sayso.desk.delivery import on_call, outbox
from sayso.desk.delivery.outbox import Courier, Lane, LaneState
from sayso.desk.local import LocalDesk, answers
from sayso.desk.requests.delivery import (
    ChannelHealth,
    DeliveryHealth,
    GetDeliveryHealth,
    TryChannels,
)
from sayso.desk.requests.policies import PoliciesInForce
from sayso.desk.work import Work
from sayso.notify.checking import unheard, unowned
from sayso.notify.trial import try_channels
from sayso.policy.rulebook import DAY
from sayso.store import listing

_LATE = 120


@answers(GetDeliveryHealth)
def get_delivery_health(desk: LocalDesk, request: GetDeliveryHealth) -> DeliveryHealth:
    work = desk.scratch()
    live = [one for one in outbox.couriers(desk.store).values() if one.until > work.now]
    channels = {lane: _health(work, lane) for lane in outbox.lanes(work)}
    books = outbox.rulebooks(work).values()
    silent = {name: why for rules in books for name, why in unheard(rules).items()}
    for name in listing.waiting_counts(desk.store, 1):
        if not any(name in rules.queues for rules in books):
            silent[name] = unowned(name)
    warnings = []
    if channels and not live:
        backlog = sum(health.backlog for health in channels.values())
        waiting = f", and {backlog} cannot go out" if backlog else ""
        warnings.append(
            f"Nothing is delivering notifications{waiting}. Run `sayso serve` or `sayso work`."
        )
    for lane, health in channels.items():
        warnings += _troubles(lane, health, live, work.now)
        variable = (lane.table(work) or {}).get("app_token_env")
        if variable and (fault := work.unit.get(outbox.socket_fault_key(variable), str)):
            warnings.append(f"The buttons of the channel '{lane.channel}' do nothing. {fault}")
    warnings += [*on_call.troubles(work), *silent.values()]
    lines = [one_line(warning, 600) for warning in warnings]
    return DeliveryHealth(lines, bool(live), sorted(silent), list(channels.values()), work.now)


def _health(work: Work, lane: Lane) -> ChannelHealth:
    state = work.unit.get(lane.state_key, LaneState) or LaneState()
    backlog = outbox.notices(work.unit.store, lane).values()
    return ChannelHealth(
        name=lane.channel,
        agent=lane.agent,
        kind=str((lane.table(work) or {}).get("kind")),
        backlog=len(backlog),
        oldest_at=min((notice.at for notice in backlog), default=None),
        sent_at=state.sent_at,
        failures=state.failures,
        error=state.error,
        error_at=state.error_at,
        dropped=[dropped for dropped in state.dropped if dropped.at > work.now - DAY],
    )


def _troubles(lane: Lane, health: ChannelHealth, live: list[Courier], now: float) -> Iterator[str]:
    channel = f"the channel '{lane.channel}'" + (f" of {lane.agent}" if lane.agent else "")
    if live and all(lane.key in courier.lacks for courier in live):
        yield f"No running process can use {channel}. {live[0].lacks[lane.key]}"
    elif health.failures and health.backlog:
        yield f"Sending to {channel} fails, with {health.backlog} waiting. {health.error}"
    elif live and health.oldest_at is not None and now - health.oldest_at > _LATE:
        yield f"Sending to {channel} is {spoken(now - health.oldest_at)} behind."
    if health.dropped:
        latest = health.dropped[-1]
        about = f" about {latest.action}" if latest.action else ""
        ago = spoken(now - latest.at)
        yield f"A notification{about} for {channel} was given up {ago} ago. {latest.error}"


@answers(TryChannels)
def try_each(desk: LocalDesk, request: TryChannels) -> list[Trial]:
    versions = desk.ask(PoliciesInForce())
    return [trial for version in versions for trial in try_channels(version.policy)]
