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
from sayso.core.text import TEXT_LIMIT, clip, one_line, suggestion
from sayso.core.tools import ToolSpec
from sayso.policy.evaluate import Verdict, evaluate
from sayso.policy.rulebook import Rulebook
from sayso.service.accounts import permissions
from sayso.service.actions import call_facts, queues
from sayso.service.actions.deduplication import AttemptLog
from sayso.service.controls import budgets
from sayso.service.engine.context import CommandContext
from sayso.service.plans import plan_steps


def scrubber(ctx: CommandContext, action: Action) -> Scrubber:
    if not action.secret_digest:
        return NO_SECRETS
    hidden = ctx.secrets(action)
    return Scrubber(value for name, value in hidden.items() if action.arguments[name] == MASK)


def clean(ctx: CommandContext, action: Action, text: str) -> str:
    """Text about an action, with its secrets masked and cut to the limit."""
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
    proposed = None if canonical(shown) == canonical(action.as_proposed) else action.as_proposed
    return {**fields, **_bound_to(action, shown), "proposed": proposed}


def _bound_to(action: Action, shown: Arguments) -> dict[str, Any]:
    return {
        "arguments": shown,
        "digest": call_digest(action.salt, action.tool, shown, action.secret_digest),
        "revision": action.revision + 1,
    }


def _edit_call(
    ctx: CommandContext, action: Action, given: Arguments
) -> tuple[Arguments, dict[str, Any]]:
    from sayso.core.defaults import validated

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

    rules = ctx.rules_for(action)
    verdict, fields = _with_arguments(ctx, rules, action, spec, shown)
    if verdict.tier is Tier.HUMAN_ONLY:
        raise BadArguments(verdict.reason.text[0].lower() + verdict.reason.text[1:])
    if verdict.queues != action.queues:
        own = permissions.approvers(ctx, rules, [ctx.caller], verdict.queues, action.run, action)
        for name in set(verdict.queues) - own.get(ctx.caller.name, set()):
            raise BadArguments(f"with these arguments the call is for the queue '{name}'")
        fields["other_queues"] = verdict.queues[1:]
    if verdict.queue != action.queue:
        fields |= queues.asking(ctx, rules, verdict.queues, rules.for_tool(spec).timeout)
        fields |= {"invited": (), "assignees": ()}
    # A replay from a history that shows the edited arguments must find the same action.
    earlier = AttemptLog(ctx, action.run_key, action.tool, before).all
    own_attempts = [attempt for attempt in earlier if attempt.action == action.id]
    AttemptLog(ctx, action.run_key, action.tool, full).add(*own_attempts)
    return shown, fields


def _with_arguments(
    ctx: CommandContext, rules: Rulebook, action: Action, spec: ToolSpec, shown: Arguments
) -> tuple[Verdict, dict[str, Any]]:
    """The verdict on other arguments, and the fields that follow them. Budget shares move too."""
    budgets.release(ctx, action.reservations)
    facts = call_facts.of_action(ctx, rules, action, spec, shown)
    return evaluate(facts), {
        "summary": sentence(action.tool, facts.policy.summary, spec.with_decimals(shown)),
        "reservations": budgets.hold(ctx, facts),
        "signals": facts.signals,
    }


def undo(
    ctx: CommandContext, rules: Rulebook, action: Action, spec: ToolSpec, cause: str
) -> tuple[Verdict, dict[str, Any]]:
    """The verdict on the agent's own arguments, and the fields that put them back."""
    verdict, fields = _with_arguments(ctx, rules, action, spec, action.as_proposed)
    note = f"{action.decided_by}'s edit ({action.summary}) was refused and undone: {cause}"
    fields |= {"notes": (*action.notes, clean(ctx, action, note)), "proposed": None}
    return verdict, fields | _bound_to(action, action.as_proposed)
