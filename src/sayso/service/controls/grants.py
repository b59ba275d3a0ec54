"""Grants: a person lets later calls of one tool run without asking."""

from msgspec.structs import replace

from sayso.core.controls import REASON_LIMIT, Grant
from sayso.core.errors import Conflict, Forbidden, NotFound, UsageError
from sayso.core.ids import checked_name, key_of, run_key
from sayso.core.risk import Tier
from sayso.core.text import clip, one_line
from sayso.policy.conditions import check_relaxing
from sayso.policy.rulebook import DAY
from sayso.requests.controls import Brakes, GiveGrant, ListBrakes, RevokeGrant
from sayso.service.accounts import permissions
from sayso.service.actions import lifecycle
from sayso.service.engine import records
from sayso.service.engine.commands import Handlers, command
from sayso.service.engine.context import CommandContext
from sayso.store import lists

_LONGEST_GRANT = 90 * DAY


def give_grant(ctx: CommandContext, request: GiveGrant) -> Grant:
    id = f"grant_{key_of(request.request_id)[:12]}"
    if earlier := ctx.get(records.GRANT.key(id), Grant):
        return earlier
    agent, tool = checked_name("agent name", request.agent), checked_name("tool name", request.tool)
    if request.run_id is None and request.seconds is None:
        raise UsageError("A grant is for one run or for a time. Name one of them.")
    if not 0 < (request.seconds or DAY) <= _LONGEST_GRANT:
        raise UsageError("A grant lasts 90 days at most. For longer, change the policy.")
    if request.condition is not None:
        check_relaxing(request.condition)
    _check_grantable(ctx, agent, tool)
    reason = clip(request.reason, REASON_LIMIT) if request.reason else None
    until = ctx.now + (request.seconds or DAY)
    grant = Grant(
        id,
        agent,
        tool,
        ctx.caller,
        ctx.now,
        until,
        request.run_id,
        request.condition,
        reason,
        _origin(ctx, request),
    )
    ctx.put(records.GRANT.key(id), grant)
    _update_copy(ctx, grant, keep=True)
    ctx.audit("granted", grant=grant)
    return grant


def _origin(ctx: CommandContext, request: GiveGrant) -> str | None:
    """A grant is for the server whose tool the reviewer has seen, and for no other."""
    if request.like:
        return ctx.spec(lifecycle.load(ctx, request.like).spec_key).origin
    run = None if request.run_id is None else run_key(request.agent, request.run_id)
    where = lists.Filter(agent=request.agent, tool=request.tool, run_key=run)
    keys = {action.spec_key for action in lists.page(ctx.store, where, 100).actions}
    origins = {ctx.spec(key).origin for key in keys} - {None}
    if len(origins) > 1:
        raise Conflict(
            f"Several MCP servers have a tool {request.tool}. Grant it from one of its calls in "
            "the inbox, or give the tools different names."
        )
    return next(iter(origins), None)


def _check_grantable(ctx: CommandContext, agent: str, tool: str) -> None:
    """Refuse now what could never take effect. Each call is checked again when it comes."""
    for action in lists.page(ctx.store, lists.Filter(agent=agent, tool=tool), 1).actions:
        rules = ctx.rules(agent)
        policy = rules.for_tool(ctx.spec(action.spec_key))
        if policy.tier is Tier.HUMAN_ONLY:
            raise Conflict(f"{tool} is for a person only, so no grant can cover it.")
        mine = [name for name in policy.queues if permissions.reviews(ctx, rules, ctx.caller, name)]
        if not mine:
            raise Forbidden(f"{ctx.caller.name} is not a reviewer of the queue '{policy.queue}'.")
        if all(rules.approvals([name]) > 1 for name in mine):
            raise Conflict(f"{tool} needs several approvers, so one person cannot grant it.")


def _update_copy(ctx: CommandContext, grant: Grant, *, keep: bool) -> None:
    """Keep a copy in a record that every proposal reads anyway, so grants cost no extra read."""
    key = None if grant.run_id is None else run_key(grant.agent, grant.run_id)
    filed = ctx.run_state(key).grants if key else ctx.controls.grants
    grants = tuple(other for other in filed if other.id != grant.id and other.until > ctx.now)
    grants += (grant,) if keep else ()
    if key:
        ctx.set_run_state(key, grants=grants)
    else:
        ctx.set_controls(grants=grants)


def revoke_grant(ctx: CommandContext, request: RevokeGrant) -> None:
    grant = ctx.get(records.GRANT.key(request.id), Grant) if request.id.isprintable() else None
    if grant is None:
        raise NotFound(f"There is no grant '{one_line(request.id, 60)}'.")
    if grant.until <= ctx.now:
        return
    ctx.put(records.GRANT.key(grant.id), replace(grant, until=ctx.now))
    _update_copy(ctx, grant, keep=False)
    ctx.audit("grant_revoked", grant=grant.id)


def list_brakes(ctx: CommandContext, request: ListBrakes) -> Brakes:
    grants = ctx.store.get_all(records.GRANT.prefix(), Grant).values()
    live = sorted((grant for grant in grants if grant.until > ctx.now), key=lambda grant: grant.at)
    return Brakes(list(ctx.controls.pauses), live)


HANDLERS: Handlers = {
    GiveGrant: command(give_grant),
    RevokeGrant: command(revoke_grant),
    ListBrakes: command(list_brakes),
}
