"""A suspended run's state, and when it is ready to wake."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct, json
from msgspec.structs import replace

from sayso.core.action import Action, RunInfo
from sayso.core.errors import UsageError
from sayso.core.ids import key_of, run_key
from sayso.core.results import STORED_LIMIT
from sayso.core.status import UNDECIDED
from sayso.core.tools import Runner
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.store.base import Store
from sayso.store.rows import decoded_record


class Checkpoint(Struct, frozen=True, omit_defaults=True):
    run: RunInfo
    waits: tuple[str, ...]
    unsettled: tuple[str, ...]
    holder: str | None = None
    held_until: float = 0
    wakes: int = 0
    """How often a handler was called for these actions."""
    renewed: bool = False
    """The present handler has suspended the run again."""
    stalled: bool = False
    """A handler returned without making its approved call, so the run waits for that to end."""


class ReadyRun(Struct, frozen=True, array_like=True, omit_defaults=True):
    id: str
    held_until: float
    tenant: str | None = None


def find(ctx: CommandContext, key: str) -> Checkpoint | None:
    return ctx.get(records.CHECKPOINT.key(key), Checkpoint)


def every(store: Store) -> Iterator[tuple[str, Checkpoint]]:
    """Each suspended run's key and checkpoint. The states, which may be large, are not read."""
    start, state = records.CHECKPOINT.prefix(), records.CHECKPOINT_STATE.key("%")
    sql = "SELECT key, doc FROM sayso_state WHERE key > ? AND key < ? AND key NOT LIKE ?"
    for key, doc in store.scan(sql, (start, start + "~", state)):
        yield key.removeprefix(start), decoded_record(key, doc, Checkpoint)


def check_size(state: Any) -> None:
    if len(json.encode(state)) > STORED_LIMIT:
        raise UsageError("The checkpoint is larger than the limit of 8 MiB. Nothing was queued.")


def is_ready(action: Action) -> bool:
    """An approved call that only its framework can run wakes the run, as an outcome does."""
    return action.settled or (action.runner is Runner.CALLER and action.claimable)


def holds_back(ctx: CommandContext, action: Action) -> bool:
    """Whether only its suspended run can run this call, and that still waits for a decision."""
    if not (action.awaited and action.runner is Runner.CALLER):
        return False
    for run_id in action.run.lineage:
        checkpoint = find(ctx, run_key(action.agent, run_id, action.run.tenant))
        if checkpoint and action.id in checkpoint.waits:
            others = filter(None, map(ctx.action, checkpoint.unsettled))
            if any(one.status in UNDECIDED and (one.deadline or 0) > ctx.now for one in others):
                return True
    return False


def settle(ctx: CommandContext, action: Action) -> None:
    for run_id in action.run.lineage:
        checkpoint = find(ctx, run_key(action.agent, run_id, action.run.tenant))
        if checkpoint and action.id in checkpoint.unsettled:
            rest = tuple(id for id in checkpoint.unsettled if id != action.id)
            save(ctx, action.agent, replace(checkpoint, unsettled=rest))


def save(ctx: CommandContext, agent: str, checkpoint: Checkpoint) -> None:
    key = checkpoint.run.key(agent)
    ctx.put(records.CHECKPOINT.key(key), checkpoint)
    run = checkpoint.run
    ready = not checkpoint.unsettled and ReadyRun(run.id, checkpoint.held_until, run.tenant)
    ctx.put_or_delete(records.READY_RUN.key(key_of(agent), key), ready)


def drop(ctx: CommandContext, agent: str, key: str) -> None:
    ctx.delete(records.CHECKPOINT.key(key), records.CHECKPOINT_STATE.key(key))
    ctx.delete(records.READY_RUN.key(key_of(agent), key))
