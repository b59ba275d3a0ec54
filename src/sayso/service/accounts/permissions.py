"""Who may see and decide which actions."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from sayso.core.action import Action, RunInfo
from sayso.core.errors import Forbidden
from sayso.core.principal import Principal, Role
from sayso.core.status import Status
from sayso.policy.directory import is_group, person_of
from sayso.policy.evaluate import Approvers, entitled
from sayso.policy.model import EVERYONE, GROUP
from sayso.policy.rulebook import Rulebook
from sayso.service.accounts import people
from sayso.service.actions import queues
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext


def may_see(ctx: CommandContext, action: Action) -> bool:
    caller = ctx.caller
    if not caller.reaches(action.run.tenant):
        return False
    if caller.role is Role.AGENT:
        return action.agent == caller.name
    return caller.role is not Role.REVIEWER or caller.direct or may_decide(ctx, caller, action)


def may_decide(ctx: CommandContext, person: Principal, action: Action) -> bool:
    if not person.reaches(action.run.tenant):
        return False
    rules = ctx.rules_for(action)
    return reviews(ctx, rules, person, action.queue) or _is_invited(ctx, rules, person, action)


def _seats(
    ctx: CommandContext, person: Principal, without: Collection[str] = ()
) -> Iterator[Principal]:
    """The person, and then each absent one whose place they take, also by way of another.

    Those in `without`, by their names in lower case, pass on neither their place nor one they hold.
    """
    yield person
    if person.role is not Role.REVIEWER:
        return
    away, present = people.absences(ctx), [person.name.casefold()]
    while present:
        stand_in = present.pop()
        for key in [key for key, one in away.items() if one.stand_in.casefold() == stand_in]:
            # Whoever stands in for an admin gets the queues that name that admin, and no more.
            seat = people.current(ctx, Principal(away.pop(key).name, Role.REVIEWER))
            is_colleague = seat and (seat.role, seat.tenant) == (Role.REVIEWER, person.tenant)
            if seat and is_colleague and key not in without:
                present.append(key)
                yield seat


def _groups(ctx: CommandContext, rules: Rulebook, person: Principal) -> list[str]:
    """The person's groups, as a queue would name them."""
    groups = person_of(rules, person.name, people.find(ctx, person.name)).groups
    return [GROUP + group.casefold() for group in groups]


def _among(ctx: CommandContext, rules: Rulebook, person: Principal, *names: str | None) -> bool:
    """Whether the names include the person, or a group of theirs."""
    given = {name.casefold() for name in names if name}
    return person.name.casefold() in given or (
        any(map(is_group, given)) and not given.isdisjoint(_groups(ctx, rules, person))
    )


def _is_invited(
    ctx: CommandContext,
    rules: Rulebook,
    person: Principal,
    action: Action,
    without: Collection[str] = (),
) -> bool:
    """Whether a person was given this one action, by a rule that still names them."""
    queue = rules.queues.get(action.queue)

    def holds(seat: Principal) -> bool:
        among = partial(_among, ctx, rules, seat)
        return among(action.owner, *action.invited) and (
            among(*action.assignees)
            or queue is None
            or (among(action.owner) and among(queue.owner))
            # Whoever was on call keeps what they were paged for after their shift has ended.
            or (bool(queue.on_call) and not among(*action.invited))
            or any(among(*step.to) for step in queue.escalate)
        )

    return person.role is Role.REVIEWER and any(map(holds, _seats(ctx, person, without)))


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
    A place gives one vote, so a stand-in gains nothing from someone who has voted too.
    """
    voted = {voter.name.casefold(): voter for voter in voters}

    def counts(person: Principal, queue: str) -> bool:
        if is_own_request(ctx, rules, person, queue, run, voted):
            return False
        if reviews(ctx, rules, person, queue, voted):
            return True
        if decided and queue == decided.queue:
            return _is_invited(ctx, rules, person, decided, voted)
        # They have been found to count in the queue to which it was moved.
        return bool(decided and _was_handed_on(rules, decided, queue))

    found: Approvers = {}
    asked = {*names, decided.queue} if decided else names
    for voter in voted.values():
        person = people.current(ctx, voter)
        if person is None or not person.reaches(run.tenant):
            continue
        queues_of_voter = {name for name in asked if counts(person, name)}
        if decided is None or decided.queue in queues_of_voter:
            found[voter.name] = queues_of_voter.intersection(names)
    return found


def _was_handed_on(rules: Rulebook, action: Action, name: str) -> bool:
    """A queue that the policy has dropped since is open to all, so it speaks for no other."""
    return name == action.moved_from != action.queue and action.queue in rules.queues


def valid_votes(ctx: CommandContext, action: Action) -> tuple[Principal, ...]:
    """The votes of those who could still give them."""
    found = approvers(ctx, ctx.rules_for(action), action.votes, action.queues, action.run, action)
    return tuple(vote for vote in action.votes if vote.name in entitled(found, action.queues))


def reviews(
    ctx: CommandContext,
    rules: Rulebook,
    person: Principal,
    name: str,
    without: Collection[str] = (),
) -> bool:
    """Whether a person decides for a whole queue. One that no policy defines is open to all.

    A tenant's reviewer does so only for that tenant's actions, which is for the caller to check.
    """
    if _reviews_in_person(ctx, rules, person, name):
        return True
    others = islice(_seats(ctx, person, without), 1, None)
    return any(_reviews_in_person(ctx, rules, seat, name) for seat in others)


def _reviews_in_person(ctx: CommandContext, rules: Rulebook, person: Principal, name: str) -> bool:
    if person.role is not Role.REVIEWER:
        return person.role is Role.ADMIN
    if person.queues is not None:
        return name in person.queues
    queue = rules.queues.get(name)
    return (
        queue is None
        or person.tenant is not None
        or EVERYONE in queue.reviewers
        or _among(ctx, rules, person, queue.owner, *queue.reviewers)
        or _among(ctx, rules, person, queues.owner(ctx, queue))
    )


def is_own_request(
    ctx: CommandContext,
    rules: Rulebook,
    person: Principal,
    name: str,
    run: RunInfo,
    without: Collection[str] = (),
) -> bool:
    """Whether a queue bars this person because the run acts on their behalf.

    It also bars someone who has a say only as the requester's stand-in, and so by their choice.
    """
    queue, requester = rules.queues.get(name), (run.on_behalf_of or "").casefold()
    if queue is None or queue.self_approval or not requester:
        return False

    def is_requester(seat: Principal) -> bool:
        account = people.find(ctx, seat.name)
        known = person_of(rules, seat.name, account)
        names = (seat.name, known.email, known.slack, account.email if account else None)
        return requester in (one.casefold() for one in names if one)

    barred = {seat.name.casefold() for seat in _seats(ctx, person, without) if is_requester(seat)}
    return person.name.casefold() in barred or bool(
        barred and not reviews(ctx, rules, person, name, {*barred, *without})
    )


def barring_queue(ctx: CommandContext, person: Principal, action: Action) -> str | None:
    """A queue of the action's that takes it for the person's own request."""
    for name in action.queues if action.run.on_behalf_of else ():
        if is_own_request(ctx, ctx.rules_for(action), person, name, action.run):
            return name
    return None


def require_decider(ctx: CommandContext, action: Action, *, approving: bool = False) -> None:
    """Set `approving` for a step that brings the call closer to running or picks its approver."""
    person = ctx.caller
    # Whoever has the database can give any name, but the claim goes by that name's account.
    now = people.current(ctx, person) if approving else person
    if now is None:
        raise Forbidden(people.why_gone(ctx, person.name))
    if not now.reaches(action.run.tenant):
        raise Forbidden(f"{person.name} decides only for the tenant '{now.tenant}'.")
    if not may_decide(ctx, person, action) or (now != person and not may_decide(ctx, now, action)):
        ask = f" Ask its owner, {action.owner}." if action.owner not in (None, person.name) else ""
        raise Forbidden(f"{person.name} is not a reviewer of the queue '{action.queue}'.{ask}")
    if approving and (name := barring_queue(ctx, person, action)):
        raise Forbidden(
            f"This run acts on behalf of {action.run.on_behalf_of}, so the queue '{name}' needs "
            "someone else to approve or reassign it."
        )


def require_approver(ctx: CommandContext, action: Action) -> None:
    """Refuse a vote now if the claim would not count it later."""
    person = ctx.caller
    for name in action.other_queues:
        rules = ctx.rules_for(action)
        if not (reviews(ctx, rules, person, name) or _was_handed_on(rules, action, name)):
            raise Forbidden(
                f"A routing rule failed, so this call may belong to the queue '{name}', which "
                f"{person.name} does not review. Reject it, or ask an admin."
            )


def invite(ctx: CommandContext, action: Action, names: tuple[str, ...]) -> tuple[str, ...]:
    """Add people to those invited to an action, and make their lists look into its queue."""
    for name in names:
        key = records.INVITED_QUEUES.named(name.casefold())
        known = ctx.get(key, list[str]) or []
        if action.queue not in known:
            ctx.put(key, [*known, action.queue])
    return tuple(dict.fromkeys((*action.invited, *names)))


def assign(ctx: CommandContext, action: Action, name: str) -> dict[str, Any]:
    """The fields of an action that is given to a new owner.

    Someone who may decide it anyway gains nothing, so their say ends when the policy drops them.
    Where several must approve, one reviewer must not choose the others, so only an admin brings
    in someone new.
    """
    person = people.current(ctx, Principal(name, Role.REVIEWER))
    if person and may_decide(ctx, person, action):
        return (
            {} if name == action.owner else {"owner": name, "invited": invite(ctx, action, (name,))}
        )
    needs_approval = action.status in (Status.PENDING, Status.STAGED)
    needed = ctx.rules_for(action).approvals(action.queues) if needs_approval else 1
    if needed > 1 and ctx.caller.role is not Role.ADMIN:
        raise Forbidden(
            f"This call needs {needed} approvals, so only an admin can give it to {name}, who does "
            f"not review the queue '{action.queue}'."
        )
    assignees = tuple(dict.fromkeys((*action.assignees, name)))
    return {"owner": name, "invited": invite(ctx, action, (name,)), "assignees": assignees}


def queue_bounds(ctx: CommandContext) -> tuple[set[str] | None, set[str]]:
    """Narrow the caller's list: the only queues to search (None for all), and those to skip."""
    caller = ctx.caller
    if caller.role is not Role.REVIEWER:
        return None, set()
    rulebooks = ctx.rulebooks().values()
    seats, mine = [*_seats(ctx, caller)], set[str]()
    for seat in seats:
        # Format 1 kept the case of a name.
        names = {seat.name, seat.name.casefold()}
        for name in names.union(*(_groups(ctx, rules, seat) for rules in rulebooks)):
            mine.update(ctx.get(records.INVITED_QUEUES.named(name), list[str]) or ())
        mine.update(seat.queues or ())
        for rules in rulebooks:
            owners = {name: queues.owner(ctx, queue) for name, queue in rules.queues.items()}
            mine.update(name for name in owners if _among(ctx, rules, seat, owners[name]))
    if all(seat.queues is not None for seat in seats):
        return mine, set()
    return None, {
        name
        for name in ctx.rules(None).queues.keys() - mine
        if not any(reviews(ctx, rules, caller, name) for rules in rulebooks)
    }
