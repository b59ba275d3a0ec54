"""Fold the audit log into rates, precedents and the risk model.

Decisions write nothing for this. Whoever needs the results catches up first. Each batch commits
with the cursor, so an event is counted once however many processes try.
"""

import logging

from msgspec import json
from msgspec.structs import replace

from sayso.core import arguments
from sayso.core.action import Action, Arguments, Basis, Kind
from sayso.core.events import Event, LoggedEvent
from sayso.core.ids import action_number, key_of
from sayso.core.principal import SYSTEM
from sayso.core.query import Conclusion
from sayso.core.reasons import ReasonCode
from sayso.core.risk import Tier
from sayso.core.status import Status
from sayso.core.text import one_line
from sayso.core.tools import ToolSpec
from sayso.core.transitions import Move
from sayso.policy.rulebook import DAY, Rulebook
from sayso.service.delivery import announcements
from sayso.service.engine import records
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.service.learning import (
    argument_values,
    endings,
    learned_records,
    precedents,
    rates,
    risk_score,
)
from sayso.service.learning.advice import SPOT_CHECK
from sayso.service.learning.argument_values import Choices
from sayso.service.learning.drift import Alarm
from sayso.service.learning.endings import DECIDED, RAN, SPOT_FAILED, SPOT_PASSED
from sayso.service.learning.judge_trust import band
from sayso.service.learning.learned_records import Cursor, ToolHistory
from sayso.service.learning.logged_opinions import WITH_OPINION, opinions
from sayso.service.learning.rates import Day, Tally
from sayso.service.learning.risk_model import Judged, Model, ToolModel, prior, scope_of
from sayso.store import lists

_EVENTS_PER_COMMIT = 2000
_OPEN_SPOT_CHECKS = 25
_REVIEWERS_REMEMBERED = 256
_NEWS_LASTS = 7 * DAY
_OBJECTIONS = ("edited", "rejected")
_LEARNED_FROM = frozenset(
    {*DECIDED, *endings.ANSWERS, Move.EXPIRE, *RAN, SPOT_PASSED, SPOT_FAILED, *WITH_OPINION}
)
_decode = json.Decoder(Event).decode
log = logging.getLogger("sayso")


def catch_up(engine: Engine, most: int | None = None) -> None:
    """Learn from the events so far, or from about `most` of them where someone is waiting."""
    engine, end = engine.acting_as(SYSTEM), engine.store.log_end()
    position = (engine.scratch().get(records.LEARNED_CURSOR.key(), Cursor) or Cursor()).position
    end = end if most is None else min(end, position + most)
    while position < end:
        position, warnings = engine.commit(_fold, end)
        risk_score.forget_models(engine.store)
        for warning in warnings:
            log.warning("%s", one_line(warning, 500))


def _fold(ctx: CommandContext, end: int) -> tuple[int, list[str]]:
    store, cursor = ctx.store, ctx.get(records.LEARNED_CURSOR.key(), Cursor) or Cursor()
    if cursor.position >= end:
        return cursor.position, []
    rows = store.event_bodies(cursor.position, end, _EVENTS_PER_COMMIT)
    events = [event for _, body in rows if (event := _relevant(body))]
    actions = lists.by_id(store, {event.action for event in events if event.action})
    learner = Learner(ctx, cursor)
    for event in events:
        action = actions.get(event.action or "")
        if action and action.kind is Kind.CALL:
            learner.take(event, action)
    cursor.position = rows[-1][0] if len(rows) == _EVENTS_PER_COMMIT else end
    learner.save()
    # If a power cut loses this commit, it loses the cursor too, and the work is done again.
    ctx.changes.synced = False
    return cursor.position, learner.warnings


def _relevant(body: str) -> Event | None:
    try:
        event = _decode(body)
    except ValueError:
        return None  # `sayso audit verify` names a damaged event, and the others still count.
    return event if event.type in _LEARNED_FROM else None


def _scope(action: Action) -> str:
    return scope_of(action.agent, action.run.tenant)


class Learner:
    """The records that one batch of events changes."""

    def __init__(self, ctx: CommandContext, cursor: Cursor) -> None:
        self.warnings: list[str] = []
        self._ctx = ctx
        self._cursor = cursor
        self._models: dict[str, Model] = {}
        self._changed_tools: set[tuple[str, str]] = set()
        self._changed_scopes: set[str] = set()
        self._chains: dict[str, list[LoggedEvent]] = {}
        self._histories: dict[tuple[str, str], ToolHistory] = {}
        self._days: dict[tuple[int, str, str, str | None, str], tuple[str, Day]] = {}
        self._choices_by_spec: dict[str, Choices] = {}
        self._routings: dict[tuple[str, int | None, int | None], str] = {}

    def take(self, event: Event, action: Action) -> None:
        if answer := endings.of_requester(event, action):
            self._day(event, action).tally.count(answer)
        elif event.type in RAN:
            self._ran(event, action)
        elif event.type == Move.EXPIRE:
            if at := endings.expired_at(event, action):
                self._count(replace(event, at=at), action, "expired")
        elif event.type in (SPOT_PASSED, SPOT_FAILED):
            self._spot_checked(event, action, ok=event.type == SPOT_PASSED)
        elif event.type in WITH_OPINION:
            self._judged(event, action)
        elif ending := self._ending(event, action):
            self._decided(event, action, ending)
            if action.first_opinion and not self._opinion_follows(event, action):
                self._compare_opinion(event, action, objected=ending in _OBJECTIONS)

    def replay(self, action: Action, decision: Conclusion | None) -> None:
        """Learn from an action itself, because a backtest goes by actions and not by the log."""
        event = Event(action.id, 0, Move.SUCCEED, action.created_at, "", "", "")
        if decision is None:
            self._count(event, action, "automatic")
        else:
            self._decided(event, action, decision)
            self._compare_opinion(event, action, objected=decision in _OBJECTIONS)
            if action.status is Status.SUCCEEDED:
                self._ran(event, action)

    def learned_about(self, action: Action) -> tuple[Model, ToolHistory]:
        self._tool(action)
        return self._models[_scope(action)], self._history(action)

    def fit(self) -> set[str]:
        """Returns the scopes whose models have changed."""
        for scope, tool in self._changed_tools:
            self._histories[scope, tool].experience.resplit(self._models[scope].tools[tool])
        scopes = self._changed_scopes | {scope for scope, _ in self._changed_tools}
        self._changed_scopes, self._changed_tools = set(), set()
        for scope in scopes:
            self._models[scope].fit()
        return scopes

    def save(self) -> None:
        ctx = self._ctx
        for scope in self.fit():
            ctx.put(records.LEARNED_MODEL.named(scope), self._models[scope])
        for (scope, tool), history in self._histories.items():
            ctx.put(records.LEARNED_TOOL.named(scope, tool), history)
        for key, day in self._days.values():
            ctx.put(key, day)
        last = sorted(self._cursor.last_decisions.items(), key=lambda seen: seen[1])
        self._cursor.last_decisions = dict(last[-_REVIEWERS_REMEMBERED:])
        ctx.put(records.LEARNED_CURSOR.key(), self._cursor)

    def _ending(self, event: Event, action: Action) -> Conclusion | None:
        return endings.decision(event, action, lambda: self._events(action))

    def _events(self, action: Action) -> list[Event]:
        return [one.event for one in self._chain(action)]

    def _decided(self, event: Event, action: Action, ending: Conclusion) -> None:
        asked_at = min(action.asked_at or event.at, event.at)
        # Time in the queue hides haste, which the gap since the previous decision shows.
        free_since = max(asked_at, self._cursor.last_decisions.get(event.actor, 0))
        quick, wait = event.at - free_since < rates.QUICK, event.at - asked_at
        self._cursor.last_decisions[event.actor] = event.at
        day = self._count(event, action, ending, wait, quick=quick)
        day.reviewers.setdefault(event.actor, Tally()).count(ending, wait, quick=quick)

        objected, proposed = ending in _OBJECTIONS, self._proposed(action)
        if ending == "edited":
            day.count_edits(arguments.changes(action.as_proposed, action.arguments))
        if (confidence := action.signals.get("confidence")) is not None:
            day.count_confidence(confidence, objected=objected)
        choices, history = self._choices(action), self._history(action)
        if action.tier is not Tier.HUMAN_ONLY:
            day.count_evidence(argument_values.bins(proposed, choices), objected=objected)
        self._update_model(action, objected=objected)
        validated = ending == "approved" or (ending == "edited" and action.edited)
        if validated and not action.purged:
            history.experience.approved(self._tool(action), self._arguments(action), choices)
        history.watch.routed_by(self._routing(action))
        self._warn(action, history.watch.decided(ending, action.version, event.at))

    def _ran(self, event: Event, action: Action) -> None:
        ctx, succeeded = self._ctx, event.type != Move.FAIL
        if action.basis is Basis.PERSON:
            if succeeded:
                for resource in precedents.resources(
                    self._arguments(action), self._choices(action)
                ):
                    ctx.put(learned_records.resource_key(ctx, _scope(action), resource), True)
        elif ending := endings.without_decision(action):
            if endings.is_first_try(event, action, lambda: self._events(action)):
                self._count(event, action, ending)
            if succeeded and not action.purged and self._is_drawn(action):
                drawn = self._history(action).spot_checks
                drawn.append(action.id)
                ctx.put(records.SPOT_CHECK.key(action.id), action.id)
                if len(drawn) > _OPEN_SPOT_CHECKS:
                    ctx.delete(records.SPOT_CHECK.key(drawn.pop(0)))

    def _is_drawn(self, action: Action) -> bool:
        spec = self._ctx.spec(action.spec_key)
        share = self._ctx.rules_for(action).for_tool(spec).spot_check
        if share is None:
            declared = spec.tier or (spec.risk.tier if spec.risk else None)
            by_policy = action.basis is Basis.AUTO and declared is not Tier.AUTO
            relaxed = by_policy or action.basis in (Basis.CONDITION, Basis.LOW_RISK)
            share = SPOT_CHECK if relaxed else 0
        return action.basis is not Basis.PLAN and learned_records.draw(action.salt) < share

    def _spot_checked(self, event: Event, action: Action, *, ok: bool) -> None:
        self._day(event, action).tally.count("spot_passed" if ok else "spot_failed")
        self._compare_opinion(event, action, objected=not ok)
        self._update_model(action, objected=not ok)
        self._warn(action, self._history(action).watch.spot_checked(event.at, ok=ok))

    def _count(
        self,
        event: Event,
        action: Action,
        ending: Conclusion,
        wait: float | None = None,
        *,
        quick: bool = False,
    ) -> Day:
        day = self._day(event, action)
        day.tally.count(ending, wait, quick=quick)
        if ending not in ("automatic", "planned"):
            day.count_kinds(action.parts, ending, wait)
        experience = self._history(action).experience
        # Expired calls are left out, or a flood of risky ones would make the next look ordinary.
        if action.tier is not Tier.HUMAN_ONLY and ending != "expired":
            experience.saw(
                self._tool(action), action.signals, self._proposed(action), action.first_opinion
            )
        return day

    def _judged(self, event: Event, action: Action) -> None:
        logged = [pair for pair in opinions(self._chain(action)) if pair[0].number <= event.number]
        if not logged or logged[-1][0].number != event.number:
            return
        *earlier, (_, opinion) = logged
        late = any((e.type, e.call_digest) == (Move.REFER, event.call_digest) for e, _ in earlier)
        self._day(event, action).judge(opinion.model).count_answer(action.id, opinion, late=late)
        if opinion == action.first_opinion:
            # A person who was quicker than the judge decided without seeing its opinion.
            for before in (one.event for one in self._chain(action)):
                if (
                    before.number < event.number
                    and before.type in DECIDED
                    and (ending := self._ending(before, action))
                ):
                    objected = ending in _OBJECTIONS
                    self._compare_opinion(before, action, objected=objected, shown=False)

    def _opinion_follows(self, decision: Event, action: Action) -> bool:
        """If so, the two are compared at the opinion's event, however far behind the learner is."""
        logged = opinions(self._chain(action))
        return any(e.number > decision.number and o == action.first_opinion for e, o in logged)

    def _compare_opinion(
        self, decision: Event, action: Action, *, objected: bool, shown: bool = True
    ) -> None:
        """An edit objects to what was proposed, so the opinion on the edit says nothing here."""
        opinion = action.first_opinion
        if opinion is None or opinion.wrong is None:
            return
        tool, proposed = self._tool(action), self._proposed(action)
        tally = self._day(decision, action).judge(opinion.model)
        tally.count_decision(action.id, opinion, objected=objected)
        if action.asked_at is not None and action.tier is not Tier.HUMAN_ONLY:
            tally.count_evidence(opinion.wrong, objected=objected)
        own = tool.cues(action.signals, proposed), tool.inside_split(proposed)
        seen = Judged(*own, band(opinion.wrong), warned=shown and opinion.objects)
        self._models[_scope(action)].count_opinion(
            action.tool, opinion.model, seen, objected=objected
        )
        self._changed_scopes.add(_scope(action))

    def _update_model(self, action: Action, *, objected: bool) -> None:
        tool = self._tool(action)
        tool.prior = prior(self._ctx.spec(action.spec_key))
        self._history(action).experience.decided(
            tool,
            action.signals,
            self._proposed(action),
            objected=objected,
            apart=action.rule_code is ReasonCode.JUDGE_OBJECTS,
        )
        self._changed_tools.add((_scope(action), action.tool))

    def _warn(self, action: Action, alarms: list[Alarm]) -> None:
        ctx = self._ctx
        for alarm in alarms:
            if alarm.at > ctx.now - _NEWS_LASTS:
                whose = f" for {action.run.tenant}" if action.run.tenant else ""
                text = f"{action.agent}'s {action.tool}{whose}: {alarm.text} See `sayso advise`."
                self.warnings.append(text)
                announcements.alert(ctx, action, text)

    def _routing(self, action: Action) -> str:
        """A digest of the rules that chose which of the tool's calls people saw.

        The code's own rules are left out, since two versions of an agent may run side by side.
        """
        numbers = action.agent_policy_version, action.policy_version
        if (key := (action.tool, *numbers)) not in self._routings:
            layers = (found.policy if found else None for found in map(self._ctx.policy, numbers))
            policy = Rulebook(*layers).for_tool(ToolSpec(name=action.tool))
            rules = f"{policy.tier} {policy.review_riskiest} {policy.auto_if}"
            rules += "".join(f" {command}" for command in policy.routine_commands)
            self._routings[key] = key_of(rules + (f" {policy.judge.model}" if policy.judge else ""))
        return self._routings[key]

    def _chain(self, action: Action) -> list[LoggedEvent]:
        if action.id not in self._chains:
            self._chains[action.id] = self._ctx.store.chain(action_number(action.id))
        return self._chains[action.id]

    def _proposed(self, action: Action) -> Arguments:
        return argument_values.with_numbers(self._ctx.spec(action.spec_key), action.as_proposed)

    def _arguments(self, action: Action) -> Arguments:
        return argument_values.with_numbers(self._ctx.spec(action.spec_key), action.arguments)

    def _choices(self, action: Action) -> Choices:
        if action.spec_key not in self._choices_by_spec:
            schema = self._ctx.spec(action.spec_key).schema
            self._choices_by_spec[action.spec_key] = argument_values.choices_in(schema)
        return self._choices_by_spec[action.spec_key]

    def _tool(self, action: Action) -> ToolModel:
        if _scope(action) not in self._models:
            stored = self._ctx.get(records.LEARNED_MODEL.named(_scope(action)), Model)
            self._models[_scope(action)] = stored or Model()
        tools = self._models[_scope(action)].tools
        if action.tool not in tools:
            tools[action.tool] = ToolModel(prior(self._ctx.spec(action.spec_key)))
        return tools[action.tool]

    def _history(self, action: Action) -> ToolHistory:
        key = _scope(action), action.tool
        if key not in self._histories:
            self._histories[key] = learned_records.history(
                self._ctx, action.agent, action.run.tenant, action.tool
            )
        history = self._histories[key]
        history.spec_key = action.spec_key
        return history

    def _day(self, event: Event, action: Action) -> Day:
        number, rest = rates.day_number(event.at), (action.tool, action.version, action.queue)
        which = number, _scope(action), *rest
        if which not in self._days:
            key = learned_records.day_prefix(which[0]) + key_of(*map(repr, which[1:]))
            stored = self._ctx.get(key, Day)
            new = Day(number, action.agent, *rest, event.at, Tally(), tenant=action.run.tenant)
            # A tenant that was erased today has lost its name there, and may have come back.
            self._days[which] = key, replace(stored, tenant=new.tenant) if stored else new
        return self._days[which][1]
