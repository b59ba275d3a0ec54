"""Erase the runs of one subject, one run id or one tenant, however young they are.

It is a purge that also cancels what is open, and replaces the ids that a purge keeps. Since that
destroys the means of finding the runs, their keys are filed first, until the last step is done.
"""

import time
from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sayso.core.accounts import Account, Credential, Use
from sayso.core.action import Action, RunInfo
from sayso.core.ids import alias, key_of
from sayso.core.status import FINAL, Status
from sayso.core.transitions import TRANSITIONS, Move
from sayso.requests.audit import Erase, Erased
from sayso.requests.decisions import Cancel
from sayso.service.accounts import credentials, people
from sayso.service.actions import checkpoints, decisions, fingerprints, lifecycle
from sayso.service.audit import purges, targets
from sayso.service.audit.targets import Runs, Target
from sayso.service.audit.traces import Traces
from sayso.service.audit.verification import ERASED
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.service.learning import learned_records, learner
from sayso.service.search import indexer
from sayso.store import lists
from sayso.store.base import Store
from sayso.store.rows import T

_CANCELLABLE = TRANSITIONS[Move.CANCEL]
_DISCARD_PATIENCE = 2.0
_MENTIONS_LISTED = 20


class Erasure(Struct, frozen=True):
    """One that is under way, or was interrupted."""

    runs: Runs


def erase(engine: Engine, request: Erase) -> Erased:
    store, target = engine.store, Target(request)
    filed = records.ERASURE.named(repr(replace(request, dry_run=False)))
    found = targets.find(store, target)
    unfinished = engine.scratch().get(filed, Erasure)
    runs = (unfinished.runs if unfinished else {}) | found.runs
    report, staged = Erased(len(runs), mentions=found.mentions[:_MENTIONS_LISTED]), []
    subjects = set[str | None]()
    for _, actions in _batches(store, runs):
        report.actions += len(actions)
        report.cancelled += sum(action.status in _CANCELLABLE for action in actions)
        report.unsettled += [a.id for a in actions if a.status in (Status.RUNNING, Status.UNKNOWN)]
        staged += [action.id for action in actions if action.staged]
        subjects.update(action.run.on_behalf_of for action in actions)
    report.subjects = len(subjects - {None})
    if target.kind == "tenant":
        accounts, held = _members(store, target.name)
        report.accounts = len(accounts)
        report.tokens = sum(one.use is Use.TOKEN for one in held)
    if request.dry_run or not (report.matched or unfinished):
        return report

    engine.commit(lambda ctx: ctx.put(filed, Erasure(runs)))
    if target.kind == "tenant":
        engine.commit(_remove_members, target.name)
    report.undiscarded = _discard(engine, staged, runs)
    learner.catch_up(engine)
    for keys, actions in _batches(store, runs):
        for some in _split([action.id for action in actions]):
            engine.commit(_erase_actions, target, runs, some)
        engine.commit(_erase_runs, target, runs, keys)
    # A learner that read an action before it was erased now loses its commit.
    learner.catch_up(engine)
    shared = {*targets.records_naming(store, target), records.CONTROLS.key()}
    shared.update(key for key, _ in store.records(records.GRANT.prefix()))
    for keys in _split(sorted(shared)):
        engine.commit(lambda ctx, keys: Traces(ctx, target, runs).clear_shared(keys), keys)
    engine.commit(_log, target, runs, report)
    indexer.drop_stale_terms(engine, certain=True)
    store.vacuum()
    engine.commit(lambda ctx: ctx.delete(filed))
    return report


def _split(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + purges.BATCH] for start in range(0, len(items), purges.BATCH))


def _batches(store: Store, runs: Runs) -> Iterator[tuple[Sequence[str], list[Action]]]:
    for keys in _split(list(runs)):
        yield keys, [action for action in lists.of_runs(store, keys) if not action.erased_run]


def _members(store: Store, tenant: str) -> tuple[list[Account], list[Credential]]:
    accounts = [account for account in people.everyone(store) if account.tenant == tenant]
    return accounts, credentials.of_tenant(store, tenant)


def _remove_members(ctx: CommandContext, tenant: str) -> None:
    """They go first, so that the tenant's agents add nothing meanwhile."""
    accounts, held = _members(ctx.store, tenant)
    for account in accounts:
        people.delete(ctx, account)
    ctx.delete(*(records.CREDENTIAL.key(one.use, one.id) for one in held))


def _discard(engine: Engine, staged: list[str], runs: Runs) -> list[str]:
    """A stager needs the call to discard its copy, so workers get a moment. Returns the rest."""

    def left() -> list[str]:
        prefixes = {records.CLEANUP.prefix(key_of(agent)) for agent in runs.values()}
        waiting = {id for start in prefixes for id in engine.store.get_all(start, str).values()}
        return [id for id in staged if id in waiting]

    for some in _split(staged):
        engine.commit(_cancel, runs, some)
    give_up = time.monotonic() + _DISCARD_PATIENCE
    while (ids := left()) and time.monotonic() < give_up:
        time.sleep(0.05)
    return ids


def _cancel(ctx: CommandContext, runs: Runs, ids: Sequence[str]) -> None:
    """The checkpoints go in the same commit, so that no handler is woken by the cancelling."""
    for id in ids:
        if action := lifecycle.find(ctx, id):
            if action.status in _CANCELLABLE or action.retryable:
                action = decisions.cancel(ctx, action, Cancel(id))
            if action.awaited:
                # A run above that is not erased must not wait for ever.
                checkpoints.settle(ctx, action)
                for key in runs.keys() & action.run.keys(action.agent):
                    checkpoints.drop(ctx, runs[key], key)


def _erase_actions(ctx: CommandContext, target: Target, runs: Runs, ids: Sequence[str]) -> None:
    _cancel(ctx, runs, ids)
    for action in filter(None, map(ctx.action, ids)):
        if not action.erased_run:
            learned_records.forget_resources(ctx, action)
            fingerprints.drop(ctx, action)
            ctx.delete(lifecycle.cleanup_key(action))
            purges.empty(ctx, _nameless(action, target.name))


def _nameless(action: Action, name: str) -> Action:
    """Its turn stays unless that holds the name, since it orders the calls of a replay."""
    run, turn = action.run, action.turn
    *parents, id = (alias(id, run.tenant or "") for id in run.lineage)
    tenant = alias(name) if run.tenant == name else run.tenant
    return replace(
        action,
        erased_run=action.run_key,
        run=RunInfo(id, run.on_behalf_of, parents=tuple(parents), tenant=tenant),
        call_id=alias(action.call_id),
        turn=None if name in (turn or "") else turn,
        votes=tuple(replace(vote, tenant=vote.tenant and tenant) for vote in action.votes),
        last_request=None,
        # With no arguments it cannot be tried again.
        idempotent=False,
        reservations=() if action.status in FINAL else action.reservations,
    )


def _erase_runs(ctx: CommandContext, target: Target, runs: Runs, keys: Sequence[str]) -> None:
    traces = Traces(ctx, target, runs)
    for key in keys:
        checkpoints.drop(ctx, runs[key], key)
        purges.drop_conversation(ctx, key)
        traces.clear_run(key)


def _log(ctx: CommandContext, target: Target, runs: Runs, report: Erased) -> None:
    events = ctx.changes.blanks = Traces(ctx, target, runs).events()
    ctx.audit(ERASED, of=target.kind, runs=report.runs, actions=report.actions, events=events)
