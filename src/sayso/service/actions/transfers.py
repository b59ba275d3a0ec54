"""Move a waiting action to another queue.

It is like a reassignment to that queue's reviewers. What the rules' own queue asks for still holds,
so a move can add an approval or a bar, and never drop one.
"""

from sayso.core.action import Action
from sayso.core.errors import UsageError
from sayso.core.ids import checked_name
from sayso.core.status import Status
from sayso.core.text import one_line, suggestion
from sayso.core.transitions import Move, next_status
from sayso.requests.decisions import Transfer
from sayso.service.accounts import permissions
from sayso.service.actions import lifecycle, queues
from sayso.service.engine.context import CommandContext


def transfer(ctx: CommandContext, action: Action, request: Transfer) -> Action:
    next_status(action, Move.TRANSFER)
    permissions.require_approver(ctx, action)
    rules, to = ctx.rules_for(action), checked_name("queue name", request.queue)
    routed = action.other_queues if action.moved_from else action.queues
    if to == action.queue:
        raise UsageError(f"{action.id} is in the queue '{to}' already.")
    if to not in rules.queues and to != routed[0]:
        hint = suggestion(to, rules.queues)
        raise UsageError(f"No policy defines the queue '{one_line(to, 60)}'.{hint}")
    is_back = to == routed[0]
    fields = queues.asking(
        ctx,
        rules,
        routed if is_back else (to, *routed),
        rules.for_tool(ctx.spec(action.spec_key)).timeout,
        hand_off=action.status is Status.HANDED_OFF,
    )
    fields |= {"moved_from": None if is_back else routed[0], "revision": action.revision + 1}
    fields |= dict.fromkeys(("invited", "assignees", "votes"), ()) | {"reason": None}
    details = {"from": action.queue, "to": to}
    return lifecycle.move(ctx, action, Move.TRANSFER, details=details, **fields)
