"""The judge's part of the stats. Words come from the actions, so a purge takes them away."""

from collections.abc import Iterator
from statistics import fmean

from sayso.core.action import Action
from sayso.core.ids import action_number
from sayso.core.sentence import sentence
from sayso.core.status import Status
from sayso.requests.insights import Disagreement, JudgeFailure, JudgeRate
from sayso.service.accounts import permissions
from sayso.service.engine.commands import Engine
from sayso.service.engine.context import CommandContext
from sayso.service.learning import judge_rates, risk_score
from sayso.service.learning.logged_opinions import opinions
from sayso.service.learning.rates import Day
from sayso.service.learning.risk_model import scope_of
from sayso.store import lists


def rates(engine: Engine, days: list[Day]) -> list[JudgeRate]:
    """One for each agent and model, in the order in which they appeared."""
    judged: dict[tuple[str, str], list[Day]] = {}
    for day in days:
        for model in day.judges:
            judged.setdefault((day.agent, model), []).append(day)
    ctx = engine.scratch()
    return [_rate(ctx, *key, own) for key, own in judged.items()]


def _rate(ctx: CommandContext, agent: str, model: str, days: list[Day]) -> JudgeRate:
    tally = judge_rates.total([day.judges[model] for day in days])
    scopes = {scope_of(agent, day.tenant) for day in days}
    return JudgeRate(
        model=model,
        agent=agent,
        weight=fmean(
            risk_score.model_of(ctx.store, s, fresh=True).trust(model).share for s in scopes
        ),
        asked=tally.asked,
        failed=tally.failed,
        prompt_tokens=tally.prompt_tokens,
        completion_tokens=tally.completion_tokens,
        upheld=tally.upheld,
        overruled=tally.overruled,
        missed=tally.missed,
        cleared=tally.cleared,
        disagreements=[*_disagreements(ctx, tally.disagreements)],
        failures=[*_failures(ctx, tally.failures)],
    )


def _disagreements(ctx: CommandContext, ids: list[str]) -> Iterator[Disagreement]:
    for action in _readable(ctx, ids):
        if (opinion := action.first_opinion) and opinion.wrong is not None:
            spec = ctx.spec(action.spec_key)
            template = ctx.rules_for(action).for_tool(spec).summary
            proposed = spec.with_decimals(action.as_proposed), action.proposed_as_sent
            summary = (
                sentence(action.tool, template, *proposed) if action.edited else action.summary
            )
            ending = _ending(action, judge_objected=opinion.objects)
            yield Disagreement(
                action.id, summary, opinion.wrong, opinion.why, ending, action.reason
            )


def _ending(action: Action, *, judge_objected: bool) -> str:
    if action.status is Status.REJECTED:
        return "rejected it"
    if judge_objected and not action.edited:
        return "accepted it"
    return "found it wrong" if action.asked_at is None else "edited it"


def _failures(ctx: CommandContext, ids: list[str]) -> Iterator[JudgeFailure]:
    for action in _readable(ctx, ids):
        logged = opinions(ctx.store.chain(action_number(action.id)))
        if causes := [opinion.error for _, opinion in logged if opinion.error]:
            yield JudgeFailure(action.id, action.summary, causes[0])


def _readable(ctx: CommandContext, ids: list[str]) -> list[Action]:
    found = sorted(lists.by_id(ctx.store, ids).items(), reverse=True)
    return [action for _, action in found if permissions.may_see(ctx, action)]
