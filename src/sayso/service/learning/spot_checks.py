"""A call's signals for its card, and spot checks."""

from msgspec.structs import replace

from sayso.core.action import Action, Basis, Kind
from sayso.core.errors import Conflict
from sayso.core.ids import action_number
from sayso.core.principal import Role
from sayso.core.status import UNDECIDED
from sayso.core.text import TEXT_LIMIT, clip
from sayso.policy.evaluate import evaluate
from sayso.requests.actions import GetAction
from sayso.requests.signals import (
    Foresee,
    GetSignals,
    ListSpotChecks,
    Outlook,
    SignalCard,
    SpotCheck,
)
from sayso.service.accounts import known_names, permissions
from sayso.service.actions import lifecycle, transcripts
from sayso.service.actions.new_action import Draft, checked
from sayso.service.engine import records
from sayso.service.engine.commands import Engine, Handlers, command
from sayso.service.engine.context import CommandContext
from sayso.service.learning import endings, learned_records, learner, risk_score, signal_words
from sayso.service.learning.argument_values import with_numbers
from sayso.store import lists

_IDS_PER_READ = 500


def foresee(engine: Engine, request: Foresee) -> Outlook:
    ctx = engine.scratch()
    draft = Draft(ctx, checked(engine.caller, request.call))
    call = draft.call
    filed = draft.attempts(call.arguments, call.given)
    twins = filed.earlier()
    verdict = evaluate(draft.facts(twins))
    if verdict.refusal or filed.replayed(call.call_id, call.turn) or filed.joinable(twins, call):
        return Outlook.REPLAY
    unseen = verdict.basis not in (None, Basis.PLAN)
    return Outlook.OPEN if unseen or draft.policy.needs_history else Outlook.ASKS


def get_signals(engine: Engine, request: GetSignals) -> SignalCard:
    action = engine.ask(GetAction(request.id))
    if action.kind is not Kind.CALL or action.purged or action.score is None:
        return SignalCard(action.score, [], False)
    learner.catch_up(engine, risk_score.BACKLOG_IN_PASSING)
    ctx = engine.scratch()
    spec = ctx.spec(action.spec_key)
    arguments = with_numbers(spec, action.arguments)
    policy = ctx.rules_for(action).for_tool(spec)
    history = learned_records.history(ctx, action.agent, action.run.tenant, action.tool)
    model = risk_score.model_of(engine.store, history.scope, fresh=True)
    tool = model.tool(spec)
    conversation = transcripts.conversation(ctx, action)
    found = learned_records.structure(ctx, history, tool, spec, arguments, conversation)
    drawn = ctx.doc(records.SPOT_CHECK.key(action.id)) is not None
    told = [*signal_words.of_agent(action.signals, policy)]
    # Once it is decided, the history holds the call itself.
    if drawn or action.status in UNDECIDED:
        told += [
            *signal_words.of_trust(model, action.opinion),
            *signal_words.of_history(tool, arguments, action.opinion),
            *signal_words.of_precedents(found, tool, arguments),
        ]
    told += signal_words.of_amounts(found)
    return SignalCard(action.score, sorted(told, key=lambda fact: not fact.warns), drawn)


def list_spot_checks(engine: Engine, request: ListSpotChecks) -> list[Action]:
    learner.catch_up(engine, risk_score.BACKLOG_IN_PASSING)
    ctx, caller, found = engine.scratch(), engine.caller, list[Action]()
    ids = list(reversed(ctx.store.get_all(records.SPOT_CHECK.prefix(), str).values()))
    if ids and caller.tenant:
        # This spares reading the actions of every other tenant.
        tools = {(call.agent, call.tool) for call in known_names.calls(ctx)}
        own = (learned_records.history(ctx, agent, caller.tenant, tool) for agent, tool in tools)
        ids = sorted({id for one in own for id in one.spot_checks}.intersection(ids), reverse=True)
    while ids and len(found) < request.limit:
        some, ids = ids[:_IDS_PER_READ], ids[_IDS_PER_READ:]
        found += [
            action
            for _, action in sorted(lists.by_id(engine.store, some).items(), reverse=True)
            if not action.purged
            and (caller.role is not Role.REVIEWER or permissions.may_decide(ctx, caller, action))
        ]
    return found[: request.limit]


def spot_check(ctx: CommandContext, request: SpotCheck) -> Action:
    action = lifecycle.load(ctx, request.id)
    permissions.require_decider(ctx, action, approving=request.ok)
    type = endings.SPOT_PASSED if request.ok else endings.SPOT_FAILED
    key, by = records.SPOT_CHECK.key(action.id), ctx.caller.name
    if action.purged or ctx.doc(key) is None:
        chain = ctx.store.chain(action_number(action.id))
        if any((logged.event.type, logged.event.actor) == (type, by) for logged in chain):
            return action
        raise Conflict(f"{action.id} is not waiting for a spot check.")
    ctx.delete(key)
    reason = clip((request.reason or "").strip(), TEXT_LIMIT) or None
    note = f"{by} looked at it afterwards, and found it {'right' if request.ok else 'wrong'}."
    noted = replace(action, notes=(*action.notes, f"{note} {reason}" if reason else note))
    noted = replace(noted, found_wrong_by=None if request.ok else by)
    return ctx.note(noted, type, {"reason": reason})


HANDLERS: Handlers = {
    Foresee: foresee,
    GetSignals: get_signals,
    ListSpotChecks: list_spot_checks,
    SpotCheck: command(spot_check),
}
