"""Order an opinion in the commit that needs one, and give up on one that is late."""

from typing import Any

from msgspec import Struct

from sayso.core.action import Action
from sayso.core.opinion import Opinion
from sayso.core.reasons import Reason
from sayso.core.risk import Tier
from sayso.policy.evaluate import against
from sayso.policy.model import Judge
from sayso.service.actions import queues
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext


class Job(Struct, frozen=True, omit_defaults=True):
    action: str
    digest: str
    """Stands for the arguments that it is about."""
    due: float
    key_env: str | None = None
    tries: int = 0
    held_until: float = 0
    """Until then, a process is asking."""


def order(ctx: CommandContext, action: Action, judge: Judge | None) -> dict[str, Any]:
    """Queue a job if the action's arguments lack an opinion. Returns the fields that say so."""
    if judge is None or action.opinion:
        return {"opinion_due": None}
    # Jobs are taken in the order of their keys, and calls that wait for the judge go first.
    key = records.JUDGE_JOB.key(int(not action.awaits_opinion), action.id, action.digest[:16])
    due = ctx.now + judge.seconds
    if ctx.doc(key, rare=True) is None:
        ctx.put(key, Job(action.id, action.digest, due, judge.key_env))
    ctx.to_judge += (action.id,)
    return {"opinion_due": due}


def late(judge: Judge) -> str:
    return f"It did not answer within {judge.seconds:g}s."


def lapsed(ctx: CommandContext, action: Action) -> dict[str, Any]:
    """The fields of a call that has waited too long. Its job stays, for the sake of the card."""
    judge = ctx.rules_for(action).judge or Judge("", "none")
    opinion = Opinion(model=judge.model, error=late(judge), at=ctx.now)
    reason = against(opinion)
    assert reason
    return referral(ctx, action, reason, action.queues) | {"opinion": opinion, "opinion_due": None}


def referral(
    ctx: CommandContext, action: Action, reason: Reason, names: tuple[str, ...]
) -> dict[str, Any]:
    """The fields that put a call before a person, once it has waited for the judge in vain."""
    rules, spec = ctx.rules_for(action), ctx.spec(action.spec_key)
    # A run that was suspended for the call goes on waiting for it.
    holds_turn = action.awaited or spec.risk is None or spec.risk.holds_turn
    return (
        queues.asking(ctx, rules, names, rules.for_tool(spec).timeout)
        | dict.fromkeys(("basis", "decided_by", "decided_at", "after"))
        | {"tier": Tier.APPROVE, "rule": reason.text, "rule_code": reason.code}
        | {"holds_turn": holds_turn, "attended": action.attended and holds_turn}
    )
