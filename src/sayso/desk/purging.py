"""Erase what old actions said, and keep that they happened.

Their keys stay, so a replayed history still runs nothing. Their events keep their hashes, so the
log still verifies. Their statuses stay, and rates are folded in first.
"""

from functools import partial

from msgspec import json
from msgspec.structs import replace

from sayso.core.action import Action, RunInfo
from sayso.core.brakes import Grant
from sayso.core.durations import seconds
from sayso.core.ids import action_number, key_of
from sayso.core.status import FINAL
from sayso.core.text import label
from sayso.desk import checkpoints, state
from sayso.desk.learning.learner import catch_up
from sayso.desk.local import LocalDesk
from sayso.desk.sweeping import sweep
from sayso.desk.verifying import PURGED
from sayso.desk.work import Work
from sayso.store import listing

_BATCH = 200


def purge(
    desk: LocalDesk, older_than: float, agent: str | None = None, *, dry_run: bool = False
) -> int:
    sweep(desk)
    catch_up(desk)
    cutoff, purged = desk.now() - older_than, 0
    # All before this action is purged, so a daily purge does not read the whole history.
    mark = f"purged-through/{key_of(agent or '')}"
    after = through = desk.scratch().unit.get(mark, int) or 0
    unbroken = True
    while batch := listing.oldest(desk.store, after, _BATCH, agent):
        work = desk.scratch()
        ripe = {action.id for action in batch if _is_ripe(work, action, cutoff)}
        for action in batch:
            after = action_number(action.id)
            unbroken = unbroken and (action.purged or action.id in ripe)
            through = after if unbroken else through
        if ripe and not dry_run:
            desk.commit(partial(_erase, sorted(ripe), mark, through), guess=False)
        purged += len(ripe)
        if all(action.created_at > cutoff for action in batch):
            break
    if not dry_run:
        desk.commit(partial(_finish, purged, cutoff), guess=False)
    return purged


def apply_retention(desk: LocalDesk) -> None:
    work = desk.scratch()
    everyone = work.rules(None).settings.retention
    for agent in [None] if everyone else work.controls.agent_policies:
        if retention := work.rules(agent).settings.retention:
            purge(desk, seconds(retention), agent)


def _is_ripe(work: Work, action: Action, cutoff: float) -> bool:
    if action.purged or action.status not in FINAL or (action.finished_at or 0) > cutoff:
        return False
    # A suspended run and a stager's clean-up still need what it holds.
    checkpoint = checkpoints.find(work, action.run_key) if action.awaited else None
    leftovers = action.preview and work.unit.doc(state.cleanup_prefix(action.agent) + action.id)
    return not leftovers and not (checkpoint and action.id in checkpoint.waits)


def _erase(ids: list[str], mark: str, through: int, work: Work) -> None:
    changes, runs = work.unit.changes, set()
    for action in filter(None, map(work.unit.action, ids)):
        if not action.purged:
            work.note(_emptied(action), PURGED, {})
            changes.purges.append(action_number(action.id))
            runs.add(action.run_key)
    for run_key in runs:
        if not listing.has_unpurged(work.unit.store, run_key, changes.purges):
            changes.rewrites |= dict.fromkeys(work.unit.store.texts(f"{run_key}/"))
    work.unit.put(mark, through)


def _emptied(action: Action) -> Action:
    return replace(
        action,
        purged=True,
        run=RunInfo(action.run.id, parents=action.run.parents),
        arguments={},
        proposed={} if action.edited else None,
        summary=f"{label(action.tool)} (purged)",
        rule="",
        notes=(),
        signals={},
        salt="",
        reasoning=None,
        conversation=None,
        preview=None,
        reason=None,
        result=None,
        error=None,
    )


def _finish(purged: int, cutoff: float, work: Work) -> None:
    for key, doc in work.unit.store.records("grant/"):
        if json.decode(doc, type=Grant).until < cutoff:
            work.unit.delete(key)
    if purged:
        work.audit(PURGED + "_actions", count=purged, ended_before=cutoff)
        work.unit.changes.erases = True
