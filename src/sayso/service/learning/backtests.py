"""Judge the stored calls again, oldest first, under a policy that is not in force."""

from collections import Counter, deque
from collections.abc import Iterator
from functools import partial
from math import inf

from sayso.core.action import Action, Basis, Kind
from sayso.core.ids import action_number
from sayso.core.risk import Tier
from sayso.core.sentence import sentence
from sayso.core.status import Status
from sayso.core.tools import ToolSpec
from sayso.policy import verdict as conditions
from sayso.policy.conditions import arguments_named
from sayso.policy.model import Policy
from sayso.policy.rulebook import Rulebook, ToolPolicy
from sayso.requests.insights import Backtested, Miss, Replay
from sayso.service.actions import transcripts
from sayso.service.controls import budgets
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.service.learning import agent_signals, learner, risk_score
from sayso.service.learning.learned_records import Cursor
from sayso.service.learning.learner import Learner
from sayso.service.learning.rates import Ending
from sayso.service.learning.risk_score import Weighing
from sayso.store import lists
from sayso.store.transaction import Transaction

_BATCH = 1000
_MISSES_LISTED = 1000
_CALLS_PER_FIT = 25
_WRONG = {"edited": "edited", "rejected": "rejected", "spot_failed": "found wrong"}


class _WithoutHindsight(Transaction):
    """Budgets start empty and nothing has been learned. It is never committed."""

    def doc(self, key: str | int, *, rare: bool = False) -> str | None:
        if isinstance(key, str) and key.startswith(("learned/", "budget/")):
            return self.changes.records.get(key)
        return super().doc(key, rare=rare)


def replay(engine: Engine, policy: Policy, agent: str | None, since: float) -> Backtested:
    trial = _Trial(engine, policy, agent)
    for action in _calls(engine, agent):
        if action.created_at >= since:
            trial.take(action)
    tools = [trial.tools[key] for key in sorted(trial.tools)]
    return Backtested(
        reviews_saved=sum(tool.saved for tool in tools),
        reviews_added=sum(tool.added for tool in tools),
        missed=sum(tool.missed for tool in tools),
        tools=tools,
        let_through=list(trial.misses),
        purged=trial.purged,
        problems=dict(trial.problems.most_common(20)),
    )


def _calls(engine: Engine, agent: str | None) -> Iterator[Action]:
    after = 0
    while batch := lists.oldest(engine.store, after, _BATCH, agent):
        after = action_number(batch[-1].id)
        # One that was refused at its proposal reached neither a rule nor a person.
        yield from (a for a in batch if a.kind is Kind.CALL and (a.basis or a.asked_at is not None))


class _Trial:
    def __init__(self, engine: Engine, policy: Policy, agent: str | None) -> None:
        self.tools: dict[tuple[str, str], Replay] = {}
        self.misses: deque[Miss] = deque(maxlen=_MISSES_LISTED)
        self.problems: Counter[str] = Counter()
        self.purged = 0
        self._ctx = CommandContext(
            _WithoutHindsight(engine.store, guess=False), engine.caller, engine.now()
        )
        self._policy, self._agent = policy, agent
        self._rules: dict[str, Rulebook] = {}
        self._specs: dict[str, ToolSpec] = {}
        self._objected_at: dict[tuple[str, str], float] = {}
        self._learner, self._learned = Learner(self._ctx, Cursor()), 0

    def take(self, action: Action) -> None:
        if action.purged:
            self.purged += 1
            return
        self._ctx.now = action.created_at
        if action.spec_key not in self._specs:
            self._specs[action.spec_key] = self._ctx.spec(action.spec_key)
        spec = self._specs[action.spec_key]
        policy = self._rulebook(action.agent).for_tool(spec)
        (tier, rule), ending = self._judge(action, spec, policy), self._ending(action)

        was_asked, is_asked = action.asked_at is not None, tier is not Tier.AUTO
        counts = self.tools.setdefault((action.agent, spec.name), Replay(action.agent, spec.name))
        counts.calls += 1
        counts.reviews_before += was_asked
        counts.reviews_after += is_asked
        counts.saved += was_asked and not is_asked
        counts.added += is_asked and not was_asked
        counts.human_only += tier is Tier.HUMAN_ONLY and action.tier is not Tier.HUMAN_ONLY
        if ending in _WRONG and is_asked:
            key, at = (action.run_key, action.tool), action.decided_at or action.created_at
            self._objected_at[key] = min(at, self._objected_at.get(key, inf))
        elif ending in _WRONG:
            counts.missed += 1
            summary = sentence(spec.name, policy.summary, learner.as_proposed(action))
            by, reason = (action.decided_by, action.reason) if was_asked else (None, None)
            self.misses.append(
                Miss(action.id, spec.name, summary, _WRONG[ending], by, reason, rule)
            )
        undecided = was_asked and is_asked and ending is None
        if risk_score.needs_history(policy) and not undecided:
            # Nobody would have decided a call that ran unseen, so it would have taught nothing.
            self._learner.relive(action, ending if was_asked and is_asked else None)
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

    def _ending(self, action: Action) -> Ending | None:
        if action.status is Status.REJECTED:
            return "rejected"
        if action.basis is Basis.PERSON:
            unedited: Ending = "completed" if action.tier is Tier.HUMAN_ONLY else "approved"
            return "edited" if action.edited else unedited
        # A spot check leaves a note, so few chains need reading.
        chain = self._ctx.transaction.store.chain(action_number(action.id)) if action.notes else []
        return "spot_failed" if any(e.event.type == learner.SPOT_FAILED for e in chain) else None

    def _judge(self, action: Action, spec: ToolSpec, policy: ToolPolicy) -> tuple[Tier, str]:
        """In the service's order. Grants, plans and Python conditions stand as they were."""
        ctx, arguments = self._ctx, learner.as_proposed(action)
        heard = Weighing(signals=agent_signals.as_given(action.signals))
        if risk_score.needs_history(policy):
            model, history = self._learner.lessons_of(action)
            said = partial(transcripts.conversation, ctx, action)
            heard = risk_score.weigh_in_depth(
                ctx, model, history, spec, policy, arguments, heard, action.run.id, said
            )
        facts = conditions.variables(action.agent, action.run, spec.name, arguments, heard.signals)
        for condition in filter(
            None, (policy.auto_if, *policy.human_only_if) if spec.secret else ()
        ):
            if arguments_named(condition) & set(spec.secret):
                self.problems[f"`{condition}` needs a secret, which was not kept."] += 1
                return max(action.tier, policy.tier, key=list(Tier).index), action.rule

        tier, rule = policy.tier, policy.reason
        if tier is Tier.APPROVE and (relaxed := self._relaxed(action, policy, heard, facts)):
            tier, rule = Tier.AUTO, relaxed
        over = None
        if policy.budgets:
            shares, over = budgets.reserve(
                ctx, policy.budgets, action.agent, action.run_key, arguments
            )
        if line := conditions.crossed_line(policy, facts):
            if "because the rule" in line:
                self.problems[line] += 1
            tier, rule = Tier.HUMAN_ONLY, line
        elif action.tier is Tier.HUMAN_ONLY and "`human_only_if`" in action.rule:
            tier, rule = Tier.HUMAN_ONLY, action.rule
        elif over and tier is not Tier.HUMAN_ONLY:
            tier, rule = over
        elif tier is Tier.AUTO and action.basis is not Basis.PLAN:
            doubted = agent_signals.FAULTY in heard.signals or risk_score.doubts_from(
                heard.signals, policy
            )
            tier = Tier.APPROVE if doubted else tier
        if policy.budgets and tier is not Tier.AUTO and action.status is not Status.SUCCEEDED:
            budgets.release(ctx, shares)
        return tier, rule

    def _relaxed(
        self, action: Action, policy: ToolPolicy, heard: Weighing, facts: conditions.Variables
    ) -> str | None:
        if action.basis in (Basis.GRANT, Basis.PLAN):
            return action.rule
        if self._objected_at.get((action.run_key, action.tool), inf) <= action.created_at:
            return None
        if action.basis is Basis.CONDITION and policy.code_may_relax and "`auto_if`" in action.rule:
            return action.rule
        notes: list[str] = []
        if policy.auto_if and conditions.permits(policy.auto_if, facts, notes):
            return f"It runs by itself when `{policy.auto_if}`."
        self.problems.update(notes)
        return "It is not among the riskiest calls." if heard.low_risk else None
