"""A plan is an action whose arguments are steps. Here they are checked, described and revised."""

from typing import Any

from msgspec import ValidationError, convert, to_builtins
from msgspec.structs import replace

from sayso.core import as_sent, defaults, secrets
from sayso.core.action import Action, Arguments, Basis, RunInfo
from sayso.core.arguments import BadArguments
from sayso.core.plans import STEP_LIMIT, Step, step_name, steps_of
from sayso.core.reasons import ReasonCode
from sayso.core.risk import Tier
from sayso.core.schema_types import properties, required_in
from sayso.core.secrets import Scrubber
from sayso.core.sentence import Unknown, sentence
from sayso.core.status import Code
from sayso.core.text import one_line
from sayso.core.tools import ToolSpec
from sayso.policy.evaluate import evaluate
from sayso.policy.model import DEFAULT_QUEUE
from sayso.policy.rulebook import Rulebook
from sayso.service.actions import call_facts
from sayso.service.engine.context import CommandContext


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
    ctx: CommandContext,
    rules: Rulebook,
    run: RunInfo,
    steps: list[Step],
    specs: dict[str, ToolSpec],
) -> tuple[Arguments, str]:
    """The plan's arguments as the reviewer sees them, and the queue that needs most approvals."""
    agent, described, asked = ctx.caller.name, [], []
    for number, step in enumerate(steps, 1):
        if step.name not in specs:
            raise BadArguments(f"step {number}: there is no tool '{one_line(step.name, 80)}'")
        step, queue = _describe(ctx, rules, agent, run, number, step, specs[step.name])
        described.append(step)
        asked.append(queue)
    chosen = max(filter(None, asked), key=lambda q: rules.approvals([q]), default=DEFAULT_QUEUE)
    noted = [_noted(step, queue, chosen) for step, queue in zip(described, asked, strict=True)]
    return {"steps": to_builtins(noted)}, chosen


def _noted(step: Step, queue: str | None, plans_queue: str) -> Step:
    note = f"It will still wait in the queue '{queue}', unless you review that one too."
    return step if queue in (None, plans_queue) else replace(step, note=note)


def summary(arguments: Arguments) -> str:
    steps = [step for step in arguments["steps"] if not step.get("struck")]
    first = "; ".join(step["summary"] for step in steps[:2])
    count = "1 step" if len(steps) == 1 else f"{len(steps)} steps"
    return f"Plan of {count}: {first}{'; …' if len(steps) > 2 else ''}"


def _describe(
    ctx: CommandContext,
    rules: Rulebook,
    agent: str,
    run: RunInfo,
    number: int,
    step: Step,
    spec: ToolSpec,
) -> tuple[Step, str | None]:
    from sayso.core import schemas

    where = step_name(number, spec.name)
    fields = properties(spec.schema)
    for name, bound in step.open.items():
        if bound.is_empty:
            raise BadArguments(f"{where}: {one_line(name, 80)}: no value can be {bound}")
        if name in step.arguments or name in spec.secret or (fields and name not in fields):
            raise BadArguments(f"{where}: '{one_line(name, 80)}' cannot be left open")
    masked = [name for name in spec.secret if step.arguments.get(name) == secrets.MASK]
    unknown = {*step.open, *masked}
    needed = [name for name in required_in(spec.schema) if name not in unknown]
    given = as_sent.sent(step.arguments, step.as_sent)
    known = {name: value for name, value in given.items() if name not in unknown}
    try:
        left_out = dict.fromkeys(unknown, True)
        partial = {"required": needed, "properties": properties(spec.schema) | left_out}
        schemas.check(spec.schema | partial, known, checked_again=True)
        filled, marks = defaults.filled(spec.schema, step.arguments, step.as_sent)
    except BadArguments as error:
        raise BadArguments(f"{where}: {error}") from None
    filled = {name: value for name, value in filled.items() if name not in step.open}
    marks = {name: mark for name, mark in marks.items() if name not in step.open}
    marks = secrets.split_marks(filled, marks, spec.secret)[0]
    shown, hidden = secrets.split(filled, spec.secret)
    if repeats := hidden.keys() - spec.secret:
        raise BadArguments(f"{where}: the value of a secret also occurs in {', '.join(repeats)}")
    facts = call_facts.gather(ctx, rules, agent, run, spec, shown, hidden)
    if facts.policy.deny_if:
        decidable = (d for d in facts.policy.deny_if if _reads_none(d.condition, unknown))
        facts.policy = replace(facts.policy, deny_if=tuple(decidable))
    verdict, policy = evaluate(facts), facts.policy
    if verdict.refusal is Code.DENIED:
        raise BadArguments(f"{where} is not allowed: {verdict.cause}")
    # A rule may fail only because it needs what will be known when the call is made.
    incomplete = bool(unknown or policy.uses_signals)
    may_change = verdict.reason.code in (ReasonCode.CONDITION_FAILED, ReasonCode.OVER_BUDGET)
    note, queue = None, None if verdict.basis is Basis.AUTO else verdict.queue
    if verdict.tier is Tier.HUMAN_ONLY and not (incomplete and may_change):
        note, queue = f"It will be handed off. {verdict.reason.text}", None
    elif policy.confirms:
        note, queue = "Approving the plan does not cover it: the requester has to confirm it.", None
    elif queue and verdict.queues[1:]:
        note = f"It may still wait in the queue '{verdict.queues[1]}'."
    note = note and Scrubber(hidden.values()).text(note)
    bounds = {name: Unknown(bound) for name, bound in step.open.items()}
    said = sentence(spec.name, policy.summary, {**bounds, **spec.with_decimals(shown)}, marks)
    return Step(spec.name, shown, step.open, said, note, spec.key, as_sent=marks), queue


def _reads_none(condition: str, unknown: set[str]) -> bool:
    """Whether a condition needs nothing that is known only when the call is made."""
    from sayso.policy.conditions import compiled

    return not any(
        name == "signals" or (name == "args" and unknown.intersection(path[:1] or unknown))
        for name, *path in compiled(condition).fields
    )


def revise(ctx: CommandContext, plan: Action, edited: Any) -> Arguments:
    """A reviewer's steps. One that is left out or marked `struck` is struck; none can be added."""
    wanted, steps, revised = read_steps(edited), steps_of(plan), []
    for number, step in enumerate(steps, 1):
        if wanted and _stands_for(wanted, step, steps[number:]):
            new = wanted.pop(0)
            if not new.struck and (new.arguments, new.open) != (step.arguments, step.open):
                rules, spec = ctx.rules_for(plan), ctx.spec(step.spec_key)
                new = _edited(step, new, spec)
                step, queue = _describe(ctx, rules, plan.agent, plan.run, number, new, spec)
                step = _noted(step, queue, plan.queue)
            revised.append(replace(step, struck=new.struck))
        else:
            revised.append(replace(step, struck=True))
    if wanted:
        raise BadArguments("steps can be changed or struck, not added or moved")
    if all(step.struck for step in revised):
        raise BadArguments("it strikes every step. Reject the plan instead")
    return {"steps": to_builtins(revised)}


def _edited(step: Step, new: Step, spec: ToolSpec) -> Step:
    """A step comes back whole, so an argument that it lacks has been taken out."""
    old = {name: value for name, value in step.arguments.items() if name in new.arguments}
    marks = {name: mark for name, mark in step.as_sent.items() if name in old}
    shown, marks = defaults.edited(spec.schema, old, marks, new.arguments)
    return replace(new, arguments=shown, as_sent=marks)


def _stands_for(wanted: list[Step], step: Step, later: list[Step]) -> bool:
    """Whether the first wanted step is this one, and not a later step of the same tool."""

    def same(other: Step) -> bool:
        return other.name == wanted[0].name and other.arguments == wanted[0].arguments

    if wanted[0].name != step.name:
        return False
    return same(step) or len(wanted) > len(later) or not any(map(same, later))
