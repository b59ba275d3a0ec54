"""Pauses. Each person's stands alone, so a tool stays stopped until all who paused it agree."""

from msgspec.structs import replace

from sayso.core.controls import REASON_LIMIT, Pause
from sayso.core.errors import Forbidden
from sayso.core.ids import checked_name
from sayso.core.text import clip
from sayso.requests.controls import SetPause, Unpause
from sayso.service.accounts import known_names, tenants
from sayso.service.controls import scopes
from sayso.service.engine.commands import Handlers, command
from sayso.service.engine.context import CommandContext


def set_pause(ctx: CommandContext, request: SetPause) -> Pause:
    tool, agent, tenant, by = request.tool, request.agent, request.tenant, ctx.caller.name
    for what, name in (("tool name", tool), ("agent name", agent)):
        if name is not None:
            checked_name(what, name)
    made = known_names.calls(ctx) if tool or agent else []
    scopes.require_spelling(ctx, made, agent, tool)
    warning = scopes.unmatched(ctx, made, agent, tool)
    reason = clip(request.reason, REASON_LIMIT) if request.reason else None
    own = _find(ctx, request, by)
    if own and reason in (None, own.reason):
        return replace(own, warning=warning)
    pause = Pause(by, ctx.now, tool, agent, reason, tenant=tenant)
    ctx.set_controls(pauses=(*(other for other in ctx.controls.pauses if other != own), pause))
    ctx.audit("paused", tool=tool, agent=agent, reason=reason, **tenants.named(tenant))
    return replace(pause, warning=warning)


def unpause(ctx: CommandContext, request: Unpause) -> list[Pause]:
    caller, by = ctx.caller, request.by or ctx.caller.name
    if by != caller.name and not caller.administers:
        raise Forbidden(f"Only {by} or an admin can end this pause.")
    if pause := _find(ctx, request, by):
        ctx.set_controls(pauses=tuple(other for other in ctx.controls.pauses if other != pause))
        ctx.audit(
            "unpaused", tool=pause.tool, agent=pause.agent, by=by, **tenants.named(pause.tenant)
        )
    return in_force(ctx)


def in_force(ctx: CommandContext) -> list[Pause]:
    """A tenant's reviewer gets that tenant's, and those of the operator that stop its calls."""
    caller = ctx.caller
    pauses = [p for p in ctx.controls.pauses if p.tenant is None or caller.reaches(p.tenant)]
    made = known_names.calls(ctx) if pauses else []
    told = (replace(p, warning=scopes.unmatched(ctx, made, p.agent, p.tool)) for p in pauses)
    return [pause for pause in told if caller.reaches(pause.tenant) or not pause.warning]


def _find(ctx: CommandContext, request: SetPause | Unpause, by: str) -> Pause | None:
    wanted = request.tool, request.agent, request.tenant, by
    return next(
        (p for p in ctx.controls.pauses if (p.tool, p.agent, p.tenant, p.by) == wanted), None
    )


HANDLERS: Handlers = {SetPause: command(set_pause), Unpause: command(unpause)}
