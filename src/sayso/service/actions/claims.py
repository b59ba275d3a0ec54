"""The claim is the last point at which anything can say no."""

from sayso.core.action import Action, Basis, Kind
from sayso.core.risk import Tier
from sayso.core.status import Code
from sayso.core.tools import ToolSpec
from sayso.core.transitions import Move
from sayso.policy import verdict as conditions
from sayso.requests.calls import Findings
from sayso.service.actions import call_facts, call_order, edits, lifecycle, queues
from sayso.service.actions.call_facts import Verdict
from sayso.service.engine.context import CommandContext
from sayso.service.learning.risk_score import Weighing


def stopped(
    ctx: CommandContext, action: Action, spec: ToolSpec, findings: Findings, trouble: Action | None
) -> Action | None:
    """Judge the approved call again, by today's rules and by those that only its agent has."""
    rules = ctx.rules(action.agent)
    policy, by_person = rules.for_tool(spec), action.basis is Basis.PERSON
    if trouble and action.preview:
        return block(ctx, action, Code.EARLIER_CALL_FAILED, call_order.explain(trouble))
    if findings.refusal is Code.TARGET_CHANGED:
        return block(ctx, action, findings.refusal, findings.cause or "")
    if action.edited and (cause := findings.cause or findings.human_only):
        return edits.undo(ctx, action, spec, edits.clean(ctx, action, cause))
    if findings.refusal:
        code = Code.CHECK_FAILED if findings.refusal is Code.CHECK_FAILED else Code.TOOL_CHANGED
        return block(ctx, action, code, findings.cause or "")

    arguments = {**action.arguments, **ctx.secrets(action)}
    facts = conditions.variables(action.agent, action.run, action.tool, arguments, action.signals)
    if policy.tier is Tier.HUMAN_ONLY:
        return block(ctx, action, Code.POLICY_CHANGED, policy.reason)
    if line := findings.human_only or conditions.crossed_line(policy, facts):
        return block(ctx, action, Code.POLICY_CHANGED, line)
    queue = conditions.queue_for(policy, facts, [])
    if by_person and not (
        len(action.votes) >= queues.approvals(rules, queue)
        and (
            queue == action.queue or call_facts.enough(ctx, rules, action.votes, queue, action.run)
        )
    ):
        return block(ctx, action, Code.POLICY_CHANGED, f"The queue '{queue}' has to approve it.")

    shown = (action.rule, *action.notes)
    doubts = [d for doubt in findings.doubts if (d := edits.clean(ctx, action, doubt)) not in shown]
    if trouble:
        doubts.append(call_order.explain(trouble))
    if not by_person and policy.tier is Tier.APPROVE:
        run = ctx.run_state(action.run_key)
        low_risk = action.basis is Basis.LOW_RISK and policy.review_riskiest is not None
        verdict = Verdict(policy.tier, policy.reason, queue, Weighing(low_risk=low_risk), [])
        if action.basis is Basis.PLAN and not run.objected(action.tool, Kind.CALL):
            verdict.tier = Tier.AUTO
        elif action.tool not in run.objections:
            call_facts.relax(ctx, verdict, rules, policy, run, action.run, findings, facts)
        if verdict.tier is not Tier.AUTO:
            doubts.append(policy.reason)
    if doubts:
        notes = (*action.notes, *doubts[1:])
        return edits.refer(ctx, action, spec, queue=queue, rule=doubts[0], notes=notes)
    return None


def block(ctx: CommandContext, action: Action, code: Code, cause: str) -> Action:
    cause = edits.clean(ctx, action, cause)
    return lifecycle.move(ctx, action, Move.BLOCK, code, details={"cause": cause}, error=cause)
