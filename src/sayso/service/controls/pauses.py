"""Pauses. Each person's stands alone, so a tool stays stopped until all who paused it agree."""

from msgspec.structs import replace

from sayso.core.controls import REASON_LIMIT, Pause
from sayso.core.errors import Forbidden
from sayso.core.ids import checked_name
from sayso.core.text import clip
from sayso.requests.controls import SetPause, Unpause
from sayso.service.accounts import known_names
from sayso.service.controls import scopes
from sayso.service.engine.commands import Handlers, command
from sayso.service.engine.context import CommandContext


def set_pause(ctx: CommandContext, request: SetPause) -> Pause:
    tool, agent, by = request.tool, request.agent, ctx.caller.name
    for what, name in (("tool name", tool), ("agent name", agent)):
        if name is not None:
            checked_name(what, name)
    made = known_names.calls(ctx) if tool or agent else []
    scopes.require_spelling(ctx, made, agent, tool)
    warning = scopes.unmatched(ctx, made, agent, tool)
    reason = clip(request.reason, REASON_LIMIT) if request.reason else None
    own = _find(ctx, tool, agent, by)
    if own and reason in (None, own.reason):
        return replace(own, warning=warning)
    pause = Pause(by, ctx.now, tool, agent, reason)
    ctx.set_controls(pauses=(*(other for other in ctx.controls.pauses if other != own), pause))
    ctx.audit("paused", tool=tool, agent=agent, reason=reason)
    return replace(pause, warning=warning)


def unpause(ctx: CommandContext, request: Unpause) -> list[Pause]:
    caller, by = ctx.caller, request.by or ctx.caller.name
    if by != caller.name and not caller.administers:
        raise Forbidden(f"Only {by} or an admin can end this pause.")
    if pause := _find(ctx, request.tool, request.agent, by):
        ctx.set_controls(pauses=tuple(other for other in ctx.controls.pauses if other != pause))
        ctx.audit("unpaused", tool=pause.tool, agent=pause.agent, by=by)
    return in_force(ctx)


def in_force(ctx: CommandContext) -> list[Pause]:
    pauses = ctx.controls.pauses
    made = known_names.calls(ctx) if pauses else []
    return [replace(p, warning=scopes.unmatched(ctx, made, p.agent, p.tool)) for p in pauses]


def _find(ctx: CommandContext, tool: str | None, agent: str | None, by: str) -> Pause | None:
    return next(
        (p for p in ctx.controls.pauses if (p.tool, p.agent, p.by) == (tool, agent, by)), None
    )


HANDLERS: Handlers = {SetPause: command(set_pause), Unpause: command(unpause)}
