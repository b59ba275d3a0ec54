"""List everyone with what they review and what is amiss, and record who is away."""

from collections.abc import Iterator

from sayso.core.accounts import Absence
from sayso.core.errors import Forbidden, UsageError
from sayso.core.ids import checked_name
from sayso.core.principal import Role
from sayso.core.text import did_you_mean, misspelt
from sayso.policy.rulebook import DAY
from sayso.requests.accounts import GetAbsences, ListPeople, Member, SetAway
from sayso.service.accounts import directories, known_names, people
from sayso.service.engine.context import CommandContext

_LONGEST_ABSENCE = 366 * DAY


def list_people(ctx: CommandContext, request: ListPeople) -> list[Member]:
    directory, queues = directories.whole(ctx), known_names.queues(ctx)
    defined = directory.rules.queues
    asked = {queue: set(directory.reviewers(queue)) for queue in defined}
    named = {one for queue in defined.values() for one in directory.members(queue.named)}
    owners = {title: directory.spelling(queue.owner) for title, queue in defined.items()}
    uninvited = [name for name in directory.people if not directory.account(name)]

    def warnings(name: str, reviewed: list[str]) -> Iterator[str]:
        account = directory.account(name)
        owned = [title for title, owner in owners.items() if owner == name]
        if account and account.suspended:
            yield people.suspension(account)
        elif owned and not directory.decides(name):
            state = "is an auditor" if account else "was removed"
            yield f"{name} {state}, but the policy still has them own {', '.join(owned)}."
        elif account and account.queues:
            for queue in (queue for queue in account.queues if queue not in queues):
                yield f"No policy defines the queue '{queue}', and no call has come to it."
        elif (
            account
            and (account.role, account.tenant) == (Role.REVIEWER, None)
            and named
            and not (reviewed or name in named)
        ):
            hint = did_you_mean(misspelt(name, uninvited))
            yield f"No queue of the policy has {name} as a reviewer.{hint}"

    def member(name: str) -> Member:
        person, reviewed = directory.person(name), [q for q in asked if name in asked[q]]
        return Member(
            name=name,
            account=directory.account(name),
            email=person.email,
            slack=person.slack,
            groups=person.groups,
            queues=reviewed,
            absence=directory.absence(name),
            warnings=list(warnings(name, reviewed)),
        )

    return [member(name) for name in dict.fromkeys((*directory.people, *owners.values()))]


def get_absences(ctx: CommandContext, request: GetAbsences) -> list[Absence]:
    away = sorted(people.absences(ctx).values(), key=lambda absence: absence.until)
    if ctx.caller.tenant is None:
        return away
    directory = directories.whole(ctx)
    return [one for one in away if directory.account(one.name) and directory.account(one.stand_in)]


def set_away(ctx: CommandContext, request: SetAway) -> Absence | None:
    caller, directory = ctx.caller, directories.whole(ctx)
    name = checked_name("person's name", caller.name if request.name is None else request.name)
    if name.casefold() != caller.name.casefold() and not caller.administers:
        raise Forbidden("Only an admin may name a stand-in for someone else.")
    name, absences = directories.decider(directory, name), people.absences(ctx)
    if request.stand_in is None:
        if absences.pop(name.casefold(), None):
            people.save_absences(ctx, absences)
            ctx.audit("absence_ended", name=name)
        return None
    stand_in = directories.decider(directory, checked_name("stand-in's name", request.stand_in))
    if directory.tenant(stand_in) != directory.tenant(name):
        raise UsageError(f"{name} and {stand_in} are not of the same tenant. Choose someone else.")
    if request.until is None or not ctx.now < request.until <= ctx.now + _LONGEST_ABSENCE:
        raise UsageError("Say when the absence ends: in the future, and within a year.")
    if name.casefold() in map(str.casefold, directory.addressees([stand_in])):
        why = "is the one who is away" if name == stand_in else f"is away, and relies on {name}"
        raise UsageError(f"{stand_in} {why}. Choose someone else.")
    absence = Absence(name, stand_in, request.until)
    if absences.get(name.casefold()) != absence:
        people.save_absences(ctx, absences | {name.casefold(): absence})
        ctx.audit("absence_set", name=name, stand_in=stand_in, until=absence.until)
    return absence
