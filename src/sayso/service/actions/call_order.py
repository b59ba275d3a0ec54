"""Calls that depend on earlier ones: within a turn, a plan or a promotion."""

from collections.abc import Callable
from typing import NamedTuple

from sayso.core.action import Action, Basis, Kind
from sayso.core.reasons import Reason, ReasonCode
from sayso.core.status import Status
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext


class NewCall(NamedTuple):
    """The fields of `Action` that say what a call waits for, for one that is not stored yet."""

    id: str
    run_key: str
    turn: str | None
    after: str | None
    inside: tuple[str, ...]
    read_only: bool
    basis: Basis | None = None
    builds_on: str | None = None


class Obstacles(NamedTuple):
    holder: Action | None = None
    """An earlier call that has to settle before this one starts."""
    trouble: Action | None = None
    """An earlier call that did not succeed as proposed, which this one may be counting on."""


_CLEAR = Obstacles()
_ATTENDED = (Basis.PERSON, Basis.REQUESTER)
Finder = Callable[[CommandContext, str], Action | None]


def turn_ids(ctx: CommandContext, run_key: str, turn: str) -> list[str]:
    return ctx.get(records.TURN.key(run_key, turn), list[str], rare=True) or []


def join_turn(ctx: CommandContext, run_key: str, turn: str | None, action_id: str) -> None:
    if turn and action_id not in (ids := turn_ids(ctx, run_key, turn)):
        ctx.put(records.TURN.key(run_key, turn), [*ids, action_id])


def obstacles(ctx: CommandContext, action: Action | NewCall, find: Finder) -> Obstacles:
    """`find` is `lifecycle.find`, which is passed in because its timers ask for obstacles too.

    A call never waits for an action that it is inside of, since that one is waiting for it.
    """
    if action.after and (step := _unfinished_step(ctx, action, find)):
        can_end = not (step.settled or _waits_for(ctx, step, action.inside, find))
        return Obstacles(holder=step) if can_end else Obstacles(trouble=step)
    base = find(ctx, action.builds_on) if action.builds_on else None
    if base and not base.settled and base.id not in action.inside:
        return Obstacles(holder=base)
    if not action.turn or action.read_only:
        return _CLEAR
    ids = turn_ids(ctx, action.run_key, action.turn)
    unattended, trouble = action.basis not in _ATTENDED, None
    for id in reversed(ids[: ids.index(action.id)] if action.id in ids else ids):
        earlier = find(ctx, id)
        if earlier is None or earlier.kind is Kind.PLAN or id in action.inside:
            continue
        under_way = earlier.status in (Status.APPROVED, Status.RUNNING)
        if not earlier.settled and (earlier.holds_turn or under_way):
            return Obstacles(holder=earlier)
        if unattended and (earlier.status is not Status.SUCCEEDED or earlier.edited):
            trouble = earlier
        # A call that started has been through this check for all that came before it.
        checked = earlier.started_at and earlier.turn == action.turn and not earlier.read_only
        if checked and (trouble or not unattended or earlier.basis not in _ATTENDED):
            break
    return Obstacles(trouble=trouble)


def _unfinished_step(ctx: CommandContext, action: Action | NewCall, find: Finder) -> Action | None:
    """The step before this one, unless that has succeeded."""
    if action.after and (previous := find(ctx, action.after)):
        # A step that was called from inside another is over only when that one is.
        outer = (find(ctx, id) for id in previous.inside)
        for step in (previous, *(one for one in outer if one and one.plan == previous.plan)):
            is_caller = step.id in action.inside and step.status is Status.RUNNING
            if step.status is not Status.SUCCEEDED and not is_caller:
                return step
    return None


def _waits_for(ctx: CommandContext, step: Action, outer: tuple[str, ...], find: Finder) -> bool:
    """Whether a step cannot start until one of the `outer` actions is over."""
    link: Action | None = step
    while outer and link and link.status is Status.APPROVED:
        link = _unfinished_step(ctx, link, find)
    return link is not None and link.id in outer


def explain(trouble: Action) -> Reason:
    how = "was edited" if trouble.status is Status.SUCCEEDED else f"is {trouble.status}"
    if trouble.status is Status.APPROVED:
        how = "cannot start before this one is over"
    text = f"It follows a call that {how.replace('_', ' ')}: {trouble.summary}"
    return Reason(ReasonCode.EARLIER_CALL, text)
