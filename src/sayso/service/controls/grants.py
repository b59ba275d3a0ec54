"""Grants: a person lets later calls of one tool run without asking."""

from collections.abc import Collection

from msgspec.structs import replace

from sayso.core.controls import REASON_LIMIT, Grant
from sayso.core.errors import Conflict, Forbidden, NotFound, UsageError
from sayso.core.ids import checked_name, key_of, run_key
from sayso.core.parts import ALLOWED_COMMAND
from sayso.core.principal import Role
from sayso.core.risk import Tier
from sayso.core.text import clip, one_line
from sayso.core.tools import ToolSpec
from sayso.policy import call_parts, condition_checks
from sayso.policy.conditions import check_relaxing
from sayso.policy.model import DEFAULT_QUEUE
from sayso.policy.rulebook import DAY
from sayso.requests.controls import Brakes, GiveGrant, ListBrakes, RevokeGrant
from sayso.service.accounts import known_names, people, permissions
from sayso.service.actions import lifecycle
from sayso.service.controls import pauses, scopes
from sayso.service.engine import records
from sayso.service.engine.commands import Handlers, command
from sayso.service.engine.context import CommandContext
from sayso.store import lists
from sayso.store.facets import Facet

_LONGEST_GRANT = 90 * DAY
_COMMAND_LIMIT = 200


def give_grant(ctx: CommandContext, request: GiveGrant) -> Grant:
    if earlier := ctx.get(records.GRANT.key(_id(request)), Grant):
        return replace(earlier, warning=_warning(ctx, known_names.calls(ctx), earlier))
    grant = checked(ctx, request)
    ctx.put(records.GRANT.key(grant.id), grant)
    _update_copy(ctx, grant, keep=True)
    ctx.audit("granted", grant=grant)
    return replace(grant, warning=_warning(ctx, known_names.calls(ctx), grant))


def _id(request: GiveGrant) -> str:
    tenant = () if request.tenant is None else (request.tenant,)
    return f"grant_{key_of(request.request_id, *tenant)[:12]}"


def checked(ctx: CommandContext, request: GiveGrant) -> Grant:
    """The grant that is asked for. What could never take effect is refused."""
    agent, tool = checked_name("agent name", request.agent), checked_name("tool name", request.tool)
    if request.run_id is None and request.seconds is None:
        raise UsageError("A grant is for one run or for a time. Name one of them.")
    if not 0 < (request.seconds or DAY) <= _LONGEST_GRANT:
        raise UsageError("A grant lasts 90 days at most. For longer, change the policy.")
    if request.condition is not None:
        check_relaxing(request.condition)
    for entry in request.commands:
        if len(entry) > _COMMAND_LIMIT or not ALLOWED_COMMAND.fullmatch(entry):
            raise UsageError(
                f"A grant cannot name '{one_line(entry, 60)}'. Give one command in plain words, "
                'with at most a last *, such as "npm test" or "pytest *".'
            )
    scopes.require_spelling(ctx, known_names.calls(ctx), agent, tool)
    reason = clip(request.reason, REASON_LIMIT) if request.reason else None
    until = ctx.now + (request.seconds or DAY)
    grant = Grant(
        _id(request),
        agent,
        tool,
        ctx.caller,
        ctx.now,
        until,
        request.run_id,
        request.condition,
        reason,
        _origin(ctx, request),
        request.commands,
        tenant=request.tenant,
    )
    _require_effect(ctx, grant)
    return grant


def _origin(ctx: CommandContext, request: GiveGrant) -> str | None:
    """A grant is for the server whose tool the reviewer has seen, and for no other."""
    if request.like:
        return ctx.spec(lifecycle.load(ctx, request.like).spec_key).origin
    run = None if request.run_id is None else run_key(request.agent, request.run_id, request.tenant)
    where = lists.Filter(agent=request.agent, tool=request.tool, run_key=run, tenant=request.tenant)
    keys = {action.spec_key for action in lists.page(ctx.store, where, 100).actions}
    origins = {ctx.spec(key).origin for key in keys} - {None}
    if len(origins) > 1:
        raise Conflict(
            f"Several MCP servers have a tool {request.tool}. Grant it from one of its calls in "
            "the inbox, or give the tools different names."
        )
    return next(iter(origins), None)


def _spec(ctx: CommandContext, grant: Grant) -> ToolSpec | None:
    """The tool as it was last called."""
    where = lists.Filter(agent=grant.agent, tool=grant.tool, tenant=grant.tenant)
    for most in (1, 100):
        for action in lists.every(ctx.store, where, most):
            if (spec := ctx.spec(action.spec_key)).origin == grant.origin:
                return spec
    return None


def _require_effect(ctx: CommandContext, grant: Grant) -> None:
    """Raise if the grant can let no call through. Each call is checked again when it comes."""
    tool, rules, spec = grant.tool, ctx.rules(grant.agent), _spec(ctx, grant)
    giver, policy = people.current(ctx, grant.by), rules.for_tool(spec or ToolSpec(name=tool))
    if giver is None:
        raise Forbidden(f"The account of {grant.by.name} was removed.")
    mine = [name for name in policy.queues if permissions.reviews(ctx, rules, giver, name)]
    # Until a tool is called, its own code may yet name another queue than the policy's default.
    if spec or policy.queue != DEFAULT_QUEUE:
        if not mine:
            raise Forbidden(f"{giver.name} is not a reviewer of the queue '{policy.queue}'.")
        if all(rules.approvals([name]) > 1 for name in mine):
            raise Conflict(f"{tool} needs several approvers, so one person cannot grant it.")
    if policy.tier is Tier.HUMAN_ONLY:
        raise Conflict(f"{tool} is for a person only, so no grant can cover it.")
    if policy.confirms:
        raise Conflict(f"{tool} is for the requester to confirm, so no grant can cover it.")
    if spec and grant.condition:
        for mistake in condition_checks.mistakes(grant.condition, spec):
            raise UsageError(mistake)
    if spec and grant.commands and not (policy.parses and call_parts.sources(policy.conditions)):
        raise Conflict(f"No rule of {tool} parses a command or SQL, so a grant cannot name any.")
    if grant.run_key is None:
        return
    state = ctx.run_state(grant.run_key)
    kinds = state.kind_objections.get(tool, {})
    if tool in state.objections or (kinds and not grant.commands):
        which = "only a grant that names commands" if tool not in state.objections else "no grant"
        raise Conflict(
            f"A person has rejected, edited or struck {tool} in that run, so {which} applies."
        )
    for entry in grant.commands:
        if any({*entry.split()} >= {*kind.split()} for kind in kinds):
            raise Conflict(f"A person has objected to `{entry}` in that run, so it will ask.")


def _warning(ctx: CommandContext, made: Collection[Facet], grant: Grant) -> str | None:
    try:
        _require_effect(ctx, grant)
    except (Conflict, Forbidden, UsageError) as error:
        return str(error)
    if unknown := scopes.unmatched(ctx, made, grant.agent, grant.tool):
        return unknown
    run = grant.run_key
    if run and not lists.every(ctx.store, lists.Filter(run_key=run), 1):
        return (
            f"{grant.agent} has made no call in a run '{one_line(grant.run_id or '', 60)}' so far."
        )
    return None


def _concerns_caller(ctx: CommandContext, grant: Grant) -> bool:
    caller, rules = ctx.caller, ctx.rules(grant.agent)
    if not caller.reaches(grant.tenant):
        return False
    if caller.role is not Role.REVIEWER or caller.direct or caller.name == grant.by.name:
        return True
    queues = rules.for_tool(_spec(ctx, grant) or ToolSpec(name=grant.tool)).queues
    # A route may send some of a tool's calls to a queue for which the giver cannot speak.
    givers = [name for name in queues if permissions.reviews(ctx, rules, grant.by, name)]
    return any(permissions.reviews(ctx, rules, caller, name) for name in givers or queues)


def _update_copy(ctx: CommandContext, grant: Grant, *, keep: bool) -> None:
    """Keep a copy in a record that every proposal reads anyway, so grants cost no extra read."""
    key = grant.run_key
    filed = ctx.run_state(key).grants if key else ctx.controls.grants
    grants = tuple(other for other in filed if other.id != grant.id and other.until > ctx.now)
    grants += (grant,) if keep else ()
    if key:
        ctx.set_run_state(key, grants=grants)
    else:
        ctx.set_controls(grants=grants)


def revoke_grant(ctx: CommandContext, request: RevokeGrant) -> None:
    grant = ctx.get(records.GRANT.key(request.id), Grant) if request.id.isprintable() else None
    if grant is None or not _concerns_caller(ctx, grant):
        raise NotFound(f"There is no grant '{one_line(request.id, 60)}'.")
    if grant.until <= ctx.now:
        return
    ctx.put(records.GRANT.key(grant.id), replace(grant, until=ctx.now))
    _update_copy(ctx, grant, keep=False)
    ctx.audit("grant_revoked", grant=grant.id)


def _live(ctx: CommandContext) -> list[Grant]:
    grants = ctx.store.get_all(records.GRANT.prefix(), Grant).values()
    return sorted((grant for grant in grants if grant.until > ctx.now), key=lambda grant: grant.at)


def list_brakes(ctx: CommandContext, request: ListBrakes) -> Brakes:
    shown = (
        [grant for grant in _live(ctx) if _concerns_caller(ctx, grant)] if request.grants else []
    )
    made = known_names.calls(ctx) if shown else []
    grants = [replace(grant, warning=_warning(ctx, made, grant)) for grant in shown]
    return Brakes(pauses.in_force(ctx), grants)


HANDLERS: Handlers = {
    GiveGrant: command(give_grant),
    RevokeGrant: command(revoke_grant),
    ListBrakes: command(list_brakes),
}
