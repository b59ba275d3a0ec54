"""Store an opinion, and decide the call that has waited for it."""

from typing import Any

from msgspec.structs import replace

from sayso.cards.opinion import of_opinion
from sayso.core.action import Action, Basis
from sayso.core.notices import NoticeType
from sayso.core.opinion import JUDGED, Opinion
from sayso.core.risk import Tier
from sayso.core.status import UNDECIDED, Code
from sayso.core.transitions import Move
from sayso.policy.evaluate import evaluate
from sayso.service.actions import call_facts, edits, lifecycle, queues
from sayso.service.delivery import announcements
from sayso.service.engine.context import CommandContext
from sayso.service.judge import jobs
from sayso.service.learning import risk_score


def is_wanted(action: Action) -> bool:
    """A call keeps its first real opinion. One that failed or was late may still be replaced."""
    return not action.purged and (action.opinion is None or action.opinion.wrong is None)


def record(ctx: CommandContext, asked: Action, opinion: Opinion) -> None:
    """`asked` is the action as the judge read it."""
    action = lifecycle.find(ctx, asked.id)
    if action is None or action.purged:
        return
    opinion = replace(opinion, why=edits.clean(ctx, action, opinion.why), at=ctx.now)
    details = {"opinion": opinion}
    if action.digest != asked.digest:
        if not asked.edited and action.proposed_opinion is None:
            ctx.note(replace(action, proposed_opinion=opinion), JUDGED, details | {"edited": True})
        return
    if not is_wanted(action) or (action.opinion and opinion.error):
        return
    risk = risk_score.with_opinion(ctx, action, opinion)
    judged = replace(
        action, opinion=opinion, opinion_due=None, score=risk.score, signals=risk.signals
    )
    action = ctx.note(judged, JUDGED, details)
    if action.awaits_opinion:
        _decide(ctx, action, risk)
    elif action.status in UNDECIDED and not action.approver and of_opinion(opinion).warns:
        announcements.notify(ctx, action, NoticeType.CHANGED)


def _decide(ctx: CommandContext, action: Action, risk: risk_score.Estimate) -> None:
    rules = ctx.rules_for(action)
    facts = call_facts.of_action(ctx, rules, action, ctx.spec(action.spec_key))
    call_facts.add_risk(facts, risk)
    # A pause holds the call at its claim, and does not end it.
    facts.findings, facts.pause = action.findings, None
    if action.basis is Basis.PLAN and (plan := lifecycle.find(ctx, action.plan or "")):
        call_facts.add_plan_step(ctx, facts, plan, action.rule)
    verdict = evaluate(facts)
    if verdict.parts:
        action = ctx.mark(action, parts=verdict.parts)
    rule = edits.clean(ctx, action, verdict.cause or verdict.reason.text)
    if verdict.refusal or verdict.tier is Tier.HUMAN_ONLY:
        code = verdict.refusal or Code.POLICY_CHANGED
        lifecycle.move(ctx, action, Move.BLOCK, code, details={"cause": rule}, error=rule)
        return
    changes: dict[str, Any]
    if action.basis is Basis.REQUESTER and (verdict.spares_staff or verdict.tier is Tier.AUTO):
        move, code, changes = Move.CLEAR, Code.APPROVED, {"deadline": ctx.now + rules.stale_after}
    elif verdict.tier is Tier.AUTO:
        move, code = Move.CLEAR, Code.APPROVED
        changes = {
            "basis": verdict.basis,
            "decided_by": verdict.by,
            "rule_code": verdict.reason.code,
            "deadline": ctx.now + rules.stale_after,
        }
    else:
        move, code = Move.REFER, Code.APPROVAL_PENDING
        changes = jobs.referral(ctx, action, verdict.reason, verdict.queues)
        if verdict.asks_requester:
            changes |= queues.asking_requester(ctx, rules, facts.policy.timeout)
    warnings = (edits.clean(ctx, action, warning.text) for warning in verdict.warnings)
    changes |= {"rule": rule, "notes": tuple(dict.fromkeys((*action.notes, *warnings)))}
    lifecycle.move(ctx, action, move, code, details={"cause": rule}, **changes)
