"""Who may see and decide which actions."""

from collections.abc import Collection, Iterable
from typing import Any

from sayso.core.action import Action, RunInfo
from sayso.core.errors import Forbidden, UsageError
from sayso.core.principal import Principal, Role
from sayso.core.text import suggestion
from sayso.policy.evaluate import Approvers, entitled
from sayso.policy.rulebook import Rulebook
from sayso.service.accounts import people
from sayso.service.actions import queues
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext


def may_see(ctx: CommandContext, action: Action) -> bool:
    caller = ctx.caller
    if caller.role is Role.AGENT:
        return action.agent == caller.name
    return caller.role is not Role.REVIEWER or caller.direct or may_decide(ctx, caller, action)


def may_decide(ctx: CommandContext, person: Principal, action: Action) -> bool:
    rules = ctx.rules_for(action)
    return reviews(ctx, rules, person, action.queue) or _is_invited(rules, person, action)


def _is_invited(rules: Rulebook, person: Principal, action: Action) -> bool:
    """Whether a person was given this one action, by a rule that still names them."""
    if person.role is not Role.REVIEWER or person.name not in (action.owner, *action.invited):
        return False
    queue = rules.queues.get(action.queue)
    return (
        person.name in action.assignees
        or queue is None
        or person.name == action.owner == queue.owner
        # Whoever was on call keeps what they were paged for after their shift has ended.
        or (bool(queue.on_call) and person.name not in action.invited)
        or any(person.name in step.to for step in queue.escalate)
    )


def approvers(
    ctx: CommandContext,
    rules: Rulebook,
    voters: Iterable[Principal],
    names: Collection[str],
    run: RunInfo,
    decided: Action | None = None,
) -> Approvers:
    """In which of the named queues each person's yes still counts.

    `decided` is the action that they said yes to. Someone who was invited to that one action counts
    as a reviewer of its queue, and of no other. Whoever no longer counts there is left out.
    """
    found: Approvers = {}
    for voter in voters:
        person = people.current(ctx, voter)
        if person and (decided is None or _counts(ctx, rules, person, decided.queue, run, decided)):
            found[person.name] = {n for n in names if _counts(ctx, rules, person, n, run, decided)}
    return found


def _counts(
    ctx: CommandContext,
    rules: Rulebook,
    person: Principal,
    queue: str,
    run: RunInfo,
    decided: Action | None,
) -> bool:
    return not is_own_request(ctx, rules, person, queue, run) and (
        reviews(ctx, rules, person, queue)
        or bool(decided and queue == decided.queue and _is_invited(rules, person, decided))
    )


def valid_votes(ctx: CommandContext, action: Action) -> tuple[Principal, ...]:
    """The votes of those who could still give them."""
    found = approvers(ctx, ctx.rules_for(action), action.votes, action.queues, action.run, action)
    return tuple(vote for vote in action.votes if vote.name in entitled(found, action.queues))


def reviews(ctx: CommandContext, rules: Rulebook, person: Principal, name: str) -> bool:
    """Whether a person decides for a whole queue. One that no policy defines is open to all."""
    if person.role is not Role.REVIEWER:
        return person.role is Role.ADMIN
    if person.queues is not None:
        return name in person.queues
    queue = rules.queues.get(name)
    return (
        queue is None
        or "*" in queue.reviewers
        or person.name in (queue.owner, *queue.reviewers)
        or person.name == queues.owner(ctx, queue)
    )


def is_own_request(
    ctx: CommandContext, rules: Rulebook, person: Principal, name: str, run: RunInfo
) -> bool:
    """Whether a queue bars this person because the run acts on their behalf."""
    queue = rules.queues.get(name)
    if queue is None or queue.self_approval or run.on_behalf_of is None:
        return False
    listed, account = rules.people.get(person.name), people.find(ctx, person.name)
    names = [person.name, account.email if account else None]
    names += [listed.email, listed.slack] if listed else []
    return run.on_behalf_of.casefold() in (known.casefold() for known in names if known)


def require_decider(ctx: CommandContext, action: Action, *, approving: bool = False) -> None:
    """Set `approving` for a step that brings the call closer to running or picks its approver."""
    person = ctx.caller
    # Whoever has the database can give any name, but the claim goes by that name's account.
    now = people.current(ctx, person) if approving else person
    if now is None:
        raise Forbidden(f"The account of {person.name} was removed.")
    if not may_decide(ctx, person, action) or (now != person and not may_decide(ctx, now, action)):
        ask = f" Ask its owner, {action.owner}." if action.owner not in (None, person.name) else ""
        raise Forbidden(f"{person.name} is not a reviewer of the queue '{action.queue}'.{ask}")
    for name in action.queues if approving and action.run.on_behalf_of else ():
        if is_own_request(ctx, ctx.rules_for(action), person, name, action.run):
            raise Forbidden(
                f"This run acts on behalf of {person.name}, so the queue '{name}' needs "
                "someone else to approve or reassign it."
            )


def require_approver(ctx: CommandContext, action: Action) -> None:
    """Refuse a vote now if the claim would not count it later."""
    person = ctx.caller
    for name in action.other_queues:
        if not reviews(ctx, ctx.rules_for(action), person, name):
            raise Forbidden(
                f"A routing rule failed, so this call may belong to the queue '{name}', which "
                f"{person.name} does not review. Reject it, or ask an admin."
            )


def require_known(ctx: CommandContext, rules: Rulebook, name: str) -> None:
    """If the policy lists its people, any other name is a typing mistake that reaches nobody."""
    known = rules.people
    if known and name not in known and "@" not in name and not people.find(ctx, name):
        raise UsageError(
            f"Neither the policy nor an account has '{name}'.{suggestion(name, known)}"
        )


def invite(ctx: CommandContext, action: Action, names: tuple[str, ...]) -> tuple[str, ...]:
    """Add people to those invited to an action, and make their lists look into its queue."""
    for name in names:
        key = records.INVITED_QUEUES.named(name)
        known = ctx.get(key, list[str]) or []
        if action.queue not in known:
            ctx.put(key, [*known, action.queue])
    return tuple(dict.fromkeys((*action.invited, *names)))


def assign(ctx: CommandContext, action: Action, name: str) -> dict[str, Any]:
    """The fields of an action that is given to a new owner.

    Someone who may decide it anyway gains nothing, so their say ends when the policy drops them.
    """
    person = people.current(ctx, Principal(name, Role.REVIEWER))
    if person and may_decide(ctx, person, action):
        return (
            {} if name == action.owner else {"owner": name, "invited": invite(ctx, action, (name,))}
        )
    assignees = tuple(dict.fromkeys((*action.assignees, name)))
    return {"owner": name, "invited": invite(ctx, action, (name,)), "assignees": assignees}


def queue_bounds(ctx: CommandContext) -> tuple[set[str] | None, set[str]]:
    """Narrow the caller's list: the only queues to search (None for all), and those to skip."""
    caller = ctx.caller
    if caller.role is not Role.REVIEWER:
        return None, set()
    rulebooks = ctx.rulebooks().values()
    mine = set(ctx.get(records.INVITED_QUEUES.named(caller.name), list[str]) or ())
    if caller.queues is not None:
        for rules in rulebooks:
            mine |= {n for n, q in rules.queues.items() if caller.name == queues.owner(ctx, q)}
        return mine | set(caller.queues), set()
    return None, {
        name
        for name in ctx.rules(None).queues.keys() - mine
        if not any(reviews(ctx, rules, caller, name) for rules in rulebooks)
    }
