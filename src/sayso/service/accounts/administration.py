"""Add, change and remove people. Each change is in the audit log."""

import re
import shlex
from difflib import get_close_matches

from msgspec import UNSET
from msgspec.structs import replace

from sayso.core.accounts import Account, Credential, Issued, Use
from sayso.core.errors import Conflict, Forbidden, NotFound, PolicyError, UsageError
from sayso.core.ids import checked_name, key_of
from sayso.core.principal import Principal, Role
from sayso.core.text import one_line
from sayso.policy.rulebook import DAY
from sayso.requests.accounts import (
    AddAccount,
    ChangeAccount,
    CheckReviewers,
    CreateLink,
    EndSessions,
    ListAccounts,
    ListSessions,
    RemoveAccount,
)
from sayso.requests.controls import ListBrakes, RevokeGrant
from sayso.service.accounts import credentials, people
from sayso.service.engine.commands import Engine, Handlers, command
from sayso.service.engine.context import CommandContext

_EMAIL = re.compile(r"[^@\s]+@[^@\s]+")
_INVITATION_LASTS = 7 * DAY
_QUEUE_LIMIT = 200


def list_accounts(engine: Engine, request: ListAccounts) -> list[Account]:
    return people.everyone(engine.store)


def add_account(ctx: CommandContext, request: AddAccount) -> Account:
    account = replace(
        people.new(request.name, request.role, ctx.now),
        request_id=key_of(request.request_id),
        queues=request.queues,
        email=request.email,
    )
    if earlier := people.find(ctx, request.name):
        if earlier.request_id == account.request_id:
            return earlier
        raise Conflict(f"{earlier.name} has an account already.")
    return _save(ctx, account, "account_added")


def find_or_add(ctx: CommandContext, name: str, role: Role) -> Account:
    return people.find(ctx, name) or _save(ctx, people.new(name, role, ctx.now), "account_added")


def _save(ctx: CommandContext, account: Account, event: str) -> Account:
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
        for other in people.with_email(ctx.store, email):
            if other.id != account.id:
                raise Conflict(f"{other.name} has the address {email} already.")
    ctx.audit(event, name=name, role=account.role, queues=queues, email=email)
    return people.save(ctx, account)


def change_account(engine: Engine, request: ChangeAccount) -> Account:
    def change(ctx: CommandContext) -> Account:
        before = account = people.load(ctx, request.name)
        if request.role is not UNSET and request.role is not account.role:
            _require_someone_else(ctx, account, "change your own role")
            account = replace(account, role=request.role, queues=None)
        if request.queues is not UNSET:
            account = replace(account, queues=request.queues)
        if account != before:
            people.note_new_rights(ctx, account)
        if request.email is not UNSET and request.email != account.email:
            account = replace(account, email=request.email, subject=None)
        return before if account == before else _save(ctx, account, "account_changed")

    changed = engine.commit(change)
    if changed.role is not Role.ADMIN:
        _end_grants(engine, changed.name, unless_by=people.principal(changed))
    return changed


def remove_account(engine: Engine, request: RemoveAccount) -> bool:
    def remove(ctx: CommandContext) -> bool:
        account = people.find(ctx, request.name)
        if account:
            _require_someone_else(ctx, account, "remove your own account")
            people.delete(ctx, account)
            ctx.audit("account_removed", name=account.name)
        return account is not None

    removed = engine.commit(remove)
    _end_grants(engine, request.name)
    return removed


def _end_grants(engine: Engine, name: str, unless_by: Principal | None = None) -> None:
    """A grant carries the rights that its giver had then, so it must not outlast them."""
    for grant in engine.ask(ListBrakes()).grants:
        by = grant.by
        if by.name.casefold() == name.casefold() and not by.direct and by != unless_by:
            engine.ask(RevokeGrant(grant.id))


def _require_someone_else(ctx: CommandContext, account: Account, change: str) -> None:
    """An admin must remain. Reading the caller's account stops two from removing each other."""
    if not ctx.caller.direct and people.find(ctx, ctx.caller.name) == account:
        raise Conflict(f"You cannot {change}. Ask another admin.")


def create_link(ctx: CommandContext, request: CreateLink) -> Issued:
    account = people.load(ctx, request.name)
    credentials.revoke_links(ctx, account)
    ctx.audit("link_created", name=account.name)
    return credentials.issue(ctx, Use.LINK, account, lasts=_INVITATION_LASTS)


def _own_or_named(ctx: CommandContext, name: str | None) -> Account:
    caller = ctx.caller
    if name not in (None, caller.name) and not (caller.role is Role.ADMIN or caller.direct):
        raise Forbidden("Only an admin may see or end another person's sessions.")
    return people.load(ctx, caller.name if name is None else name)


def list_sessions(ctx: CommandContext, request: ListSessions) -> list[Credential]:
    return credentials.valid(ctx, Use.SESSION, _own_or_named(ctx, request.name))


def end_sessions(ctx: CommandContext, request: EndSessions) -> None:
    account = _own_or_named(ctx, request.name)
    if request.id is None:
        people.save(ctx, replace(account, generation=account.generation + 1))
    else:
        session = credentials.find(ctx, Use.SESSION, request.id)
        if session is None or session.account != account.id:
            raise NotFound(f"{account.name} has no session '{one_line(request.id, 20)}'.")
        credentials.revoke(ctx, session)
    ctx.audit("signed_out", name=account.name, session=request.id or "all")


def check_reviewers(engine: Engine, request: CheckReviewers) -> list[str]:
    from sayso.policy.loader import parse

    policy = parse(request.text.removeprefix("\ufeff"), request.source)
    accounts = {account.name for account in people.everyone(engine.store)}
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


HANDLERS: Handlers = {
    ListAccounts: list_accounts,
    AddAccount: command(add_account),
    ChangeAccount: change_account,
    RemoveAccount: remove_account,
    CreateLink: command(create_link),
    ListSessions: command(list_sessions),
    EndSessions: command(end_sessions),
    CheckReviewers: check_reviewers,
}
