"""Follow an approved plan: each step lets one matching call through, in order."""

from typing import NamedTuple

from sayso.core import tool_changes
from sayso.core.action import Action, Arguments, Marks, StepCall
from sayso.core.plans import Step, steps_of
from sayso.core.risk import Tier
from sayso.core.status import Code, Status
from sayso.core.tools import ToolSpec
from sayso.core.transitions import Move
from sayso.policy.rulebook import Rulebook
from sayso.service.actions import lifecycle
from sayso.service.engine.context import CommandContext
from sayso.service.engine.state import PlanProgress
from sayso.service.plans import step_calls


class Match(NamedTuple):
    number: int
    """The step that a call matches, counted from 1."""
    is_last: bool
    after: str | None
    """The action that took the step before."""


def begin(ctx: CommandContext, plan: Action) -> Action:
    """A run follows one plan: the latest that was approved."""
    if earlier := current(ctx, plan.run_key):
        by, reason = ctx.caller.name, f"The plan {plan.id} replaces it."
        lifecycle.move(ctx, earlier, Move.CANCEL, Code.CANCELLED, decided_by=by, reason=reason)
    ctx.set_run_state(plan.run_key, plan=PlanProgress(plan.id))
    rules, steps = ctx.rules_for(plan), enumerate(steps_of(plan), 1)
    awaited = tuple(StepCall(number) for number, step in steps if _needed(ctx, rules, step))
    return ctx.mark(plan, step_calls=awaited)


def _needed(ctx: CommandContext, rules: Rulebook, step: Step) -> bool:
    """A look-up may be skipped or repeated without breaking the order of what has effects."""
    policy = rules.for_tool(ctx.spec(step.spec_key))
    return not (step.struck or (policy.read_only and policy.tier is Tier.AUTO))


def current(ctx: CommandContext, run_key: str) -> Action | None:
    progress = ctx.run_state(run_key).plan
    plan = lifecycle.find(ctx, progress.id) if progress else None
    return plan if plan and plan.status is Status.APPROVED and plan.intact else None


def match(
    ctx: CommandContext,
    rules: Rulebook,
    plan: Action,
    spec: ToolSpec,
    shown: Arguments,
    marks: Marks,
) -> Match | None:
    """The plan's next step, if the call is that step."""
    progress, steps = ctx.run_state(plan.run_key).plan, steps_of(plan)
    assert progress
    ahead = (n for n in range(progress.next_step, len(steps)) if _needed(ctx, rules, steps[n]))
    index = next(ahead, None)
    if index is None or not steps[index].matches(spec, shown, marks):
        return None
    if tool_changes.change(ctx.spec(steps[index].spec_key), spec, shown, marks):
        return None
    return Match(index + 1, next(ahead, None) is None, progress.last_action)


def take(ctx: CommandContext, plan: Action, step: Match, action_id: str) -> None:
    ctx.set_run_state(plan.run_key, plan=PlanProgress(plan.id, step.number, action_id))
    plan = step_calls.enter(ctx, plan.id, step.number, action_id)
    if step.is_last:
        lifecycle.move(ctx, plan, Move.SUCCEED, Code.PLAN_COMPLETED)
