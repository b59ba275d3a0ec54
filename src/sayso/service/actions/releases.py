"""Which releases of a tool its agent's processes have, and whether one can run a stored call."""

from heapq import merge

from msgspec import Struct, json

from sayso.core.action import Action, Kind
from sayso.core.errors import MissingKey
from sayso.core.ids import key_of
from sayso.core.principal import Principal
from sayso.core.tools import Runner, ToolSpec
from sayso.requests.execution import OFFER_INTERVAL, OfferTools
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext

_SILENCE = 3 * OFFER_INTERVAL
_REMEMBERED = 8


class Release(Struct, frozen=True, array_like=True):
    spec_key: str | None
    """None stands for a worker that lacks the tool."""
    since: float
    heard_at: float


def trusted(caller: Principal, spec: ToolSpec) -> ToolSpec:
    return spec if caller.direct else spec.from_a_token()


def keep_spec(ctx: CommandContext, spec: ToolSpec) -> bool:
    """Store a tool's description for other processes. Returns whether it is new."""
    known = records.KNOWN_SPEC.key(spec.key)
    if is_new := ctx.doc(known) is None:
        ctx.put(known, True)
        ctx.changes.texts[records.TOOL_SPEC.key(spec.key)] = json.encode(spec).decode()
    return is_new


def hear(ctx: CommandContext, spec: ToolSpec) -> Release:
    """Note that the calling process has this release of the tool."""
    return _hear(ctx, _key(ctx.caller.name, ctx.caller.tenant, spec.name), spec.key)


def is_newer(ctx: CommandContext, spec: ToolSpec, action: Action) -> bool:
    """Whether the calling process's release of the tool has arrived since the call was proposed."""
    keep_spec(ctx, spec)
    return hear(ctx, spec).since >= action.created_at


def _hear(ctx: CommandContext, key: str, spec_key: str | None) -> Release:
    known = ctx.get(key, list[Release]) or []
    own = next((r for r in known if r.spec_key == spec_key), None)
    if own and own is known[-1] and ctx.now - own.heard_at < OFFER_INTERVAL / 2:
        return own
    # A release that comes back after a silence, as in a rollback, has arrived anew.
    since = own.since if own and ctx.now - own.heard_at < _SILENCE else ctx.now
    heard = Release(spec_key, since, ctx.now)
    ctx.put(key, [*(r for r in known if r is not own), heard][-_REMEMBERED:])
    return heard


def offer_tools(ctx: CommandContext, request: OfferTools) -> None:
    agent, tenant = ctx.caller.name, ctx.caller.tenant
    offered = {_key(agent, tenant, spec.name): trusted(ctx.caller, spec) for spec in request.tools}
    for key, spec in offered.items():
        keep_spec(ctx, spec)
        _hear(ctx, key, spec.key)
    for key, known in ctx.store.get_all(
        records.RELEASES.prefix(_processes(agent, tenant)), list[Release]
    ).items():
        if key not in offered and _is_for_workers(ctx, known):
            _hear(ctx, key, None)


def _is_for_workers(ctx: CommandContext, known: list[Release]) -> bool:
    return any(r.spec_key and ctx.spec(r.spec_key).runner is Runner.WORKER for r in known)


def change(ctx: CommandContext, action: Action, spec: ToolSpec) -> str | None:
    """Why this release of the tool cannot run the call, or None."""
    if (spec.name, spec.schema_key) == (action.tool, action.schema_key):
        return None
    from sayso.core import tool_changes

    shown = action.arguments | ctx.secrets(action)
    marks = None if action.as_sent is None else action.as_sent | ctx.secret_marks(action)
    cause = tool_changes.change(ctx.spec(action.spec_key), spec, shown, marks)
    # A validator's words may quote a value.
    return "it would read the arguments differently" if cause and action.secret_digest else cause


def stranded(ctx: CommandContext, action: Action) -> str | None:
    """Why the release heard from last cannot run the call, unless one that can is still up."""
    keys = {_key(action.agent, tenant, action.tool) for tenant in (None, action.run.tenant)}
    lists = filter(None, (ctx.get(key, list[Release]) for key in sorted(keys)))
    known = [*merge(*lists, key=lambda release: release.heard_at)]
    if not known or action.kind is not Kind.CALL or action.purged:
        return None

    def cause(release: Release) -> str | None:
        if release.spec_key is None:
            return "it has no such tool" if action.runner is Runner.WORKER else None
        try:
            return change(ctx, action, ctx.spec(release.spec_key))
        except MissingKey:
            return None  # The card can do without this warning, and the claim checks again.

    *others, last = known
    alive_after = max(last.since, last.heard_at - _SILENCE)
    if action.created_at > alive_after or not (found := cause(last)):
        return None
    return None if any(r.heard_at > alive_after and not cause(r) for r in others) else found


def _processes(agent: str, tenant: str | None) -> str:
    """A process with a tenant's token says nothing about what can run another's calls."""
    return key_of(agent) if tenant is None else key_of(agent, tenant)


def _key(agent: str, tenant: str | None, tool: str) -> str:
    return records.RELEASES.key(_processes(agent, tenant), key_of(tool))
