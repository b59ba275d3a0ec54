"""From a proposed call to its action."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from sayso.core import secrets
from sayso.core.action import Action, Basis, Kind
from sayso.core.errors import UsageError
from sayso.core.ids import action_id, action_number, key_of, new_number
from sayso.core.reasons import NOTHING_FOUND, Findings, Reason, ReasonCode
from sayso.core.results import storable
from sayso.core.risk import Tier
from sayso.core.status import Code, Status
from sayso.core.transitions import Move
from sayso.policy.evaluate import Verdict, against, evaluate
from sayso.policy.rulebook import ToolPolicy
from sayso.requests.calls import (
    GUESSED_TURN,
    Assess,
    Assessment,
    CheckKey,
    ListHidden,
    LogRead,
    Propose,
    Suspension,
)
from sayso.service.actions import (
    call_order,
    checkpoints,
    deduplication,
    lifecycle,
    open_limit,
    queues,
    transcripts,
)
from sayso.service.actions.deduplication import Attempt, AttemptLog
from sayso.service.actions.new_action import Draft, checked
from sayso.service.actions.sweeper import sweep
from sayso.service.controls import budgets
from sayso.service.engine import records
from sayso.service.engine.commands import Engine, Handlers
from sayso.service.engine.context import CommandContext
from sayso.service.learning import risk_score
from sayso.service.plans import progress

_BLOCKS = (Code.DENIED, Code.REJECTION_LIMIT, Code.OPEN_LIMIT, Code.PAUSED)
_CERTAINLY_WRONG = (Code.UNKNOWN_TOOL, Code.INVALID_ARGUMENTS, Code.DENIED)


class _NotCaughtUp(Exception):
    """Stops a command that needs `catch_up` first. Calls that need none pay nothing for it."""


def propose(engine: Engine, request: Propose) -> Action | None:
    call = checked(engine.caller, request.call)
    if request.checkpoint:
        checkpoints.check_size(request.checkpoint.state)

    def attempt(ctx: CommandContext, caught_up: bool = False) -> Action | None:
        draft = Draft(ctx, call)
        if not caught_up and (draft.policy.budgets or draft.policy.needs_history):
            raise _NotCaughtUp(draft.policy)
        if request.executor and _reads_freely(draft):
            return None
        action = store_call(ctx, request, draft)
        if action.opinion_due:
            # If this is a replay, the process that was asking the judge may be gone.
            ctx.to_judge = (action.id,)
        if action.purged:
            # A replay must not bring back what was erased.
            ctx.changes.texts.clear()
        elif request.checkpoint:
            _suspend(ctx, request, request.checkpoint, action)
        return action

    try:
        try:
            return engine.commit(attempt, guess=True)
        except _NotCaughtUp as stopped:
            catch_up(engine, *stopped.args)
        return engine.commit(partial(attempt, caught_up=True), guess=True)
    except open_limit.RefusedAgain as refused:
        if refused.is_new_turn:
            engine.commit(open_limit.note_turn, refused.action.run_key, call.turn)
        return refused.action


def catch_up(engine: Engine, policy: ToolPolicy, backlog: int | None = None) -> None:
    """Bring up to date what a tool's rules depend on. This commits, so no command can do it."""
    if policy.budgets:
        # Calls that expired unseen give their shares back.
        sweep(engine)
    if backlog or policy.needs_history:
        from sayso.service.learning import learner

        learner.catch_up(engine, backlog or risk_score.BACKLOG_IN_PASSING)


def _reads_freely(draft: Draft) -> bool:
    """Whether the call may run before it is stored, which saves a read-only call one commit."""
    if not draft.policy.read_only or draft.policy.budgets or draft.policy.judge:
        return False
    facts = draft.facts(None)
    return not facts.objections and evaluate(facts).basis is not None


def store_call(ctx: CommandContext, request: Propose, draft: Draft) -> Action:
    call, key = draft.call, draft.run_key
    conversation = transcripts.keep(ctx, key, call.conversation, draft.scrubber)
    unread = call.findings.refusal and call.given is not None
    filed = draft.attempts(None if unread else call.arguments, call.given)
    # A replay from a stored history has its secrets masked, so only its call id can match it.
    by_id = AttemptLog(ctx, key, call.tool.name, [call.call_id]) if call.tool.secret else filed
    masked = secrets.MASK in map(call.arguments.get, call.tool.secret)
    id = (by_id if masked else filed).replayed(call.call_id, call.turn)
    if id is None and call.rounded:
        id = draft.attempts(call.rounded).replayed(call.call_id, call.turn)
    if id is not None:
        if call.turn.startswith(GUESSED_TURN):
            # A replay may come in a turn with another key, whose later calls must follow it too.
            call_order.join_turn(ctx, key, call.turn, id)
        return ctx.deliver(lifecycle.load(ctx, id))

    twins = filed.earlier() if filed.all else []
    unheard = filed.joinable(twins, call) if twins else []
    if unheard and draft.policy.confirms:
        # In a shared chat, one person's yes does not cover another's call.
        unheard = [twin for twin in unheard if twin.run.on_behalf_of == call.run.on_behalf_of]
    same = (t for t in unheard if deduplication.sends_the_same(t, draft.as_sent, call.tool))
    if action := next(same, None):
        action = ctx.deliver(ctx.note(action, "joined", {"call_id": call.call_id}))
    else:
        action = _open(ctx, request, draft, twins, conversation, unheard)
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
    look_alikes: list[Action],
) -> Action:
    fields: dict[str, Any] = {"conversation": conversation}
    if twins:
        fields["twins"] = tuple(twin.id for twin in twins[:5])
        # Twins are read in the order of their ids, which must hold even if a clock was wrong.
        draft.id = action_id(new_number(ctx.store.now(), action_number(twins[0].id)))
    facts = draft.facts(twins)
    if look_alikes:
        facts.doubts += (deduplication.doubt_from_look_alike(look_alikes[0]),)
    refused = open_limit.refusal_in_turn(ctx, draft.run_key, draft.call.turn)
    if crowd := open_limit.measure(ctx, draft.run_key, draft.rules.open_limit):
        facts.open_actions = crowd.most
    verdict, holder = evaluate(facts), None
    if verdict.basis:
        # Only a call that would run by itself has to look at the calls before it.
        holder, trouble = call_order.obstacles(ctx, draft.position, lifecycle.find)
        if trouble := trouble or refused:
            facts.doubts += (call_order.explain(trouble),)
            verdict = evaluate(facts)
    if verdict.refusal:
        verdict.reason, verdict.warnings = Reason(ReasonCode.REFUSED, verdict.cause), []
        fields |= {"error": draft.text(verdict.cause), "finished_at": ctx.now, "delivered": True}
        if draft.scrubber and (excerpt := draft.call.conversation):
            fields["conversation"] = transcripts.keep_apart(
                ctx, draft.run_key, excerpt, draft.scrubber
            )
        if facts.findings.refusal is Code.DENIED:
            fields["findings"] = Findings(Code.DENIED, fields["error"])
        status = Status.BLOCKED if verdict.refusal in _BLOCKS else Status.INVALID
        action = draft.action(status, verdict.refusal, verdict, fields)
        if crowd and verdict.refusal is Code.OPEN_LIMIT:
            open_limit.refuse(ctx, action, crowd)
        return _first_event(ctx, action)
    open_limit.admit(ctx, draft.run_key, draft.id, crowd)
    if draft.scrubber:
        _mask_stored(ctx, draft)
    if draft.secrets or draft.secret_marks:
        fields["secret_digest"] = draft.keep_secrets()
    if facts.shares:
        fields["reservations"] = budgets.hold(ctx, facts)
    if facts.findings != NOTHING_FOUND:
        found = facts.findings
        line, doubts = found.human_only and draft.text(found.human_only), found.doubts
        fields["findings"] = Findings(None, None, found.auto, line, tuple(map(draft.text, doubts)))
    if facts.sightings:
        from sayso.policy.paths import surprising

        # A path may be made of a secret.
        fields["sightings"] = {} if draft.scrubber or draft.secrets else surprising(facts.sightings)
    if draft.plan:
        fields |= {"plan": draft.plan.id, "off_plan": draft.plan_step is None}
        if draft.plan_step:
            progress.take(ctx, draft.plan, draft.plan_step, draft.id)
    fields["attended"] = draft.holds_turn(verdict) if request.wait is None else request.wait
    action = _placed(ctx, request, draft, verdict, fields, held=holder is not None)
    # A call that is being staged is judged once its effect is known.
    if draft.policy.judge and action.kind is Kind.CALL and not action.staging:
        from sayso.service.judge import jobs

        action = replace(action, **jobs.order(ctx, action, draft.policy.judge))
    return _first_event(ctx, action)


def _mask_stored(ctx: CommandContext, draft: Draft) -> None:
    from sayso.service.actions import checkpoint_states, fingerprints

    fingerprints.keep(ctx, draft.call.run, draft.id, draft.scrubber)
    transcripts.mask_stored(ctx, draft.run_key, draft.scrubber)
    checkpoint_states.mask_stored(ctx, draft.call.run, draft.scrubber)


def _placed(
    ctx: CommandContext,
    request: Propose,
    draft: Draft,
    verdict: Verdict,
    fields: dict[str, Any],
    *,
    held: bool,
) -> Action:
    """The new action in its first status. It is `held` if an earlier call has to end first."""
    claim = {"executor": request.executor, "deadline": ctx.now + request.lease}
    if verdict.tier is Tier.AUTO:
        fields["after"] = draft.position.after
        if judge := draft.policy.judge:
            fields |= {"deadline": ctx.now + judge.seconds, "other_queues": verdict.queues[1:]}
            return draft.action(Status.APPROVED, Code.OPINION_PENDING, verdict, fields)
        if held or not request.executor:
            fields["deadline"] = ctx.now + draft.rules.stale_after
            return draft.action(Status.APPROVED, Code.APPROVED, verdict, fields)
        fields |= claim | {"started_at": ctx.now, "attempts": 1}
        return draft.action(Status.RUNNING, Code.RUNNING, verdict, fields)
    hand_off = verdict.tier is Tier.HUMAN_ONLY
    fields |= queues.asking(
        ctx, draft.rules, verdict.queues, draft.policy.timeout, hand_off=hand_off
    )
    if hand_off:
        code = Code.QUESTION_PENDING if draft.call.kind is Kind.QUESTION else Code.HANDED_OFF
        return draft.action(Status.HANDED_OFF, code, verdict, fields)
    if verdict.asks_requester:
        fields |= queues.asking_requester(ctx, draft.rules, draft.policy.timeout)
    elif draft.call.tool.shadow and request.executor:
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
    if action.as_sent:
        details["as_sent"] = action.as_sent
    return lifecycle.record(ctx, None, action, Move.PROPOSE, details)


def _suspend(ctx: CommandContext, request: Propose, suspension: Suspension, action: Action) -> None:
    from sayso.service.actions import checkpoint_states, runs

    call = request.call
    hidden = secrets.split(call.arguments, call.tool.secret)[1]
    state = suspension.state
    if hidden:
        forms = secrets.values_of(hidden, call.as_sent, hidden)
        state = secrets.Scrubber(forms).checkpoint(state)
    runs_now = action.status is Status.RUNNING and action.executor == request.executor
    waits = not action.settled and (action.staging or not runs_now)
    if waits and (action.holds_turn or not suspension.whole_turn):
        runs.keep_checkpoint(ctx, call.run, state, [action], suspension, request.lease)
    elif suspension.whole_turn and checkpoints.find(ctx, action.run_key):
        # A handler that dies after this call must go on from here, or its model would ask again.
        checkpoint_states.write(ctx, action.run_key, state)


def log_read(engine: Engine, request: LogRead) -> Action:
    call = checked(engine.caller, request.call)

    def log(ctx: CommandContext) -> Action:
        draft = Draft(ctx, call)
        if not engine.caller.direct:
            # Only a network loses replies, so only there is a repeat worth a record.
            key = records.LOGGED_READ.key(draft.run_key, key_of(request.request_id))
            if logged := ctx.get(key, str, rare=True):
                return lifecycle.load(ctx, logged)
            ctx.put(key, draft.id)
        if not (draft.policy.read_only or call.tool.read_only):
            raise UsageError(f"{call.tool.name} is not read-only, so it has to be proposed.")
        # The evaluator let it through when it was proposed.
        reason = Reason(ReasonCode.TIER, draft.policy.reason)
        if draft.policy.tier is Tier.APPROVE and draft.policy.auto_if:
            reason = Reason(ReasonCode.AUTO_IF, "It only reads, and a rule let it run by itself.")
        verdict = Verdict(Tier.AUTO, reason, (draft.policy.queue,), basis=Basis.AUTO)
        if draft.scrubber:
            _mask_stored(ctx, draft)
        fields: dict[str, Any] = {
            "conversation": transcripts.keep(
                ctx, draft.run_key, draft.call.conversation, draft.scrubber
            ),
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
        ctx.changes.synced = False
        return _first_event(ctx, action)

    return engine.commit(log, guess=True)


def assess(engine: Engine, request: Assess) -> Assessment:
    policy = engine.scratch().own_rules().for_tool(request.call.tool)
    catch_up(engine, policy, risk_score.BACKLOG_FOR_AN_ASSESSMENT)
    ctx = engine.scratch()
    draft = Draft(ctx, checked(engine.caller, request.call))
    filed = draft.attempts(draft.call.arguments, draft.call.given)
    facts = draft.facts(filed.earlier(), explain=True)
    if crowd := open_limit.measure(ctx, draft.run_key, draft.rules.open_limit):
        facts.open_actions = crowd.most
    verdict, opinion = evaluate(facts), None
    if draft.policy.judge and draft.call.kind is Kind.CALL and not verdict.refusal:
        from sayso.service.judge import cases, client

        opinion = client.ask(draft.policy.judge, cases.of_draft(ctx, draft, verdict.queue))
        draft.estimate = risk_score.with_opinion(ctx, draft, opinion)
        facts.signals, facts.low_risk = draft.estimate.signals, draft.estimate.low_risk
        facts.opinion = opinion = replace(opinion, why=draft.text(opinion.why))
        verdict = evaluate(facts)
    score, first = draft.estimate.score or 0.0, [verdict.reason]
    if verdict.refusal:
        first.insert(0, Reason(ReasonCode.REFUSED, f"It would not run: {verdict.cause}"))
        score = 1.0 if verdict.refusal in _CERTAINLY_WRONG else score
    texts = [*(reason.text for reason in (*first, *verdict.warnings)), *draft.estimate.reasons]
    if opinion and (doubt := against(opinion)):
        texts.insert(len(first), doubt.text)
    tier = Tier.APPROVE if verdict.refusal and verdict.tier is Tier.AUTO else verdict.tier
    reasons = [*map(draft.text, dict.fromkeys(texts))]
    return Assessment(tier, score, reasons, first[0].code, opinion)


def list_hidden(engine: Engine, request: ListHidden) -> dict[str, bool]:
    rules = engine.scratch().own_rules()
    return {tool: hidden for tool in request.tools if (hidden := rules.hides(tool)) is not None}


def check_key(engine: Engine, _: CheckKey) -> None:
    engine.commit(CommandContext.keyring)


HANDLERS: Handlers = {
    Propose: propose,
    LogRead: log_read,
    Assess: assess,
    ListHidden: list_hidden,
    CheckKey: check_key,
}
