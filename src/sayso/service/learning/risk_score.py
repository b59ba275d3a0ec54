"""A call's risk score, and the signals that rules may read.

Most calls need only the model, so the rest of what has been learned is imported on first use.
"""

from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from msgspec import Struct
from msgspec.structs import replace

from sayso.core.action import Action, Arguments, Basis
from sayso.core.conversation import ChatMessage
from sayso.core.opinion import Opinion
from sayso.core.risk import Tier
from sayso.core.tools import ToolSpec
from sayso.policy.rulebook import ToolPolicy
from sayso.requests.calls import Call, Evidence
from sayso.service.actions import transcripts
from sayso.service.engine import records
from sayso.service.engine.context import CommandContext
from sayso.service.learning import agent_signals
from sayso.service.learning.agent_signals import FROM_HISTORY, JUDGE
from sayso.service.learning.argument_values import with_numbers
from sayso.service.learning.risk_model import Model, scope_of
from sayso.store.base import Store
from sayso.store.transaction import Transaction

if TYPE_CHECKING:
    from sayso.service.actions.new_action import Draft
    from sayso.service.learning.learned_records import ToolHistory

# A caller waits for at most this many events to be learned. A server or a worker leaves none.
BACKLOG_FOR_AN_ASSESSMENT = 200_000
BACKLOG_IN_PASSING = 20_000
_SNAPSHOT_LASTS = 5.0
_snapshots: WeakKeyDictionary[Store, dict[str, tuple[float, Model]]] = WeakKeyDictionary()
_NO_EVIDENCE = Evidence()
Learned = tuple[CommandContext, Model, "ToolHistory"]
"""What decisions have taught about an agent and one tool, with a context that reads the rest."""


class Estimate(Struct, frozen=True):
    score: float | None = None
    signals: dict[str, Any] = {}
    """Stored on the action, and `signals` in conditions. No secret may be among them."""
    doubts: tuple[str, ...] = ()
    """Each sends a call that would have run by itself to a person."""
    reasons: tuple[str, ...] = ()
    low_risk: bool = False
    """The tool is opted in to `review_riskiest`, and this call is outside that share."""


NO_ESTIMATE = Estimate()


def model_of(store: Store, scope: str, *, fresh: bool = False) -> Model:
    """This process's copy, which spares a proposal the read. Nobody may change it."""
    known = _snapshots.get(store) or _snapshots.setdefault(store, {})
    until, found = known.get(scope, (0.0, None))
    if fresh or found is None or until < monotonic():
        found = Transaction(store).get(records.LEARNED_MODEL.named(scope), Model) or Model()
        known[scope] = monotonic() + _SNAPSHOT_LASTS, found
    return found


def forget_models(store: Store) -> None:
    _snapshots.pop(store, None)


def with_opinion(ctx: CommandContext, subject: "Action | Draft", opinion: Opinion) -> Estimate:
    """The risk of a call once the judge has answered, or has failed to. It writes nothing.

    `subject` is a stored action, or the draft of an assessment, which also gets `reasons`.

    1. If the tool's policy `needs_history`, call `proposals.catch_up` before the command.
    2. Give the result to `call_facts.add_risk`, and evaluate the facts again. That sets
       `signals.judge`, and whether the call is outside the share of `review_riskiest`.
    3. On an action, store `opinion` with the result's `score` and `signals`, and set `basis` from
       the verdict. A claim reads them from there, and the learner reads the opinion.

    A failed opinion leaves `signals.judge` absent and `low_risk` false. Sending the call to a
    person because of a failure or an objection is up to the caller.
    """
    if not isinstance(subject, Action):
        return of_call(ctx, subject.call, subject.shown, subject.policy, opinion, explain=True)
    spec = ctx.spec(subject.spec_key)
    policy = ctx.rules_for(subject).for_tool(spec)
    risk = with_history(
        *_learned(ctx, subject.agent, subject.run.tenant, spec),
        spec,
        policy,
        subject.arguments,
        _as_given(subject, policy, opinion),
        opinion,
        subject.run.id,
        partial(transcripts.conversation, ctx, subject),
    )
    # By now the call's own approval may be part of the history.
    earlier = {name: value for name, value in subject.signals.items() if name in FROM_HISTORY}
    return replace(risk, signals=risk.signals | earlier)


def of_call(
    ctx: CommandContext,
    call: Call,
    shown: Arguments,
    policy: ToolPolicy,
    opinion: Opinion | None = None,
    *,
    explain: bool = False,
) -> Estimate:
    """`shown` is the arguments with secrets masked. `explain` asks for the reasons too."""
    evidence, agent, spec = call.evidence, ctx.caller.name, call.tool
    in_depth, from_agent = explain or policy.needs_history or opinion, NO_ESTIMATE
    if evidence != _NO_EVIDENCE:
        forms, said = (call.arguments, call.given), (evidence.confidence, evidence.samples)
        signals, faults = agent_signals.checked(spec.name, forms, *said, evidence.signals)
        from_agent = Estimate(None, signals, (*evidence.doubts, *faults, *_doubts(signals, policy)))
    elif policy.read_only and policy.tier is Tier.AUTO and not in_depth:
        return NO_ESTIMATE
    if not in_depth:
        model = model_of(ctx.store, scope_of(agent, call.run.tenant))
        tool, shown = model.tool(spec), with_numbers(spec, shown)
        score = model.score(tool, tool.cues(from_agent.signals, shown), tool.inside_split(shown))
        return Estimate(score, from_agent.signals, from_agent.doubts)

    def conversation() -> list[ChatMessage]:
        if call.conversation is None:
            return []
        earlier = transcripts.read(ctx, call.run.key(agent), call.conversation.base)
        return [*earlier, *call.conversation.messages]

    return with_history(
        *_learned(ctx, agent, call.run.tenant, spec),
        spec,
        policy,
        shown,
        replace(from_agent, signals=_judged(from_agent.signals, opinion)),
        opinion,
        call.run.id,
        conversation,
        explain=explain,
    )


def of_action(
    ctx: CommandContext,
    action: Action,
    spec: ToolSpec,
    policy: ToolPolicy,
    edited: Arguments | None = None,
    learned: Learned | None = None,
) -> Estimate:
    """A stored action's signals, against today's thresholds.

    Those that come from history stay as they were, since its own approval has become part of that
    history. They are worked out again for other arguments, or from what a backtest has `learned`.
    """
    opinion = action.first_opinion if learned else action.opinion if edited is None else None
    from_agent = _as_given(action, policy, opinion)
    has_all = "score" in action.signals or not policy.uses_signals
    if edited is None and learned is None and has_all:
        low_risk = action.basis is Basis.LOW_RISK and not _failed(opinion)
        signals = _judged(action.signals, opinion)
        return Estimate(action.score, signals, from_agent.doubts, (), low_risk)
    if not policy.needs_history:
        return from_agent
    return with_history(
        *(learned or _learned(ctx, action.agent, action.run.tenant, spec)),
        spec,
        policy,
        action.arguments if edited is None else edited,
        from_agent,
        opinion,
        action.run.id,
        partial(transcripts.conversation, ctx, action),
    )


def _as_given(action: Action, policy: ToolPolicy, opinion: Opinion | None) -> Estimate:
    """What the agent and the judge said of an action, with nothing from history."""
    given, faulty = agent_signals.as_given(action.signals), agent_signals.FAULTY in action.signals
    doubts = (*["Some of its signals could not be read."] * faulty, *_doubts(given, policy))
    return Estimate(None, _judged(given, opinion), doubts)


def _judged(signals: dict[str, Any], opinion: Opinion | None) -> dict[str, Any]:
    """`signals.judge` comes from the opinion and from nowhere else."""
    others = {name: value for name, value in signals.items() if name != JUDGE}
    return others if opinion is None or _failed(opinion) else others | {JUDGE: opinion.wrong}


def _failed(opinion: Opinion | None) -> bool:
    return opinion is not None and opinion.wrong is None


def _learned(ctx: CommandContext, agent: str, tenant: str | None, spec: ToolSpec) -> Learned:
    from sayso.service.learning import learned_records

    # Read apart from the command, which should not run again because something was learned.
    store = ctx.store
    reader = CommandContext(store, ctx.caller, ctx.now)
    model = model_of(store, scope_of(agent, tenant), fresh=True)
    return reader, model, learned_records.history(reader, agent, tenant, spec.name)


def _doubts(signals: dict[str, Any], policy: ToolPolicy) -> list[str]:
    from sayso.service.learning import signal_words

    return [fact.text for fact in signal_words.of_agent(signals, policy) if fact.warns]


def with_history(
    ctx: CommandContext,
    model: Model,
    history: "ToolHistory",
    spec: ToolSpec,
    policy: ToolPolicy,
    arguments: Arguments,
    from_agent: Estimate,
    opinion: Opinion | None,
    run_id: str,
    conversation: Callable[[], list[ChatMessage]],
    *,
    explain: bool = False,
) -> Estimate:
    """Complete the estimate `from_agent` with the tool's history and the conversation."""
    from sayso.service.learning import learned_records, signal_words
    from sayso.service.learning.experience import RANKING_NEEDS

    tool, signals, arguments = model.tool(spec), from_agent.signals, with_numbers(spec, arguments)
    score = model.score(tool, tool.cues(signals, arguments), tool.inside_split(arguments), opinion)
    messages = conversation() if explain or policy.uses_signals else []
    found = learned_records.structure(ctx, history, tool, spec, arguments, messages)
    low_risk = False
    # A call unlike any that was approved is reviewed, however well its tool has done.
    familiar = found.approved_before and not found.outside and tool.counts[1] >= RANKING_NEEDS
    share = policy.review_riskiest
    if share is not None and share < 1 and familiar and not _failed(opinion):
        # The whole run shares one draw, so that asking again in other words gains nothing.
        draw = learned_records.draw(ctx.controls.salt, history.agent, spec.name, run_id)
        judge = opinion.model if opinion else None
        low_risk = history.experience.share_riskier(model, tool, score, draw, judge) >= share
    reasons: tuple[str, ...] = ()
    if explain:
        told = (
            *signal_words.of_agent(signals, policy),
            *signal_words.of_trust(model, opinion),
            *signal_words.of_history(tool, arguments, opinion),
            *signal_words.of_precedents(found, tool, arguments),
            *signal_words.of_identifiers(found),
            *signal_words.of_amounts(found),
        )
        reasons = (*from_agent.doubts, *(fact.text for fact in told))
    if policy.uses_signals:
        signals = {**signals, **found.signals, "score": score}
    return Estimate(score, signals, from_agent.doubts, reasons, low_risk)
