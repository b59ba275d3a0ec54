"""A reviewer's edit: checked at once, and undone if the agent's own rules refuse it later."""

from typing import Any

from sayso.core import arguments, secrets
from sayso.core.action import Action, Arguments, Kind, call_digest
from sayso.core.arguments import BadArguments, canonical
from sayso.core.errors import EditRefused
from sayso.core.risk import Tier
from sayso.core.secrets import MASK, NO_SECRETS, Scrubber
from sayso.core.sentence import sentence
from sayso.core.status import Code
from sayso.core.text import TEXT_LIMIT, clip, one_line, suggestion
from sayso.core.tools import ToolSpec
from sayso.core.transitions import Move
from sayso.core.wording import ended
from sayso.desk import budgets, permissions, planning, queues
from sayso.desk.attempts import Attempts
from sayso.desk.work import Work
from sayso.policy import verdict as conditions


def scrubber(work: Work, action: Action) -> Scrubber:
    if not action.secret_digest:
        return NO_SECRETS
    hidden = work.secrets(action)
    return Scrubber(value for name, value in hidden.items() if action.arguments[name] == MASK)


def clean(work: Work, action: Action, text: str) -> str:
    """Words about an action, fit to store."""
    return clip(scrubber(work, action).text(text), TEXT_LIMIT)


def edit(work: Work, action: Action, given: Arguments) -> dict[str, Any]:
    """The fields that the edit changes. Empty if it changes nothing."""
    try:
        given = arguments.parse(given)
        if action.kind is Kind.PLAN:
            shown = planning.revise(work, action, given.get("steps"))
            fields = {"summary": planning.summary(shown)}
        else:
            shown, fields = _edit_call(work, action, given)
    except BadArguments as error:
        cause = scrubber(work, action).text(str(error))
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


def _edit_call(work: Work, action: Action, given: Arguments) -> tuple[Arguments, dict[str, Any]]:
    from sayso.core.schemas import validated

    old = action.arguments
    given = {n: v for n, v in given.items() if n not in old or canonical(v) != canonical(old[n])}
    if not given:
        return old, {}
    spec, hidden = work.spec(action.spec_key), work.secrets(action)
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

    rules = work.rules(action.agent)
    policy = rules.for_tool(spec)
    facts = conditions.variables(action.agent, action.run, action.tool, full, action.signals)
    if line := conditions.crossed_line(policy, facts):
        raise BadArguments(line[0].lower() + line[1:])
    fields: dict[str, Any] = {"summary": sentence(action.tool, policy.summary, shown)}
    queue = conditions.queue_for(policy, facts, [])
    if queue != action.queue:
        if not permissions.reviews(work, rules, work.caller, queue) or permissions.is_own_request(
            work, rules, work.caller, queue, action.run
        ):
            raise BadArguments(f"with these arguments the call is for the queue '{queue}'")
        fields |= queues.asking(work, rules, queue, policy.timeout) | {"invited": ()}
    budgets.release(work, action.reservations)
    fields["reservations"], over = budgets.reserve(
        work, policy.budgets, action.agent, action.run_key, full
    )
    if over and over[0] is Tier.HUMAN_ONLY:
        raise BadArguments(over[1][0].lower() + over[1][1:])

    # A history that shows the edited arguments names the same action.
    earlier = Attempts(work, action.run_key, action.tool, before).all
    own = [attempt for attempt in earlier if attempt.action == action.id]
    Attempts(work, action.run_key, action.tool, full).add(*own)
    return shown, fields


def undo(work: Work, action: Action, spec: ToolSpec, cause: str) -> Action:
    """Put the agent's own arguments before a person again, with why the edit could not run."""
    assert action.proposed is not None
    policy = work.rules(action.agent).for_tool(spec)
    full = {**action.proposed, **work.secrets(action)}
    facts = conditions.variables(action.agent, action.run, action.tool, full, action.signals)
    budgets.release(work, action.reservations)
    reservations, _ = budgets.reserve(work, policy.budgets, action.agent, action.run_key, full)
    note = f"{action.decided_by}'s edit ({action.summary}) was refused and undone: {cause}"
    return refer(
        work,
        action,
        spec,
        queue=conditions.queue_for(policy, facts, []),
        notes=(*action.notes, note),
        summary=sentence(action.tool, policy.summary, action.proposed),
        reservations=reservations,
        proposed=None,
        **_holding(action, action.proposed),
    )


def refer(work: Work, action: Action, spec: ToolSpec, *, queue: str, **changes: Any) -> Action:
    """Send an approved call (back) to a person."""
    rules = work.rules(action.agent)
    undecided = dict.fromkeys(("basis", "decided_by", "decided_at", "reason", "after"))
    fields = queues.asking(work, rules, queue, rules.for_tool(spec).timeout) | undecided
    fields |= {"tier": Tier.APPROVE, "votes": (), "revision": action.revision + 1} | changes
    details = {"cause": changes.get("rule") or changes["notes"][-1]}
    return work.move(action, Move.REFER, Code.APPROVAL_PENDING, details=details, **fields)
