"""The claim: the one right to run an approved call, and the last point at which to say no."""

from typing import Any

from msgspec.structs import replace

from sayso.core import as_sent, defaults
from sayso.core.action import Action, Arguments, Basis
from sayso.core.errors import UsageError
from sayso.core.principal import Principal
from sayso.core.reasons import Findings, Reason, ReasonCode
from sayso.core.risk import Tier
from sayso.core.status import Code, Status
from sayso.core.tools import ToolSpec
from sayso.core.transitions import Move
from sayso.policy.evaluate import Facts, Verdict, entitled, evaluate
from sayso.requests.execution import Claim, Claimed, GetArguments
from sayso.service.accounts import permissions
from sayso.service.actions import (
    call_facts,
    call_order,
    edits,
    lifecycle,
    previews,
    queues,
    releases,
)
from sayso.service.controls import budgets
from sayso.service.engine.commands import Handlers, command
from sayso.service.engine.context import CommandContext

_REFUSALS = (Code.INVALID_ARGUMENTS, Code.CHECK_FAILED, Code.DENIED, None)
_HANDOVER = 300.0


def get_arguments(ctx: CommandContext, request: GetArguments) -> Arguments:
    action = lifecycle.load(ctx, request.id)
    ctx.secrets_intact(action)  # This refuses to give a mask for a credential that was withheld.
    judged = action.arguments | ctx.secrets(action)
    marks = (action.as_sent or {}) | ctx.secret_marks(action)
    return judged if request.as_judged else as_sent.sent(judged, marks)


def claim(ctx: CommandContext, request: Claim) -> Claimed:
    action = lifecycle.load(ctx, request.id)
    if request.findings.refusal not in _REFUSALS:
        raise UsageError(f"{request.findings.refusal} is not a reason to refuse a claim.")
    if not action.claimable or request.digest not in (None, action.digest):
        return Claimed(action)
    if ctx.controls.pause_on(action.agent, action.tool, action.run.tenant):
        return Claimed(action)
    spec = releases.trusted(ctx.caller, request.tool) if request.tool else ctx.spec(action.spec_key)
    attempt = _first_attempt if action.status is Status.APPROVED else _retry
    return attempt(ctx, action, spec, request)


def _first_attempt(ctx: CommandContext, action: Action, spec: ToolSpec, request: Claim) -> Claimed:
    if not _is_intact(ctx, action):
        return Claimed(_block(ctx, action, Code.ARGUMENTS_CHANGED, "The digest does not match."))
    if spec.key != action.spec_key or request.findings.refusal:
        cause = _misfit(ctx, action, spec, request) or _predates_the_requester(ctx, action, spec)
        if cause:
            return Claimed(_leave(ctx, action, spec, request, cause), unfit=True)
    holder, trouble = call_order.obstacles(ctx, action, lifecycle.find)
    if holder or request.probe:
        return Claimed(action, holder.id if holder else None)
    if action.staged and spec.shadow and not (request.preview or request.findings.refusal):
        # Nothing says that its target has changed, so the approval is kept for another process.
        cause = "this release gives no preview of a staged call"
        return Claimed(_leave(ctx, action, spec, request, cause), unfit=True)
    doubts = [call_order.explain(trouble)] if trouble else []
    if doubts and action.staged:
        return Claimed(_block(ctx, action, Code.EARLIER_CALL_FAILED, doubts[0].text))
    fresh, stale = previews.refresh(ctx, action, request)
    if stale and action.staged:
        return Claimed(_block(ctx, action, *_outdated(ctx, action, stale)))
    if stale:
        doubts.append(Reason(ReasonCode.PREVIEW_CHANGED, stale))
    facts, filled = _facts(ctx, action, spec, request.findings, doubts)
    if _permits(verdict := evaluate(facts), action):
        return Claimed(_start(ctx, action, request, facts, filled, fresh))
    return Claimed(_stop(ctx, action, spec, facts, verdict, fresh))


def _retry(ctx: CommandContext, action: Action, spec: ToolSpec, request: Claim) -> Claimed:
    """Try a call again after a crash or a failure.

    If anything is amiss, an `unknown` stays one. A failure becomes final, so that the next call is
    a new one.
    """
    if not _is_intact(ctx, action):
        return Claimed(lifecycle.end_retries(ctx, action))
    if _misfit(ctx, action, spec, request):
        is_outdated = action.retryable and releases.is_newer(ctx, spec, action)
        return Claimed(lifecycle.end_retries(ctx, action) if is_outdated else action, unfit=True)
    if request.probe:
        holder = call_order.obstacles(ctx, action, lifecycle.find).holder
        return Claimed(action, holder.id if holder else None)
    fresh, stale = previews.refresh(ctx, action, request)
    facts, filled = _facts(ctx, action, spec, request.findings, [])
    was_harmless = action.code is Code.TOOL_FAILED
    if stale or not ((spec.idempotent or was_harmless) and _permits(evaluate(facts), action)):
        return Claimed(lifecycle.end_retries(ctx, action))
    if action.retryable:
        fresh |= {"delivered": False, "finished_at": None}
        fresh["harmless_attempts"] = action.harmless_attempts + was_harmless
    return Claimed(_start(ctx, action, request, facts, filled, fresh))


def _start(
    ctx: CommandContext,
    action: Action,
    request: Claim,
    facts: Facts,
    filled: Arguments | None,
    fresh: dict[str, Any],
) -> Action:
    if facts.shares:
        fresh["reservations"] = budgets.hold(ctx, facts, action.reservations)
    return lifecycle.move(
        ctx,
        action,
        Move.CLAIM,
        Code.RUNNING,
        details={"arguments": filled} if filled else None,
        executor=request.executor,
        attempts=action.attempts + 1,
        started_at=ctx.now,
        deadline=ctx.now + request.lease,
        **fresh,
    )


def _is_intact(ctx: CommandContext, action: Action) -> bool:
    return action.intact and ctx.secrets_intact(action)


def _misfit(ctx: CommandContext, action: Action, spec: ToolSpec, request: Claim) -> str | None:
    """Why the claimant's release cannot run the call."""
    if cause := releases.change(ctx, action, spec):
        return cause
    # Its types may refuse arguments that its schema does not.
    if request.findings.refusal is not Code.INVALID_ARGUMENTS or action.edited:
        return None
    is_other = spec.schema_key != action.schema_key or request.version != action.version
    return request.findings.cause if is_other and action.as_sent is not None else None


def _predates_the_requester(ctx: CommandContext, action: Action, spec: ToolSpec) -> str | None:
    """A release from before `approver` would send the requester's yes on to staff."""
    if action.basis is not Basis.REQUESTER or spec.approver == ctx.spec(action.spec_key).approver:
        return None
    if ctx.rules_to_run(action).for_tool(spec).confirms or releases.is_newer(ctx, spec, action):
        return None
    return "this release does not ask the requester"


def _leave(
    ctx: CommandContext, action: Action, spec: ToolSpec, request: Claim, cause: str
) -> Action:
    """Leave the call to a process that can run it. If none comes by its deadline, it is blocked."""
    cause = edits.clean(ctx, action, f"The tool has changed: {cause}.")
    first = ctx.spec(action.spec_key)
    is_same_server = spec.server and (spec.origin, spec.server) == (first.origin, first.server)
    if is_same_server and request.version == action.version:
        # It is the MCP server that has changed, for every process.
        return _block(ctx, action, Code.TOOL_CHANGED, cause)
    if action.passed_over:
        return action
    deadline = action.deadline
    if releases.is_newer(ctx, spec, action) and deadline:
        # The release that proposed it is on its way out, so its caller need not wait for long.
        deadline = min(deadline, ctx.now + _HANDOVER)
    left = replace(action, passed_over=cause, deadline=deadline)
    return ctx.note(left, "passed_over", {"cause": cause})


def _outdated(ctx: CommandContext, action: Action, cause: str) -> tuple[Code, str]:
    """Why a staged call's target is not as it was staged on. Nobody need have touched it."""
    base = lifecycle.find(ctx, action.builds_on) if action.builds_on else None
    if base and base.status is not Status.SUCCEEDED:
        # Whoever reads this call may not see one in another queue.
        named = f": {base.summary}" if base.queue == action.queue else f" (action {base.id})."
        return Code.EARLIER_CALL_FAILED, (
            f"It depends on an earlier staged change, which ended as {base.status}{named}"
        )
    return Code.TARGET_CHANGED, cause


def _facts(
    ctx: CommandContext, action: Action, spec: ToolSpec, findings: Findings, doubts: list[Reason]
) -> tuple[Facts, Arguments | None]:
    """Today's facts, under the rules of the process that would run the call.

    If its release has more optional arguments, the arguments as it reads them come second.
    """
    rules, approvers, filled = ctx.rules_to_run(action), None, None
    if spec.schema_key != action.schema_key:
        shown, _ = defaults.filled(spec.schema, action.arguments, action.as_sent)
        if shown != action.arguments:
            action, filled = replace(action, arguments=shown), shown
    policy = rules.for_tool(spec)
    findings = policy.heeded(findings)
    for doubt in findings.doubts:
        # An approval covers only the doubts that were on the card.
        if (text := edits.clean(ctx, action, doubt)) not in (action.rule, *action.notes):
            doubts.append(Reason(ReasonCode.CHECK_FAILED, text))
    if action.basis is Basis.PERSON and not doubts:
        names = (*policy.queues, action.queue)
        approvers = permissions.approvers(ctx, rules, action.votes, names, action.run, action)
    facts = call_facts.of_action(ctx, rules, action, spec, approvers=approvers)
    facts.findings, facts.doubts = findings, tuple(doubts)
    plan = lifecycle.find(ctx, action.plan or "") if action.basis is Basis.PLAN else None
    if plan and not (action.retryable and plan.status is Status.CANCELLED):
        call_facts.add_plan_step(ctx, facts, plan, action.rule)
    return facts, filled


def _permits(verdict: Verdict, action: Action) -> bool:
    """Whether the verdict allows the call on the same grounds on which it was approved."""
    if verdict.refusal or verdict.tier is Tier.HUMAN_ONLY or verdict.unconfirmed:
        return False
    if action.basis is Basis.REQUESTER and verdict.spares_staff:
        return True
    return verdict.approved if action.basis is Basis.PERSON else verdict.tier is Tier.AUTO


def _stop(
    ctx: CommandContext,
    action: Action,
    spec: ToolSpec,
    facts: Facts,
    verdict: Verdict,
    fresh: dict[str, Any],
) -> Action:
    """End a call that may not run, or put it before a person again with its `fresh` fields."""
    findings, rules = facts.findings, facts.rules
    # Only the agent's process has the tool's own checks, so an edit meets them here first.
    if action.edited and (cause := findings.cause or findings.human_only):
        verdict, fields = edits.undo(ctx, rules, action, spec, cause)
        verdict.spares_staff = False  # Whoever edited it has to hear of this.
        return _refer(ctx, action, facts, verdict, fields["notes"][-1], fields)
    if verdict.parts and not action.edited:
        action = ctx.mark(action, parts=verdict.parts)
    if verdict.refusal:
        # Arguments that were valid when they were proposed are not the model's mistake.
        changed = Code.TOOL_CHANGED if findings.refusal else Code.POLICY_CHANGED
        code = changed if verdict.refusal is Code.INVALID_ARGUMENTS else verdict.refusal
        return _block(ctx, action, code, verdict.cause)
    if verdict.tier is Tier.HUMAN_ONLY:
        return _block(ctx, action, Code.POLICY_CHANGED, verdict.reason.text)
    if verdict.asks_requester and verdict.approved:
        return lifecycle.put_to_requester(ctx, action, rules, facts.policy.timeout)
    reason = facts.doubts[0] if facts.doubts else verdict.reason
    votes: tuple[Principal, ...] = ()
    if facts.approvers is not None:
        all_count = all(vote.name in facts.approvers for vote in action.votes)
        has_moved = all_count and action.queue not in verdict.queues
        if has_moved or rules.approvals(verdict.queues) > len(action.votes):
            cause = f"The queue '{verdict.queue}' has to approve it."
            return _block(ctx, action, Code.POLICY_CHANGED, cause)
        votes = tuple(
            v for v in action.votes if v.name in entitled(facts.approvers, verdict.queues)
        )
        lost = " and ".join(vote.name for vote in action.votes if vote not in votes)
        text = f"{lost} approved it, but may no longer approve this call."
        reason = Reason(ReasonCode.APPROVAL_LOST, text)
    rule = edits.clean(ctx, action, reason.text)
    found = (*facts.doubts, verdict.reason, *verdict.warnings)
    warnings = (edits.clean(ctx, action, w.text) for w in found if w.code is not ReasonCode.TIER)
    notes = tuple(note for note in dict.fromkeys((*action.notes, *warnings)) if note != rule)
    fields = {"rule": rule, "rule_code": reason.code, "notes": notes, "votes": votes, **fresh}
    fields["reservations"] = budgets.hold(ctx, facts, action.reservations)
    return _refer(ctx, action, facts, verdict, rule, fields)


def _refer(
    ctx: CommandContext,
    action: Action,
    facts: Facts,
    verdict: Verdict,
    cause: str,
    changes: dict[str, Any],
) -> Action:
    """Send an approved call (back) to a person, under the rules that stopped it.

    A process with an older file, or with none, leaves the call in the queues where it was.
    """
    version, names = ctx.own_version(), verdict.queues
    if (version or 0) < (action.agent_policy_version or 0):
        version, names = action.agent_policy_version, action.queues
    fields = queues.asking(ctx, facts.rules, names, facts.policy.timeout)
    if verdict.asks_requester:
        fields |= queues.asking_requester(ctx, facts.rules, facts.policy.timeout)
    fields |= dict.fromkeys(("basis", "decided_by", "decided_at", "reason", "after"))
    fields |= {"tier": Tier.APPROVE, "votes": (), "revision": action.revision + 1}
    fields |= {"agent_policy_version": version, **changes}
    if names[0] != action.queue:
        fields |= {"invited": (), "assignees": ()}
    fields |= edits.opinion_for(ctx, action, fields)
    code, details = Code.APPROVAL_PENDING, {"cause": cause}
    return lifecycle.move(ctx, action, Move.REFER, code, details=details, **fields)


def _block(ctx: CommandContext, action: Action, code: Code, cause: str) -> Action:
    cause = edits.clean(ctx, action, cause)
    return lifecycle.move(ctx, action, Move.BLOCK, code, details={"cause": cause}, error=cause)


HANDLERS: Handlers = {GetArguments: command(get_arguments), Claim: command(claim, guess=True)}
