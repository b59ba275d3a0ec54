"""Suspend, wake and cancel whole runs."""

from functools import partial
from typing import Any

from msgspec import json
from msgspec.structs import replace

from sayso.core.action import Action
from sayso.core.errors import UsageError
from sayso.core.ids import checked_name, run_key
from sayso.core.principal import Role
from sayso.core.status import UNDECIDED, Status
from sayso.desk import checkpoints, permissions
from sayso.desk.cases.decisions import cancel
from sayso.desk.local import LocalDesk, answers, commits
from sayso.desk.requests.decisions import Cancel
from sayso.desk.requests.runs import CancelRun, Release, Suspend, Wake, Wakeup
from sayso.desk.work import Work
from sayso.store import listing

_LONGEST_DELAY = 300
_CANCELLABLE = (*UNDECIDED, Status.APPROVED)


@commits(Suspend)
def suspend(work: Work, request: Suspend) -> None:
    checked_name("run id", request.run.id)
    checkpoints.check_size(request.state)
    actions = [work.load(id) for id in request.waiting_for]
    if not actions or any(request.run.id not in action.run.lineage for action in actions):
        raise UsageError("A run is suspended on one or more actions of its own or of its sub-runs.")
    checkpoints.suspend(work, request.run, request.state, actions)
    # An event, so that workers look at the run even if its actions have all settled.
    work.note(work.load(actions[0].id), "suspended", {})


@commits(Wake, guess=False)
def wake(work: Work, request: Wake) -> Wakeup | None:
    agent = work.caller.name
    key = run_key(agent, request.run_id)
    checkpoint = checkpoints.find(work, key)
    if checkpoint is None or checkpoint.unsettled:
        return None
    if checkpoint.held_until > work.now and checkpoint.holder != request.holder:
        return None
    held = replace(checkpoint, holder=request.holder, held_until=work.now + request.lease)
    retried = checkpoint.holder == request.holder
    checkpoints.save(work, agent, replace(held, wakes=checkpoint.wakes + (not retried)))
    actions = [work.load(id) for id in checkpoint.waits]
    actions = [work.mark(action, delivered=action.settled) for action in actions]
    state: Any = json.decode(work.unit.doc(checkpoints.state_key(key)) or "null")
    return Wakeup(checkpoint.run, state, actions)


@commits(Release, guess=False)
def release(work: Work, request: Release) -> None:
    agent = work.caller.name
    key = run_key(agent, request.run_id)
    checkpoint = checkpoints.find(work, key)
    if checkpoint is None or checkpoint.holder != request.holder:
        return
    actions = [work.load(id) for id in checkpoint.waits]
    checkpoint = checkpoints.find(work, key) or checkpoint
    if all(action.delivered for action in actions) and not request.failed:
        checkpoints.drop(work, agent, key)
        return
    stuck = request.failed or checkpoint.wakes > 0
    delay = min(2 ** min(checkpoint.wakes, 10), _LONGEST_DELAY) if stuck else 0
    checkpoints.save(work, agent, replace(checkpoint, holder=None, held_until=work.now + delay))
    if not (checkpoint.unsettled or stuck):
        work.note(actions[-1], "suspended", {})


@answers(CancelRun)
def cancel_run(desk: LocalDesk, request: CancelRun) -> list[Action]:
    agent = desk.caller.name if desk.caller.role is Role.AGENT else request.agent
    if agent is None:
        raise UsageError("Two agents can use one run id, so name the agent too.")

    def belongs(action: Action) -> bool:
        return request.run_id in action.run.lineage

    agent = checked_name("agent name", agent)
    where = listing.Filter(_CANCELLABLE, agent=agent, search=request.run_id, keep=belongs)
    ids = [action.id for action in listing.every(desk.store, where)][::-1]
    return desk.commit(partial(_cancel, agent, ids, request), guess=False)


def _cancel(agent: str, ids: list[str], request: CancelRun, work: Work) -> list[Action]:
    keys, cancelled = {run_key(agent, request.run_id)}, []
    is_person = work.caller.role is not Role.AGENT
    for action in map(work.load, ids):
        if action.status in _CANCELLABLE:
            if is_person:
                permissions.require_decider(work, action)
            cancelled.append(cancel(work, action, Cancel(action.id, request.reason)))
            keys.add(action.run_key)
    for key in keys:
        if checkpoint := checkpoints.find(work, key):
            if is_person:
                permissions.require_decider(work, work.load(checkpoint.waits[0]))
            checkpoints.drop(work, agent, key)
    return cancelled
