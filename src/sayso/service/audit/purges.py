"""Erase what old actions said, and keep that they happened.

Their keys stay, so a replayed history still runs nothing. Their events keep their hashes, so the
log still verifies. Their statuses stay, and rates are folded in first.
"""

from collections.abc import Collection

from msgspec.structs import replace

from sayso.core.action import Action, Basis, RunInfo
from sayso.core.controls import Grant
from sayso.core.durations import seconds
from sayso.core.ids import action_number
from sayso.core.reasons import Findings
from sayso.core.status import FINAL, Status
from sayso.core.text import label
from sayso.service.actions import checkpoints, fingerprints, lifecycle
from sayso.service.actions.sweeper import sweep
from sayso.service.audit.verification import PURGED
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.service.engine.records import Erasure
from sayso.service.learning.learner import catch_up
from sayso.service.search import indexer
from sayso.store import lists

BATCH = 200


def purge(
    engine: Engine, older_than: float, agent: str | None = None, *, dry_run: bool = False
) -> int:
    sweep(engine)
    catch_up(engine)
    cutoff, purged = engine.now() - older_than, 0
    # The mark says how far everything is purged, so a daily purge need not read the whole history.
    mark = records.PURGED_THROUGH.named(agent or "")
    after = through = engine.scratch().get(mark, int) or 0
    unbroken, abandoned = True, _abandoned(engine, cutoff, agent)
    # A dry run leaves their checkpoints, and counts as if they were gone.
    ignored = abandoned if dry_run else set()
    for key in abandoned - ignored:
        engine.commit(_give_up, key, cutoff)
    while batch := lists.oldest(engine.store, after, BATCH, agent):
        ctx = engine.scratch()
        purgeable = {one.id for one in batch if _is_purgeable(ctx, one, cutoff, ignored)}
        for action in batch:
            after = action_number(action.id)
            unbroken = unbroken and (action.purged or action.id in purgeable)
            through = after if unbroken else through
        if purgeable and not dry_run:
            engine.commit(_erase, sorted(purgeable), mark, through)
        purged += len(purgeable)
        if all(action.created_at > cutoff for action in batch):
            break
    if not dry_run:
        # Each entry is made again from what is left. `_finish` then empties the journal.
        indexer.drop_stale_terms(engine, certain=bool(purged))
        engine.commit(_finish, purged, len(abandoned), cutoff)
    return purged


def apply_retention(engine: Engine) -> None:
    ctx = engine.scratch()
    everyone = ctx.rules(None).settings.retention
    for agent in [None] if everyone else ctx.controls.agent_policies:
        if retention := ctx.rules(agent).settings.retention:
            purge(engine, seconds(retention), agent)


def _abandoned(engine: Engine, cutoff: float, agent: str | None) -> set[str]:
    """The keys of the suspended runs that were ready before the cutoff, and that nobody woke."""
    ready = (key for key, one in checkpoints.every(engine.store) if not one.unsettled)
    owners = {key: _abandoned_by(engine.scratch(), key, cutoff) for key in ready}
    return {key for key, owner in owners.items() if owner and agent in (None, owner)}


def _abandoned_by(ctx: CommandContext, key: str, cutoff: float) -> str | None:
    """The run's agent, unless a handler is at work or one of its calls has moved on since."""
    checkpoint = checkpoints.find(ctx, key)
    if checkpoint is None or (checkpoint.holder and checkpoint.held_until > ctx.now):
        return None
    actions = list(filter(None, map(ctx.action, checkpoint.waits)))
    ended = (one.settled and (one.finished_at or one.allowed_at) <= cutoff for one in actions)
    return actions[0].agent if actions and all(ended) else None


def _give_up(ctx: CommandContext, key: str, cutoff: float) -> None:
    if agent := _abandoned_by(ctx, key, cutoff):
        checkpoints.drop(ctx, agent, key)


def _is_purgeable(
    ctx: CommandContext, action: Action, cutoff: float, ignored: Collection[str]
) -> bool:
    if action.purged or action.status not in FINAL or (action.finished_at or 0) > cutoff:
        return False
    # A suspended run and a stager's clean-up still need what it holds.
    is_awaited = action.awaited and action.run_key not in ignored
    checkpoint = checkpoints.find(ctx, action.run_key) if is_awaited else None
    leftovers = action.staged and ctx.doc(lifecycle.cleanup_key(action))
    return not leftovers and not (checkpoint and action.id in checkpoint.waits)


def _erase(ctx: CommandContext, ids: list[str], mark: str, through: int) -> None:
    changes, runs = ctx.changes, set()
    for action in filter(None, map(ctx.action, ids)):
        if not action.purged:
            fingerprints.drop(ctx, action)
            empty(ctx, action)
            runs.add(action.run_key)

    def remains(action: Action) -> bool:
        return not action.purged and action_number(action.id) not in changes.purges

    for run_key in runs:
        # Purges go from old to new, so a search from the newest soon finds one that remains.
        if not lists.every(ctx.store, lists.Filter(run_key=run_key, keep=remains), 1):
            drop_conversation(ctx, run_key)
    ctx.put(mark, through)


def empty(ctx: CommandContext, action: Action) -> None:
    ctx.note(_emptied(action), PURGED, {})
    ctx.changes.purges.append(action_number(action.id))
    for family in records.erased(Erasure.WITH_ACTION):
        ctx.delete(family.key(action.id))


def drop_conversation(ctx: CommandContext, run_key: str) -> None:
    for family in records.erased(Erasure.WITH_RUN):
        ctx.changes.rewrites |= dict.fromkeys(ctx.store.texts(family.prefix(run_key)))


def _emptied(action: Action) -> Action:
    by_requester = action.basis is Basis.REQUESTER and action.status is not Status.CANCELLED
    return replace(
        action,
        purged=True,
        run=RunInfo(action.run.id, parents=action.run.parents, tenant=action.run.tenant),
        arguments={},
        proposed={} if action.edited else None,
        as_sent=None,
        proposed_as_sent=None,
        refused_edit=None,
        summary=f"{label(action.tool)} (purged)",
        rule="",
        notes=(),
        findings=Findings(),
        parts=(),
        sightings=None,
        signals={},
        opinion=None,
        proposed_opinion=None,
        salt="",
        reasoning=None,
        conversation=None,
        preview=None,
        decided_by="The requester" if by_requester else action.decided_by,
        reason=None,
        result=None,
        result_types=None,
        error=None,
        passed_over=None,
    )


def _finish(ctx: CommandContext, purged: int, given_up: int, cutoff: float) -> None:
    for key, grant in ctx.store.get_all(records.GRANT.prefix(), Grant).items():
        if grant.until < cutoff:
            ctx.delete(key)
    if purged or given_up:
        ctx.audit(PURGED + "_actions", count=purged, suspended_runs=given_up, ended_before=cutoff)
        ctx.changes.erases = True
