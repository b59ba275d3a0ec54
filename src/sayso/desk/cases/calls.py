"""From a proposed call to its action."""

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
from sayso.desk import attempts, checkpoints, judging, ordering, planning, queues, transcripts
from sayso.desk.attempts import Attempts
from sayso.desk.drafting import Draft, checked
from sayso.desk.judging import Verdict
from sayso.desk.learning.weighing import Weighing
from sayso.desk.local import LocalDesk, answers
from sayso.desk.requests.calls import GUESSED_TURN, Assess, Assessment, LogRead, Propose
from sayso.desk.state import Attempt
from sayso.desk.sweeping import sweep
from sayso.desk.work import Work

_BLOCKS = (Code.REJECTION_LIMIT, Code.PAUSED)


@answers(Propose)
def propose(desk: LocalDesk, request: Propose) -> Action | None:
    call = checked(desk.caller, request.call)
    if request.checkpoint:
        checkpoints.check_size(request.checkpoint.state)

    def attempt(work: Work) -> Action | None:
        draft = Draft(work, call)
        if draft.policy.budgets:
            # Calls that expired unseen give their shares back first.
            sweep(desk)
        if request.executor and _reads_freely(work, draft):
            return None
        return _suspended(work, request, store_call(work, request, draft))

    return desk.commit(attempt)


def _reads_freely(work: Work, draft: Draft) -> bool:
    call, policy = draft.call, draft.policy
    if not policy.read_only or policy.budgets or call.kind is not Kind.CALL:
        return False
    run = work.run_state(draft.run_key)
    if judging.refusal(work, call, draft.rules, run) or call.tool.name in run.objections:
        return False
    verdict = judging.judge(work, call, draft.shown, draft.rules, replace(run, plan=None))
    return verdict.tier is Tier.AUTO


def store_call(work: Work, request: Propose, draft: Draft) -> Action:
    call, key = draft.call, draft.run_key
    conversation = transcripts.keep(work, key, call.conversation, draft.scrubber)
    unread = call.findings.refusal and call.given is not None
    filed = Attempts(work, key, call.tool.name, None if unread else call.arguments, call.given)
    # A stored history has its secrets masked, so there the call id has to stand for them.
    by_id = Attempts(work, key, call.tool.name, [call.call_id]) if call.tool.secret else filed
    masked = any(call.arguments.get(name) == secrets.MASK for name in call.tool.secret)
    if (id := (by_id if masked else filed).replayed(call.call_id, call.turn)) is not None:
        if call.turn.startswith(GUESSED_TURN):
            # Under other ids it is another turn, whose later calls still follow this one.
            ordering.join_turn(work, key, call.turn, id)
        return work.deliver(work.load(id))

    twins = filed.earlier() if filed.all else []
    action = filed.joinable(twins, call.turn) if twins else None
    if action is not None:
        action = work.deliver(work.note(action, "joined", {"call_id": call.call_id}))
    else:
        action = _open(work, request, draft, twins, conversation)
    filed.add(Attempt(call.call_id, call.turn, action.id))
    if by_id is not filed:
        by_id.add(Attempt(call.call_id, call.turn, action.id))
    ordering.join_turn(work, key, call.turn, action.id)
    return action


def _open(
    work: Work, request: Propose, draft: Draft, twins: list[Action], conversation: str | None
) -> Action:
    call, rules = draft.call, draft.rules
    run = work.run_state(draft.run_key)
    fields: dict[str, Any] = {"conversation": conversation}
    if twins:
        fields["twins"] = tuple(twin.id for twin in twins[:5])
    if refused := judging.refusal(work, call, rules, run):
        code, cause = refused[0], draft.text(refused[1])
        fields |= {"error": cause, "finished_at": work.now, "delivered": True}
        verdict = Verdict(draft.policy.tier, cause, draft.policy.queue, Weighing(), [])
        status = Status.BLOCKED if code in _BLOCKS else Status.INVALID
        return _first_event(work, draft.action(status, code, verdict, fields))

    doubt = attempts.doubt_from(twins)
    if call.kind is Kind.PLAN:
        rule = "The agent asks for approval of a plan."
        verdict = Verdict(
            Tier.APPROVE, rule, draft.plan_queue, Weighing(), [doubt] if doubt else []
        )
    else:
        verdict = judging.judge(work, call, draft.shown, rules, run, doubt=doubt)
    fields["secret_digest"] = attempts.seal_secrets(work, draft.id, draft.secrets)
    action = _placed(work, request, draft, verdict, fields)
    if action.holds_turn if request.wait is None else request.wait:
        action = replace(action, attended=True)
    if verdict.plan and not verdict.off_plan:
        planning.step_taken_by(work, action)
    return _first_event(work, action)


def _placed(
    work: Work, request: Propose, draft: Draft, verdict: Verdict, fields: dict[str, Any]
) -> Action:
    """The new action in its first status."""
    claim = {"executor": request.executor, "deadline": work.now + request.lease}
    if verdict.tier is Tier.AUTO:
        fields["deadline"] = work.now + draft.rules.stale_after
        action = draft.action(Status.APPROVED, Code.APPROVED, verdict, fields)
        holder, trouble = ordering.obstacles(work, action)
        if holder or not (trouble or request.executor):
            return action
        if not trouble:
            claim |= {"started_at": work.now, "attempts": 1}
            return replace(action, status=Status.RUNNING, code=Code.RUNNING, **claim)
        verdict.tighten(Tier.APPROVE, ordering.explain(trouble))
    verdict.after = None

    hand_off = verdict.tier is Tier.HUMAN_ONLY
    fields |= queues.asking(
        work, draft.rules, verdict.queue, draft.policy.timeout, hand_off=hand_off
    )
    if hand_off:
        code = Code.QUESTION_PENDING if draft.call.kind is Kind.QUESTION else Code.HANDED_OFF
        return draft.action(Status.HANDED_OFF, code, verdict, fields)
    if draft.call.tool.shadow and request.executor:
        fields |= claim | {"staging": True, "escalates_at": None}
        return draft.action(Status.RUNNING, Code.RUNNING, verdict, fields)
    return draft.action(Status.PENDING, Code.APPROVAL_PENDING, verdict, fields)


def _first_event(work: Work, action: Action) -> Action:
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
    return work.record(None, action, Move.PROPOSE, None, details)


def _suspended(work: Work, request: Propose, action: Action) -> Action:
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
        checkpoints.suspend(work, call.run, state, [action], suspension, request.lease)
    elif suspension.whole_turn and checkpoints.find(work, action.run_key):
        # A handler that dies after this call must go on from here, or its model would ask again.
        work.unit.put(checkpoints.state_key(action.run_key), state)
    return action


@answers(LogRead)
def log_read(desk: LocalDesk, request: LogRead) -> Action:
    call = checked(desk.caller, request.call)

    def log(work: Work) -> Action:
        draft = Draft(work, call)
        if not desk.caller.direct:
            # Only a network loses replies, so only there is a repeat worth a record.
            key = f"run/{draft.run_key}/r{key_of(request.request_id)}"
            if logged := work.unit.get(key, str, rare=True):
                return work.load(logged)
            work.unit.put(key, draft.id)
        if not (draft.policy.read_only or call.tool.read_only):
            raise UsageError(f"{call.tool.name} is not read-only, so it has to be proposed.")
        verdict = Verdict(Tier.AUTO, draft.policy.reason, draft.policy.queue, Weighing(), [])
        verdict.basis = Basis.AUTO
        fields: dict[str, Any] = {
            "conversation": transcripts.keep(
                work, draft.run_key, call.conversation, draft.scrubber
            ),
            "started_at": work.now,
            "finished_at": work.now,
            "delivered": True,
        }
        if request.error is None:
            fields["result"] = storable(request.result, draft.scrubber)
            action = draft.action(Status.SUCCEEDED, Code.SUCCEEDED, verdict, fields)
        else:
            fields["error"] = draft.text(request.error)
            action = draft.action(Status.FAILED, Code.TOOL_FAILED, verdict, fields)
            ordering.join_turn(work, draft.run_key, call.turn, action.id)
        # Losing the log of a read to a power cut loses no effect, so it need not wait for the disk.
        work.unit.changes.synced = False
        return _first_event(work, action)

    return desk.commit(log)


@answers(Assess)
def assess(desk: LocalDesk, request: Assess) -> Assessment:
    work = desk.scratch()
    draft = Draft(work, checked(desk.caller, request.call))
    call, run = draft.call, work.run_state(run_key(desk.caller.name, request.call.run.id))
    filed = Attempts(work, draft.run_key, call.tool.name, call.arguments, call.given)
    doubt = attempts.doubt_from(filed.earlier())
    verdict = judging.judge(work, call, draft.shown, draft.rules, run, doubt=doubt, explain=True)
    reasons = [verdict.rule, *verdict.notes, *verdict.weighing.reasons]
    score = verdict.weighing.score or 0.0
    if refused := judging.refusal(work, call, draft.rules, run):
        verdict.tighten(Tier.APPROVE, refused[1])
        reasons.insert(0, f"It would not run: {refused[1]}")
        score = 1.0 if refused[0] in (Code.UNKNOWN_TOOL, Code.INVALID_ARGUMENTS) else score
    return Assessment(
        verdict.tier, score, [draft.text(reason) for reason in dict.fromkeys(reasons)]
    )
