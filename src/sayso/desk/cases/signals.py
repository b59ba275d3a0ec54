"""A call's signals for its card, and spot checks."""

from msgspec import json
from msgspec.structs import replace

from sayso.core.action import Action, Basis, Kind
from sayso.core.errors import Conflict
from sayso.core.ids import action_number
from sayso.core.principal import Role
from sayso.core.risk import Tier
from sayso.core.status import UNDECIDED
from sayso.core.text import TEXT_LIMIT, clip
from sayso.desk import attempts, judging, permissions, transcripts
from sayso.desk.attempts import Attempts
from sayso.desk.drafting import Draft, checked
from sayso.desk.learning import learner, lessons, weighing
from sayso.desk.local import LocalDesk, answers, commits
from sayso.desk.requests.reading import GetAction
from sayso.desk.requests.signals import (
    Foresee,
    GetSignals,
    ListSpotChecks,
    Outlook,
    SignalCard,
    SpotCheck,
)
from sayso.desk.work import Work
from sayso.signals import facts
from sayso.store import listing

_IDS_PER_READ = 500


@answers(Foresee)
def foresee(desk: LocalDesk, request: Foresee) -> Outlook:
    work = desk.scratch()
    draft = Draft(work, checked(desk.caller, request.call))
    call, run = draft.call, work.run_state(draft.run_key)
    filed = Attempts(work, draft.run_key, call.tool.name, call.arguments, call.given)
    twins = filed.earlier()
    if (
        filed.replayed(call.call_id, call.turn)
        or filed.joinable(twins, call.turn)
        or judging.refusal(work, call, draft.rules, run)
    ):
        return Outlook.REPLAY
    if weighing.needs_history(draft.policy):
        return Outlook.OPEN
    doubt = attempts.doubt_from(twins)
    verdict = judging.judge(work, call, draft.shown, draft.rules, run, doubt=doubt)
    unseen = verdict.tier is Tier.AUTO and verdict.basis is not Basis.PLAN
    return Outlook.OPEN if unseen else Outlook.ASKS


@answers(GetSignals)
def get_signals(desk: LocalDesk, request: GetSignals) -> SignalCard:
    action = desk.ask(GetAction(request.id))
    if action.kind is not Kind.CALL or action.purged or action.score is None:
        return SignalCard(action.score, [], False)
    learner.catch_up(desk, weighing.BACKLOG_IN_PASSING)
    work, arguments = desk.scratch(), action.arguments
    spec = work.spec(action.spec_key)
    policy = work.rules(action.agent).for_tool(spec)
    tool = lessons.model(desk.store, action.agent, fresh=True).tool(spec)
    history = lessons.history(work, action.agent, action.tool)
    conversation = transcripts.conversation(work, action)
    found = lessons.structure(work, history, tool, spec, arguments, conversation)
    drawn = work.unit.doc(lessons.SPOT_CHECKS + action.id) is not None
    told = [*facts.of_testimony(action.signals, policy.min_confidence, policy.min_agreement)]
    # Once it is decided, the history holds the call itself.
    if drawn or action.status in UNDECIDED:
        told += [*facts.of_history(tool, arguments), *facts.of_precedents(found, tool, arguments)]
    told += facts.of_conversation(found, arguments)
    return SignalCard(action.score, sorted(told, key=lambda fact: not fact.warns), drawn)


@answers(ListSpotChecks)
def list_spot_checks(desk: LocalDesk, request: ListSpotChecks) -> list[Action]:
    learner.catch_up(desk, weighing.BACKLOG_IN_PASSING)
    work, caller, found = desk.scratch(), desk.caller, list[Action]()
    ids = [json.decode(doc) for _, doc in reversed(desk.store.records(lessons.SPOT_CHECKS))]
    while ids and len(found) < request.limit:
        some, ids = ids[:_IDS_PER_READ], ids[_IDS_PER_READ:]
        found += [
            action
            for _, action in sorted(listing.by_id(desk.store, some).items(), reverse=True)
            if not action.purged
            and (caller.role is not Role.REVIEWER or permissions.may_decide(work, caller, action))
        ]
    return found[: request.limit]


@commits(SpotCheck, guess=False)
def spot_check(work: Work, request: SpotCheck) -> Action:
    action = work.load(request.id)
    permissions.require_decider(work, action, approving=request.ok)
    type = learner.SPOT_PASSED if request.ok else learner.SPOT_FAILED
    key, by = lessons.SPOT_CHECKS + action.id, work.caller.name
    if action.purged or work.unit.doc(key) is None:
        chain = work.unit.store.chain(action_number(action.id))
        if any((logged.event.type, logged.event.actor) == (type, by) for logged in chain):
            return action
        raise Conflict(f"{action.id} is not waiting for a spot check.")
    work.unit.delete(key)
    reason = clip((request.reason or "").strip(), TEXT_LIMIT) or None
    note = f"{by} looked at it afterwards, and found it {'right' if request.ok else 'wrong'}."
    noted = replace(action, notes=(*action.notes, f"{note} {reason}" if reason else note))
    return work.note(noted, type, {"reason": reason})
