"""Pauses."""

from sayso.core.controls import Pause
from sayso.core.errors import Forbidden
from sayso.core.ids import checked_name
from sayso.core.principal import Role
from sayso.core.text import clip
from sayso.requests.controls import SetPause, Unpause
from sayso.service.engine.commands import Handlers, command
from sayso.service.engine.context import CommandContext

_REASON_LIMIT = 1000


def _is_admin(ctx: CommandContext) -> bool:
    return ctx.caller.direct or ctx.caller.role is Role.ADMIN


def set_pause(ctx: CommandContext, request: SetPause) -> Pause:
    tool, agent, pauses = request.tool, request.agent, ctx.controls.pauses
    for what, name in (("tool name", tool), ("agent name", agent)):
        if name is not None:
            checked_name(what, name)
    for pause in pauses:
        if (pause.tool, pause.agent) == (tool, agent):
            return pause
    reason = clip(request.reason, _REASON_LIMIT) if request.reason else None
    pause = Pause(ctx.caller.name, ctx.now, tool, agent, reason)
    ctx.set_controls(pauses=(*pauses, pause))
    ctx.audit("paused", tool=tool, agent=agent, reason=reason)
    return pause


def unpause(ctx: CommandContext, request: Unpause) -> list[Pause]:
    pauses = list(ctx.controls.pauses)
    for pause in pauses:
        if (pause.tool, pause.agent) == (request.tool, request.agent):
            if not _is_admin(ctx) and pause.by != ctx.caller.name:
                raise Forbidden(f"Only {pause.by} or an admin can end this pause.")
            pauses.remove(pause)
            ctx.set_controls(pauses=tuple(pauses))
            ctx.audit("unpaused", tool=pause.tool, agent=pause.agent)
            break
    return pauses


HANDLERS: Handlers = {
    SetPause: command(set_pause, guess=False),
    Unpause: command(unpause, guess=False),
}
