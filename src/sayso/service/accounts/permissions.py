"""Who may see and decide which actions."""

from sayso.core.action import Action, RunInfo
from sayso.core.errors import Forbidden, UsageError
from sayso.core.ids import key_of
from sayso.core.principal import Principal, Role
from sayso.core.text import suggestion
from sayso.policy.rulebook import Rulebook
from sayso.service.actions import queues
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext


def may_see(ctx: CommandContext, action: Action) -> bool:
    caller = ctx.caller
    if caller.role is Role.AGENT:
        return action.agent == caller.name
    return caller.role is not Role.REVIEWER or caller.direct or may_decide(ctx, caller, action)


def may_decide(ctx: CommandContext, person: Principal, action: Action) -> bool:
    if person.role is Role.REVIEWER and person.name in (action.owner, *action.invited):
        return True
    return reviews(ctx, ctx.rules(action.agent), person, action.queue)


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
    from sayso.service.accounts import people

    listed, account = rules.people.get(person.name), people.find(ctx.transaction, person.name)
    names = [person.name, account.email if account else None]
    names += [listed.email, listed.slack] if listed else []
    return run.on_behalf_of.casefold() in (known.casefold() for known in names if known)


def require_decider(ctx: CommandContext, action: Action, *, approving: bool = False) -> None:
    person, rules = ctx.caller, ctx.rules(action.agent)
    if not may_decide(ctx, person, action):
        ask = f" Ask its owner, {action.owner}." if action.owner else ""
        raise Forbidden(f"{person.name} is not a reviewer of the queue '{action.queue}'.{ask}")
    if approving and is_own_request(ctx, rules, person, action.queue, action.run):
        raise Forbidden(
            f"This run acts on behalf of {person.name}, so the queue '{action.queue}' needs "
            "someone else to approve it."
        )


def require_known(ctx: CommandContext, rules: Rulebook, name: str) -> None:
    """Where the policy lists its people, a stranger is a typing mistake that nobody would hear."""
    from sayso.service.accounts import people

    known = rules.people
    if known and name not in known and "@" not in name and not people.find(ctx.transaction, name):
        raise UsageError(
            f"Neither the policy nor an account has '{name}'.{suggestion(name, known)}"
        )


def invite(ctx: CommandContext, action: Action, names: tuple[str, ...]) -> tuple[str, ...]:
    """The action's invited people with these added, whose lists now look into its queue."""
    for name in names:
        key = records.INVITED_QUEUES.key(key_of(name))
        known = ctx.transaction.get(key, list[str]) or []
        if action.queue not in known:
            ctx.transaction.put(key, [*known, action.queue])
    return tuple(dict.fromkeys((*action.invited, *names)))


def queue_bounds(ctx: CommandContext) -> tuple[set[str] | None, set[str]]:
    """The only queues, and the queues not, in which the caller can have anything to decide."""
    caller = ctx.caller
    if caller.role is not Role.REVIEWER:
        return None, set()
    books = [ctx.rules(agent) for agent in (None, *ctx.controls.agent_policies)]
    mine = set(
        ctx.transaction.get(records.INVITED_QUEUES.key(key_of(caller.name)), list[str]) or ()
    )
    if caller.queues is not None:
        for rules in books:
            mine |= {n for n, q in rules.queues.items() if caller.name == queues.owner(ctx, q)}
        return mine | set(caller.queues), set()
    return None, {
        name
        for name in books[0].queues.keys() - mine
        if not any(reviews(ctx, rules, caller, name) for rules in books)
    }
