"""From a proposed call to its action."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from sayso.core import secrets
from sayso.core.action import Action, Basis, Kind
from sayso.core.errors import UsageError
from sayso.core.ids import key_of, run_key
from sayso.core.results import storable
from sayso.core.risk import Tier
from sayso.core.status import Code, Status
from sayso.core.transitions import Move
from sayso.policy.rulebook import ToolPolicy
from sayso.requests.calls import GUESSED_TURN, Assess, Assessment, LogRead, Propose
from sayso.service.actions import (
    call_facts,
    call_order,
    checkpoints,
    deduplication,
    lifecycle,
    queues,
    runs,
    transcripts,
)
from sayso.service.actions.call_facts import Verdict
from sayso.service.actions.deduplication import Attempt, Attempts
from sayso.service.actions.new_action import Draft, checked
from sayso.service.actions.sweeper import sweep
from sayso.service.engine import records
from sayso.service.engine.commands import Engine, Handlers
from sayso.service.engine.context import CommandContext
from sayso.service.learning import risk_score
from sayso.service.learning.risk_score import Weighing
from sayso.service.plans import plan_steps

_BLOCKS = (Code.REJECTION_LIMIT, Code.PAUSED)


class _NotCaughtUp(Exception):
    """Leaves a command that needs `catch_up` first, so that other calls pay nothing for it."""


def propose(engine: Engine, request: Propose) -> Action | None:
    call = checked(engine.caller, request.call)
    if request.checkpoint:
        checkpoints.check_size(request.checkpoint.state)

    def attempt(ctx: CommandContext, caught_up: bool = False) -> Action | None:
        draft = Draft(ctx, call)
        if not caught_up and (draft.policy.budgets or risk_score.needs_history(draft.policy)):
            raise _NotCaughtUp(draft.policy)
        if request.executor and _reads_freely(ctx, draft):
            return None
        return _suspended(ctx, request, store_call(ctx, request, draft))

    try:
        return engine.commit(attempt)
    except _NotCaughtUp as stopped:
        catch_up(engine, *stopped.args)
    return engine.commit(partial(attempt, caught_up=True))


def catch_up(engine: Engine, policy: ToolPolicy, backlog: int | None = None) -> None:
    """Bring up to date what a tool's rules depend on. This commits, so no command can do it."""
    if policy.budgets:
        # Calls that expired unseen give their shares back.
        sweep(engine)
    if backlog or risk_score.needs_history(policy):
        from sayso.service.learning import learner

        learner.catch_up(engine, backlog or risk_score.BACKLOG_IN_PASSING)


def _reads_freely(ctx: CommandContext, draft: Draft) -> bool:
    call, policy = draft.call, draft.policy
    if not policy.read_only or policy.budgets or call.kind is not Kind.CALL:
        return False
    run = ctx.run_state(draft.run_key)
    if call_facts.refusal(ctx, call, draft.rules, run) or call.tool.name in run.objections:
        return False
    verdict = call_facts.judge(ctx, call, draft.shown, draft.rules, replace(run, plan=None))
    return verdict.tier is Tier.AUTO


def store_call(ctx: CommandContext, request: Propose, draft: Draft) -> Action:
    call, key = draft.call, draft.run_key
    conversation = transcripts.keep(ctx, key, call.conversation, draft.scrubber)
    unread = call.findings.refusal and call.given is not None
    filed = Attempts(ctx, key, call.tool.name, None if unread else call.arguments, call.given)
    # A stored history has its secrets masked, so there the call id has to stand for them.
    by_id = Attempts(ctx, key, call.tool.name, [call.call_id]) if call.tool.secret else filed
    masked = any(call.arguments.get(name) == secrets.MASK for name in call.tool.secret)
    if (id := (by_id if masked else filed).replayed(call.call_id, call.turn)) is not None:
        if call.turn.startswith(GUESSED_TURN):
            # Under other ids it is another turn, whose later calls still follow this one.
            call_order.join_turn(ctx, key, call.turn, id)
        return ctx.deliver(lifecycle.load(ctx, id))

    twins = filed.earlier() if filed.all else []
    action = filed.joinable(twins, call.turn) if twins else None
    if action is not None:
        action = ctx.deliver(ctx.note(action, "joined", {"call_id": call.call_id}))
    else:
        action = _open(ctx, request, draft, twins, conversation)
    filed.add(Attempt(call.call_id, call.turn, action.id))
    if by_id is not filed:
        by_id.add(Attempt(call.call_id, call.turn, action.id))
    call_order.join_turn(ctx, key, call.turn, action.id)
    return action


def _open(
    ctx: CommandContext,
    request: Propose,
    draft: Draft,
    twins: list[Action],
    conversation: str | None,
) -> Action:
    call, rules = draft.call, draft.rules
    run = ctx.run_state(draft.run_key)
    fields: dict[str, Any] = {"conversation": conversation}
    if twins:
        fields["twins"] = tuple(twin.id for twin in twins[:5])
    if refused := call_facts.refusal(ctx, call, rules, run):
        code, cause = refused[0], draft.text(refused[1])
        fields |= {"error": cause, "finished_at": ctx.now, "delivered": True}
        verdict = Verdict(draft.policy.tier, cause, draft.policy.queue, Weighing(), [])
        status = Status.BLOCKED if code in _BLOCKS else Status.INVALID
        return _first_event(ctx, draft.action(status, code, verdict, fields))

    doubt = deduplication.doubt_from(twins)
    if call.kind is Kind.PLAN:
        rule = "The agent asks for approval of a plan."
        verdict = Verdict(
            Tier.APPROVE, rule, draft.plan_queue, Weighing(), [doubt] if doubt else []
        )
    else:
        verdict = call_facts.judge(ctx, call, draft.shown, rules, run, doubt=doubt)
    fields["secret_digest"] = deduplication.seal_secrets(ctx, draft.id, draft.secrets)
    action = _placed(ctx, request, draft, verdict, fields)
    if action.holds_turn if request.wait is None else request.wait:
        action = replace(action, attended=True)
    if verdict.plan and not verdict.off_plan:
        plan_steps.step_taken_by(ctx, action)
    return _first_event(ctx, action)


def _placed(
    ctx: CommandContext, request: Propose, draft: Draft, verdict: Verdict, fields: dict[str, Any]
) -> Action:
    """The new action in its first status."""
    claim = {"executor": request.executor, "deadline": ctx.now + request.lease}
    if verdict.tier is Tier.AUTO:
        fields["deadline"] = ctx.now + draft.rules.stale_after
        action = draft.action(Status.APPROVED, Code.APPROVED, verdict, fields)
        holder, trouble = call_order.obstacles(ctx, action, lifecycle.find)
        if holder or not (trouble or request.executor):
            return action
        if not trouble:
            claim |= {"started_at": ctx.now, "attempts": 1}
            return replace(action, status=Status.RUNNING, code=Code.RUNNING, **claim)
        verdict.tighten(Tier.APPROVE, call_order.explain(trouble))
    verdict.after = None

    hand_off = verdict.tier is Tier.HUMAN_ONLY
    fields |= queues.asking(
        ctx, draft.rules, verdict.queue, draft.policy.timeout, hand_off=hand_off
    )
    if hand_off:
        code = Code.QUESTION_PENDING if draft.call.kind is Kind.QUESTION else Code.HANDED_OFF
        return draft.action(Status.HANDED_OFF, code, verdict, fields)
    if draft.call.tool.shadow and request.executor:
        fields |= claim | {"staging": True, "escalates_at": None}
        return draft.action(Status.RUNNING, Code.RUNNING, verdict, fields)
    return draft.action(Status.PENDING, Code.APPROVAL_PENDING, verdict, fields)


def _first_event(ctx: CommandContext, action: Action) -> Action:
    details = {
        "agent": action.agent,
        "version": action.version,
        "run": action.run.id,
        "tool": action.tool,
        "arguments": action.arguments,
        "reasoning": action.reasoning,
        "tier": action.tier,
        "rule": action.rule,
        "policy": action.policy_version or action.agent_policy_version,
    }
    return lifecycle.record(ctx, None, action, Move.PROPOSE, None, details)


def _suspended(ctx: CommandContext, request: Propose, action: Action) -> Action:
    call, suspension = request.call, request.checkpoint
    if suspension is None:
        return action
    hidden = secrets.split(call.arguments, call.tool.secret)[1]
    state = (
        secrets.Scrubber(hidden.values()).checkpoint(suspension.state)
        if hidden
        else suspension.state
    )
    runs_now = action.status is Status.RUNNING and action.executor == request.executor
    waits = not action.settled and (action.staging or not runs_now)
    if waits and (action.holds_turn or not suspension.whole_turn):
        runs.keep_checkpoint(ctx, call.run, state, [action], suspension, request.lease)
    elif suspension.whole_turn and checkpoints.find(ctx, action.run_key):
        # A handler that dies after this call must go on from here, or its model would ask again.
        ctx.transaction.put(records.CHECKPOINT_STATE.key(action.run_key), state)
    return action


def log_read(engine: Engine, request: LogRead) -> Action:
    call = checked(engine.caller, request.call)

    def log(ctx: CommandContext) -> Action:
        draft = Draft(ctx, call)
        if not engine.caller.direct:
            # Only a network loses replies, so only there is a repeat worth a record.
            key = records.LOGGED_READ.key(draft.run_key, key_of(request.request_id))
            if logged := ctx.transaction.get(key, str, rare=True):
                return lifecycle.load(ctx, logged)
            ctx.transaction.put(key, draft.id)
        if not (draft.policy.read_only or call.tool.read_only):
            raise UsageError(f"{call.tool.name} is not read-only, so it has to be proposed.")
        verdict = Verdict(Tier.AUTO, draft.policy.reason, draft.policy.queue, Weighing(), [])
        verdict.basis = Basis.AUTO
        fields: dict[str, Any] = {
            "conversation": transcripts.keep(ctx, draft.run_key, call.conversation, draft.scrubber),
            "started_at": ctx.now,
            "finished_at": ctx.now,
            "delivered": True,
        }
        if request.error is None:
            fields["result"] = storable(request.result, draft.scrubber)
            action = draft.action(Status.SUCCEEDED, Code.SUCCEEDED, verdict, fields)
        else:
            fields["error"] = draft.text(request.error)
            action = draft.action(Status.FAILED, Code.TOOL_FAILED, verdict, fields)
            call_order.join_turn(ctx, draft.run_key, call.turn, action.id)
        # Losing the log of a read to a power cut loses no effect, so it need not wait for the disk.
        ctx.transaction.changes.synced = False
        return _first_event(ctx, action)

    return engine.commit(log)


def assess(engine: Engine, request: Assess) -> Assessment:
    policy = engine.scratch().rules(engine.caller.name).for_tool(request.call.tool)
    catch_up(engine, policy, risk_score.BACKLOG_FOR_AN_ASSESSMENT)
    ctx = engine.scratch()
    draft = Draft(ctx, checked(engine.caller, request.call))
    call, run = draft.call, ctx.run_state(run_key(engine.caller.name, request.call.run.id))
    filed = Attempts(ctx, draft.run_key, call.tool.name, call.arguments, call.given)
    doubt = deduplication.doubt_from(filed.earlier())
    verdict = call_facts.judge(ctx, call, draft.shown, draft.rules, run, doubt=doubt, explain=True)
    reasons = [verdict.rule, *verdict.notes, *verdict.weighing.reasons]
    score = verdict.weighing.score or 0.0
    if refused := call_facts.refusal(ctx, call, draft.rules, run):
        verdict.tighten(Tier.APPROVE, refused[1])
        reasons.insert(0, f"It would not run: {refused[1]}")
        score = 1.0 if refused[0] in (Code.UNKNOWN_TOOL, Code.INVALID_ARGUMENTS) else score
    return Assessment(
        verdict.tier, score, [draft.text(reason) for reason in dict.fromkeys(reasons)]
    )


HANDLERS: Handlers = {
    Propose: propose,
    LogRead: log_read,
    Assess: assess,
}
