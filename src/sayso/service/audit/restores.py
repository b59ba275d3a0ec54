"""A backup does not know what ran after it, so whatever could have goes to a person."""

from collections.abc import Iterable
from typing import Any

from sayso.core.action import Action, Kind
from sayso.core.controls import Pause
from sayso.core.ids import action_number, run_key
from sayso.core.reasons import ReasonCode
from sayso.core.risk import Tier
from sayso.core.status import FINAL, UNDECIDED, Code, Status
from sayso.core.transitions import Move
from sayso.service.actions import checkpoints, lifecycle, queues
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.service.engine.state import RESTORED
from sayso.store import lists

_WEEK = 7 * 86400
_BATCH = 200


def hold(engine: Engine, taken_at: float) -> int:
    """Returns how many actions a person now has to look at."""
    engine.commit(_pause, taken_at)
    after = held = 0
    while batch := lists.oldest(engine.store, after, _BATCH):
        after = action_number(batch[-1].id)
        live = [
            action.id
            for action in batch
            if action.status not in FINAL
            or action.retryable
            or (action.finished_at or action.created_at) > taken_at - _WEEK
        ]
        held += engine.commit(_hold_all, live)
    for key, _ in checkpoints.every(engine.store):
        engine.commit(_doubt, [key])
    return held


def _pause(ctx: CommandContext, taken_at: float) -> None:
    by, reason = ctx.caller.name, "The store was restored from a backup."
    # Each person has one pause of everything.
    others = (
        p for p in ctx.controls.pauses if (p.by, p.tool, p.agent, p.tenant) != (by, *[None] * 3)
    )
    ctx.set_controls(pauses=(*others, Pause(by, ctx.now, reason=reason)))
    ctx.audit("restored", taken_at=taken_at)
    ctx.audit("paused", tool=None, agent=None, reason=reason)


def _hold_all(ctx: CommandContext, ids: list[str]) -> int:
    # No timer is fired, since an expiry would tell the model that the call did not run.
    actions = list(filter(None, map(ctx.action, ids)))
    _doubt(ctx, {run_key(a.agent, id, a.run.tenant) for a in actions for id in a.run.lineage})
    return sum(_hold(ctx, action) for action in actions)


def _doubt(ctx: CommandContext, run_keys: Iterable[str]) -> None:
    """A run may have gone on, and its later calls would look new if it were replayed."""
    for key in run_keys:
        ctx.set_run_state(key, restored_until=ctx.now + _WEEK)


def _hold(ctx: CommandContext, action: Action) -> bool:
    if action.status is Status.RUNNING:
        lifecycle.find(ctx, ctx.mark(action, deadline=ctx.now).id)
        return not action.staging
    if action.status is Status.APPROVED and action.kind is Kind.CALL:
        fields = _asking_again(ctx, action) | {"rule": RESTORED, "tier": Tier.APPROVE}
        fields |= dict.fromkeys(("basis", "decided_by", "decided_at", "reason", "opinion_due"))
        fields["rule_code"] = ReasonCode.REPEATED_CALL
        details = {"cause": RESTORED}
        lifecycle.move(ctx, action, Move.REFER, Code.APPROVAL_PENDING, details=details, **fields)
        return True
    if action.status in UNDECIDED:
        fields = _asking_again(ctx, action)
        fields["notes"] = tuple(dict.fromkeys((*action.notes, RESTORED)))
        details = {"cause": RESTORED, "until": fields["deadline"]}
        lifecycle.move(ctx, action, Move.EXTEND, details=details, **fields)
        return True
    lifecycle.end_retries(ctx, action)
    return action.status is Status.UNKNOWN


def _asking_again(ctx: CommandContext, action: Action) -> dict[str, Any]:
    rules, hand_off = ctx.rules_for(action), action.status is Status.HANDED_OFF
    timeout = rules.for_tool(ctx.spec(action.spec_key)).timeout
    fields = queues.asking(ctx, rules, action.queues, timeout, hand_off=hand_off)
    return fields | {"votes": (), "revision": action.revision + 1}
