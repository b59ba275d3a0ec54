"""What a call's signals mean for its tier."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from sayso.core.action import Arguments
from sayso.core.conversation import ChatMessage
from sayso.core.ids import run_key
from sayso.core.risk import Tier
from sayso.core.tools import ToolSpec
from sayso.policy.rulebook import ToolPolicy
from sayso.requests.calls import Call, Evidence
from sayso.service.actions import transcripts
from sayso.service.engine.context import CommandContext
from sayso.service.learning import agent_signals, learned_records, signal_words
from sayso.service.learning.experience import RANKING_NEEDS
from sayso.service.learning.learned_records import ToolHistory
from sayso.service.learning.risk_model import Model
from sayso.store.transaction import Transaction

# How much of a backlog a caller waits for. A server or a worker leaves none.
BACKLOG_FOR_AN_ASSESSMENT = 200_000
BACKLOG_IN_PASSING = 20_000
_NO_EVIDENCE = Evidence()


class Weighing(Struct, frozen=True):
    score: float | None = None
    signals: dict[str, Any] = {}
    """Stored on the action, and `signals` in conditions. No secret may be among them."""
    doubts: tuple[str, ...] = ()
    """Each sends a call that would have run by itself to a person."""
    reasons: tuple[str, ...] = ()
    low_risk: bool = False
    """The tool is opted in to `review_riskiest`, and this call is outside that share."""


_NOTHING_TO_WEIGH = Weighing()


def weigh(
    ctx: CommandContext,
    call: Call,
    shown: dict[str, Any],
    policy: ToolPolicy,
    *,
    explain: bool = False,
) -> Weighing:
    """`shown` is the arguments with secrets masked. `explain` asks for the reasons too."""
    evidence, store, agent = call.evidence, ctx.transaction.store, ctx.caller.name
    in_depth = explain or needs_history(policy)
    signals: dict[str, Any] = {}
    doubts: tuple[str, ...] = ()
    if evidence != _NO_EVIDENCE:
        forms, said = (call.arguments, call.given), (evidence.confidence, evidence.samples)
        signals, faults = agent_signals.checked(call.tool.name, forms, *said, evidence.signals)
        doubts = (*evidence.doubts, *faults, *doubts_from(signals, policy))
    elif policy.read_only and policy.tier is Tier.AUTO and not in_depth:
        return _NOTHING_TO_WEIGH
    if not in_depth:
        model = learned_records.model(store, agent)
        tool = model.tool(call.tool)
        score = model.score(tool, tool.cues(signals, shown), tool.inside_split(shown))
        return Weighing(score, signals, doubts)

    # Read apart from the proposal, which should not run again because a lesson was learned.
    reader = CommandContext(Transaction(store, guess=False), ctx.caller, ctx.now)

    def conversation() -> list[ChatMessage]:
        if call.conversation is None:
            return []
        earlier = transcripts.read(reader, run_key(agent, call.run.id), call.conversation.base)
        return [*earlier, *call.conversation.messages]

    lessons_of = (
        learned_records.model(store, agent, fresh=True),
        learned_records.history(reader, agent, call.tool.name),
    )
    return weigh_in_depth(
        reader,
        *lessons_of,
        call.tool,
        policy,
        shown,
        Weighing(None, signals, doubts),
        call.run.id,
        conversation,
        explain=explain,
    )


def needs_history(policy: ToolPolicy) -> bool:
    return policy.uses_signals or policy.review_riskiest is not None


def doubts_from(signals: dict[str, Any], policy: ToolPolicy) -> list[str]:
    said = signal_words.of_testimony(signals, policy.min_confidence, policy.min_agreement)
    return [fact.text for fact in said if fact.warns]


def weigh_in_depth(
    ctx: CommandContext,
    model: Model,
    history: ToolHistory,
    spec: ToolSpec,
    policy: ToolPolicy,
    arguments: Arguments,
    heard: Weighing,
    run_id: str,
    conversation: Callable[[], list[ChatMessage]],
    *,
    explain: bool = False,
) -> Weighing:
    """Add what takes the tool's history and the conversation to what was `heard` from the agent."""
    tool, signals = model.tool(spec), heard.signals
    score = model.score(tool, tool.cues(signals, arguments), tool.inside_split(arguments))
    messages = conversation() if explain or policy.uses_signals else []
    found = learned_records.structure(ctx, history, tool, spec, arguments, messages)
    low_risk = False
    # A call unlike any that was approved is reviewed, however well its tool has done.
    familiar = found.approved_before and not found.outside and tool.counts[1] >= RANKING_NEEDS
    if policy.review_riskiest is not None and policy.review_riskiest < 1 and familiar:
        # One lot for the whole run, so that asking again in other words does not draw again.
        lot = learned_records.lot(ctx.controls.salt, history.agent, spec.name, run_id)
        low_risk = (
            history.experience.share_riskier(model, tool, score, lot) >= policy.review_riskiest
        )
    reasons: tuple[str, ...] = ()
    if explain:
        said = signal_words.of_testimony(signals, policy.min_confidence, policy.min_agreement)
        told = (
            *said,
            *signal_words.of_history(tool, arguments),
            *signal_words.of_precedents(found, tool, arguments),
            *signal_words.of_conversation(found, arguments),
        )
        reasons = (*heard.doubts, *(fact.text for fact in told))
    if policy.uses_signals:
        signals = {**signals, **found.signals, "score": score}
    return Weighing(score, signals, heard.doubts, reasons, low_risk)
