"""A plan is an action whose arguments are steps. Once approved, each step admits one call."""

from typing import Any

from msgspec import ValidationError, convert, to_builtins
from msgspec.structs import replace

from sayso.core import secrets
from sayso.core.action import Action, Arguments, RunInfo
from sayso.core.arguments import BadArguments, canonical
from sayso.core.errors import EditRefused
from sayso.core.plans import STEP_LIMIT, Step, steps_of
from sayso.core.risk import Tier
from sayso.core.sentence import Unknown, sentence
from sayso.core.status import Code, Status
from sayso.core.text import one_line
from sayso.core.tools import ToolSpec
from sayso.core.transitions import Move
from sayso.policy import verdict as conditions
from sayso.policy.model import DEFAULT_QUEUE
from sayso.service.actions import lifecycle, queues
from sayso.service.engine.context import CommandContext
from sayso.service.engine.state import PlanProgress, RunState


def read_steps(steps: Any) -> list[Step]:
    if not isinstance(steps, list) or not 0 < len(steps) <= STEP_LIMIT:
        raise BadArguments(f"a plan needs `steps`, a list of 1 to {STEP_LIMIT} calls")
    read = []
    for number, step in enumerate(steps, 1):
        try:
            read.append(convert(step, Step))
        except ValidationError as error:
            raise BadArguments(f"step {number}: {one_line(str(error))}") from None
    return read


def draw_up(
    ctx: CommandContext, run: RunInfo, steps: list[Step], specs: dict[str, ToolSpec]
) -> tuple[Arguments, str]:
    """The plan's arguments as the reviewer sees them, and its queue: the one that asks most."""
    agent, described, asked = ctx.caller.name, [], []
    for number, step in enumerate(steps, 1):
        if step.name not in specs:
            raise BadArguments(f"step {number}: there is no tool '{one_line(step.name, 80)}'")
        step, queue = _describe(ctx, agent, run, number, step, specs[step.name])
        described.append(step)
        asked.append(queue)
    rules = ctx.rules(agent)
    chosen = max(
        filter(None, asked), key=lambda q: queues.approvals(rules, q), default=DEFAULT_QUEUE
    )
    for index, queue in enumerate(asked):
        if queue not in (None, chosen):
            note = f"It will still wait in the queue '{queue}', unless you review that one too."
            described[index] = replace(described[index], note=note)
    return {"steps": to_builtins(described)}, chosen


def summary(arguments: Arguments) -> str:
    steps = [step for step in arguments["steps"] if not step.get("struck")]
    first = "; ".join(step["summary"] for step in steps[:2])
    count = "1 step" if len(steps) == 1 else f"{len(steps)} steps"
    return f"Plan of {count}: {first}{'; …' if len(steps) > 2 else ''}"


def _describe(
    ctx: CommandContext, agent: str, run: RunInfo, number: int, step: Step, spec: ToolSpec
) -> tuple[Step, str | None]:
    from sayso.core.schemas import validated

    where = f"step {number} ({spec.name})"
    fields = spec.schema.get("properties")
    for name in step.open:
        if name in step.arguments or name in spec.secret or (fields and name not in fields):
            raise BadArguments(f"{where}: '{one_line(name, 80)}' cannot be left open")
    unknown = {
        *step.open,
        *(name for name in spec.secret if step.arguments.get(name) == secrets.MASK),
    }
    required = [name for name in spec.schema.get("required", ()) if name not in unknown]
    known = {name: value for name, value in step.arguments.items() if name not in unknown}
    try:
        filled = validated({**spec.schema, "required": required}, known)
    except BadArguments as error:
        raise BadArguments(f"{where}: {error}") from None
    filled = {n: v for n, v in {**filled, **step.arguments}.items() if n not in step.open}
    shown, _ = secrets.split(filled, spec.secret)

    policy = ctx.rules(agent).for_tool(spec)
    facts = conditions.variables(agent, run, spec.name, filled, {})
    note, queue = None, None
    if policy.tier is Tier.HUMAN_ONLY:
        note = "Only a person may do this, so it will be handed off."
    elif not (step.open or policy.uses_signals) and (
        line := conditions.crossed_line(policy, facts)
    ):
        note = f"It will be handed off. {line}"
    elif policy.tier is Tier.APPROVE:
        queue = conditions.queue_for(policy, facts, [])
    bounds = {name: Unknown(bound) for name, bound in step.open.items()}
    said = sentence(spec.name, policy.summary, {**bounds, **shown})
    return Step(spec.name, shown, step.open, said, note, spec.key), queue


def revise(ctx: CommandContext, plan: Action, edited: Any) -> Arguments:
    """A reviewer's steps. One that is left out or marked `struck` is struck; none can be added."""
    try:
        wanted, revised = read_steps(edited), []
        steps = steps_of(plan)
        for number, step in enumerate(steps, 1):
            if wanted and _stands_for(wanted, step, steps[number:]):
                new = wanted.pop(0)
                if not new.struck and (new.arguments, new.open) != (step.arguments, step.open):
                    spec = ctx.spec(step.spec_key)
                    step, _ = _describe(ctx, plan.agent, plan.run, number, new, spec)
                revised.append(replace(step, struck=new.struck))
            else:
                revised.append(replace(step, struck=True))
    except BadArguments as error:
        raise EditRefused(f"The edit was refused: {error}.") from None
    if wanted:
        raise EditRefused(
            "The edit was refused: steps can be changed or struck, not added or moved."
        )
    if all(step.struck for step in revised):
        raise EditRefused("The edit was refused: it strikes every step. Reject the plan instead.")
    return {"steps": to_builtins(revised)}


def _stands_for(wanted: list[Step], step: Step, later: list[Step]) -> bool:
    def same(other: Step) -> bool:
        return other.name == wanted[0].name and other.arguments == wanted[0].arguments

    if wanted[0].name != step.name:
        return False
    return same(step) or len(wanted) > len(later) or not any(map(same, later))


def objected_tools(plan: Action) -> set[str]:
    asked = (plan.proposed or plan.arguments)["steps"]
    return {
        before["name"]
        for before, after in zip(asked, plan.arguments["steps"], strict=True)
        if plan.status is Status.REJECTED or canonical(before) != canonical(after)
    }


def begin(ctx: CommandContext, plan: Action) -> None:
    """A run follows one plan: the latest that was approved."""
    if earlier := current(ctx, ctx.run_state(plan.run_key)):
        by, reason = ctx.caller.name, f"The plan {plan.id} replaces it."
        lifecycle.move(ctx, earlier, Move.CANCEL, Code.CANCELLED, decided_by=by, reason=reason)
    ctx.set_run_state(plan.run_key, plan=PlanProgress(plan.id))


def current(ctx: CommandContext, run: RunState) -> Action | None:
    plan = lifecycle.find(ctx, run.plan.id) if run.plan else None
    return plan if plan and plan.status is Status.APPROVED and plan.intact else None


def take_step(
    ctx: CommandContext, plan: Action, run: RunState, spec: ToolSpec, shown: Arguments
) -> tuple[int, str | None] | None:
    """Use up the next step if the call matches it. Returns its number and the call before it."""
    assert run.plan
    rules, steps = ctx.rules(plan.agent), steps_of(plan)

    def needed(step: Step) -> bool:
        # A look-up may be skipped or repeated without breaking the order of what has effects.
        policy = rules.for_tool(ctx.spec(step.spec_key))
        return not (policy.read_only and policy.tier is Tier.AUTO)

    rest = (i for i in range(run.plan.next_step, len(steps)) if not steps[i].struck)
    ahead = (index for index in rest if needed(steps[index]))
    index = next(ahead, None)
    if index is None or not steps[index].matches(spec.name, shown, spec.schema):
        return None
    if ctx.spec(steps[index].spec_key).schema_key != spec.schema_key:
        return None
    ctx.set_run_state(plan.run_key, plan=replace(run.plan, next_step=index + 1))
    if next(ahead, None) is None:
        lifecycle.move(ctx, plan, Move.SUCCEED, Code.PLAN_COMPLETED)
    return index + 1, run.plan.last_action


def step_taken_by(ctx: CommandContext, action: Action) -> None:
    if progress := ctx.run_state(action.run_key).plan:
        ctx.set_run_state(action.run_key, plan=replace(progress, last_action=action.id))
