"""A reviewer's edit: checked at once, and undone if the agent's own rules refuse it later."""

from typing import Any

from msgspec.structs import replace

from sayso.core import arguments, as_sent, defaults, secrets
from sayso.core.action import Action, Arguments, Kind, Marks, RefusedEdit, call_digest
from sayso.core.arguments import BadArguments, canonical
from sayso.core.errors import EditRefused
from sayso.core.ids import action_number
from sayso.core.model_messages import ended
from sayso.core.risk import Tier
from sayso.core.schema_types import properties
from sayso.core.secrets import MASK, NO_SECRETS, Scrubber
from sayso.core.sentence import sentence
from sayso.core.status import Code
from sayso.core.text import TEXT_LIMIT, clip, one_line, suggestion
from sayso.core.tools import Runner, ToolSpec
from sayso.policy.evaluate import Verdict, evaluate
from sayso.policy.rulebook import Rulebook
from sayso.service.accounts import permissions
from sayso.service.actions import call_facts, credential_masks, queues, refused_edits
from sayso.service.actions.deduplication import AttemptLog
from sayso.service.controls import budgets
from sayso.service.engine.context import CommandContext
from sayso.service.plans import plan_steps


def scrubber(ctx: CommandContext, action: Action) -> Scrubber:
    if action.runner is Runner.HOST and credential_masks.applies(ctx.spec(action.spec_key)):
        return credential_masks.Masks(ctx.secrets(action))
    return Scrubber(secret_values(ctx, action)) if action.secret_digest else NO_SECRETS


def secret_values(ctx: CommandContext, action: Action) -> list[Any]:
    hidden = ctx.secrets(action)
    names = [name for name in hidden if action.arguments[name] == MASK]
    return secrets.values_of(hidden, ctx.secret_marks(action), names)


def clean(ctx: CommandContext, action: Action, text: str) -> str:
    """Text about an action, with its secrets masked and cut to the limit."""
    return clip(scrubber(ctx, action).text(text), TEXT_LIMIT)


def edit(ctx: CommandContext, action: Action, given: Arguments) -> dict[str, Any]:
    """The fields that the edit changes. Empty if it changes nothing."""
    try:
        given = arguments.parse(given)
        if action.kind is Kind.PLAN:
            shown, marks = plan_steps.revise(ctx, action, given.get("steps")), action.as_sent
            fields: dict[str, Any] = {"summary": plan_steps.summary(shown)}
        else:
            shown, marks, fields = _edit_call(ctx, action, given)
    except BadArguments as error:
        cause = scrubber(ctx, action).text(str(error))
        raise EditRefused(f"The edit was refused: {ended(cause)}") from None
    new, first = canonical([shown, marks]), _as_proposed(action)
    if new == canonical([action.arguments, action.as_sent]):
        return {}
    fields["proposed"], fields["proposed_as_sent"] = (
        (None, None) if new == canonical([*first]) else first
    )
    fields |= _opinions(action, fields["proposed"]) | _bound_to(action, shown, marks)
    return fields | opinion_for(ctx, action, fields)


def opinion_for(ctx: CommandContext, action: Action, changes: dict[str, Any]) -> dict[str, Any]:
    """Order an opinion if the action lacks one after these changes. Returns further fields."""
    rules = ctx.rules_for(action)
    if rules.judge is None or action.kind is not Kind.CALL:
        return {"opinion_due": None}
    from sayso.service.judge import jobs

    judge = rules.for_tool(ctx.spec(action.spec_key)).judge
    return jobs.order(ctx, replace(action, **changes), judge)


def _opinions(action: Action, proposed: Arguments | None) -> dict[str, Any]:
    """An opinion stays with the arguments that it is about."""
    if proposed is None:
        return {"opinion": action.first_opinion, "proposed_opinion": None}
    return {"opinion": None, "proposed_opinion": action.first_opinion}


def _as_proposed(action: Action) -> tuple[Arguments, Marks | None]:
    return action.as_proposed, action.proposed_as_sent if action.edited else action.as_sent


def _bound_to(action: Action, shown: Arguments, marks: Marks | None) -> dict[str, Any]:
    return {
        "arguments": shown,
        "as_sent": marks,
        "digest": call_digest(action.salt, action.tool, shown, action.secret_digest, marks),
        "revision": action.revision + 1,
        "preview_of": action.preview_of or (action.digest if action.preview else None),
    }


def _edit_call(
    ctx: CommandContext, action: Action, given: Arguments
) -> tuple[Arguments, Marks | None, dict[str, Any]]:
    old, old_marks, spec = action.arguments, action.as_sent or {}, ctx.spec(action.spec_key)
    new, marks = defaults.edited(spec.schema, old, old_marks, given)
    changed = arguments.changes(old, new) | arguments.changes(old_marks, marks)
    if not changed:
        return old, action.as_sent, {}
    hidden, hidden_marks = ctx.secrets(action), ctx.secret_marks(action)
    known = properties(spec.schema)
    for name in changed:
        if name in (*spec.secret, *hidden, *hidden_marks, *ctx.withheld(action)):
            raise BadArguments(f"'{name}' holds a secret, which cannot be edited")
        if known and name not in {**known, **old} and not spec.schema.get("additionalProperties"):
            hint = suggestion(name, known)
            raise BadArguments(f"{action.tool} has no argument '{one_line(name, 80)}'.{hint}")
    if action.staged:
        raise BadArguments("the preview is of these arguments, so approve them or reject")
    before, full = old | hidden, arguments.parse(new | hidden)
    to_send = as_sent.sent(full, marks | hidden_marks)
    if refusal := _refusal(spec, to_send):
        # A framework takes more than its schema says. Its reading of the call has to fit then.
        fitted = not _refusal(spec, as_sent.sent(before, old_marks | hidden_marks))
        if refusal := refusal if fitted else _refusal(spec, full):
            raise refusal
    shown, still_hidden = credential_masks.split(spec, full)
    if still_hidden != hidden:
        raise BadArguments("it repeats a secret in another argument, or adds a credential")

    rules = ctx.rules_for(action)
    verdict, fields = _with_arguments(ctx, rules, action, spec, shown, marks)
    if verdict.refusal is Code.DENIED:
        raise BadArguments(f"the call would not be allowed: {verdict.cause}")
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
    ring = ctx.keyring() if spec.secret else ctx.optional_keyring() if hidden else None
    earlier = AttemptLog(ctx, action.run_key, action.tool, before, keyring=ring).all
    own_attempts = [attempt for attempt in earlier if attempt.action == action.id]
    AttemptLog(ctx, action.run_key, action.tool, full, to_send, keyring=ring).add(*own_attempts)
    # An action of format 1 goes on saying that nobody knows its defaults.
    return shown, None if action.as_sent is None else marks, fields


def _refusal(spec: ToolSpec, given: Arguments) -> BadArguments | None:
    from sayso.core import schemas

    try:
        schemas.check(spec.schema, given, checked_again=True)
    except BadArguments as error:
        return error
    return None


def _with_arguments(
    ctx: CommandContext,
    rules: Rulebook,
    action: Action,
    spec: ToolSpec,
    shown: Arguments,
    marks: Marks | None,
) -> tuple[Verdict, dict[str, Any]]:
    """The verdict on other arguments, and the fields that follow them. Budget shares move too."""
    budgets.release(ctx, action.reservations)
    facts = call_facts.of_action(ctx, rules, action, spec, shown)
    return evaluate(facts), {
        "summary": sentence(action.tool, facts.policy.summary, spec.with_decimals(shown), marks),
        "reservations": budgets.hold(ctx, facts),
        "signals": facts.signals,
    }


def undo(
    ctx: CommandContext, rules: Rulebook, action: Action, spec: ToolSpec, cause: str
) -> tuple[Verdict, dict[str, Any]]:
    """The verdict on the agent's own arguments, and the fields that put them back.

    Nobody has approved those, so the caller must put the call before a person again.
    """
    verdict, fields = _with_arguments(ctx, rules, action, spec, *_as_proposed(action))
    # A move or a lost right may have cleared its author's vote, so the log has to say who that is.
    events = ctx.store.chain(action_number(action.id))
    by = [one.event.actor for one in events if "arguments" in (one.details or ())][-1]
    note = f"{by}'s edit ({action.summary}) was refused and undone: {cause}"
    reason = action.reason if by == action.decided_by else None
    cause = clean(ctx, action, cause)
    fields["refused_edit"] = RefusedEdit(by, cause, action.arguments, action.as_sent, reason)
    refused_edits.add(ctx, by, action.id)
    fields |= {"notes": (*action.notes, clean(ctx, action, note)), "proposed": None}
    fields |= _opinions(action, None)
    return verdict, fields | {"proposed_as_sent": None} | _bound_to(action, *_as_proposed(action))
