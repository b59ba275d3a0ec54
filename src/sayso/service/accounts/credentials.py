"""Tokens, sessions and one-time links. Each is `sayso_<id>_<160 random bits>`, stored hashed."""

import secrets
from hmac import compare_digest

from msgspec import Struct
from msgspec.structs import replace

from sayso.core.accounts import SECRET, Account, Credential, Issued, Use
from sayso.core.errors import Unauthenticated
from sayso.core.ids import digest
from sayso.core.principal import Principal, Role
from sayso.policy.rulebook import DAY
from sayso.service.accounts import people
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.store.base import Store

_REMOVED = "belongs to an account that was removed"
_UNSEEN_DAYS = 30
"""A change at the provider shows only at a sign-in, and someone who has left makes none."""
_REMEDIES = {
    Use.TOKEN: "An admin makes one with `sayso token create`.",
    Use.SESSION: "Sign in again.",
    Use.LINK: "Ask an admin for a new one.",
}


class AccountRemoved(Unauthenticated):
    """Signing in again will not help, so the sign-in page says so."""


class _Stored(Struct, frozen=True):
    credential: Credential
    hash: str


class Identity(Struct, frozen=True):
    principal: Principal
    credential: Credential
    account: Account | None


def issue(
    ctx: CommandContext,
    use: Use,
    holder: Account | Principal,
    *,
    role: Role | None = None,
    lasts: float | None = None,
    label: str | None = None,
    id: str | None = None,
) -> Issued:
    """`holder` is a person's account, or an agent."""
    account = holder if isinstance(holder, Account) else None
    credential = Credential(
        id=id or secrets.token_hex(8),
        use=use,
        name=holder.name,
        role=role or holder.role,
        created_at=ctx.now,
        created_by=ctx.caller.name,
        account=account.id if account else None,
        generation=account.generation if account else 0,
        expires_at=None if lasts is None else ctx.now + lasts,
        label=label,
        tenant=holder.tenant,
    )
    secret = f"sayso_{credential.id}_{secrets.token_hex(20)}"
    ctx.put(
        records.CREDENTIAL.key(use, credential.id), _Stored(credential, digest(secret.encode()))
    )
    return Issued(credential, secret)


def identify(ctx: CommandContext, use: Use, secret: str) -> Identity:
    shape = SECRET.fullmatch(secret)
    stored = ctx.get(records.CREDENTIAL.key(use, shape[1]), _Stored) if shape else None
    if stored is None or not compare_digest(stored.hash, digest(secret.encode())):
        raise Unauthenticated(f"This server does not know that {use}. {_REMEDIES[use]}")
    credential = stored.credential
    if fault := _fault(ctx, credential):
        if fault == _REMOVED and use is Use.SESSION and not people.find(ctx, credential.name):
            raise AccountRemoved(f"An admin has removed your account, {credential.name}.")
        raise Unauthenticated(f"That {use} {fault}. {_REMEDIES[use]}")
    if credential.account is None:
        token = credential.id if credential.role is Role.APP else None
        holder = Principal(credential.name, credential.role, tenant=credential.tenant, token=token)
        return Identity(holder, credential, None)
    account = people.load(ctx, credential.name)
    if use is Use.TOKEN:
        _require_present(ctx, account)
    role = credential.role if use is Use.TOKEN else account.role
    return Identity(people.principal(account, role), credential, account)


def _fault(ctx: CommandContext, credential: Credential) -> str | None:
    if credential.revoked_at is not None:
        return "has been used or replaced" if credential.use is Use.LINK else "was revoked"
    if credential.expires_at is not None and credential.expires_at <= ctx.now:
        return "has expired"
    if credential.account is None:
        return None
    account = people.find(ctx, credential.name)
    if account is None or account.id != credential.account:
        return _REMOVED
    if credential.use is not Use.TOKEN:
        return None if account.generation == credential.generation else "was revoked"
    return None if people.covers(account, credential.role) else "has a role that its holder lost"


def _require_present(ctx: CommandContext, account: Account) -> None:
    """Such a token is still listed and can be revoked, since a sign-in brings it back."""
    if account.suspended:
        raise Unauthenticated(people.suspension(account))
    if account.follows_groups and (account.signed_in_at or 0) + _UNSEEN_DAYS * DAY <= ctx.now:
        raise Unauthenticated(
            f"That token works again once {account.name} signs in to the inbox. The sign-on "
            f"provider has not confirmed their groups for {_UNSEEN_DAYS} days."
        )


def find(ctx: CommandContext, use: Use, id: str) -> Credential | None:
    is_id = id.isalnum() and len(id) == 16
    stored = ctx.get(records.CREDENTIAL.key(use, id), _Stored) if is_id else None
    return stored.credential if stored else None


def is_valid(ctx: CommandContext, use: Use, id: str) -> bool:
    credential = find(ctx, use, id)
    return credential is not None and not _fault(ctx, credential)


def revoke(ctx: CommandContext, credential: Credential) -> Credential:
    key = records.CREDENTIAL.key(credential.use, credential.id)
    revoked = replace(credential, revoked_at=ctx.now)
    if stored := ctx.get(key, _Stored):
        ctx.put(key, replace(stored, credential=revoked))
    return revoked


def revoke_links(ctx: CommandContext, account: Account) -> None:
    for link in valid(ctx, Use.LINK, account):
        revoke(ctx, link)


def _every(store: Store, use: Use) -> list[Credential]:
    found = store.get_all(records.CREDENTIAL.prefix(use), _Stored).values()
    return sorted((one.credential for one in found), key=lambda credential: credential.created_at)


def valid(ctx: CommandContext, use: Use, of: Account | None = None) -> list[Credential]:
    held = (one for one in _every(ctx.store, use) if of is None or one.account == of.id)
    return [credential for credential in held if not _fault(ctx, credential)]


def of_tenant(store: Store, tenant: str) -> list[Credential]:
    """Also those that are no longer valid."""
    return [one for use in Use for one in _every(store, use) if one.tenant == tenant]


def forget_expired(ctx: CommandContext) -> None:
    for use in (Use.SESSION, Use.LINK):
        for credential in _every(ctx.store, use):
            if (credential.expires_at or ctx.now) < ctx.now:
                ctx.delete(records.CREDENTIAL.key(use, credential.id))
