"""From a link, a password or single sign-on to a session. Nobody is signed in yet to ask."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from sayso.accounts import credentials, passwords, people, throttle
from sayso.accounts.errors import Unauthenticated
from sayso.accounts.model import Account, Issued, Use
from sayso.core.principal import Role
from sayso.desk.cases.accounts import add
from sayso.desk.local import LocalDesk
from sayso.desk.work import Work
from sayso.policy.rulebook import DAY

if TYPE_CHECKING:
    from sayso.accounts.oidc import Vouched

SESSION_LASTS = 14 * DAY
_VOUCHED_SESSION_LASTS = DAY / 2
"""Short, so that whoever the provider stops vouching for is soon out."""
_PRINTED_LINK_LASTS = 3600
"""Short, since it stays behind in a terminal or a log."""
_WRONG = "That name and password do not match."


class Browser(Struct, frozen=True):
    address: str
    label: str


def link_for(desk: LocalDesk, name: str, role: Role) -> str:
    """The path of a one-time link, for whoever started this process. A new name gets an account."""

    def issue(work: Work) -> Issued:
        account = people.find(work.unit, name) or add(work, people.new(name, role, work.now))
        work.audit("link_created", name=account.name)
        return credentials.issue(
            work.unit, Use.LINK, account, work.now, by=work.caller.name, lasts=_PRINTED_LINK_LASTS
        )

    return desk.commit(issue, guess=False).path


def first_link(desk: LocalDesk) -> str | None:
    """A way in, until an admin has signed in once."""
    everyone = people.everyone(desk.store)
    admins = [account for account in everyone if account.role is Role.ADMIN]
    if any(account.signed_in_at for account in admins):
        return None
    taken = {account.name.casefold() for account in everyone if account not in admins}
    names = ("admin", *(f"admin-{number}" for number in range(2, len(taken) + 2)))
    return link_for(desk, next(name for name in names if name not in taken), Role.ADMIN)


def with_link(desk: LocalDesk, secret: str, password: str, browser: Browser) -> Issued:
    """Use the link up. A password, if one is given, replaces the old one."""

    def holder(work: Work) -> Account:
        account = credentials.identify(work.unit, Use.LINK, secret, work.now).account
        assert account
        return account

    name = holder(desk.scratch()).name
    hashed = passwords.hashed(password, name) if password else None

    def enter(work: Work) -> Issued:
        account = holder(work)
        credentials.revoke_links(work.unit, account, work.now)
        if hashed:
            account = _set_password(work, account, hashed)
        return _open_session(work, account, "link", browser)

    return desk.commit(enter, guess=False)


def with_password(desk: LocalDesk, name: str, password: str, browser: Browser) -> Issued:
    proven = _prove(desk, name, password, browser, _WRONG)
    return desk.commit(
        lambda work: _open_session(work, _still(work, proven), "password", browser), guess=False
    )


def change_password(
    desk: LocalDesk, account: Account, old: str, new: str, browser: Browser
) -> Issued:
    """Every session ends, and this browser gets a new one."""
    if account.has_password:
        _prove(desk, account.name, old, browser, "That is not your current password.")
    hashed = passwords.hashed(new, account.name)

    def change(work: Work) -> Issued:
        changed = _set_password(work, _still(work, account), hashed)
        return _open_session(work, changed, "password", browser)

    return desk.commit(change, guess=False)


def with_provider(desk: LocalDesk, vouched: "Vouched", browser: Browser) -> Issued:
    """A verified address finds the account once. After that only the provider's subject does."""
    found = [one for one in people.everyone(desk.store) if one.subject == vouched.subject]
    if not found:
        if not (vouched.email and vouched.verified):
            raise Unauthenticated("The provider did not give a verified e-mail address for you.")
        found = people.with_email(desk.store, vouched.email)
        if len(found) != 1:
            raise Unauthenticated(f"No account has the address {vouched.email}. Ask an admin.")
        if found[0].subject:
            raise Unauthenticated(
                f"{vouched.email} is tied to another identity at the provider. Ask an admin."
            )

    def enter(work: Work) -> Issued:
        account = _still(work, found[0])
        # A password would outlive the person's place at the provider.
        work.unit.delete(people.password_key(account))
        account = replace(account, subject=vouched.subject, has_password=False)
        return _open_session(work, account, "oidc", browser, _VOUCHED_SESSION_LASTS)

    return desk.commit(enter, guess=False)


def tidy(desk: LocalDesk) -> None:
    desk.commit(lambda work: credentials.forget_expired(work.unit, work.now), guess=False)
    desk.commit(lambda work: throttle.forget_old(work.unit, work.now), guess=False)


def _prove(desk: LocalDesk, name: str, password: str, browser: Browser, refusal: str) -> Account:
    def guess(work: Work) -> tuple[Account | None, str | None]:
        throttle.charge(work.unit, name, browser.address, work.now)
        account = people.find(work.unit, name)
        return account, work.unit.get(people.password_key(account), str) if account else None

    account, stored = desk.commit(guess, guess=False)
    if not passwords.matches(password, stored) or account is None:
        raise Unauthenticated(refusal)
    desk.commit(lambda work: throttle.refund(work.unit, name, browser.address), guess=False)
    return account


def _still(work: Work, earlier: Account) -> Account:
    """The account as it is now, unless it lost what had been proven about it meanwhile."""
    account = people.find(work.unit, earlier.name)
    proof = (earlier.id, earlier.generation, earlier.email)
    if account is None or (account.id, account.generation, account.email) != proof:
        raise Unauthenticated("This account has just been changed. Try again.")
    return account


def _set_password(work: Work, account: Account, hashed: str) -> Account:
    work.caller = people.principal(account)
    work.unit.put(people.password_key(account), hashed)
    work.audit("password_set", name=account.name)
    return replace(account, has_password=True, generation=account.generation + 1)


def _open_session(
    work: Work, account: Account, method: str, browser: Browser, lasts: float = SESSION_LASTS
) -> Issued:
    work.caller = people.principal(account)
    account = people.save(work.unit, replace(account, signed_in_at=work.now))
    issued = credentials.issue(
        work.unit, Use.SESSION, account, work.now, by=account.name, lasts=lasts, label=browser.label
    )
    work.audit("signed_in", method=method, session=issued.credential.id)
    return issued
