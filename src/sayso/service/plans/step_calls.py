"""A plan's own record of what became of its steps, so that a list can tell without reading them."""

from sayso.cards.status_words import returned_error
from sayso.core.action import Action, StepCall
from sayso.service.engine.context import CommandContext


def enter(ctx: CommandContext, plan_id: str, number: int, action_id: str) -> Action:
    """This call takes the step."""
    plan = ctx.action(plan_id)
    assert plan
    calls = {call.number: call for call in plan.step_calls} | {number: StepCall(number, action_id)}
    return ctx.mark(plan, step_calls=tuple(calls[number] for number in sorted(calls)))


def follow(ctx: CommandContext, action: Action) -> None:
    """Copy a step's status to its plan, in the commit that changes it."""
    plan = ctx.action(action.plan) if action.plan and not action.off_plan else None
    if plan is None:
        return
    calls = tuple(
        StepCall(call.number, action.id, action.status, action.code, returned_error(action))
        if call.action == action.id
        else call
        for call in plan.step_calls
    )
    if calls != plan.step_calls:
        ctx.mark(plan, step_calls=calls)
