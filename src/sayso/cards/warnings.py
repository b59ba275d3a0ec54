"""What a card warns of."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec import json

from sayso.cards.card import Card, CardWarning, Source, WarningCode
from sayso.cards.status_words import overdue, standing
from sayso.core.action import Action, Arguments, Kind
from sayso.core.controls import Pause
from sayso.core.durations import spoken
from sayso.core.plans import Objection, Step, objections_to, steps_of
from sayso.core.reasons import ReasonCode
from sayso.core.secrets import MASK
from sayso.core.sentence import headline
from sayso.core.status import FINAL, NEEDS_PERSON, OPEN, Status
from sayso.core.text import one_line
from sayso.core.tools import Runner, ToolSpec

_OBJECTIONS_SHOWN = 10


class Related(NamedTuple):
    """Another action that bears on a card. A reader who may not see it is told nothing from it."""

    action: Action
    is_seen: bool

    @property
    def id(self) -> str | None:
        return self.action.id if self.is_seen else None


def warnings_of(
    card: Card,
    pauses: list[Pause],
    plan: str | None,
    base: Related | None,
    plans: list[Related],
    stranded: str | None = None,
) -> Iterator[CardWarning]:
    """`plan` is the id of the run's approved plan, if the reader may see it.

    `base` is the staged call that this one builds on, and `plans` are the run's, newest first.
    `stranded` says why the agent's present release cannot run it.
    """
    action, waits = card.action, card.action.status in NEEDS_PERSON
    if not (action.purged or action.intact):
        text = "Its arguments were altered in the store, so it cannot be approved."
        yield CardWarning(WarningCode.ALTERED, text, "bad")
    if stranded:
        text = (
            f"The agent's present release cannot run this call: {stranded}. "
            "It runs only if a process of the release that proposed it is still up."
        )
        yield CardWarning(WarningCode.TOOL_CHANGED, text, "bad")
    yield from _masked(card)
    if unknown := [one.identifier for one in card.look_ups if one.source is Source.NOWHERE]:
        named = one_line(", ".join(dict.fromkeys(unknown)))
        text = f"No user or tool gave the agent {named} in this conversation."
        yield CardWarning(WarningCode.UNKNOWN_IDENTIFIER, text)
    if waits and action.rule_code in (ReasonCode.PREVIEW_CHANGED, ReasonCode.APPROVAL_LOST):
        yield CardWarning(WarningCode.SENT_BACK, action.rule)
    elif action.preview and action.preview.error:
        yield CardWarning(WarningCode.NO_PREVIEW, f"Its preview failed. {action.preview.error}")
    elif action.edited_since_preview:
        text = "The preview is of the call before it was edited. It is made anew before it runs."
        yield CardWarning(WarningCode.PREVIEW_BEFORE_EDIT, text)
    if action.off_plan:
        text = "It is not the next step of the approved plan."
        yield CardWarning(WarningCode.OFF_PLAN, text, action=plan)
    if base and base.action.status is not Status.SUCCEEDED and action.status in OPEN:
        yield _dependence(base, card.now)
    if waits:
        yield from _objections(card, plans)[:_OBJECTIONS_SHOWN]
        yield from _repeats(card)
    if card.limit_reached:
        barred = "make this kind of call" if action.parts else "use this tool"
        text = f"The rejection limit is reached, so the agent may not {barred} in this run."
        yield CardWarning(WarningCode.REJECTION_LIMIT, text)
    if pauses and action.status in OPEN:
        people = " and ".join(dict.fromkeys(pause.by for pause in pauses))
        text = f"{people} paused this tool. An approved call is held until every pause ends."
        yield CardWarning(WarningCode.PAUSED, text, "bad")
    if waits and card.may_decide and not card.may_approve:
        text = "This run acts on your behalf, so someone else has to approve it."
        yield CardWarning(WarningCode.OWN_REQUEST, text)
    if overdue(action, card.now) and not pauses and (base is None or base.action.settled):
        yield CardWarning(WarningCode.NOT_PICKED_UP, _what_would_run_it(action, card.now))
    for note in action.notes:
        yield CardWarning(WarningCode.NOTE, note)


def _masked(card: Card) -> Iterator[CardWarning]:
    """The model chooses what is passed as a secret, so it can use the mask to hide any words."""
    action = card.action
    names = _masked_names(action.arguments, card.tool)
    if action.kind is Kind.PLAN:
        names = [
            f"{name} of step {number}"
            for number, step in enumerate(steps_of(action), 1)
            for name in _masked_names(step.arguments, card.step_tools[step.name])
        ]
    if names:
        text = f"{MASK} hides part of an argument that is no secret: {one_line(', '.join(names))}."
        if action.runner is Runner.HOST and not card.tool.secret:
            text = f"{MASK} hides what looks like a credential in: {one_line(', '.join(names))}."
        yield CardWarning(WarningCode.MASKED_ARGUMENT, text, "bad")
    texts = {
        "the conversation": [message.text for message in card.conversation],
        "the agent's reasoning": [action.reasoning or ""],
        "the preview": [json.encode(action.preview).decode()],
    }
    if places := [place for place, parts in texts.items() if any(MASK in part for part in parts)]:
        text = f"{MASK} hides words in {' and '.join(places)}. They may change the meaning."
        yield CardWarning(WarningCode.MASKED_TEXT, text)


def _masked_names(arguments: Arguments, tool: ToolSpec) -> list[str]:
    return [
        name
        for name, value in arguments.items()
        if name not in tool.secret and MASK.encode() in json.encode(value)
    ]


def _dependence(base: Related, now: float) -> CardWarning:
    named = f": {headline(base.action)}" if base.is_seen else "."
    if base.action.status in FINAL:
        word = standing(base.action, now).word.lower()
        text = f"It depends on an earlier staged change that did not go live ({word}){named}"
        return CardWarning(WarningCode.BUILDS_ON, text, "bad", base.id)
    text = f"It depends on an earlier staged change, and goes live only after that one{named}"
    return CardWarning(WarningCode.BUILDS_ON, text, action=base.id)


def _objections(card: Card, plans: list[Related]) -> list[CardWarning]:
    """The steps that reviewers took out of the run's plans, where this call or plan has them."""
    action, exact, similar = card.action, [], []
    found = [(plan, one) for plan in plans for one in objections_to(plan.action)]
    if action.kind is Kind.PLAN:
        return [
            _objection(f"Step {number}", plan, one)
            for number, step in enumerate(steps_of(action), 1)
            for plan, one in found
            if not step.struck and _terms(step) == _terms(one.asked)
        ]
    call = card.tool, action.arguments, action.as_sent or {}
    for plan, one in found:
        if not _is_refused(plan.action, one) and one.left.matches(*call):
            continue
        if one.asked.matches(*call):
            exact.append(_objection("This call", plan, one))
        elif one.asked.name == action.tool and (action.off_plan or not action.plan):
            similar.append(_objection("A call of this tool", plan, one))
    return exact or similar


def _terms(step: Step) -> object:
    return step.name, step.arguments, step.open


def _is_refused(plan: Action, one: Objection) -> bool:
    return one.left.struck or plan.status is Status.REJECTED


def _objection(subject: str, related: Related, one: Objection) -> CardWarning:
    plan, step = related.action, one.left if not _is_refused(related.action, one) else one.asked
    if plan.status is Status.REJECTED:
        text, by = f"{subject} was step {one.number} of a rejected plan", plan.decided_by
    else:
        done = "struck from" if one.left.struck else "changed in"
        text, by = f"{subject} was {done} a plan, as step {one.number}", plan.approvers
    if not related.is_seen:
        return CardWarning(WarningCode.OBJECTED_STEP, f"{text}.")
    # Once a plan is cancelled, its reason is that of the cancellation.
    has_note = plan.reason and plan.status is not Status.CANCELLED
    note = f" “{one_line(plan.reason or '', 400)}”" if has_note else ""
    to = ", to" if step is one.left else ""
    text = f"{text} (decided by {by}){to}: {one_line(step.summary)}{note}"
    return CardWarning(WarningCode.OBJECTED_STEP, text, action=plan.id)


def _repeats(card: Card) -> Iterator[CardWarning]:
    for other in card.rejections:
        alike = (
            "a call of this kind" if card.action.parts and other.parts else "a call of this tool"
        )
        which = "the same call" if other in card.twins else alike
        reason = f" “{one_line(other.reason, 400)}”" if other.reason else ""
        text = f"{other.decided_by} rejected {which} earlier: {headline(other)}{reason}"
        yield CardWarning(WarningCode.EARLIER_REJECTION, text, action=other.id)
    for twin in card.twins:
        if twin not in card.rejections:
            edited = f", which was edited to: {headline(twin)}" if twin.edited else "."
            word = standing(twin, card.now).word.lower()
            text = f"This run has an identical call ({word}){edited}"
            yield CardWarning(WarningCode.IDENTICAL_CALL, text, action=twin.id)


def _what_would_run_it(action: Action, now: float) -> str:
    lapses = f" The approval lapses in {spoken(action.deadline - now)}." if action.deadline else ""
    if action.runner is Runner.WORKER:
        worker = f"a worker of {action.agent} (sayso work)"
        return f"It needs {worker}, or an earlier call has to end first.{lapses}"
    return f"It runs when {action.agent} comes back for it.{lapses}"
