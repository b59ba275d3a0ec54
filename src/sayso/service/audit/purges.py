"""Erase what old actions said, and keep that they happened.

Their keys stay, so a replayed history still runs nothing. Their events keep their hashes, so the
log still verifies. Their statuses stay, and rates are folded in first.
"""

from msgspec.structs import replace

from sayso.core.action import Action, Basis, RunInfo
from sayso.core.controls import Grant
from sayso.core.durations import seconds
from sayso.core.ids import action_number, key_of
from sayso.core.reasons import Findings
from sayso.core.status import FINAL
from sayso.core.text import label
from sayso.service.actions import checkpoints
from sayso.service.actions.sweeper import sweep
from sayso.service.audit.verification import PURGED
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.service.engine.records import Erasure
from sayso.service.learning.learner import catch_up
from sayso.service.search import indexer
from sayso.store import lists, text_index

_BATCH = 200


def purge(
    engine: Engine, older_than: float, agent: str | None = None, *, dry_run: bool = False
) -> int:
    sweep(engine)
    catch_up(engine)
    cutoff, purged = engine.now() - older_than, 0
    # The mark says how far everything is purged, so a daily purge need not read the whole history.
    mark = records.PURGED_THROUGH.named(agent or "")
    after = through = engine.scratch().get(mark, int) or 0
    unbroken = True
    while batch := lists.oldest(engine.store, after, _BATCH, agent):
        ctx = engine.scratch()
        purgeable = {action.id for action in batch if _is_purgeable(ctx, action, cutoff)}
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
        indexer.catch_up(engine)
        if purged:
            text_index.compact(engine.store)
        engine.commit(_finish, purged, cutoff)
    return purged


def apply_retention(engine: Engine) -> None:
    ctx = engine.scratch()
    everyone = ctx.rules(None).settings.retention
    for agent in [None] if everyone else ctx.controls.agent_policies:
        if retention := ctx.rules(agent).settings.retention:
            purge(engine, seconds(retention), agent)


def _is_purgeable(ctx: CommandContext, action: Action, cutoff: float) -> bool:
    if action.purged or action.status not in FINAL or (action.finished_at or 0) > cutoff:
        return False
    # A suspended run and a stager's clean-up still need what it holds.
    checkpoint = checkpoints.find(ctx, action.run_key) if action.awaited else None
    leftovers = action.staged and ctx.doc(records.CLEANUP.key(key_of(action.agent), action.id))
    return not leftovers and not (checkpoint and action.id in checkpoint.waits)


def _erase(ctx: CommandContext, ids: list[str], mark: str, through: int) -> None:
    changes, runs = ctx.changes, set()
    for action in filter(None, map(ctx.action, ids)):
        if not action.purged:
            ctx.note(_emptied(action), PURGED, {})
            changes.purges.append(action_number(action.id))
            runs.add(action.run_key)
            for family in records.erased(Erasure.WITH_ACTION):
                ctx.delete(family.key(action.id))

    def remains(action: Action) -> bool:
        return not action.purged and action_number(action.id) not in changes.purges

    for run_key in runs:
        # Purges go from old to new, so a search from the newest soon finds one that remains.
        if not lists.every(ctx.store, lists.Filter(run_key=run_key, keep=remains), 1):
            for family in records.erased(Erasure.WITH_RUN):
                changes.rewrites |= dict.fromkeys(ctx.store.texts(family.prefix(run_key)))
    ctx.put(mark, through)


def _emptied(action: Action) -> Action:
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
        decided_by="The requester" if action.basis is Basis.REQUESTER else action.decided_by,
        reason=None,
        result=None,
        result_types=None,
        error=None,
    )


def _finish(ctx: CommandContext, purged: int, cutoff: float) -> None:
    for key, grant in ctx.store.get_all(records.GRANT.prefix(), Grant).items():
        if grant.until < cutoff:
            ctx.delete(key)
    if purged:
        ctx.audit(PURGED + "_actions", count=purged, ended_before=cutoff)
        ctx.changes.erases = True
