"""Suspend, wake and cancel whole runs."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from sayso.core.action import Action, RunInfo
from sayso.core.errors import Conflict, Forbidden, UsageError
from sayso.core.ids import checked_name, run_key
from sayso.core.principal import Role
from sayso.core.status import UNDECIDED, Status
from sayso.requests.calls import Suspension
from sayso.requests.decisions import Cancel
from sayso.requests.runs import CancelRun, ListTurn, ListUndelivered, Release, Suspend, Wake, Wakeup
from sayso.service.accounts import permissions
from sayso.service.actions import call_order, checkpoint_states, checkpoints, lifecycle
from sayso.service.actions.checkpoints import Checkpoint
from sayso.service.actions.decisions import cancel
from sayso.service.delivery import announcements
from sayso.service.engine.commands import Engine, Handlers, command
from sayso.service.engine.context import CommandContext
from sayso.store import lists

_LONGEST_DELAY = 300
_WAKES_UNTIL_REPORTED = 3
_CANCELLABLE = (*UNDECIDED, Status.APPROVED)


def keep_checkpoint(
    ctx: CommandContext,
    run: RunInfo,
    state: Any,
    actions: Iterable[Action],
    how: Suspension | None = None,
    lease: float = 0,
) -> None:
    """Replace the run's state. It goes on waiting for the actions whose end it has not heard."""
    agent, how = ctx.caller.name, how or Suspension(None)
    key = run.key(agent)
    earlier = checkpoints.find(ctx, key) or Checkpoint(run, (), ())
    waits = {
        action.id: action
        for action in filter(None, (lifecycle.find(ctx, id) for id in earlier.waits))
        if not action.delivered and (action.holds_turn or not how.whole_turn)
    }
    waits |= {a.id: ctx.mark(a, awaited=True, delivered=False) for a in actions}
    unsettled = tuple(id for id, action in waits.items() if not checkpoints.is_ready(action))
    # A handler that suspends the run on the calls that woke it must not be woken again at once.
    is_stuck = earlier.holder and not unsettled and waits.keys() <= {*earlier.waits}
    wakes = earlier.wakes if is_stuck else 0
    checkpoint = replace(
        earlier,
        run=run,
        waits=tuple(waits),
        unsettled=unsettled,
        wakes=wakes,
        renewed=True,
        stalled=False,
    )
    if how.holder and checkpoint.held_until <= ctx.now:
        checkpoint = replace(checkpoint, holder=how.holder, held_until=ctx.now + lease)
    checkpoint_states.write(ctx, key, state, waits.values())
    checkpoints.save(ctx, agent, checkpoint)


def suspend(ctx: CommandContext, request: Suspend) -> None:
    checked_name("run id", request.run.id)
    checkpoints.check_size(request.state)
    actions = [lifecycle.load(ctx, id) for id in request.waiting_for]
    if not actions or not all(a.run.is_within(request.run.id, request.run.tenant) for a in actions):
        raise UsageError("A run is suspended on one or more actions of its own or of its sub-runs.")
    keep_checkpoint(ctx, request.run, request.state, actions)
    # The event makes workers look at the run, even if its actions have all settled.
    ctx.note(lifecycle.load(ctx, actions[0].id), "suspended", {})


def wake(ctx: CommandContext, request: Wake) -> Wakeup | None:
    agent = ctx.caller.name
    key = run_key(agent, request.run_id, request.tenant)
    checkpoint = checkpoints.find(ctx, key)
    if checkpoint is None or checkpoint.unsettled:
        return None
    if checkpoint.held_until > ctx.now and checkpoint.holder != request.holder:
        return None
    if checkpoint.stalled and all(lifecycle.load(ctx, id).delivered for id in checkpoint.waits):
        checkpoints.drop(ctx, agent, key)  # The conversation got there by itself.
        return None
    checkpoint = replace(checkpoint, renewed=False, stalled=False)
    held = replace(checkpoint, holder=request.holder, held_until=ctx.now + request.lease)
    retried = checkpoint.holder == request.holder
    checkpoints.save(ctx, agent, replace(held, wakes=checkpoint.wakes + (not retried)))
    actions = [lifecycle.load(ctx, id) for id in checkpoint.waits]
    actions = [ctx.mark(action, delivered=action.settled) for action in actions]
    return Wakeup(checkpoint.run, checkpoint_states.read(ctx, key), actions)


def release(ctx: CommandContext, request: Release) -> str | None:
    agent = ctx.caller.name
    key = run_key(agent, request.run_id, request.tenant)
    checkpoint = checkpoints.find(ctx, key)
    if checkpoint is None or checkpoint.holder != request.holder:
        return None
    actions = [lifecycle.load(ctx, id) for id in checkpoint.waits]
    checkpoint = checkpoints.find(ctx, key) or checkpoint
    if all(action.delivered for action in actions) and not request.failed:
        checkpoints.drop(ctx, agent, key)
        return None
    left = [action for action in actions if not action.delivered] or actions
    # A call that was sent back to a person is waited for again.
    unsettled = tuple(action.id for action in actions if not checkpoints.is_ready(action))
    stuck = request.failed or (checkpoint.wakes > 0 and not unsettled)
    # Calling such a handler again would only repeat its reply.
    stalled = (
        stuck and not (request.failed or checkpoint.renewed) and all(_ignored(ctx, a) for a in left)
    )
    delay = min(2 ** min(checkpoint.wakes, 10), _LONGEST_DELAY) if stuck and not stalled else 0
    released = replace(
        checkpoint,
        holder=None,
        held_until=ctx.now + delay,
        unsettled=tuple(action.id for action in left) if stalled else unsettled,
        wakes=checkpoint.wakes if stuck else 0,
        stalled=stalled,
    )
    checkpoints.save(ctx, agent, released)
    if not (unsettled or stuck):
        ctx.note(actions[-1], "suspended", {})
    if stalled and not left[0].attempts:
        return _report(ctx, left[0], "returned without making the approved call")
    if stuck and checkpoint.wakes == _WAKES_UNTIL_REPORTED:
        how = "raised" if request.failed else "could not make the approved call"
        return _report(ctx, left[0], f"{how}, and has been called {checkpoint.wakes} times")
    return None


def _ignored(ctx: CommandContext, action: Action) -> bool:
    """Whether it could have run. A pause may end, and another release may take it up."""
    is_held = action.passed_over or ctx.controls.pause_on(
        action.agent, action.tool, action.run.tenant
    )
    return action.claimable and not (action.settled or is_held)


def _report(ctx: CommandContext, action: Action, what: str) -> str:
    """Tell the queue's owner, the card and the log that a run's handler makes no progress."""
    note = f"The run's resume handler {what}."
    notes = tuple(dict.fromkeys((*action.notes, note)))
    ctx.note(replace(action, notes=notes), "stalled", {"note": note})
    text = f"A suspended run of {action.agent} makes no progress ({action.id}). {note}"
    announcements.alert(ctx, action, text)
    return text


def cancel_run(engine: Engine, request: CancelRun) -> list[Action]:
    agent = engine.caller.name if engine.caller.role is Role.AGENT else request.agent
    if agent is None:
        raise UsageError("Two agents can use one run id, so name the agent too.")

    def belongs(action: Action) -> bool:
        return action.run.is_within(request.run_id, request.tenant) and _can_cancel(action)

    agent = checked_name("agent name", agent)
    where = lists.Filter(
        (*_CANCELLABLE, Status.FAILED),
        agent=agent,
        tenant=request.tenant,
        naming=request.run_id,
        keep=belongs,
    )
    ids = [action.id for action in lists.every(engine.store, where)][::-1]
    cancelled, is_whole = engine.commit(_cancel, agent, ids, request)
    if not is_whole:
        count = f"{len(cancelled)} open {'action' if len(cancelled) == 1 else 'actions'}"
        raise Conflict(
            f"You cancelled {count}. The run goes on, because it also waits in a queue that you "
            "do not review. That queue's reviewers or an admin can cancel the rest."
        )
    return cancelled


def _can_cancel(action: Action) -> bool:
    return action.status in _CANCELLABLE or action.retryable


def _cancel(
    ctx: CommandContext, agent: str, ids: list[str], request: CancelRun
) -> tuple[list[Action], bool]:
    """Cancel what the caller may decide, and say whether that was all."""

    def is_theirs(action: Action) -> bool:
        return ctx.caller.role is Role.AGENT or permissions.may_decide(ctx, ctx.caller, action)

    def found(ids: Iterable[str]) -> list[Action]:
        return [action for id in ids if (action := lifecycle.find(ctx, id))]

    still_open = [action for action in found(ids) if _can_cancel(action)]
    theirs = [action for action in still_open if is_theirs(action)]
    keys = {run_key(agent, request.run_id, request.tenant), *(action.run_key for action in theirs)}
    suspended = {key: one for key in keys if (one := checkpoints.find(ctx, key))}
    awaited = found(id for checkpoint in suspended.values() for id in checkpoint.waits[:1])
    is_whole = len(theirs) == len(still_open) and (bool(theirs) or all(map(is_theirs, awaited)))
    if not (is_whole or theirs):
        raise Forbidden(f"That run has nothing open that {ctx.caller.name} may decide.")
    cancelled = [cancel(ctx, action, Cancel(action.id, request.reason)) for action in theirs]
    for key in suspended if is_whole else ():
        checkpoints.drop(ctx, agent, key)
    return cancelled, is_whole


def list_turn(ctx: CommandContext, request: ListTurn) -> list[Action]:
    key, turn = (
        run_key(ctx.caller.name, request.run_id, request.tenant),
        checked_name("turn key", request.turn),
    )
    return [lifecycle.load(ctx, id) for id in call_order.turn_ids(ctx, key, turn)]


def list_undelivered(engine: Engine, request: ListUndelivered) -> list[Action]:
    where = lists.Filter(
        run_key=run_key(engine.caller.name, request.run_id, request.tenant),
        keep=lambda action: not (action.delivered or action.purged),
    )
    return lists.every(engine.store, where)[::-1]


HANDLERS: Handlers = {
    Suspend: command(suspend, guess=True),
    Wake: command(wake),
    Release: command(release),
    CancelRun: cancel_run,
    ListTurn: command(list_turn),
    ListUndelivered: list_undelivered,
}
