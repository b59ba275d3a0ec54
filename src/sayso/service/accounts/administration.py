"""Add, change and remove people. Each change is in the audit log."""

import re
import shlex
from collections.abc import Collection

from msgspec import UNSET
from msgspec.structs import replace

from sayso.core.accounts import Account, Credential, Issued, Use
from sayso.core.errors import Conflict, Forbidden, NotFound, PolicyError, UsageError
from sayso.core.ids import checked_name, checked_tenant, key_of
from sayso.core.principal import Principal, Role
from sayso.core.text import did_you_mean, misspelt, one_line
from sayso.policy.directory import Directory, is_group
from sayso.policy.model import EVERYONE, GROUP, MAIL_ADDRESS, SLACK_ID, PolicyVersion
from sayso.policy.rulebook import DAY, Rulebook
from sayso.requests.accounts import (
    AddAccount,
    ChangeAccount,
    CheckReviewers,
    CreateLink,
    EndSessions,
    GetAbsences,
    ListAccounts,
    ListNames,
    ListPeople,
    ListSessions,
    RemoveAccount,
    SetAway,
)
from sayso.requests.controls import ListBrakes, RevokeGrant
from sayso.service.accounts import credentials, directories, known_names, people, roster, tenants
from sayso.service.engine import records
from sayso.service.engine.commands import Engine, Handlers, command
from sayso.service.engine.context import CommandContext

_INVITATION_LASTS = 7 * DAY
_LIST_LIMIT = 200


def list_accounts(engine: Engine, request: ListAccounts) -> list[Account]:
    return people.everyone(engine.store)


def add_account(ctx: CommandContext, request: AddAccount) -> Account:
    account = replace(
        people.new(request.name, request.role, ctx.now),
        request_id=key_of(request.request_id),
        queues=request.queues,
        email=request.email,
        slack=request.slack,
        groups=request.groups,
        sso_id=request.sso_id,
        tenant=checked_tenant(request.tenant),
    )
    if earlier := people.find(ctx, request.name):
        if earlier.request_id == account.request_id:
            return earlier
        raise Conflict(f"{earlier.name} has an account already.")
    return _save(ctx, account, "account_added")


def find_or_add(ctx: CommandContext, name: str, role: Role, tenant: str | None = None) -> Account:
    return people.find(ctx, name) or _save(
        ctx, replace(people.new(name, role, ctx.now), tenant=tenant), "account_added"
    )


def _save(
    ctx: CommandContext, account: Account, event: str, known: Collection[str] = ()
) -> Account:
    if (role := account.role) in (Role.AGENT, Role.APP):
        raise UsageError(
            f"An {role} has a token and no account: `sayso token create --{role} NAME`."
        )
    if account.queues is not None and account.role is not Role.REVIEWER:
        raise UsageError(f"Only a reviewer is limited to queues, not an {account.role}.")
    if account.tenant is not None and account.role is not Role.REVIEWER:
        raise UsageError(f"Only a reviewer belongs to a tenant. An {account.role} sees them all.")
    # What the account has already is not checked again, so that it never blocks another change.
    before = people.find(ctx, account.name) or people.new(account.name, account.role, ctx.now)
    directory = directories.whole(ctx)
    if account.queues and account.queues != before.queues:
        _check_names("queue", account.queues, {*known_names.queues(ctx), *(before.queues or ())})
    _check_names("group", account.groups, {*directory.groups, *known})
    if account.email and account.email != before.email:
        _check_email(ctx, account, account.email)
    if account.slack and account.slack != before.slack:
        _check_slack(directory, account, account.slack)
    shown = ["name", "role", "queues", "email", "slack", "groups"]
    if account.sso_id != before.sso_id:
        _check_sso_id(ctx, account.sso_id)
        shown.append("sso_id")
    ctx.audit(
        event, **{key: getattr(account, key) for key in shown}, **tenants.named(account.tenant)
    )
    return people.save(ctx, account)


def _check_names(what: str, names: tuple[str, ...], known: Collection[str]) -> None:
    """A name may be given before a policy has it, unless it looks like a slip."""
    if len(names) > _LIST_LIMIT:
        raise UsageError(f"An account names at most {_LIST_LIMIT} {what}s.")
    for name in names:
        if checked_name(f"{what} name", name) not in known and (meant := misspelt(name, known)):
            raise UsageError(
                f"There is no {what} '{name}'.{did_you_mean(meant)} "
                "If it is new, name it in the policy first."
            )
        if is_group(name):
            raise UsageError(f"Leave '{GROUP}' out of '{name}'. Only a policy's queues use it.")


def _check_email(ctx: CommandContext, account: Account, email: str) -> None:
    if not re.fullmatch(MAIL_ADDRESS, checked_name("e-mail address", email)):
        raise UsageError(f"'{one_line(email, 80)}' is not an e-mail address.")
    for other in people.with_email(ctx.store, email):
        if other.id != account.id:
            raise Conflict(f"{other.name} has the address {email} already.")


def _check_sso_id(ctx: CommandContext, id: str | None) -> None:
    if id is not None:
        checked_name("sign-on id", id)
        for other in (one for one in people.everyone(ctx.store) if one.sso_id == id):
            raise Conflict(f"{other.name} has the sign-on id {id} already.")


def _check_slack(directory: Directory, account: Account, id: str) -> None:
    if not re.fullmatch(SLACK_ID, checked_name("Slack id", id)):
        raise UsageError(f"'{one_line(id, 80)}' is not a Slack member id, such as U0123ABCD.")
    for name, person in directory.people.items():
        if person.slack == id and name.casefold() != account.name.casefold():
            raise Conflict(f"{name} has the Slack id {id} already.")


def change_account(engine: Engine, request: ChangeAccount, known: Collection[str] = ()) -> Account:
    """`known` are groups that the operator has named elsewhere, so none of them is a slip."""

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
        if request.sso_id is not UNSET and request.sso_id != account.sso_id:
            account = replace(account, sso_id=request.sso_id, subject=None)
        if request.slack is not UNSET:
            account = replace(account, slack=request.slack)
        if request.groups is not UNSET:
            account = replace(account, groups=request.groups)
        return before if account == before else _save(ctx, account, "account_changed", known)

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
    issued = credentials.issue(ctx, Use.LINK, account, lasts=_INVITATION_LASTS)
    return replace(issued, server=ctx.inbox_url(ctx.rules(None)))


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
    ctx, accounts = engine.scratch(), people.everyone(engine.store)
    directory = directories.under(ctx, Rulebook(policy))
    named = {name: title for title, queue in policy.queues.items() for name in queue.named}
    unnamed = {one.name for one in accounts} - {*map(directory.spelling, named)}
    # No change to the accounts may keep a server from starting with a file that it has had before.
    versions = engine.store.get_all(records.POLICY.prefix(), PolicyVersion).values()
    earlier = {name for v in versions for queue in v.policy.queues.values() for name in queue.named}
    warnings = []
    for name, queue in named.items():
        problem = f"{request.source}: the queue '{queue}' names '{name}'"
        command = f"`sayso user add {shlex.quote(name)}`"
        if is_group(name):
            if not any(directory.members([name])):
                warnings.append(f"{problem}, which has no members.")
        elif directory.is_removed(name):
            warnings.append(f"{problem}, whose account was removed.")
        elif (account := directory.account(name)) and account.suspended:
            warnings.append(f"{problem}, who is suspended.")
        elif not directory.decides(name):
            warnings.append(f"{problem}, who is an auditor and cannot decide.")
        elif accounts and name != EVERYONE and not directory.account(name):
            if name.casefold() in directory.rules.listed:
                continue
            meant = misspelt(name, unnamed)
            problem += f", who has no account.{did_you_mean(meant)}"
            if meant and name not in earlier:
                raise PolicyError(f"{problem} If not, run {command}.")
            warnings.append(f"{problem} {command} invites them.")
    return warnings


HANDLERS: Handlers = {
    ListAccounts: list_accounts,
    ListPeople: command(roster.list_people),
    ListNames: command(known_names.list_names),
    GetAbsences: command(roster.get_absences),
    SetAway: command(roster.set_away),
    AddAccount: command(add_account),
    ChangeAccount: change_account,
    RemoveAccount: remove_account,
    CreateLink: command(create_link),
    ListSessions: command(list_sessions),
    EndSessions: command(end_sessions),
    CheckReviewers: check_reviewers,
}
