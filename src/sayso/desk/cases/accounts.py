"""Add, change and remove people. Each change is in the audit log."""

import re
import shlex
from difflib import get_close_matches

from msgspec import UNSET
from msgspec.structs import replace

from sayso.accounts import credentials, people
from sayso.accounts.model import Account, Credential, Issued, Use
from sayso.core.errors import Conflict, Forbidden, NotFound, PolicyError, UsageError
from sayso.core.ids import checked_name, key_of
from sayso.core.principal import Principal, Role
from sayso.core.text import one_line
from sayso.desk.local import LocalDesk, answers, commits
from sayso.desk.requests.accounts import (
    AddAccount,
    ChangeAccount,
    CheckReviewers,
    CreateLink,
    EndSessions,
    ListAccounts,
    ListSessions,
    RemoveAccount,
)
from sayso.desk.requests.brakes import ListBrakes, RevokeGrant
from sayso.desk.work import Work
from sayso.policy.rulebook import DAY

_EMAIL = re.compile(r"[^@\s]+@[^@\s]+")
_INVITATION_LASTS = 7 * DAY
_QUEUE_LIMIT = 200


@answers(ListAccounts)
def list_accounts(desk: LocalDesk, request: ListAccounts) -> list[Account]:
    return people.everyone(desk.store)


@commits(AddAccount, guess=False)
def add_account(work: Work, request: AddAccount) -> Account:
    account = replace(
        people.new(request.name, request.role, work.now),
        request_id=key_of(request.request_id),
        queues=request.queues,
        email=request.email,
    )
    if earlier := people.find(work.unit, request.name):
        if earlier.request_id == account.request_id:
            return earlier
        raise Conflict(f"{earlier.name} has an account already.")
    return add(work, account)


def add(work: Work, account: Account) -> Account:
    return _save(work, account, "account_added")


def _save(work: Work, account: Account, event: str) -> Account:
    name, queues, email = account.name, account.queues, account.email
    if account.role is Role.AGENT:
        raise UsageError("An agent has a token and no account: `sayso token create --agent NAME`.")
    if queues is not None:
        if account.role is not Role.REVIEWER:
            raise UsageError(f"Only a reviewer is limited to queues, not an {account.role}.")
        if len(queues) > _QUEUE_LIMIT:
            raise UsageError(f"An account names at most {_QUEUE_LIMIT} queues.")
        for queue in queues:
            checked_name("queue name", queue)
    if email is not None:
        if not _EMAIL.fullmatch(checked_name("e-mail address", email)):
            raise UsageError(f"'{one_line(email, 80)}' is not an e-mail address.")
        for other in people.with_email(work.unit.store, email):
            if other.id != account.id:
                raise Conflict(f"{other.name} has the address {email} already.")
    work.audit(event, name=name, role=account.role, queues=queues, email=email)
    return people.save(work.unit, account)


@answers(ChangeAccount)
def change_account(desk: LocalDesk, request: ChangeAccount) -> Account:
    def change(work: Work) -> Account:
        before = account = people.load(work.unit, request.name)
        if request.role is not UNSET and request.role is not account.role:
            _require_someone_else(work, account, "change your own role")
            account = replace(account, role=request.role, queues=None)
        if request.queues is not UNSET:
            account = replace(account, queues=request.queues)
        if request.email is not UNSET and request.email != account.email:
            account = replace(account, email=request.email, subject=None)
        return before if account == before else _save(work, account, "account_changed")

    changed = desk.commit(change, guess=False)
    if changed.role is not Role.ADMIN:
        _end_grants(desk, changed.name, unless_by=people.principal(changed))
    return changed


@answers(RemoveAccount)
def remove_account(desk: LocalDesk, request: RemoveAccount) -> bool:
    def remove(work: Work) -> bool:
        account = people.find(work.unit, request.name)
        if account:
            _require_someone_else(work, account, "remove your own account")
            people.delete(work.unit, account)
            work.audit("account_removed", name=account.name)
        return account is not None

    removed = desk.commit(remove, guess=False)
    _end_grants(desk, request.name)
    return removed


def _end_grants(desk: LocalDesk, name: str, unless_by: Principal | None = None) -> None:
    """A grant carries the rights that its giver had then, so it must not outlast them."""
    for grant in desk.ask(ListBrakes()).grants:
        by = grant.by
        if by.name.casefold() == name.casefold() and not by.direct and by != unless_by:
            desk.ask(RevokeGrant(grant.id))


def _require_someone_else(work: Work, account: Account, change: str) -> None:
    """So an admin always remains. Reading the caller's account guards against a mutual removal."""
    if not work.caller.direct and people.find(work.unit, work.caller.name) == account:
        raise Conflict(f"You cannot {change}. Ask another admin.")


@commits(CreateLink, guess=False)
def create_link(work: Work, request: CreateLink) -> Issued:
    account = people.load(work.unit, request.name)
    credentials.revoke_links(work.unit, account, work.now)
    work.audit("link_created", name=account.name)
    by = work.caller.name
    return credentials.issue(work.unit, Use.LINK, account, work.now, by=by, lasts=_INVITATION_LASTS)


def _own_or_named(work: Work, name: str | None) -> Account:
    caller = work.caller
    if name not in (None, caller.name) and not (caller.role is Role.ADMIN or caller.direct):
        raise Forbidden("Only an admin may see or end another person's sessions.")
    return people.load(work.unit, caller.name if name is None else name)


@commits(ListSessions, guess=False)
def list_sessions(work: Work, request: ListSessions) -> list[Credential]:
    return credentials.valid(work.unit, Use.SESSION, work.now, _own_or_named(work, request.name))


@commits(EndSessions, guess=False)
def end_sessions(work: Work, request: EndSessions) -> None:
    account = _own_or_named(work, request.name)
    if request.id is None:
        people.save(work.unit, replace(account, generation=account.generation + 1))
    else:
        session = credentials.find(work.unit, Use.SESSION, request.id)
        if session is None or session.account != account.id:
            raise NotFound(f"{account.name} has no session '{one_line(request.id, 20)}'.")
        credentials.revoke(work.unit, session, work.now)
    work.audit("signed_out", name=account.name, session=request.id or "all")


@answers(CheckReviewers)
def check_reviewers(desk: LocalDesk, request: CheckReviewers) -> list[str]:
    from sayso.policy.loading import parse

    policy = parse(request.text.removeprefix("\ufeff"), request.source)
    accounts = {account.name for account in people.everyone(desk.store)}
    named = {
        name: title
        for title, queue in policy.queues.items()
        for name in (queue.owner, *queue.reviewers, *(to for e in queue.escalate for to in e.to))
    }
    unnamed = {name.casefold(): name for name in accounts - named.keys()}
    warnings = []
    for name, queue in named.items():
        if not accounts or name == "*" or name in accounts or name in policy.people:
            continue
        problem = f"{request.source}: the queue '{queue}' names '{name}', who has no account."
        command = f"`sayso user add {shlex.quote(name)}`"
        for close in get_close_matches(name.casefold(), unnamed, n=1, cutoff=0.85):
            raise PolicyError(f"{problem} Did you mean '{unnamed[close]}'? If not, run {command}.")
        warnings.append(f"{problem} {command} invites them.")
    return warnings
