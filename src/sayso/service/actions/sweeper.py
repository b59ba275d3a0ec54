"""Fire the timers that are due on actions that nobody is looking at."""

from sayso.core.ids import action_id
from sayso.core.principal import SYSTEM
from sayso.service.actions import lifecycle
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.store import lists
from sayso.store.rows import skipping_damage

_BATCH = 50


def sweep(engine: Engine) -> float | None:
    """Fire the timers that are due. Returns the time of the next one."""
    engine, limit = engine.acting_as(SYSTEM), 1
    stuck: set[tuple[int, float]] = set()
    while True:
        timers = [t for t in lists.due(engine.store, limit + len(stuck)) if t not in stuck]
        now = engine.now()
        due = [timer for timer in timers if timer[1] <= now]
        if not due:
            return timers[0][1] if timers else None
        engine.commit(_fire, due, stuck)
        limit = _BATCH


def _fire(ctx: CommandContext, due: list[tuple[int, float]], stuck: set[tuple[int, float]]) -> None:
    for timer in due:
        action = None
        with skipping_damage():
            action = ctx.action(action_id(timer[0]))
        if action is None or action.due_at is None or action.due_at > ctx.now:
            stuck.add(timer)
        else:
            lifecycle.find(ctx, action.id)
