"""The directory of people as the store has it now."""

from functools import partial

from sayso.core.errors import UsageError
from sayso.core.text import misspelt, one_line, suggestion
from sayso.policy.directory import Directory
from sayso.policy.model import Policy
from sayso.policy.rulebook import Rulebook
from sayso.service.accounts import people
from sayso.service.engine.context import CommandContext


def under(ctx: CommandContext, rules: Rulebook) -> Directory:
    """A tenant's reviewer knows only of that tenant's accounts, and of nothing in a policy."""
    accounts, away = people.everyone(ctx.store), people.absences(ctx)
    if tenant := ctx.caller.tenant:
        return Directory(Rulebook(), [one for one in accounts if one.tenant == tenant], away)
    return Directory(rules, accounts, away, partial(people.had_account, ctx))


def whole(ctx: CommandContext) -> Directory:
    """With the people and queues of every policy in force."""
    books = reversed(ctx.rulebooks().values())
    staff = (Policy(queues=rules.queues, people=rules.people) for rules in books)
    return under(ctx, Rulebook(None, None, *staff))


def decider(directory: Directory, given: str) -> str:
    """The name of someone who can be given work, from a name or an address that was typed."""
    known, typed = directory.people, one_line(given, 60)
    name = directory.spelling(given)
    if name not in known:
        owners = [n for n, one in known.items() if (one.email or "").lower() == given.lower()]
        name = owners[0] if len(owners) == 1 else name
    if directory.is_removed(name):
        raise UsageError(f"The account of {typed} was removed. Choose someone else.")
    if (account := directory.account(name)) and account.suspended:
        raise UsageError(f"{people.suspension(account)} Choose someone else.")
    if not directory.decides(name):
        raise UsageError(f"{name} is an auditor, and cannot decide. Choose someone else.")
    # On a database people can decide under any name, until someone begins to list them.
    is_listed = directory.rules.people or any(map(directory.account, known))
    if name not in known and (is_listed or misspelt(name, known)):
        hint = suggestion(name.casefold(), filter(directory.decides, known))
        raise UsageError(f"Neither the policy nor an account has '{typed}'.{hint}")
    return name
