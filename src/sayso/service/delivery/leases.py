"""One process at a time for a job. If it dies, another takes over when its lease runs out."""

from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext

LENGTH = 6.0
RENEWAL = 2.0


def take(engine: Engine, job: str, holder: str, *, renewing: bool = False) -> bool:
    def attempt(ctx: CommandContext) -> bool:
        current, until = ctx.get(records.LEASE.key(job), tuple[str, float]) or (None, 0)
        if current != holder and (renewing or until > ctx.now):
            return False
        ctx.put(records.LEASE.key(job), (holder, ctx.now + LENGTH))
        ctx.changes.synced = False
        return True

    return engine.commit(attempt)


def holds(ctx: CommandContext, job: str, holder: str) -> bool:
    current = ctx.get(records.LEASE.key(job), tuple[str, float])
    return current is not None and current[0] == holder


def release(engine: Engine, job: str, holder: str) -> None:
    def attempt(ctx: CommandContext) -> None:
        if holds(ctx, job, holder):
            ctx.delete(records.LEASE.key(job))
            ctx.changes.synced = False

    engine.commit(attempt)
