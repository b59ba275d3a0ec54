"""Each person's refused edits. The tool refuses one after its author has moved on to other calls.

They are listed apart, since finding them among all that waits would mean reading every action.
"""

from sayso.core.action import Action
from sayso.core.status import Status
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext


def add(ctx: CommandContext, name: str, action_id: str) -> None:
    """Those that have been dealt with are dropped here, so that a decision has nothing to do."""
    ids = {action_id, *(action.id for action in waiting(ctx, name))}
    ctx.put(records.REFUSED_EDITS.named(name), sorted(ids))


def waiting(ctx: CommandContext, name: str) -> list[Action]:
    """The calls that still wait since this person's edit was refused, oldest first."""
    ids = ctx.get(records.REFUSED_EDITS.named(name), list[str]) or ()
    return [
        action
        for action in filter(None, map(ctx.action, ids))
        if action.status is Status.PENDING
        and action.refused_edit
        and action.refused_edit.by == name
    ]
