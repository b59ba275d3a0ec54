"""What goes into the same commit as a change of status."""

from sayso.core.action import Action
from sayso.core.ids import key_of
from sayso.core.status import FINAL
from sayso.core.transitions import Move
from sayso.service.actions import checkpoints
from sayso.service.controls import budgets
from sayso.service.delivery import announcements
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext


def follow(ctx: CommandContext, before: Action | None, action: Action, move: Move) -> None:
    if action.status in FINAL:
        if action.secret_digest:
            ctx.delete(records.SECRETS.key(action.id))
            ctx.changes.erases = True
        if action.reservations and not action.may_have_run:
            budgets.release(ctx, action.reservations)
        if action.staging or action.preview:
            ctx.put(records.CLEANUP.key(key_of(action.agent), action.id), action.id)
    if action.awaited and checkpoints.is_ready(action):
        checkpoints.settle(ctx, action)
    announcements.announce(ctx, before, action, move)
