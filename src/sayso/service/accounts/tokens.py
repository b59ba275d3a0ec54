"""Create, list and revoke tokens."""

import shlex

from msgspec.structs import replace

from sayso.core.accounts import Account, Credential, Issued, Use
from sayso.core.errors import Conflict, NotFound
from sayso.core.ids import checked_name, checked_tenant, key_of
from sayso.core.principal import Principal, Role
from sayso.core.text import did_you_mean, misspelt, one_line
from sayso.requests.tokens import CreateToken, ListTokens, RevokeToken
from sayso.service.accounts import credentials, directories, known_names, people, tenants
from sayso.service.accounts.administration import find_or_add
from sayso.service.engine.commands import Handlers, command
from sayso.service.engine.context import CommandContext


def create_token(ctx: CommandContext, request: CreateToken) -> Issued:
    name, role, tenant = request.name, request.role, checked_tenant(request.tenant)
    holder: Account | Principal
    if role in (Role.AGENT, Role.APP):
        holder = Principal(checked_name(f"{role} name", name), role, tenant=tenant)
        warning = _misspelt_agent(ctx, holder.name) if role is Role.AGENT else None
    else:
        warning = None if people.find(ctx, name) else _newcomer(ctx, name, role)
        holder = find_or_add(ctx, name, role, tenant)
        if tenant not in (None, holder.tenant):
            has = f"the tenant '{holder.tenant}'" if holder.tenant else "no tenant"
            raise Conflict(f"The account of {holder.name} has {has}, and so do its tokens.")
        if not people.covers(holder, role):
            raise Conflict(
                f"{holder.name} has the {holder.role} role, so cannot hold a token with the "
                f"{role} role. `sayso user change` changes a role."
            )
    label = checked_name("token's label", request.label) if request.label else None
    id = key_of(ctx.caller.name, request.request_id, name, role)[:16]
    issued = credentials.issue(
        ctx, Use.TOKEN, holder, role=role, lasts=request.seconds, label=label, id=id
    )
    ctx.audit(
        "token_created", token=id, name=holder.name, role=role, **tenants.named(holder.tenant)
    )
    return replace(issued, warning=warning)


def _misspelt_agent(ctx: CommandContext, name: str) -> str | None:
    """A token often comes before its agent's first call, so a new name is no mistake in itself."""
    agents = {facet.agent for facet in known_names.calls(ctx)}
    meant = None if name in agents else misspelt(name, agents)
    return meant and f"No agent called '{name}' has made a call so far.{did_you_mean(meant)}"


def _newcomer(ctx: CommandContext, name: str, role: Role) -> str:
    """What to say of a person whom a token gives an account. A slip must not make an admin."""
    directory, name = directories.whole(ctx), checked_name("person's name", name)
    meant = (
        None if directory.spelling(name) in directory.people else misspelt(name, directory.people)
    )
    if directory.is_removed(name) or (role is Role.ADMIN and (meant or not ctx.caller.direct)):
        raise NotFound(
            f"{name} has no account.{did_you_mean(meant)} "
            f"`sayso user add {shlex.quote(name)} --role {role}` adds one."
        )
    return f"{name} had no account, and now has one with the {role} role.{did_you_mean(meant)}"


def list_tokens(ctx: CommandContext, request: ListTokens) -> list[Credential]:
    return credentials.valid(ctx, Use.TOKEN)


def revoke_token(ctx: CommandContext, request: RevokeToken) -> Credential:
    token = credentials.find(ctx, Use.TOKEN, request.id)
    if token is None:
        raise NotFound(
            f"There is no token '{one_line(request.id, 20)}'. `sayso token list` shows the ids."
        )
    if token.revoked_at is None:
        token = credentials.revoke(ctx, token)
        ctx.audit("token_revoked", token=token.id, name=token.name, role=token.role)
    return token


HANDLERS: Handlers = {
    CreateToken: command(create_token),
    ListTokens: command(list_tokens),
    RevokeToken: command(revoke_token),
}
