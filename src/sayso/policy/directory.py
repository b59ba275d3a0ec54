"""One directory of people: those with an account, and those whom a policy names.

An account and a name in a policy are the same person if they differ by case at most.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

from sayso.core.accounts import Absence, Account
from sayso.core.principal import Role
from sayso.policy.model import EVERYONE, GROUP, Person
from sayso.policy.rulebook import Rulebook

_UNLISTED = Person()


def person_of(rules: Rulebook, name: str, account: Account | None) -> Person:
    """An entry in [people], with its gaps filled from the account."""
    listed = rules.listed.get(name.casefold(), _UNLISTED)
    own = Person(account.email, account.slack, groups=account.groups) if account else _UNLISTED
    return Person(
        # A name that is an address, as single sign-on gives, needs no other.
        listed.email or own.email or (name if "@" in name and not is_group(name) else None),
        listed.slack or own.slack,
        listed.pagerduty,
        tuple(dict.fromkeys((*listed.groups, *own.groups))),
    )


def is_group(name: str) -> bool:
    return name.casefold().startswith(GROUP)


class Directory:
    def __init__(
        self,
        rules: Rulebook,
        accounts: Iterable[Account] = (),
        absences: Mapping[str, Absence] = {},
        had_account: Callable[[str], bool] = lambda name: False,
    ) -> None:
        """`absences` are those in force, by each person's name in lower case."""
        self.rules = rules
        self._accounts = {account.name.casefold(): account for account in accounts}
        self._absences = absences
        self._had_account = had_account

    @cached_property
    def _spellings(self) -> dict[str, str]:
        named = [name for queue in self.rules.queues.values() for name in queue.named]
        names = [*named, *self.rules.people, *(one.name for one in self._accounts.values())]
        return {n.casefold(): n for n in names if n != EVERYONE and not is_group(n)}

    @cached_property
    def people(self) -> dict[str, Person]:
        """Everyone who has not been removed, by name."""
        names = (name for _, name in sorted(self._spellings.items()))
        return {name: self.person(name) for name in names if not self.is_removed(name)}

    @property
    def groups(self) -> list[str]:
        """Those that have a member, or that a queue names."""
        named = (name for queue in self.rules.queues.values() for name in queue.named)
        groups = [name[len(GROUP) :] for name in named if is_group(name)]
        return sorted({*groups, *(group for one in self.people.values() for group in one.groups)})

    def spelling(self, name: str) -> str:
        return self._spellings.get(name.casefold(), name)

    def account(self, name: str) -> Account | None:
        return self._accounts.get(name.casefold())

    def person(self, name: str) -> Person:
        return person_of(self.rules, name, self.account(name))

    def tenant(self, name: str) -> str | None:
        account = self.account(name)
        return account.tenant if account else None

    def absence(self, name: str) -> Absence | None:
        return self._absences.get(name.casefold())

    def is_removed(self, name: str) -> bool:
        return not self.account(name) and self._had_account(name)

    def decides(self, name: str) -> bool:
        """Whether their role lets them decide anything."""
        account = self.account(name)
        if account is None:
            return not self._had_account(name)
        return account.role is not Role.AUDITOR and not account.suspended

    def members(self, names: Iterable[str]) -> Iterator[str]:
        """The names, with each group's members in its place."""
        for name in names:
            if is_group(name):
                group = name[len(GROUP) :].casefold()
                yield from (
                    member
                    for member, person in self.people.items()
                    if group in map(str.casefold, person.groups)
                )
            elif name != EVERYONE:
                yield self.spelling(name)

    def reviewers(self, name: str, tenant: str | None = None) -> list[str]:
        """Who is asked when a tenant's call arrives in a queue. An admin is asked only if named."""
        queue = self.rules.queues.get(name)
        if queue is None:
            return []
        is_open, asked = EVERYONE in queue.reviewers, [self.spelling(queue.owner)]
        for member in self.members(queue.reviewers):
            account = self.account(member)
            if account is None or account.queues is None or name in account.queues:
                asked.append(member)
        asked += [
            one.name
            for one in self._accounts.values()
            if one.role is Role.REVIEWER
            and ((is_open or one.tenant) if one.queues is None else name in one.queues)
        ]
        within = (one for one in dict.fromkeys(asked) if self.tenant(one) in (None, tenant))
        return [*filter(self.decides, within)]

    def addressees(self, names: Iterable[str]) -> dict[str, Person]:
        """Who gets a message for these people and groups. A stand-in gets it too."""
        found: dict[str, Person] = {}
        for member in self.members(names):
            name: str | None = member
            while name and name not in found and self.decides(name):
                found[name] = self.person(name)
                name = absence.stand_in if (absence := self.absence(name)) else None
        return found
