"""A reviewer's edit: checked at once, and undone if the agent's own rules refuse it later."""

from typing import Any

from sayso.core import arguments, secrets
from sayso.core.action import Action, Arguments, Kind, call_digest
from sayso.core.arguments import BadArguments, canonical
from sayso.core.errors import EditRefused
from sayso.core.model_messages import ended
from sayso.core.risk import Tier
from sayso.core.secrets import MASK, NO_SECRETS, Scrubber
from sayso.core.sentence import sentence
from sayso.core.status import Code
from sayso.core.text import TEXT_LIMIT, clip, one_line, suggestion
from sayso.core.tools import ToolSpec
from sayso.core.transitions import Move
from sayso.policy import verdict as conditions
from sayso.service.accounts import permissions
from sayso.service.actions import lifecycle, queues
from sayso.service.actions.deduplication import Attempts
from sayso.service.controls import budgets
from sayso.service.engine.context import CommandContext
from sayso.service.plans import plan_steps


def scrubber(ctx: CommandContext, action: Action) -> Scrubber:
    if not action.secret_digest:
        return NO_SECRETS
    hidden = ctx.secrets(action)
    return Scrubber(value for name, value in hidden.items() if action.arguments[name] == MASK)


def clean(ctx: CommandContext, action: Action, text: str) -> str:
    """Words about an action, fit to store."""
    return clip(scrubber(ctx, action).text(text), TEXT_LIMIT)


def edit(ctx: CommandContext, action: Action, given: Arguments) -> dict[str, Any]:
    """The fields that the edit changes. Empty if it changes nothing."""
    try:
        given = arguments.parse(given)
        if action.kind is Kind.PLAN:
            shown = plan_steps.revise(ctx, action, given.get("steps"))
            fields = {"summary": plan_steps.summary(shown)}
        else:
            shown, fields = _edit_call(ctx, action, given)
    except BadArguments as error:
        cause = scrubber(ctx, action).text(str(error))
        raise EditRefused(f"The edit was refused: {ended(cause)}") from None
    if canonical(shown) == canonical(action.arguments):
        return {}
    original = action.arguments if action.proposed is None else action.proposed
    proposed = None if canonical(shown) == canonical(original) else original
    return {**fields, **_holding(action, shown), "proposed": proposed}


def _holding(action: Action, shown: Arguments) -> dict[str, Any]:
    return {
        "arguments": shown,
        "digest": call_digest(action.salt, action.tool, shown, action.secret_digest),
        "revision": action.revision + 1,
    }


def _edit_call(
    ctx: CommandContext, action: Action, given: Arguments
) -> tuple[Arguments, dict[str, Any]]:
    from sayso.core.schemas import validated

    old = action.arguments
    given = {n: v for n, v in given.items() if n not in old or canonical(v) != canonical(old[n])}
    if not given:
        return old, {}
    spec, hidden = ctx.spec(action.spec_key), ctx.secrets(action)
    known = spec.schema.get("properties", {})
    for name in given:
        if name in spec.secret or name in hidden:
            raise BadArguments(f"'{name}' holds a secret, which cannot be edited")
        if known and name not in {**known, **old} and not spec.schema.get("additionalProperties"):
            hint = suggestion(name, known)
            raise BadArguments(f"{action.tool} has no argument '{one_line(name, 80)}'.{hint}")
    if action.preview:
        raise BadArguments("the preview is of these arguments, so approve them or reject")
    before = {**old, **hidden}
    full = arguments.parse(validated(spec.schema, {**before, **given}))
    shown, still_hidden = secrets.split(full, spec.secret)
    if still_hidden != hidden:
        raise BadArguments("it repeats a secret in another argument")

    rules = ctx.rules(action.agent)
    policy = rules.for_tool(spec)
    facts = conditions.variables(action.agent, action.run, action.tool, full, action.signals)
    if line := conditions.crossed_line(policy, facts):
        raise BadArguments(line[0].lower() + line[1:])
    fields: dict[str, Any] = {"summary": sentence(action.tool, policy.summary, shown)}
    queue = conditions.queue_for(policy, facts, [])
    if queue != action.queue:
        if not permissions.reviews(ctx, rules, ctx.caller, queue) or permissions.is_own_request(
            ctx, rules, ctx.caller, queue, action.run
        ):
            raise BadArguments(f"with these arguments the call is for the queue '{queue}'")
        fields |= queues.asking(ctx, rules, queue, policy.timeout) | {"invited": ()}
    budgets.release(ctx, action.reservations)
    fields["reservations"], over = budgets.reserve(
        ctx, policy.budgets, action.agent, action.run_key, full
    )
    if over and over[0] is Tier.HUMAN_ONLY:
        raise BadArguments(over[1][0].lower() + over[1][1:])

    # A history that shows the edited arguments names the same action.
    earlier = Attempts(ctx, action.run_key, action.tool, before).all
    own = [attempt for attempt in earlier if attempt.action == action.id]
    Attempts(ctx, action.run_key, action.tool, full).add(*own)
    return shown, fields


def undo(ctx: CommandContext, action: Action, spec: ToolSpec, cause: str) -> Action:
    """Put the agent's own arguments before a person again, with why the edit could not run."""
    assert action.proposed is not None
    policy = ctx.rules(action.agent).for_tool(spec)
    full = {**action.proposed, **ctx.secrets(action)}
    facts = conditions.variables(action.agent, action.run, action.tool, full, action.signals)
    budgets.release(ctx, action.reservations)
    reservations, _ = budgets.reserve(ctx, policy.budgets, action.agent, action.run_key, full)
    note = f"{action.decided_by}'s edit ({action.summary}) was refused and undone: {cause}"
    return refer(
        ctx,
        action,
        spec,
        queue=conditions.queue_for(policy, facts, []),
        notes=(*action.notes, note),
        summary=sentence(action.tool, policy.summary, action.proposed),
        reservations=reservations,
        proposed=None,
        **_holding(action, action.proposed),
    )


def refer(
    ctx: CommandContext, action: Action, spec: ToolSpec, *, queue: str, **changes: Any
) -> Action:
    """Send an approved call (back) to a person."""
    rules = ctx.rules(action.agent)
    undecided = dict.fromkeys(("basis", "decided_by", "decided_at", "reason", "after"))
    fields = queues.asking(ctx, rules, queue, rules.for_tool(spec).timeout) | undecided
    fields |= {"tier": Tier.APPROVE, "votes": (), "revision": action.revision + 1} | changes
    details = {"cause": changes.get("rule") or changes["notes"][-1]}
    return lifecycle.move(ctx, action, Move.REFER, Code.APPROVAL_PENDING, details=details, **fields)
