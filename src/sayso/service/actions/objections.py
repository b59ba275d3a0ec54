"""What people have rejected, edited or struck in a run: by tool, or by kind if rules parse it."""

from sayso.core.action import Action, Kind
from sayso.core.parts import keys_of
from sayso.core.plans import objections_to
from sayso.policy.evaluate import evaluate
from sayso.service.actions import call_facts
from sayso.service.engine.context import CommandContext


def note(ctx: CommandContext, action: Action) -> None:
    """From now on, no rule lets such a call run unasked in this run."""
    state = ctx.run_state(action.run_key)
    tools, kinds = dict(state.objections), dict(state.kind_objections)
    for tool, keys in _objected(ctx, action):
        if keys:
            own = kinds.get(tool, {})
            kinds[tool] = own | {key: {*own.get(key, ()), action.kind} for key in keys}
        else:
            tools[tool] = {*tools.get(tool, ()), action.kind}
    ctx.set_run_state(action.run_key, objections=tools, kind_objections=kinds)


def _objected(ctx: CommandContext, action: Action) -> list[tuple[str, list[str]]]:
    if action.kind is not Kind.PLAN:
        return [(action.tool, keys_of(action.parts))]
    found, rules = [], ctx.rules_for(action)
    for step in (objection.asked for objection in objections_to(action)):
        spec, keys = ctx.spec(step.spec_key), []
        if rules.for_tool(spec).parses and not step.open:
            facts = call_facts.gather(
                ctx, rules, action.agent, action.run, spec, step.arguments, {}
            )
            facts.needs_parts = True
            keys = keys_of(evaluate(facts).parts)
        found.append((step.name, keys))
    return found


def count_rejection(ctx: CommandContext, action: Action) -> bool:
    """Returns whether this one reaches the limit."""
    state, tool = ctx.run_state(action.run_key), action.tool
    if keys := keys_of(action.parts):
        own = state.kind_rejections.get(tool, {})
        counts = {key: own.get(key, 0) + 1 for key in keys}
        ctx.set_run_state(
            action.run_key, kind_rejections=state.kind_rejections | {tool: own | counts}
        )
    else:
        counts = {tool: state.rejections.get(tool, 0) + 1}
        ctx.set_run_state(action.run_key, rejections=state.rejections | counts)
    return ctx.rules_for(action).rejection_limit in counts.values()


def at_limit(ctx: CommandContext, action: Action) -> list[str]:
    """The action's tool, or those of its kinds, that the run may no longer use."""
    state, limit = ctx.run_state(action.run_key), ctx.rules_for(action).rejection_limit
    if state.rejections.get(action.tool, 0) >= limit:
        return [action.tool]
    own = state.kind_rejections.get(action.tool, {})
    return [key for key in keys_of(action.parts) if own.get(key, 0) >= limit]


def lift(ctx: CommandContext, action: Action) -> None:
    state, tool = ctx.run_state(action.run_key), action.tool
    kinds = state.kind_rejections
    if tool in kinds:
        kinds = kinds | {tool: kinds[tool] | dict.fromkeys(at_limit(ctx, action), 0)}
    ctx.set_run_state(
        action.run_key, rejections=state.rejections | {tool: 0}, kind_rejections=kinds
    )
