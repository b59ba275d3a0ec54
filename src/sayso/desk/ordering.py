"""Calls that depend on earlier ones: within a turn, a plan or a promotion."""

from typing import TYPE_CHECKING, NamedTuple

from sayso.core.action import Action, Basis, Kind
from sayso.core.status import Status
from sayso.desk import state

if TYPE_CHECKING:
    from sayso.desk.work import Work


class Obstacles(NamedTuple):
    holder: Action | None = None
    """An earlier call that has to settle before this one starts."""
    trouble: Action | None = None
    """An earlier call that did not succeed as proposed, which this one may be counting on."""


_CLEAR = Obstacles()


def join_turn(work: "Work", run_key: str, turn: str | None, action_id: str) -> None:
    if turn:
        key = state.turn_key(run_key, turn)
        ids = work.unit.get(key, list[str], rare=True) or []
        if action_id not in ids:
            work.unit.put(key, [*ids, action_id])


def obstacles(work: "Work", action: Action) -> Obstacles:
    if action.after and (earlier := work.find(action.after)):
        if not earlier.settled:
            return Obstacles(holder=earlier)
        if earlier.status is not Status.SUCCEEDED:
            return Obstacles(trouble=earlier)
    if action.turn is None or action.read_only:
        return _CLEAR
    ids = work.unit.get(state.turn_key(action.run_key, action.turn), list[str], rare=True) or []
    unattended, trouble = action.basis is not Basis.PERSON, None
    for id in reversed(ids[: ids.index(action.id)] if action.id in ids else ids):
        earlier = work.find(id)
        if earlier is None or earlier.kind is Kind.PLAN:
            continue
        under_way = earlier.status in (Status.APPROVED, Status.RUNNING)
        if not earlier.settled and (earlier.holds_turn or under_way):
            return Obstacles(holder=earlier)
        if unattended and (earlier.status is not Status.SUCCEEDED or earlier.edited):
            trouble = earlier
        # A call that started has been through this check for all that came before it.
        checked = earlier.started_at and earlier.turn == action.turn and not earlier.read_only
        if checked and (trouble or not unattended or earlier.basis is not Basis.PERSON):
            break
    return Obstacles(trouble=trouble)


def explain(trouble: Action) -> str:
    how = "was edited" if trouble.status is Status.SUCCEEDED else f"is {trouble.status}"
    return f"It follows a call that {how.replace('_', ' ')}: {trouble.summary}"
