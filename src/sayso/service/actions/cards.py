"""Gather an action's card from the store, for a person or for a channel."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from sayso.cards.card import Card, Offer, WarningCode
from sayso.cards.look_ups import look_ups_of
from sayso.cards.offers import offers_of
from sayso.cards.opinion import unquoted
from sayso.cards.warnings import Related, warnings_of
from sayso.core.action import Action, Basis, Kind
from sayso.core.ids import action_number
from sayso.core.opinion import JUDGED
from sayso.core.parts import keys_of
from sayso.core.plans import PLAN_TOOL, steps_of
from sayso.core.principal import Principal
from sayso.core.status import NEEDS_PERSON, Status
from sayso.core.transitions import Move
from sayso.requests.actions import GetAction
from sayso.requests.cards import GetCard
from sayso.requests.signals import GetSignals
from sayso.service.accounts import permissions
from sayso.service.actions import lifecycle, objections, releases, transcripts
from sayso.service.engine.commands import Engine, Handlers
from sayso.service.engine.context import CommandContext
from sayso.store import lists
from sayso.store.lists import Filter

_RUN_SHOWN = 100
_REJECTIONS_SHOWN = 10
_PLANS_READ = 10
_QUOTING = (JUDGED, Move.REJECT)


def get_card(engine: Engine, request: GetCard) -> Card:
    action = engine.ask(GetAction(request.id))
    asked = (None, Basis.PERSON, Basis.REQUESTER)
    ran_alone = action.basis not in asked and action.status not in NEEDS_PERSON
    spot_check = ran_alone and engine.ask(GetSignals(action.id)).spot_check
    ctx = engine.scratch()
    return _card(ctx, action, engine.caller, partial(permissions.may_see, ctx), spot_check)


def for_channel(ctx: CommandContext, action: Action, queue: str, messages: int = 0) -> Card:
    """The card for everyone who reads a queue's channel. It names no action of another queue.

    Of the conversation it has only the latest `messages` from the user and the agent. What the
    agent looked up and what the judge said are conversation too, so they come only with them.
    """
    view = (lambda one: one) if messages else unquoted
    # A message is updated only for an opinion that warns, so it does not say that one is coming.
    action = replace(view(action), opinion_due=None)
    card = _card(ctx, action, None, lambda other: other.queue == queue, False, view)
    said = [turn for turn in card.conversation if turn.role in ("user", "assistant") and turn.text]
    # No message is updated when its call starts, so this warning would stay after it became false.
    warnings = [one for one in card.warnings if one.code is not WarningCode.NOT_PICKED_UP]
    if not messages:
        events = [replace(e, details=None) if e.event.type in _QUOTING else e for e in card.events]
        card = replace(card, events=events)
        return replace(card, conversation=[], look_ups=[], records={}, warnings=warnings)
    return replace(card, conversation=said[-messages:], warnings=warnings)


def _card(
    ctx: CommandContext,
    action: Action,
    reader: Principal | None,
    may_see: Callable[[Action], bool],
    spot_check: bool,
    view: Callable[[Action], Action] = lambda one: one,
) -> Card:
    store, rules, spec = ctx.store, ctx.rules_for(action), ctx.spec(action.spec_key)

    def neighbours(limit: int, *statuses: Status, tool: str | None = None) -> list[Action]:
        def keep(other: Action) -> bool:
            return other.id != action.id and may_see(other)

        where = Filter(statuses, run_key=action.run_key, tool=tool, keep=keep)
        return [*map(view, lists.page(store, where, limit).actions[::-1])]

    def seen(id: str | None) -> Action | None:
        other = lifecycle.find(ctx, id) if id else None
        return view(other) if other and may_see(other) else None

    run = neighbours(_RUN_SHOWN)
    earlier_twins = filter(None, map(seen, reversed(action.twins)))
    steps = steps_of(action) if action.kind is Kind.PLAN else []
    pauses = [
        p for p in ctx.controls.pauses if p.covers(action.agent, action.tool, action.run.tenant)
    ]
    rejections, keys = (
        neighbours(
            _RUN_SHOWN if action.parts else _REJECTIONS_SHOWN, Status.REJECTED, tool=action.tool
        ),
        {*keys_of(action.parts)},
    )
    alike = [one for one in rejections if not (keys and one.parts) or keys & {*keys_of(one.parts)}]
    may_decide = reader is None or permissions.may_decide(ctx, reader, action)
    is_barred = reader and permissions.barring_queue(ctx, reader, action)
    card = Card(
        action=action,
        tool=spec,
        step_tools={step.name: ctx.spec(step.spec_key) for step in steps},
        conversation=transcripts.conversation(ctx, action),
        events=store.chain(action_number(action.id)),
        run=run,
        twins=[*earlier_twins, *(other for other in run if action.id in other.twins)],
        rejections=alike[-_REJECTIONS_SHOWN:],
        limit_reached=bool(objections.at_limit(ctx, action)),
        pause=pauses[0] if pauses else None,
        may_decide=may_decide,
        may_approve=may_decide and not is_barred,
        now=ctx.now,
        guidance=rules.for_tool(spec).guidance,
    )
    look_ups = look_ups_of(card)
    records = {one.identifier: one.record for one in look_ups[::-1] if one.record is not None}
    card = replace(card, look_ups=look_ups, records=records)
    plan = action.plan if seen(action.plan) else None
    earlier = lifecycle.find(ctx, action.builds_on) if action.builds_on else None
    base = Related(earlier, may_see(earlier)) if earlier else None
    plans = [Related(other, may_see(other)) for other in _objected_plans(ctx, action)]
    is_unrun = action.status in (Status.PENDING, Status.STAGED, Status.APPROVED)
    stranded = releases.stranded(ctx, action) if is_unrun else None
    warnings = warnings_of(card, pauses, plan, base, plans, stranded)
    offers = offers_of(card, pauses, reader.name if reader else None, spot_check)
    if reader and reader.tenant:
        # The queues are the policy's, which a tenant's reviewer does not read.
        offers = [offer for offer in offers if offer is not Offer.MOVE]
    return replace(card, warnings=list(warnings), offers=offers)


def _objected_plans(ctx: CommandContext, action: Action) -> list[Action]:
    """The run's other plans that a reviewer edited or rejected. Few runs have any."""

    def keep(other: Action) -> bool:
        objected = other.edited or other.status is Status.REJECTED
        return other.kind is Kind.PLAN and objected and other.id != action.id

    state = ctx.run_state(action.run_key)
    places = [
        p for own in (state.objections, *state.kind_objections.values()) for p in own.values()
    ]
    if action.status not in NEEDS_PERSON or not any(Kind.PLAN in kinds for kinds in places):
        return []
    where = Filter(run_key=action.run_key, tool=PLAN_TOOL, keep=keep)
    return lists.every(ctx.store, where, _PLANS_READ)


HANDLERS: Handlers = {GetCard: get_card}
