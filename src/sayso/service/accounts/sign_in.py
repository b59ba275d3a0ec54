"""From a link, a password or single sign-on to a session. No caller is known yet."""

from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from sayso.core.accounts import Account, Issued, Use
from sayso.core.errors import Unauthenticated, UsageError
from sayso.core.principal import Role
from sayso.core.text import one_line
from sayso.policy.rulebook import DAY
from sayso.requests.accounts import ChangeAccount
from sayso.service.accounts import credentials, passwords, people, throttle
from sayso.service.accounts.administration import change_account, find_or_add
from sayso.service.accounts.provider_claims import ProviderIdentity, Rights
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext

SESSION_LASTS = 14 * DAY
_PROVIDER_SESSION_LASTS = DAY / 2
"""It is short, so that someone whom the provider no longer knows is soon signed out."""
_PRINTED_LINK_LASTS = 3600
"""It is short, because the link stays behind in a terminal or a log."""
_WRONG = "That name and password do not match."


class Browser(Struct, frozen=True):
    address: str
    label: str


def link_for(engine: Engine, name: str, role: Role) -> str:
    """The path of a one-time link, for whoever started this process. A new name gets an account."""

    def issue(ctx: CommandContext) -> Issued:
        account = find_or_add(ctx, name, role)
        ctx.audit("link_created", name=account.name)
        return credentials.issue(ctx, Use.LINK, account, lasts=_PRINTED_LINK_LASTS)

    return engine.commit(issue).path


def first_link(engine: Engine) -> str | None:
    """A link with which the first admin signs in. There is none once an admin has another way."""
    everyone = people.everyone(engine.store)
    admins = [account for account in everyone if account.role is Role.ADMIN]
    if any((one.has_password or one.subject) and not one.suspended for one in admins):
        return None
    taken = {account.name.casefold() for account in everyone if account not in admins}
    names = ("admin", *(f"admin-{number}" for number in range(2, len(taken) + 2)))
    name = next(name for name in names if name not in taken)
    return link_for(engine, name, Role.ADMIN)


def with_link(engine: Engine, secret: str, password: str, browser: Browser) -> Issued:
    """Use the link up. A password, if one is given, replaces the old one."""

    def holder(ctx: CommandContext) -> Account:
        link = credentials.identify(ctx, Use.LINK, secret)
        assert link.account
        return link.account

    name = holder(engine.scratch()).name
    hashed = passwords.hashed(password, name) if password else None

    def enter(ctx: CommandContext) -> Issued:
        account = holder(ctx)
        credentials.revoke_links(ctx, account)
        if hashed:
            account = _set_password(ctx, account, hashed)
        return _open_session(ctx, account, "link", browser)

    return engine.commit(enter)


def with_password(engine: Engine, name: str, password: str, browser: Browser) -> Issued:
    proven = _prove(engine, name, password, browser, _WRONG)
    return engine.commit(
        lambda ctx: _open_session(ctx, _unchanged(ctx, proven), "password", browser)
    )


def change_password(
    engine: Engine, account: Account, old: str, new: str, browser: Browser
) -> Issued:
    """Every session ends, and this browser gets a new one."""
    if account.has_password:
        _prove(engine, account.name, old, browser, "That is not your current password.")
    hashed = passwords.hashed(new, account.name)

    def change(ctx: CommandContext) -> Issued:
        changed = _set_password(ctx, _unchanged(ctx, account), hashed)
        return _open_session(ctx, changed, "password", browser)

    return engine.commit(change)


def with_provider(engine: Engine, identity: ProviderIdentity, browser: Browser) -> Issued:
    found = _account_of(engine, identity)
    if (rights := identity.rights).barred:
        # Someone who has never come in this way has their rights from an admin, and keeps them.
        if found.subject:
            engine.commit(_suspend, found)
        raise Unauthenticated("None of your groups at the provider has a role. Ask an admin.")
    _give_rights(engine, found, rights)

    def enter(ctx: CommandContext) -> Issued:
        account = _unchanged(ctx, found)
        # A password would outlive the person's place at the provider.
        ctx.delete(people.password_key(account))
        account = replace(account, subject=identity.subject, has_password=False)
        account = replace(account, follows_groups=bool(rights.role or rights.groups))
        return _open_session(ctx, account, "oidc", browser, _PROVIDER_SESSION_LASTS)

    return engine.commit(enter)


def _account_of(engine: Engine, identity: ProviderIdentity) -> Account:
    """Its id or a proven address finds the account once. After that only the subject does."""
    everyone = people.everyone(engine.store)
    if tied := [one for one in everyone if one.subject == identity.subject]:
        return tied[0]
    found = [one for one in everyone if one.sso_id == identity.id]
    if not found:
        if not identity.email:
            raise Unauthenticated(
                "The provider did not give a verified e-mail address for you. Ask an admin to "
                f"give your account the sign-on id {one_line(identity.id, 255)}"
            )
        found = people.with_email(engine.store, identity.email)
        if len(found) != 1:
            raise Unauthenticated(f"No account has the address {identity.email}. Ask an admin.")
    if found[0].subject or found[0].sso_id not in (None, identity.id):
        raise Unauthenticated(
            "The account is tied to another identity at the provider. Ask an admin."
        )
    return found[0]


def _suspend(ctx: CommandContext, found: Account) -> None:
    account = _unchanged(ctx, found)
    if not account.suspended:
        # Any sign-in lifts a suspension, so no password may be left.
        ctx.delete(people.password_key(account))
        account = replace(account, has_password=False, generation=account.generation + 1)
        people.save(ctx, replace(account, suspended=True))
        people.note_new_rights(ctx, account)
        ctx.audit("account_suspended", name=account.name)


def _give_rights(engine: Engine, account: Account, rights: Rights) -> None:
    """As if an admin had made the change, so that it is logged and ends what it should."""
    governed = {group.casefold() for group in rights.groups}
    groups = [group for group in account.groups if group.casefold() not in governed]
    groups += [group for group, is_member in rights.groups.items() if is_member]
    role = account.role if account.tenant else rights.role or account.role
    if (role, set(groups)) != (account.role, set(account.groups)):
        try:
            change = ChangeAccount(account.name, role, groups=tuple(groups))
            change_account(engine, change, known=rights.groups)
        except UsageError as error:
            raise Unauthenticated(f"Your groups could not be applied. {error}") from None


def tidy(engine: Engine) -> None:
    engine.commit(credentials.forget_expired)
    engine.commit(throttle.forget_old)


def _prove(engine: Engine, name: str, password: str, browser: Browser, refusal: str) -> Account:
    def guess(ctx: CommandContext) -> tuple[Account | None, str | None]:
        account = people.find(ctx, name)
        throttle.charge(ctx, _target(name, account), browser.address)
        return account, ctx.get(people.password_key(account), str) if account else None

    account, stored = engine.commit(guess)
    if not passwords.matches(password, stored) or account is None:
        raise Unauthenticated(refusal)
    engine.commit(throttle.refund, _target(name, account), browser.address)
    return account


def _target(name: str, account: Account | None) -> str:
    """What a guess is counted against. A new password starts a generation, and so a new count."""
    return f"account {account.id} {account.generation}" if account else f"name {name}"


def _unchanged(ctx: CommandContext, earlier: Account) -> Account:
    """The account as it is now. Raises if it was replaced, signed out or given another address."""
    account = people.find(ctx, earlier.name)
    proof = attrgetter("id", "generation", "email", "sso_id")
    if account is None or proof(account) != proof(earlier):
        raise Unauthenticated("This account has just been changed. Try again.")
    return account


def _set_password(ctx: CommandContext, account: Account, hashed: str) -> Account:
    ctx.caller = people.principal(account)
    ctx.put(people.password_key(account), hashed)
    ctx.audit("password_set", name=account.name)
    return replace(account, has_password=True, generation=account.generation + 1)


def _open_session(
    ctx: CommandContext,
    account: Account,
    method: str,
    browser: Browser,
    lasts: float = SESSION_LASTS,
) -> Issued:
    ctx.caller = people.principal(account)
    account = people.save(ctx, replace(account, signed_in_at=ctx.now, suspended=False))
    issued = credentials.issue(ctx, Use.SESSION, account, lasts=lasts, label=browser.label)
    ctx.audit("signed_in", method=method, session=issued.credential.id)
    return issued
