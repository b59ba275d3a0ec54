"""Gather an action's card from the store."""

from sayso.core.action import Action
from sayso.core.ids import action_number
from sayso.core.status import Status
from sayso.requests.actions import (
    Card,
    GetAction,
    GetCard,
)
from sayso.service.accounts import permissions
from sayso.service.actions import call_facts, lifecycle, transcripts
from sayso.service.engine.commands import Engine, Handlers
from sayso.store import lists
from sayso.store.lists import Filter

_RUN_SHOWN = 100


def get_card(engine: Engine, request: GetCard) -> Card:
    action = engine.ask(GetAction(request.id))
    ctx = engine.scratch()
    rules, caller = ctx.rules(action.agent), engine.caller

    def neighbours(limit: int, *statuses: Status, tool: str | None = None) -> list[Action]:
        def keep(other: Action) -> bool:
            return other.id != action.id and permissions.may_see(ctx, other)

        where = Filter(statuses, run_key=action.run_key, tool=tool, keep=keep)
        return lists.page(engine.store, where, limit).actions[::-1]

    run = neighbours(_RUN_SHOWN)
    later_twins = [other for other in run if action.id in other.twins]
    twins = [twin for id in reversed(action.twins) if (twin := lifecycle.find(ctx, id))]
    may_decide = permissions.may_decide(ctx, caller, action)
    rejections = ctx.run_state(action.run_key).rejections.get(action.tool, 0)
    return Card(
        action=action,
        tool=ctx.spec(action.spec_key),
        conversation=transcripts.conversation(ctx, action),
        events=engine.store.chain(action_number(action.id)),
        run=run,
        twins=[twin for twin in twins if permissions.may_see(ctx, twin)] + later_twins,
        rejections=neighbours(10, Status.REJECTED, tool=action.tool),
        limit_reached=rejections >= rules.rejection_limit,
        pause=call_facts.pause_on(ctx, action.agent, action.tool),
        may_decide=may_decide,
        may_approve=may_decide
        and not permissions.is_own_request(ctx, rules, caller, action.queue, action.run),
        now=ctx.now,
    )


HANDLERS: Handlers = {GetCard: get_card}
