"""What goes into the same commit as a change of status."""

from typing import TYPE_CHECKING

from sayso.core.action import Action
from sayso.core.status import FINAL, Code, Status
from sayso.core.transitions import Move
from sayso.desk import budgets, checkpoints, state
from sayso.desk.delivery import announcing

if TYPE_CHECKING:
    from sayso.desk.work import Work


def follow(work: "Work", before: Action | None, action: Action, move: Move) -> None:
    if action.status in FINAL:
        if action.secret_digest:
            work.unit.delete(state.secret_key(action.id))
            work.unit.changes.erases = True
        may_have_run = action.status is Status.SUCCEEDED or action.code is Code.TOOL_MAY_HAVE_RUN
        if action.reservations and not may_have_run:
            budgets.release(work, action.reservations)
        if action.staging or action.preview:
            work.unit.put(state.cleanup_prefix(action.agent) + action.id, action.id)
    if action.awaited and checkpoints.is_ready(action):
        checkpoints.settle(work, action)
    announcing.announce(work, before, action, move)
