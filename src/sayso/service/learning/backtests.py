"""Judge the stored calls again, oldest first, under a policy that is not in force."""

from collections import Counter, deque
from collections.abc import Iterator
from itertools import takewhile
from math import inf

from msgspec.structs import replace

from sayso.core.action import Action, Basis, Kind
from sayso.core.ids import action_number
from sayso.core.parts import keys_of
from sayso.core.query import Conclusion
from sayso.core.reasons import Reason, ReasonCode
from sayso.core.risk import Tier
from sayso.core.sentence import sentence
from sayso.core.status import FINAL, Code, Status
from sayso.core.tools import ToolSpec
from sayso.policy.conditions import arguments_named, compiled
from sayso.policy.evaluate import Allowance, Verdict, evaluate
from sayso.policy.model import Policy
from sayso.policy.rulebook import Rulebook, ToolPolicy
from sayso.requests.insights import Backtested, Miss, Replay
from sayso.service.actions import call_facts
from sayso.service.actions.deduplication import add_doubts
from sayso.service.controls import budgets
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.service.learning import endings, risk_score
from sayso.service.learning.agent_signals import JUDGE
from sayso.service.learning.learned_records import Cursor
from sayso.service.learning.learner import Learner
from sayso.store import lists

_BATCH = 1000
_MISSES_LISTED = 1000
_CALLS_PER_FIT = 25
_HINDSIGHT = tuple(
    family.prefix()
    for family in (
        records.BUDGET,
        records.RUN,
        records.LEARNED_DAY,
        records.LEARNED_MODEL,
        records.LEARNED_RESOURCE,
        records.LEARNED_TOOL,
    )
)
_WRONG = {"edited": "edited", "rejected": "rejected", "spot_failed": "found wrong"}


class _WithoutHindsight(CommandContext):
    """Budgets and runs start empty, and nothing has been learned. It is never committed."""

    def doc(self, key: str | int, *, rare: bool = False) -> str | None:
        if isinstance(key, str) and key.startswith(_HINDSIGHT):
            return self.changes.records.get(key)
        return super().doc(key, rare=rare)


def replay(engine: Engine, policy: Policy, agent: str | None, since: float) -> Backtested:
    backtest = _Simulation(engine, policy, agent)
    for action in _calls(engine, agent):
        if action.created_at >= since:
            backtest.take(action)
    tools = [backtest.tools[key] for key in sorted(backtest.tools)]
    return Backtested(
        reviews_saved=sum(tool.saved for tool in tools),
        reviews_added=sum(tool.added for tool in tools),
        missed=sum(tool.missed for tool in tools),
        without_opinion=sum(tool.without_opinion for tool in tools),
        tools=tools,
        let_through=list(backtest.misses),
        purged=backtest.purged,
        problems=dict(backtest.problems.most_common(20)),
    )


def _calls(engine: Engine, agent: str | None) -> Iterator[Action]:
    after = 0
    while batch := lists.oldest(engine.store, after, _BATCH, agent):
        after = action_number(batch[-1].id)
        for action in batch:
            # Any other that was refused at its proposal reached neither a rule nor a person.
            was_judged = action.basis or action.asked_at is not None or action.code is Code.DENIED
            if action.kind is Kind.CALL and was_judged:
                yield action


def _reads_judge(policy: ToolPolicy) -> bool:
    return bool(policy.auto_if and ("signals", JUDGE) in compiled(policy.auto_if).fields)


class _Simulation:
    def __init__(self, engine: Engine, policy: Policy, agent: str | None) -> None:
        self.tools: dict[tuple[str, str], Replay] = {}
        self.misses: deque[Miss] = deque(maxlen=_MISSES_LISTED)
        self.problems: Counter[str] = Counter()
        self.purged = 0
        self._ctx = _WithoutHindsight(engine.store, engine.caller, engine.now())
        self._policy, self._agent = policy, agent
        self._rules: dict[str, Rulebook] = {}
        self._objected_at: dict[tuple[str, str], dict[str | None, float]] = {}
        """By run and tool, and then by kind. None stands for the whole tool."""
        self._spared: set[str] = set()
        self._learner, self._learned = Learner(self._ctx, Cursor()), 0

    def take(self, action: Action) -> None:
        if action.purged:
            self.purged += 1
            return
        self._ctx.now = action.created_at
        spec, rules = self._ctx.spec(action.spec_key), self._rulebook(action.agent)
        policy = rules.for_tool(spec)
        is_judged = policy.judge is not None or _reads_judge(policy)
        if not is_judged and action.first_opinion:
            action = replace(action, opinion=None, proposed_opinion=None)
        elif is_judged and policy.judge is None:
            self.problems[f"{spec.name} goes by `signals.judge`, which will need a [judge]."] += 1
        verdict, ending = self._verdict(action, spec, rules), self._ending(action)
        tier, rule = verdict.tier, verdict.reason.text

        is_denied = verdict.refusal is Code.DENIED
        was_asked = action.asked_at is not None and (not action.approver or bool(action.votes))
        is_asked = not (tier is Tier.AUTO or is_denied or verdict.spares_staff)
        counts = self.tools.setdefault((action.agent, spec.name), Replay(action.agent, spec.name))
        counts.calls += 1
        counts.reviews_before += was_asked
        counts.reviews_after += is_asked
        counts.saved += was_asked and not is_asked
        counts.added += is_asked and not was_asked
        counts.human_only += is_asked and tier is Tier.HUMAN_ONLY and action.tier is not tier
        counts.denied += is_denied and action.code is not Code.DENIED
        opinion = action.first_opinion
        counts.without_opinion += is_judged and (not opinion or opinion.wrong is None)
        if was_asked and not is_asked:
            self._spared.add(action.id)
        if ending in _WRONG and is_asked:
            times = self._objected_at.setdefault((action.run_key, action.tool), {})
            keys: list[str | None] = [*keys_of(verdict.parts)]
            for key in keys or [None]:
                times[key] = min(action.decided_at or action.created_at, times.get(key, inf))
        elif ending in _WRONG and not is_denied:
            counts.missed += 1
            summary = sentence(spec.name, policy.summary, spec.with_decimals(action.as_proposed))
            by, reason = (action.decided_by, action.reason) if was_asked else (None, None)
            self.misses.append(
                Miss(action.id, spec.name, summary, _WRONG[ending], by, reason, rule)
            )
        undecided = was_asked and is_asked and ending is None
        if policy.needs_history and not (undecided or is_denied or verdict.spares_staff):
            # Nobody would have decided a call that ran unseen, so it would have taught nothing.
            self._learner.replay(action, ending if was_asked and is_asked else None)
            self._learned += 1
            if self._learned % _CALLS_PER_FIT == 0:
                self._learner.fit()

    def _rulebook(self, agent: str) -> Rulebook:
        if agent not in self._rules:
            controls = self._ctx.controls
            number = controls.operator_policy if self._agent else controls.agent_policies.get(agent)
            kept = version.policy if (version := self._ctx.policy(number)) else None
            layers = (self._policy, kept) if self._agent else (kept, self._policy)
            self._rules[agent] = Rulebook(*layers)
        return self._rules[agent]

    def _ending(self, action: Action) -> Conclusion | None:
        if action.basis is Basis.REQUESTER:
            return None
        if action.status is Status.REJECTED:
            return "rejected"
        if action.basis is Basis.PERSON:
            unedited: Conclusion = "completed" if action.tier is Tier.HUMAN_ONLY else "approved"
            return "edited" if action.edited else unedited
        # A spot check leaves a note, so only an action with notes needs its events read.
        chain = self._ctx.store.chain(action_number(action.id)) if action.notes else []
        return "spot_failed" if any(e.event.type == endings.SPOT_FAILED for e in chain) else None

    def _verdict(self, action: Action, spec: ToolSpec, rules: Rulebook) -> Verdict:
        """Grants, plans, the order of calls and the tool's own Python stand as they were."""
        ctx, arguments = self._ctx, action.as_proposed
        facts = call_facts.gather(ctx, rules, action.agent, action.run, spec, arguments, {})
        policy, then = facts.policy, Reason(action.rule_code or ReasonCode.TIER, action.rule)
        for condition in policy.conditions if spec.secret and not policy.hidden else ():
            if arguments_named(condition) & set(spec.secret):
                self.problems[f"`{condition}` needs a secret, which was not kept."] += 1
                return Verdict(max(action.tier, policy.tier, key=list(Tier).index), then, ())
        learned = (ctx, *self._learner.learned_about(action))
        call_facts.add_risk(
            facts, risk_score.of_action(ctx, action, spec, policy, arguments, learned)
        )
        facts.sightings = action.sightings
        facts.findings, facts.pause, facts.grants = action.findings, None, ()
        # A call that the judge never read is taken as one that it would neither stop nor spare.
        facts.opinion, facts.hoped_for = action.first_opinion, None if action.first_opinion else {}
        facts.low_risk &= bool(action.first_opinion or not policy.judge)
        times = self._objected_at.get((action.run_key, action.tool), {})
        objected = [key for key, at in times.items() if at <= action.created_at]
        facts.objections = [Kind.CALL] if None in objected else []
        facts.kind_objections = {key: [Kind.CALL] for key in objected if key is not None}
        # A twin that would have run unseen could not have been rejected, edited or left to expire.
        twins = takewhile(lambda id: id not in self._spared, action.twins)
        add_doubts(facts, [*filter(None, map(ctx.action, twins))])
        if action.rule_code in (ReasonCode.EARLIER_CALL, ReasonCode.STRUCK_FROM_PLAN):
            facts.doubts += (then,)
        if action.basis is Basis.GRANT:
            # The grant covered this call, whatever other kinds had been objected to by then.
            facts.grants, facts.kind_objections = (Allowance(Basis.GRANT, then),), {}
        elif action.basis is Basis.PLAN:
            facts.plan_step = Allowance(Basis.PLAN, then)
        verdict = evaluate(facts)
        if verdict.tier is Tier.AUTO or action.may_have_run or action.status not in FINAL:
            budgets.hold(ctx, facts)
        reasons = (verdict.reason, *verdict.warnings)
        self.problems.update(r.text for r in reasons if r.code is ReasonCode.CONDITION_FAILED)
        return verdict
