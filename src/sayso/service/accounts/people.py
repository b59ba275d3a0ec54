"""Accounts in the store. Case is ignored in names, so that one person cannot vote twice."""

from functools import lru_cache

from sayso.core.accounts import Absence, Account
from sayso.core.errors import NotFound, UsageError
from sayso.core.ids import checked_name, new_token
from sayso.core.principal import SYSTEM, Principal, Role
from sayso.core.text import one_line, suggestion
from sayso.policy.model import EVERYONE, GROUP
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.store.base import Store


def _key(name: str) -> str:
    return records.ACCOUNT.named(name.casefold())


@lru_cache(maxsize=1024)
def _change_key(name: str) -> str:
    return records.CHANGED_ACCOUNT.named(name.casefold())


def find(ctx: CommandContext, name: str) -> Account | None:
    return ctx.get(_key(name), Account)


def load(ctx: CommandContext, name: str) -> Account:
    account = find(ctx, name)
    if account is None:
        hint = suggestion(name, (one.name for one in everyone(ctx.store)))
        hint = hint or " `sayso user list` shows who is."
        raise NotFound(f"Nobody is called '{one_line(name, 60)}'.{hint}")
    return account


def everyone(store: Store) -> list[Account]:
    accounts = store.get_all(records.ACCOUNT.prefix(), Account).values()
    return sorted(accounts, key=lambda account: account.name.casefold())


def with_email(store: Store, email: str) -> list[Account]:
    # `lower` and `casefold` would take the Kelvin sign for a k, and so one mailbox for another.
    wanted = email.encode().lower()
    return [one for one in everyone(store) if one.email and one.email.encode().lower() == wanted]


def new(name: str, role: Role, now: float) -> Account:
    if checked_name("person's name", name) != name.strip():
        raise UsageError(f"A person's name cannot start or end with a space: {name!r:.60}.")
    if name.casefold() in (SYSTEM.name, EVERYONE) or name.casefold().startswith(GROUP):
        raise UsageError(f"The name '{name}' is reserved. Choose another.")
    return Account(id=new_token(), name=name, role=role, created_at=now)


def save(ctx: CommandContext, account: Account) -> Account:
    ctx.put(_key(account.name), account)
    return account


def delete(ctx: CommandContext, account: Account) -> None:
    ctx.delete(_key(account.name))
    ctx.delete(password_key(account))
    note_new_rights(ctx, account)
    gone, away = account.name.casefold(), absences(ctx)
    save_absences(ctx, {k: v for k, v in away.items() if gone not in (k, v.stand_in.casefold())})


def had_account(ctx: CommandContext, name: str) -> bool:
    """Whether they have one now, or had one that was removed."""
    return ctx.doc(_key(name)) is not None or ctx.doc(_change_key(name)) is not None


def absences(ctx: CommandContext) -> dict[str, Absence]:
    """Those in force, by each person's name in lower case."""
    stored = ctx.get(records.ABSENCES.key(), dict[str, Absence], rare=True) or {}
    return {name: absence for name, absence in stored.items() if absence.until > ctx.now}


def save_absences(ctx: CommandContext, away: dict[str, Absence]) -> None:
    ctx.put_or_delete(records.ABSENCES.key(), away)


def note_new_rights(ctx: CommandContext, account: Account) -> None:
    """Slack and the database let people decide without an account, so a change has to be kept."""
    ctx.put(_change_key(account.name), True)


def current(ctx: CommandContext, earlier: Principal) -> Principal | None:
    """Someone who said yes earlier, with the rights that they have now. None if they are gone."""
    changed = ctx.doc(_change_key(earlier.name), rare=True) is not None
    if (changed or not earlier.direct) and (account := find(ctx, earlier.name)):
        role = earlier.role if covers(account, earlier.role) else None
        return None if account.suspended else principal(account, role)
    return None if changed else earlier


def why_gone(ctx: CommandContext, name: str) -> str:
    """Why `current` gives None."""
    account = find(ctx, name)
    return suspension(account) if account else f"The account of {name} was removed."


def suspension(account: Account) -> str:
    return f"{account.name} is suspended: none of their groups at the sign-on provider has a role."


def password_key(account: Account) -> str:
    return records.PASSWORD.key(account.id)


def principal(account: Account, role: Role | None = None) -> Principal:
    role = role or account.role
    queues = account.queues if role is Role.REVIEWER else None
    return Principal(account.name, role, queues, tenant=account.tenant)


def covers(account: Account, role: Role) -> bool:
    """An admin may hold a token with fewer rights."""
    return account.role in (role, Role.ADMIN)
