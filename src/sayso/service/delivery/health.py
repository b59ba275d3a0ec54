"""How delivery is doing."""

from collections.abc import Iterator

from msgspec.structs import replace

from sayso.core.durations import spoken
from sayso.core.notices import Trial
from sayso.core.text import one_line
from sayso.notify.channel_checks import unheard, unowned
from sayso.notify.trial import try_channels
from sayso.policy.rulebook import DAY
from sayso.requests.delivery import ChannelHealth, DeliveryHealth, GetDeliveryHealth, TryChannels
from sayso.requests.policies import PoliciesInForce
from sayso.service.accounts import directories
from sayso.service.delivery import on_call, outbox, send_times
from sayso.service.delivery.outbox import DeliveryProcess, Outbox, OutboxState
from sayso.service.engine.commands import Engine, Handlers
from sayso.service.engine.context import CommandContext
from sayso.store import lists

_LATE = 120


def get_delivery_health(engine: Engine, request: GetDeliveryHealth) -> DeliveryHealth:
    ctx = engine.scratch()
    live = [one for one in outbox.processes(engine.store).values() if one.until > ctx.now]
    channels = {box: _health(ctx, box) for box in outbox.in_force(ctx)}
    rulebooks = ctx.rulebooks().values()
    silent: dict[str, str] = {}
    for rules in rulebooks:
        silent |= unheard(directories.under(ctx, rules)) if rules.queues else {}
    for name in lists.waiting_counts(engine.store, 1):
        if not any(name in rules.queues for rules in rulebooks):
            silent[name] = unowned(name)
    warnings = []
    if channels and not live:
        backlog = sum(health.backlog for health in channels.values())
        waiting = f", and {backlog} cannot go out" if backlog else ""
        warnings.append(
            f"Nothing is delivering notifications{waiting}. Run `sayso serve` or `sayso work`."
        )
    for box, health in channels.items():
        warnings += _troubles(box, health, live, ctx.now)
        variable = (box.table(ctx) or {}).get("app_token_env")
        if variable and (fault := ctx.get(outbox.socket_fault_key(variable), str)):
            warnings.append(f"The buttons of the channel '{box.channel}' do nothing. {fault}")
    warnings += [*on_call.troubles(ctx), *silent.values()]
    lines = [one_line(warning, 600) for warning in warnings]
    return DeliveryHealth(lines, bool(live), sorted(silent), list(channels.values()), ctx.now)


def _health(ctx: CommandContext, box: Outbox) -> ChannelHealth:
    state = ctx.get(box.state_key, OutboxState) or OutboxState()
    backlog = outbox.notices(ctx.store, box).values()
    return ChannelHealth(
        name=box.channel,
        agent=box.agent,
        kind=str((box.table(ctx) or {}).get("kind")),
        backlog=len(backlog),
        oldest_at=min((notice.at for notice in backlog), default=None),
        sent_at=state.sent_at,
        failures=state.failures,
        error=state.error,
        error_at=state.error_at,
        dropped=[dropped for dropped in state.dropped if dropped.at > ctx.now - DAY],
    )


def _troubles(
    box: Outbox, health: ChannelHealth, live: list[DeliveryProcess], now: float
) -> Iterator[str]:
    channel = f"the channel '{box.channel}'" + (f" of {box.agent}" if box.agent else "")
    if live and all(box.key in process.lacks for process in live):
        yield f"No running process can use {channel}. {live[0].lacks[box.key]}"
    elif health.failures:
        waiting = f"fails, with {health.backlog} waiting" if health.backlog else "last failed"
        yield f"Sending to {channel} {waiting}. {health.error}"
    elif live and health.oldest_at is not None and now - health.oldest_at > _LATE:
        yield f"Sending to {channel} is {spoken(now - health.oldest_at)} behind."
    if health.dropped:
        latest = health.dropped[-1]
        about = f" about {latest.action}" if latest.action else ""
        ago = spoken(now - latest.at)
        yield f"A notification{about} for {channel} was given up {ago} ago. {latest.error}"


def try_each(engine: Engine, request: TryChannels) -> list[Trial]:
    ctx, trials = engine.scratch(), []
    for version in engine.ask(PoliciesInForce()):
        found = try_channels(version.policy, directories.under(ctx, ctx.rules(version.agent)))
        # The channels come first, in the policy's order.
        for name, trial in zip(version.policy.channels, found, strict=False):
            engine.commit(_note_trial, Outbox(name, version.agent), trial)
        trials += found
    return trials


def _note_trial(ctx: CommandContext, box: Outbox, trial: Trial) -> None:
    """A test counts as a try. A good one has what waits sent at once, and a bad one delays none."""
    state = ctx.get(box.state_key, OutboxState) or OutboxState()
    if trial.ok:
        state = send_times.succeeded(state, ctx.now)
    else:
        state = replace(state, failures=state.failures + 1, error=trial.detail, error_at=ctx.now)
    ctx.put(box.state_key, state)


HANDLERS: Handlers = {GetDeliveryHealth: get_delivery_health, TryChannels: try_each}
