"""Keep the store's note of who is on call fresh. When it lapses, a queue's `owner` takes over."""

from collections.abc import Iterator

from msgspec import Struct

from sayso.core.secrets import Scrubber
from sayso.notify.channel import DeliveryError, secret
from sayso.notify.pagerduty import current_shift
from sayso.policy.model import OnCall
from sayso.service.accounts import directories
from sayso.service.actions.queues import OnCallNow
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext

PERIOD = 60
# This outlasts a brief fault at PagerDuty, and yet an override is not missed for long.
_TRUSTED_FOR = 15 * 60


class _LookUp(Struct, frozen=True):
    next_at: float
    error: str | None = None


def _key(on_call: OnCall) -> str:
    return records.ON_CALL_LOOK_UP.named(on_call.schedule)


def _schedules(ctx: CommandContext) -> list[OnCall]:
    queues = (queue for rules in ctx.rulebooks().values() for queue in rules.queues.values())
    return list(dict.fromkeys(queue.on_call for queue in queues if queue.on_call))


def refresh_all(engine: Engine) -> None:
    for on_call in _schedules(engine.scratch()):
        refresh(engine, on_call)


def refresh(engine: Engine, on_call: OnCall, grace: float = 0) -> None:
    """Ask PagerDuty, unless some process has done so lately or this one has no token."""
    now, token = engine.now(), secret(on_call.token_env)
    last = engine.scratch().get(_key(on_call), _LookUp)
    if not token or (last and last.next_at + grace > now):
        return
    shift, found, look_up = None, None, _LookUp(now + PERIOD)
    try:
        shift = current_shift(on_call)
        until = min(shift.end.timestamp(), now + _TRUSTED_FOR) if shift.end else now + _TRUSTED_FOR
        directory = directories.whole(engine.scratch())
        deciders = {name: one for name, one in directory.people.items() if directory.decides(name)}
        found = OnCallNow(shift.person(deciders), until)
        look_up = _LookUp(min(now + PERIOD, max(until, now + 5)))
    except DeliveryError as error:
        cause = Scrubber([token]).text(str(error))
        look_up = _LookUp(now + min(max(PERIOD, error.retry_after), _TRUSTED_FOR), cause)

    def note(ctx: CommandContext) -> None:
        ctx.put(_key(on_call), look_up)
        if shift:
            ctx.put_or_delete(records.ON_CALL.named(on_call.schedule), found)

    engine.commit(note)


def troubles(ctx: CommandContext) -> Iterator[str]:
    for on_call in _schedules(ctx):
        last = ctx.get(_key(on_call), _LookUp)
        known = ctx.get(records.ON_CALL.named(on_call.schedule), OnCallNow)
        if not known or known.until <= ctx.now:
            why = (last and last.error) or f"No running process with {on_call.token_env} has asked."
            yield (
                f"Who is on call for the schedule {on_call.schedule} is not known, so its queues "
                f"fall back to their owners. {why}"
            )
