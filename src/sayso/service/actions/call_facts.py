"""Gather what the evaluator needs to know about a call. Nothing here decides or writes."""

from collections.abc import Iterator

from sayso.core.action import Action, Arguments, Basis, Reservation, RunInfo
from sayso.core.reasons import Reason, ReasonCode
from sayso.core.tools import ToolSpec
from sayso.policy.evaluate import Allowance, Approvers, Facts
from sayso.policy.rulebook import Rulebook
from sayso.service.accounts import permissions
from sayso.service.controls import budgets
from sayso.service.engine.context import CommandContext
from sayso.service.engine.state import RunState
from sayso.service.learning import risk_score
from sayso.service.learning.risk_score import Estimate


def gather(
    ctx: CommandContext,
    rules: Rulebook,
    agent: str,
    run: RunInfo,
    spec: ToolSpec,
    shown: Arguments,
    secrets: Arguments,
    held: tuple[Reservation, ...] = (),
    approvers: Approvers | None = None,
) -> Facts:
    """The facts that every call has. `held` are the budget shares that it has taken already."""
    facts = Facts(
        rules=rules,
        policy=rules.for_tool(spec),
        agent=agent,
        run=run,
        tool=spec.name,
        arguments=spec.with_decimals({**shown, **secrets} if secrets else shown),
        now=ctx.now,
        hidden_in=spec.secret and [name for name in secrets if name not in spec.secret],
        masked=shown if secrets else None,
        approvers=approvers,
        pause=ctx.controls.pause_on(agent, spec.name, run.tenant),
    )
    if facts.policy.budgets:
        facts.shares = budgets.measure(ctx, facts, held)
    if approvers is None:
        # These say whether to ask people, so they do not bear on a call that people have approved.
        state = ctx.run_state(run.key(agent))
        facts.objections = state.objections.get(spec.name, ())
        facts.rejections = state.rejections.get(spec.name, 0)
        if state.kind_objections:
            facts.kind_objections = state.kind_objections.get(spec.name, {})
            facts.kind_rejections = state.kind_rejections.get(spec.name, {})
        if state.grants or ctx.controls.grants:
            facts.grants = tuple(_grants(ctx, facts, state))
    return facts


def of_action(
    ctx: CommandContext,
    rules: Rulebook,
    action: Action,
    spec: ToolSpec,
    edited: Arguments | None = None,
    approvers: Approvers | None = None,
) -> Facts:
    """The facts about a stored action, or about what it would be with `edited` as its arguments."""
    shown, held = (action.arguments, action.reservations) if edited is None else (edited, ())
    secrets = ctx.secrets(action)
    facts = gather(ctx, rules, action.agent, action.run, spec, shown, secrets, held, approvers)
    facts.moved_to = action.queue if action.moved_from else None
    facts.confirmed = edited is None and action.confirmed == action.digest
    facts.sightings = action.sightings
    facts.opinion = action.opinion if edited is None else None
    if (
        action.signals
        or action.opinion
        or action.basis is Basis.LOW_RISK
        or facts.policy.uses_signals
    ):
        add_risk(facts, risk_score.of_action(ctx, action, spec, facts.policy, edited))
    return facts


def add_risk(facts: Facts, risk: Estimate) -> None:
    facts.signals, facts.signal_doubts, facts.low_risk = risk.signals, risk.doubts, risk.low_risk


def add_plan_step(ctx: CommandContext, facts: Facts, plan: Action, words: str) -> None:
    """The call matches a step of this approved plan."""
    rules, queues = ctx.rules_to_run(plan), facts.policy.queues
    approvers = permissions.approvers(ctx, rules, plan.votes, queues, facts.run, plan)
    reason = Reason(ReasonCode.PLAN_STEP, words)
    facts.plan_step = Allowance(Basis.PLAN, reason, plan.decided_by, approvers)


def _grants(ctx: CommandContext, facts: Facts, state: RunState) -> Iterator[Allowance]:
    wanted, queues = (facts.agent, facts.tool, facts.policy.origin), facts.policy.queues
    for grant in (*state.grants, *ctx.controls.grants):
        applies = grant.tenant in (None, facts.run.tenant) and grant.until > ctx.now
        if applies and (grant.agent, grant.tool, grant.origin) == wanted:
            giver = permissions.approvers(ctx, facts.rules, [grant.by], queues, facts.run)
            words = f"{grant.by.name} allowed it in advance ({grant.id})."
            reason = Reason(ReasonCode.GRANT, words)
            yield Allowance(
                Basis.GRANT, reason, grant.by.name, giver, grant.condition, grant.commands
            )
