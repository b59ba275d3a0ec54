"""Pauses and grants."""

from msgspec import json
from msgspec.structs import replace

from sayso.core.brakes import Grant, Pause
from sayso.core.errors import Conflict, Forbidden, NotFound, UsageError
from sayso.core.ids import checked_name, key_of, run_key
from sayso.core.principal import Role
from sayso.core.risk import Tier
from sayso.core.text import clip, one_line
from sayso.desk import permissions, queues
from sayso.desk.local import LocalDesk, answers, commits
from sayso.desk.requests.brakes import Brakes, GiveGrant, ListBrakes, RevokeGrant, SetPause, Unpause
from sayso.desk.work import Work
from sayso.policy.conditions import compiled
from sayso.policy.rulebook import DAY
from sayso.store import listing

_LONGEST_GRANT = 90 * DAY
_REASON_LIMIT = 1000


def _is_admin(work: Work) -> bool:
    return work.caller.direct or work.caller.role is Role.ADMIN


@commits(SetPause, guess=False)
def set_pause(work: Work, request: SetPause) -> Pause:
    tool, agent, pauses = request.tool, request.agent, work.controls.pauses
    for what, name in (("tool name", tool), ("agent name", agent)):
        if name is not None:
            checked_name(what, name)
    for pause in pauses:
        if (pause.tool, pause.agent) == (tool, agent):
            return pause
    reason = clip(request.reason, _REASON_LIMIT) if request.reason else None
    pause = Pause(work.caller.name, work.now, tool, agent, reason)
    work.set_controls(pauses=(*pauses, pause))
    work.audit("paused", tool=tool, agent=agent, reason=reason)
    return pause


@commits(Unpause, guess=False)
def unpause(work: Work, request: Unpause) -> list[Pause]:
    pauses = list(work.controls.pauses)
    for pause in pauses:
        if (pause.tool, pause.agent) == (request.tool, request.agent):
            if not _is_admin(work) and pause.by != work.caller.name:
                raise Forbidden(f"Only {pause.by} or an admin can end this pause.")
            pauses.remove(pause)
            work.set_controls(pauses=tuple(pauses))
            work.audit("unpaused", tool=pause.tool, agent=pause.agent)
            break
    return pauses


@commits(GiveGrant, guess=False)
def give_grant(work: Work, request: GiveGrant) -> Grant:
    id = f"grant_{key_of(request.request_id)[:12]}"
    if earlier := work.unit.get(f"grant/{id}", Grant):
        return earlier
    agent, tool = checked_name("agent name", request.agent), checked_name("tool name", request.tool)
    if request.run_id is None and request.seconds is None:
        raise UsageError("A grant is for one run or for a time. Name one of them.")
    if not 0 < (request.seconds or DAY) <= _LONGEST_GRANT:
        raise UsageError("A grant lasts 90 days at most. For longer, change the policy.")
    if request.condition is not None:
        compiled(request.condition)
    _check_grantable(work, agent, tool)
    reason = clip(request.reason, _REASON_LIMIT) if request.reason else None
    until = work.now + (request.seconds or DAY)
    grant = Grant(
        id,
        agent,
        tool,
        work.caller,
        work.now,
        until,
        request.run_id,
        request.condition,
        reason,
        _origin(work, request),
    )
    work.unit.put(f"grant/{id}", grant)
    _file(work, grant, keep=True)
    work.audit("granted", grant=grant)
    return grant


def _origin(work: Work, request: GiveGrant) -> str | None:
    """A grant is for the server whose tool the reviewer has seen, and for no other."""
    if request.like:
        return work.spec(work.load(request.like).spec_key).origin
    run = None if request.run_id is None else run_key(request.agent, request.run_id)
    where = listing.Filter(agent=request.agent, tool=request.tool, run_key=run)
    keys = {action.spec_key for action in listing.page(work.unit.store, where, 100).actions}
    origins = {work.spec(key).origin for key in keys} - {None}
    if len(origins) > 1:
        raise Conflict(
            f"Several MCP servers have a tool {request.tool}. Grant it from one of its calls in "
            "the inbox, or give the tools different names."
        )
    return next(iter(origins), None)


def _check_grantable(work: Work, agent: str, tool: str) -> None:
    """Refuse now what could never take effect. Each call is checked again when it comes."""
    for action in listing.page(work.unit.store, listing.Filter(agent=agent, tool=tool), 1).actions:
        rules = work.rules(agent)
        policy = rules.for_tool(work.spec(action.spec_key))
        if policy.tier is Tier.HUMAN_ONLY:
            raise Conflict(f"{tool} is for a person only, so no grant can cover it.")
        names = {policy.queue, *(route.queue for route in policy.route)}
        mine = [name for name in names if permissions.reviews(work, rules, work.caller, name)]
        if not mine:
            raise Forbidden(f"{work.caller.name} is not a reviewer of the queue '{policy.queue}'.")
        if all(queues.approvals(rules, name) > 1 for name in mine):
            raise Conflict(f"{tool} needs several approvers, so one person cannot grant it.")


def _file(work: Work, grant: Grant, *, keep: bool) -> None:
    """A copy goes where a proposal looks anyway, so that grants cost a call no extra read."""
    key = None if grant.run_id is None else run_key(grant.agent, grant.run_id)
    filed = work.run_state(key).grants if key else work.controls.grants
    grants = tuple(other for other in filed if other.id != grant.id and other.until > work.now)
    grants += (grant,) if keep else ()
    if key:
        work.set_run_state(key, grants=grants)
    else:
        work.set_controls(grants=grants)


@commits(RevokeGrant, guess=False)
def revoke_grant(work: Work, request: RevokeGrant) -> None:
    grant = work.unit.get(f"grant/{request.id}", Grant) if request.id.isprintable() else None
    if grant is None:
        raise NotFound(f"There is no grant '{one_line(request.id, 60)}'.")
    if grant.until <= work.now:
        return
    work.unit.put(f"grant/{grant.id}", replace(grant, until=work.now))
    _file(work, grant, keep=False)
    work.audit("grant_revoked", grant=grant.id)


@answers(ListBrakes)
def list_brakes(desk: LocalDesk, request: ListBrakes) -> Brakes:
    work = desk.scratch()
    grants = (json.decode(doc, type=Grant) for _, doc in desk.store.records("grant/"))
    live = sorted((grant for grant in grants if grant.until > work.now), key=lambda grant: grant.at)
    return Brakes(list(work.controls.pauses), live)
