"""The order of evaluation: the tier, then what may relax it, then what may tighten it."""

from msgspec import Struct

from sayso.core.action import Arguments, Basis, Kind, Reservation, RunInfo
from sayso.core.controls import Pause
from sayso.core.ids import run_key
from sayso.core.principal import Principal
from sayso.core.risk import Tier
from sayso.core.status import Code
from sayso.policy import verdict as conditions
from sayso.policy.rulebook import Rulebook, ToolPolicy
from sayso.policy.verdict import Variables
from sayso.requests.calls import Call, Findings
from sayso.service.accounts import permissions
from sayso.service.actions import queues
from sayso.service.controls import budgets
from sayso.service.engine.context import CommandContext
from sayso.service.engine.state import RunState
from sayso.service.learning.risk_score import Weighing, weigh
from sayso.service.plans import plan_steps


class Verdict(Struct):
    tier: Tier
    rule: str
    queue: str
    weighing: Weighing
    notes: list[str]
    basis: Basis | None = None
    """What lets the call run without a person, if anything does."""
    by: str | None = None
    reservations: tuple[Reservation, ...] = ()
    plan: str | None = None
    off_plan: bool = False
    after: str | None = None

    def relax(self, basis: Basis, rule: str, by: str | None = None) -> None:
        self.tier, self.basis, self.rule, self.by = Tier.AUTO, basis, rule, by

    def tighten(self, tier: Tier, rule: str) -> None:
        if self.tier is Tier.AUTO or (self.tier, tier) == (Tier.APPROVE, Tier.HUMAN_ONLY):
            self.tier, self.basis, self.rule, self.by = tier, None, rule, None
        else:
            self.notes.append(rule)


def pause_on(ctx: CommandContext, agent: str, tool: str) -> Pause | None:
    for pause in ctx.controls.pauses:
        if pause.covers(agent, tool):
            return pause
    return None


def refusal(
    ctx: CommandContext, call: Call, rules: Rulebook, run: RunState
) -> tuple[Code, str] | None:
    """Why the call ends here, without a person."""
    if run.rejections.get(call.tool.name, 0) >= rules.rejection_limit:
        count = run.rejections[call.tool.name]
        return Code.REJECTION_LIMIT, f"The tool was rejected {count} time(s) in this run."
    if call.findings.refusal:
        return call.findings.refusal, call.findings.cause or "It was refused."
    if pause := pause_on(ctx, ctx.caller.name, call.tool.name):
        reason = f": {pause.reason.rstrip('.')}" if pause.reason else ""
        return Code.PAUSED, f"It is paused by {pause.by}{reason}."
    return None


def judge(
    ctx: CommandContext,
    call: Call,
    shown: Arguments,
    rules: Rulebook,
    run: RunState,
    *,
    doubt: str | None = None,
    explain: bool = False,
) -> Verdict:
    """Also takes the call's share of its budgets, and its step of a plan."""
    agent, tool, findings = ctx.caller.name, call.tool.name, call.findings
    policy, notes = rules.for_tool(call.tool), list(findings.notes)
    if call.kind is Kind.QUESTION:
        return Verdict(
            Tier.HUMAN_ONLY, "The agent has a question.", policy.queue, Weighing(), notes
        )
    weighing = weigh(ctx, call, shown, policy, explain=explain)
    facts = conditions.variables(agent, call.run, tool, call.arguments, weighing.signals)
    queue = conditions.queue_for(policy, facts, notes)
    verdict = Verdict(policy.tier, policy.reason, queue, weighing, notes)
    if policy.tier is Tier.AUTO:
        verdict.basis = Basis.AUTO
        if run.objected(tool, Kind.PLAN) and not policy.read_only:
            verdict.tighten(Tier.APPROVE, "A reviewer objected to this tool's step in a plan.")
    elif policy.tier is Tier.APPROVE and tool not in run.objections:
        relax(ctx, verdict, rules, policy, run, call.run, findings, facts)
    if run.plan:
        _follow_plan(ctx, verdict, call, shown, rules, run)

    if line := findings.human_only or conditions.crossed_line(policy, facts):
        verdict.tighten(Tier.HUMAN_ONLY, line)
    if policy.budgets:
        key = run_key(agent, call.run.id)
        verdict.reservations, over = budgets.reserve(
            ctx, policy.budgets, agent, key, call.arguments
        )
        if over:
            verdict.tighten(*over)
    # A person who approved this very step has been asked already.
    signals = () if verdict.basis is Basis.PLAN else weighing.doubts
    for reason in filter(None, (doubt, *findings.doubts, *signals)):
        verdict.tighten(Tier.APPROVE, reason)
    return verdict


def relax(
    ctx: CommandContext,
    verdict: Verdict,
    rules: Rulebook,
    policy: ToolPolicy,
    run: RunState,
    info: RunInfo,
    findings: Findings,
    facts: Variables,
) -> None:
    if findings.auto and policy.code_may_relax:
        return verdict.relax(Basis.CONDITION, "The tool's `auto_if` holds.")
    if policy.auto_if and conditions.permits(policy.auto_if, facts, verdict.notes):
        return verdict.relax(Basis.CONDITION, f"It runs by itself when `{policy.auto_if}`.")
    for grant in (*run.grants, *ctx.controls.grants):
        if (
            (grant.agent, grant.tool, grant.origin)
            == (facts["agent"], facts["tool"], policy.origin)
            and grant.until > ctx.now
            and enough(ctx, rules, (grant.by,), verdict.queue, info)
            and (not grant.condition or conditions.permits(grant.condition, facts, verdict.notes))
        ):
            rule = f"{grant.by.name} allowed it in advance ({grant.id})."
            return verdict.relax(Basis.GRANT, rule, grant.by.name)
    if verdict.weighing.low_risk:
        share = f"{policy.review_riskiest:.0%}"
        verdict.relax(Basis.LOW_RISK, f"It is not among the riskiest {share} of this tool's calls.")
    return None


def enough(
    ctx: CommandContext, rules: Rulebook, people: tuple[Principal, ...], queue: str, run: RunInfo
) -> bool:
    """Whether these people could have approved the call in its own queue."""
    entitled = {
        person.name
        for person in people
        if permissions.reviews(ctx, rules, person, queue)
        and not permissions.is_own_request(ctx, rules, person, queue, run)
    }
    return len(entitled) >= queues.approvals(rules, queue)


def _follow_plan(
    ctx: CommandContext,
    verdict: Verdict,
    call: Call,
    shown: Arguments,
    rules: Rulebook,
    run: RunState,
) -> None:
    plan = plan_steps.current(ctx, run)
    if plan is None:
        return
    taken = plan_steps.take_step(ctx, plan, run, call.tool, shown)
    verdict.plan, verdict.off_plan = plan.id, taken is None
    if taken is None:
        return
    number, verdict.after = taken
    # Whoever was brought in to decide the plan stands for its queue, and for no other.
    decided_here = plan.queue == verdict.queue and len(plan.votes) >= queues.approvals(
        rules, plan.queue
    )
    if (
        verdict.tier is not Tier.HUMAN_ONLY
        and not run.objected(call.tool.name, Kind.CALL)
        and (decided_here or enough(ctx, rules, plan.votes, verdict.queue, call.run))
    ):
        rule = f"It is step {number} of a plan that {plan.decided_by} approved."
        verdict.relax(Basis.PLAN, rule, plan.decided_by)
